//! Telling each process which calls it may make without a stop.

use reprise_abi::syscall::{
    BUFFERED, Buffered, Call, Check, PathEffect, Reach, Sysno, VIRTUAL_READING,
};
use reprise_abi::{AddressRange, StreamId, ThreadId};

use crate::recorder::Recorder;

impl Recorder<'_> {
    pub fn configure_buffer(&mut self, id: StreamId) {
        let clock = &self.kernel.clock;
        // In a directed run most calls are switch points, and a clock that is ahead is not the kernel's.
        let rule = |&call: &Buffered| match call.check {
            _ if !clock.is_steered => Some(Buffered {
                reach: Reach::Thread,
                ..call
            }),
            Check::Clock if clock.is_ahead() => clock.is_virtual().then_some(VIRTUAL_READING),
            _ => Some(call),
        };
        let is_unobserved =
            |call: &Buffered| self.call_observer.is_none() || !PathEffect::may_change(call.sysno);
        let paged = self.paged_regions(id, AddressRange::ALL);
        // The runtime sees where the arguments point, but does not follow a vector.
        let is_flat = |call: &Buffered| paged.is_empty() || call.sysno != Sysno::writev;
        let stream = &mut self.tree.streams[id];
        (stream.machine).set_hidden(&Vec::from_iter(paged.iter().map(|it| it.range)));
        let outputs = self.kernel.channels.inode_numbers();
        let calls = BUFFERED.iter().filter_map(rule).filter(is_unobserved);
        let calls = calls
            .filter(is_flat)
            .take_while(|_| !self.kernel.is_template);
        stream.machine.allow(calls, outputs, stream.inherited.clock);
        let mapped = self.kernel.files.mapped.by_inode.keys();
        (stream.machine).set_mapped_inodes(mapped.map(|inode| inode.number));
    }

    /// Tells every stream anew, since what may be allowed has changed.
    pub fn reconfigure_buffers(&mut self) {
        for id in self.tree.streams.ids() {
            self.configure_buffer(id);
        }
    }

    /// Has a thread's next run begin by making the call that it has halted before, which saves the
    /// stop after that. Says whether it is such a call. The runtime may still leave it to us.
    pub fn delegate_call(&mut self, id: ThreadId) -> bool {
        let call = Call::from_registers(&self.tree.threads[id].registers);
        // The runtime has had its chance at one that is no switch point.
        let Some(buffered) = Buffered::of(&call).filter(|it| it.reach > Reach::Thread) else {
            return false;
        };
        let is_ours = self.kernel.is_template
            || !self.kernel.settings.is_empty()
            || self.tree.stream_of(id).inherited.pages
            || self.concerns_file_times(id, &call);
        if !is_ours {
            self.announce(id, &call);
            self.tree.stream_of(id).machine.allow_first(buffered);
        }
        !is_ours
    }
}
