//! Stepping one thread by instructions, across the timeslices of the others.

use reprise_abi::AddressRange;

use super::{Remote, ResumeRequest, Stop};
use crate::{Direction, Result, Session};

impl Remote {
    pub(super) fn step_within(
        &mut self,
        session: &mut Session,
        request: ResumeRequest,
        code: AddressRange,
    ) -> Result<Stop> {
        self.unseen_from = None;
        loop {
            let stop = self.step(session, request)?;
            if stop != Stop::Stepped || !code.contains(session.process.replay.moment().pc) {
                return Ok(stop);
            }
        }
    }

    /// A thread has moved once it is the one that runs at two moments in a row.
    fn step(&mut self, session: &mut Session, request: ResumeRequest) -> Result<Stop> {
        let (direction, thread) = (request.direction, request.thread);
        let origin = session.process.replay.moment();
        loop {
            if session.process.replay.thread() != thread {
                let switch = self.switches.nearest(session, thread, direction)?;
                let process = &mut session.process;
                if switch.is_none() && direction == Direction::Backward {
                    return process.jump(origin).map(|()| Stop::Edge(direction));
                }
                if let (Some(switch), true) = (switch, request.alone) {
                    self.unseen_from = Some((direction, origin));
                    process.jump(switch)?;
                } else {
                    let only = request.alone.then_some(thread);
                    match self.stoppoints.search(process, direction, switch, only)? {
                        Some(stop) => return Ok(stop),
                        None if switch.is_none() => return Ok(Stop::Edge(direction)),
                        None => {}
                    }
                }
            }

            let process = &mut session.process;
            let (before, ran) = (self.stoppoints.contents(process), process.replay.thread());
            if process
                .step_instruction(direction, &mut self.stepper)?
                .is_none()
            {
                return Ok(Stop::Edge(direction));
            }
            let triggered = self.stoppoints.triggered(process, &before, None);
            let runs = process.replay.thread();
            if ran == thread && runs == thread {
                return Ok(triggered.unwrap_or(Stop::Stepped));
            }
            // A thread whose timeslice ends at a breakpoint has yet to hit it.
            if let Some(stop) = triggered
                && (runs != thread && !request.alone && direction == Direction::Forward)
            {
                return Ok(stop);
            }
        }
    }
}
