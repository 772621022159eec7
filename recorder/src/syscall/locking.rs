//! `mlockall`, which must neither lock the engine's memory nor count it against the limit.

use libc::{EINVAL, ENOMEM, EPERM, MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{AddressRange, Pid, ThreadId};

use super::{Answer, fail};
use crate::procfs;
use crate::recorder::Recorder;

/// How many bytes a thread may lock, unless it may lock any number.
fn lock_limit(tid: Pid) -> Option<u64> {
    const CAP_IPC_LOCK: u32 = 14;
    let capabilities = procfs::number(tid, "status", "CapEff:", 16)?;
    let limit = procfs::number(tid, "limits", "Max locked memory", 10);
    limit.filter(|_| capabilities >> CAP_IPC_LOCK & 1 == 0)
}

impl Recorder<'_> {
    pub(super) fn mlockall(&mut self, id: ThreadId, call: Call) -> Answer {
        let flags = call.args[0] as i32;
        if flags & MCL_CURRENT == 0 {
            return self.attempt(id, call);
        }
        if flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0 {
            return fail(EINVAL);
        }
        let ranges = self.lockable(id)?;
        match lock_limit(self.tree.tid(id)) {
            Some(0) => return fail(EPERM),
            Some(limit) if ranges.iter().map(|range| range.len()).sum::<u64>() > limit => {
                return fail(ENOMEM);
            }
            _ => {}
        }
        // Either call replaces what an earlier one has asked for the future.
        let future = match flags & MCL_FUTURE {
            0 => Call::new(Sysno::munlockall, []),
            _ => Call::new(Sysno::mlockall, [(flags & !MCL_CURRENT) as u64]),
        };
        self.attempt(id, future)?;
        let how = match flags & MCL_ONFAULT {
            0 => 0,
            _ => libc::MLOCK_ONFAULT.into(),
        };
        for range in ranges {
            // `mlockall` too passes over pages that cannot be brought in.
            let lock = Call::new(Sysno::mlock2, [range.start.0, range.len(), how]);
            self.tree.threads[id].tracee.call(lock)?;
        }
        Ok(0)
    }

    /// The program's own mappings, as the kernel has them.
    fn lockable(&mut self, id: ThreadId) -> Answer<Vec<AddressRange>> {
        let (thread, stream) = self.tree.both(id);
        let mappings = procfs::mappings(thread.tid())?.into_iter();
        let parts = mappings.flat_map(|mapping| stream.machine.space().within(mapping.range));
        Ok(parts.map(|region| region.range).collect())
    }
}
