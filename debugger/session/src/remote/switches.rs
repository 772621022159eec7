//! The thread switches of a stream.

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_trace::Kind;

use crate::{Direction, Error, Result, Session};

struct Switch {
    /// The last moment of the thread that gives way.
    moment: Moment,
    from: ThreadId,
    to: ThreadId,
}

/// The switches of a stream. They are read when a step first meets one.
#[derive(Default)]
pub(super) struct Switches {
    stream: Option<StreamId>,
    switches: Vec<Switch>,
}

impl Switches {
    /// The next switch to a waiting thread, or the last switch away from it.
    pub fn nearest(
        &mut self,
        session: &Session,
        thread: ThreadId,
        direction: Direction,
    ) -> Result<Option<Moment>> {
        let now = session.process.replay.moment();
        if session.is_what_if() {
            return Err(Error::WhatIf);
        }
        if self.stream != Some(now.stream) {
            let mut switches = Vec::new();
            session.events(|event| {
                if let Kind::Switch { to, .. } = event.kind {
                    let (moment, from) = (event.moment, event.thread);
                    switches.push(Switch { moment, from, to });
                }
            })?;
            (self.stream, self.switches) = (Some(now.stream), switches);
        }
        let present = self.switches.partition_point(|it| it.moment < now);
        let (past, future) = self.switches.split_at(present);
        let switch = match direction {
            Direction::Forward => future.iter().find(|it| it.to == thread),
            Direction::Backward => past.iter().rfind(|it| it.from == thread),
        };
        Ok(switch.map(|it| it.moment))
    }
}
