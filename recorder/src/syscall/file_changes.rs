//! The calls that change a file, which the program may also have mapped.

use std::io;
use std::ops::Range;

use reprise_abi::syscall::{Call, PathEffect, Sysno, offered};
use reprise_abi::{Memory, Pid, ThreadId};

use super::output::peek;
use crate::model::inode::Inode;
use crate::model::objects::{Object, WHOLE};
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// The offsets that a call may change: where it is aimed, and the end in case it appends.
fn reach(tid: Pid, call: &Call, memory: &dyn Memory) -> Option<[Range<u64>; 2]> {
    const MOVES_DATA: i32 = libc::FALLOC_FL_COLLAPSE_RANGE | libc::FALLOC_FL_INSERT_RANGE;
    let descriptor = call.changed_file()?;
    let end = procfs::descriptor(tid, descriptor).metadata().ok()?.len();
    let offset = match call.sysno()? {
        Sysno::ftruncate => return Some([call.args[1].min(end)..call.args[1].max(end), 0..0]),
        Sysno::fallocate if call.int(1) & !libc::FALLOC_FL_KEEP_SIZE == 0 => {
            return Some([end..call.args[2].saturating_add(call.args[3]), 0..0]);
        }
        Sysno::fallocate if call.int(1) & MOVES_DATA == 0 => {
            let start = call.args[2];
            return Some([start.min(end)..start.saturating_add(call.args[3]), 0..0]);
        }
        Sysno::pwrite64 | Sysno::pwritev | Sysno::pwritev2 if call.args[3] as i64 >= 0 => {
            call.args[3]
        }
        Sysno::write | Sysno::writev | Sysno::pwritev2 => procfs::position(tid, descriptor)?,
        _ => return None,
    };
    let len = offered(call, memory)?.iter().map(|part| part.len()).sum();
    Some([offset, end].map(|start| start.min(end)..start.saturating_add(len)))
}

/// Whether a `splice` from a pipe would wait for it to be written.
fn would_wait(tid: Pid, call: &Call) -> bool {
    let from = call.args[0] as i32;
    let is_patient = call.sysno() == Some(Sysno::splice)
        && call.args[5] as u32 & libc::SPLICE_F_NONBLOCK == 0
        && procfs::status_flags(tid, from).is_some_and(|flags| flags & libc::O_NONBLOCK == 0);
    let next = || peek(&procfs::descriptor(tid, from), 1);
    is_patient && next().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

impl Recorder<'_> {
    /// The mapped file that a call opens or changes, and whether it may change the contents.
    fn mapped_target(&mut self, id: ThreadId, call: &Call) -> Option<(Inode, bool)> {
        let mut by_descriptor = |descriptor| Some(self.describe(id, descriptor)?.inode);
        let (inode, writes) = match (call.changed_file(), call.sysno()?) {
            (Some(descriptor), _) => (by_descriptor(descriptor)?, true),
            (_, Sysno::utimensat) if call.args[1] == 0 => {
                (by_descriptor(call.args[0] as i32)?, false)
            }
            _ => {
                let flags = match PathEffect::of(call.sysno()?)? {
                    PathEffect::Open => call.open_flags(self.tree.machine(id)),
                    PathEffect::Truncate => Some(libc::O_TRUNC),
                    // A new time is one of the signs of a write.
                    PathEffect::SetTimes => Some(libc::O_WRONLY),
                    _ => None,
                };
                let flags = flags.filter(|it| it & (libc::O_TRUNC | libc::O_ACCMODE) != 0)?;
                let file = self.named_path(id, call)?.metadata().ok()?;
                (Inode::of(&file), flags & libc::O_TRUNC != 0)
            }
        };
        let is_mapped = self.kernel.files.mapped.by_inode.contains_key(&inode);
        is_mapped.then_some((inode, writes))
    }

    /// Whether a call must be put off. No thread may run while one that changes a mapped file is in
    /// the kernel, so such a call cannot wait there.
    pub(super) fn awaits_source(&mut self, id: ThreadId, call: &Call) -> bool {
        call.sysno() == Some(Sysno::splice)
            && self.mapped_target(id, call).is_some()
            && would_wait(self.tree.tid(id), call)
    }

    /// Prepares for a call that may change a mapped file, and says whether it is on one.
    pub(super) fn snapshot_target(&mut self, id: ThreadId, call: &Call) -> Result<bool> {
        let Some((inode, writes)) = self.mapped_target(id, call) else {
            return Ok(false);
        };
        let is_it = |object| object == Object::File(inode);
        if !self.views().any(|(_, _, object, _)| is_it(object)) {
            self.drop_unmapped_files();
            return Ok(false);
        }
        self.begin_own_change(inode, writes);
        if writes {
            let reach = reach(self.tree.tid(id), call, self.tree.machine(id));
            for offsets in reach.unwrap_or([WHOLE, 0..0]) {
                self.store_object(Object::File(inode), offsets.clone())?;
                self.snapshot(None, offsets, is_it);
            }
        }
        Ok(true)
    }
}
