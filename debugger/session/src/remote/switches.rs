//! The thread switches of a stream.

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_trace::Kind;

use crate::{Direction, Error, Result, Session, ThreadEvent};

/// The switches of a stream. They are read when a step first meets one.
#[derive(Default)]
pub(super) struct Switches {
    stream: Option<StreamId>,
    /// Each has the thread that gives way, and its last moment.
    switches: Vec<ThreadEvent>,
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
            let is_switch = |event: &ThreadEvent| matches!(event.kind, Kind::Switch { .. });
            session.events(|event| switches.extend(Some(event).filter(is_switch)))?;
            (self.stream, self.switches) = (Some(now.stream), switches);
        }
        let present = self.switches.partition_point(|it| it.moment < now);
        let (past, future) = self.switches.split_at(present);
        let switch = match direction {
            Direction::Forward => future
                .iter()
                .find(|it| matches!(it.kind, Kind::Switch { to, .. } if to == thread)),
            Direction::Backward => past.iter().rfind(|it| it.thread == thread),
        };
        Ok(switch.map(|it| it.moment))
    }
}
