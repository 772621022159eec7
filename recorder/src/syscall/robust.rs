//! Robust mutexes, which are marked for the next owner when a thread dies with them.
//!
//! We mark them ourselves, at a recorded point. Only after a `SIGKILL` that we did not see coming
//! is that left to the kernel.

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, StreamId, ThreadId, Unreadable};

use super::futex::{OWNER_DIED, WAITERS};
use crate::model::snapshot::filled_parts;
use crate::recorder::Recorder;

pub const ROBUST_HEAD_LEN: u64 = 24;

/// The kernel's limit, against lists that run in a circle.
const MAX_ROBUST: usize = 2048;

/// The lock words on a thread's list of robust mutexes.
fn robust_words(memory: &dyn Memory, head: Address) -> Result<Vec<Address>, Unreadable> {
    // The low bit of a link says what kind of futex it leads to.
    let link = |at: Address| memory.read_u64(at).map(|to| Address(to & !1));
    let (offset, pending) = (memory.read_u64(head + 8)?, link(head + 16)?);
    let entries = std::iter::successors(link(head).ok(), |&entry| link(entry).ok());
    let entries = entries.take_while(|&entry| entry != head).take(MAX_ROBUST);
    let entries = entries.chain([pending]).filter(|entry| !entry.is_null());
    Ok(entries.map(|entry| entry + offset).collect())
}

impl Recorder<'_> {
    /// Tells the kernel of a thread's list, once another process could be waiting for its mutexes.
    pub fn register_robust_list(&mut self, id: ThreadId) -> crate::Result<()> {
        let (thread, stream) = self.tree.both(id);
        if stream.inherited.shares && std::mem::take(&mut thread.has_new_robust_list) {
            let arguments = [thread.robust_list.0, ROBUST_HEAD_LEN];
            let call = Call::new(Sysno::set_robust_list, arguments);
            thread.tracee.call(call)?;
        }
        Ok(())
    }

    /// Marks the robust mutexes that a thread is about to die with.
    pub(super) fn release_locks(&mut self, id: ThreadId) {
        let (thread, stream) = self.tree.both(id);
        let owner = thread.tid().0 as u32;
        let head = std::mem::take(&mut thread.robust_list);
        for word in robust_words(&stream.machine, head).unwrap_or_default() {
            if let Ok(value) = self.tree.machine(id).read_u32(word)
                && value & !(WAITERS | OWNER_DIED) == owner
            {
                self.store_and_wake(id, word, value & WAITERS | OWNER_DIED);
            }
        }
    }

    /// Logs what the kernel may have marked in the shared memory of a stream that was killed, and
    /// has the waiters look again. A futex wait may always end for no reason.
    pub(super) fn follow_killed(&mut self, killed: StreamId) {
        if !self.tree.streams.contains_key(&killed) {
            return;
        }
        let objects = Vec::from_iter(self.writable_objects(killed).iter().map(|it| it.0));
        for (_, stream) in (self.tree.streams.iter_mut()).filter(|&(&id, _)| id != killed) {
            let views: Vec<_> = (stream.machine.space().regions())
                .filter_map(|region| Some((*region, self.kernel.objects.behind(region)?)))
                .filter(|(_, (object, ..))| objects.contains(object))
                .collect();
            for (region, (object, id, first)) in views {
                let file = self.kernel.objects.sparse_files.get(&object);
                for part in filled_parts(region, file.map(|it| &**it)) {
                    let offset = first + (part.range.start - region.range.start);
                    stream.log_view(part.range, id, offset, false);
                }
            }
        }
        self.wake_all_in(&objects);
    }
}
