//! Stepping one thread by instructions, across the turns of the others.

use reprise_abi::AddressRange;

use super::{Halt, Order, Remote};
use crate::{Direction, Result, Session};

impl Remote {
    pub(super) fn step_within(
        &mut self,
        session: &mut Session,
        order: Order,
        code: AddressRange,
    ) -> Result<Halt> {
        self.unseen_from = None;
        loop {
            let halt = self.step(session, order)?;
            if halt != Halt::Stepped || !code.contains(session.process.replay.moment().pc) {
                return Ok(halt);
            }
        }
    }

    /// A thread has moved once it is the one that runs at two moments in a row.
    fn step(&mut self, session: &mut Session, order: Order) -> Result<Halt> {
        let Order {
            direction, thread, ..
        } = order;
        let origin = session.process.replay.moment();
        loop {
            if session.process.replay.thread() != thread {
                let turn = self.turns.nearest(session, thread, direction)?;
                let process = &mut session.process;
                if turn.is_none() && direction == Direction::Backward {
                    return process.jump(origin).map(|()| Halt::Edge(direction));
                }
                if let (Some(turn), true) = (turn, order.alone) {
                    self.unseen_from = Some((direction, origin));
                    process.jump(turn)?;
                } else {
                    let only = order.alone.then_some(thread);
                    match self.traps.search(process, direction, turn, only)? {
                        Some(halt) => return Ok(halt),
                        None if turn.is_none() => return Ok(Halt::Edge(direction)),
                        None => {}
                    }
                }
            }

            let process = &mut session.process;
            let (before, ran) = (self.traps.contents(process), process.replay.thread());
            let next = match direction {
                Direction::Forward => {
                    process.step_instruction(direction, &mut self.step_breakpoints)?
                }
                Direction::Backward => self.past.step_back(process, &mut self.step_breakpoints)?,
            };
            if next.is_none() {
                return Ok(Halt::Edge(direction));
            }
            let (triggered, runs) = (
                self.traps.triggered(process, &before),
                process.replay.thread(),
            );
            if ran == thread && runs == thread {
                return Ok(triggered.unwrap_or(Halt::Stepped));
            }
            // A thread whose turn ends at a breakpoint has yet to hit it.
            if let Some(halt) = triggered
                && (runs != thread && !order.alone && direction == Direction::Forward)
            {
                return Ok(halt);
            }
        }
    }
}
