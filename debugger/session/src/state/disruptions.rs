//! What the kernel has done to a process besides answering it: signals, and writes that it cut short.

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Moment, syscall};
use reprise_trace::{Effect, Kind};

use crate::{CaveatKind, Result, Session};

/// How many writes are looked at. Each takes a stop of the replay.
const MOST_WRITES: usize = 20_000;

/// One thing that a program must allow for, and that few of its runs meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    /// The handler of this signal has run.
    Signal(i32),
    /// This call has failed with `EINTR`.
    Interrupted(Sysno),
    /// A write has taken only a part of its bytes.
    ShortWrite {
        /// How many it took.
        taken: u64,
        /// How many it was given.
        given: u64,
    },
}

impl Session {
    /// Those of the present process, after one moment and up to another.
    pub fn disruptions(
        &mut self,
        after: Moment,
        until: Moment,
    ) -> Result<Vec<(Moment, Disruption)>> {
        let trace = self.trace().clone();
        self.attempt(|session| {
            let (mut events, mut found, mut writes) = (trace.events(until.stream)?, Vec::new(), 0);
            while let Some(event) = events.peek().filter(|it| it.moment(until.stream) <= until) {
                let moment = event.moment(until.stream);
                let is_output = event
                    .effects
                    .iter()
                    .any(|it| matches!(it, Effect::Output(..)));
                let disruption = match event.kind {
                    _ if moment <= after => None,
                    Kind::Signal { number, is_fault } => {
                        (!is_fault).then_some(Disruption::Signal(number))
                    }
                    Kind::Syscall { number, result } => match Sysno::new(number as usize) {
                        Some(sysno) if result == -i64::from(libc::EINTR) => {
                            Some(Disruption::Interrupted(sysno))
                        }
                        Some(Sysno::write | Sysno::writev | Sysno::sendto | Sysno::sendmsg)
                            if result > 0 && !is_output =>
                        {
                            writes += 1;
                            let looked = (writes <= MOST_WRITES)
                                .then(|| session.short_write(moment, result));
                            looked.transpose()?.flatten()
                        }
                        _ => None,
                    },
                    _ => None,
                };
                found.extend(disruption.map(|it| (moment, it)));
                events.advance(&trace)?;
            }
            if writes > MOST_WRITES {
                let text =
                    format!("only the first {MOST_WRITES} writes were checked for being cut short");
                session.process.add_caveat(CaveatKind::Limit, text);
            }
            Ok(found)
        })
    }

    fn short_write(&mut self, moment: Moment, result: i64) -> Result<Option<Disruption>> {
        self.process.seek(moment)?;
        let (replay, taken) = (&self.process.replay, result as u64);
        let call = Call::from_registers(replay.registers());
        let given = match call.sysno() {
            Some(Sysno::write | Sysno::sendto) => call.args[2],
            _ => {
                let parts = syscall::sent(&call, i32::MAX.into(), replay.memory());
                parts.iter().flat_map(|it| &it.1).map(|it| it.len()).sum()
            }
        };
        Ok((taken < given).then_some(Disruption::ShortWrite { taken, given }))
    }
}
