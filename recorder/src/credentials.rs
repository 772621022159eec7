//! Keeping track of a recorded process that becomes another user.

use std::sync::atomic::Ordering;

use reprise_abi::ThreadId;
use reprise_abi::syscall::{Call, classes};
use reprise_machine::Tracee;

use crate::Result;
use crate::access::{IS_NEEDED, is_within_reach, stay_dumpable, with_access};
use crate::model::descriptors::Description;
use crate::recorder::Recorder;

impl Recorder<'_> {
    /// Describes a descriptor of a thread that may have mixed ids.
    pub fn describe_as_root(&mut self, id: ThreadId, descriptor: i32) -> Option<Description> {
        let thread = &mut self.tree.threads[id];
        let descriptors = &mut self.tree.processes[thread.pid].descriptors;
        let describe =
            |it: &mut Tracee| Ok(descriptors.describe(it.tid(), descriptor, &self.kernel.channels));
        with_access(&mut thread.tracee, describe).ok()?
    }

    /// Keeps a thread within our reach after a call that has succeeded.
    pub fn follow_credentials(&mut self, id: ThreadId, call: &Call) -> Result<()> {
        let tracee = &mut self.tree.threads[id].tracee;
        if call.sysno().is_some_and(classes::sets_ids) && !is_within_reach(tracee.tid()) {
            IS_NEEDED.store(true, Ordering::Relaxed);
            stay_dumpable(tracee)?;
            self.tree.processes[self.tree.threads[id].pid].is_undumpable = true;
        }
        Ok(())
    }
}
