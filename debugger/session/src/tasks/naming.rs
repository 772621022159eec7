//! Tells the task of each row of a list, while the list is being made.

use std::collections::BTreeSet;
use std::rc::Rc;

use reprise_abi::{Moment, StreamId, ThreadId};
use rustc_hash::FxHashMap;

use super::history::{KnownTasks, task_functions};
use crate::process::{Monitor, Process};
use crate::{Result, Session};

/// The session's replay is busy with the list, so each process with tasks has a second that follows.
pub struct TaskNamer {
    known: KnownTasks,
    followers: FxHashMap<StreamId, Process>,
}

impl Session {
    /// Lends `list` a namer for the rows of some streams. A what-if's rows get no names.
    pub(crate) fn naming_tasks<T>(
        &mut self,
        streams: &[StreamId],
        list: impl FnOnce(&mut Self, &mut TaskNamer) -> Result<T>,
    ) -> Result<T> {
        let monitor = Rc::new(Monitor {
            interrupt: self.interrupter(),
            ..Monitor::default()
        });
        let mut followers = FxHashMap::default();
        for &stream in BTreeSet::from_iter(streams.iter().filter(|_| !self.is_what_if())) {
            let epochs = self.binaries.epochs(stream)?;
            if epochs.all().any(|(_, it)| !task_functions(it).is_empty()) {
                followers.insert(stream, Process::open(&self.binaries, stream, &monitor)?);
            }
        }
        let known = std::mem::take(&mut self.tasks);
        let mut namer = TaskNamer { known, followers };
        let outcome = list(self, &mut namer);
        self.tasks = namer.known;
        outcome
    }
}

impl TaskNamer {
    /// Fills in the task of each of some moments of threads.
    pub fn name<'a>(
        &mut self,
        rows: impl DoubleEndedIterator<Item = (Moment, ThreadId, &'a mut Option<usize>)>,
    ) -> Result<()> {
        if self.followers.is_empty() {
            return Ok(());
        }
        // From the last, so that one scan serves them all.
        for (moment, thread, task) in rows.rev() {
            let follower = self.followers.get_mut(&moment.stream);
            *task = match (self.known.up_to(moment), follower) {
                (_, None) => None,
                (Some(history), _) => history.task_at(thread, moment),
                (None, Some(it)) => self.known.of(it, Some(moment))?.task_at(thread, moment),
            };
        }
        Ok(())
    }
}
