//! The calls that change a file, which the program may also have mapped.

use reprise_abi::ThreadId;
use reprise_abi::syscall::{Call, Sysno};

use crate::recorder::Recorder;

/// The descriptor of the file whose contents a call changes.
pub(super) fn target(call: &Call) -> Option<i32> {
    use Sysno::*;
    let argument = match call.sysno()? {
        write | pwrite64 | writev | pwritev | pwritev2 | ftruncate | fallocate | sendfile => 0,
        copy_file_range | splice => 2,
        _ => return None,
    };
    Some(call.args[argument] as i32)
}

/// Whether a call may empty a file that it names by path.
pub(super) fn truncates(call: &Call) -> bool {
    let has_flag = |argument: usize| call.args[argument] as i32 & libc::O_TRUNC != 0;
    match call.sysno() {
        Some(Sysno::open) => has_flag(1),
        Some(Sysno::openat) => has_flag(2),
        other => matches!(other, Some(Sysno::truncate | Sysno::creat | Sysno::openat2)),
    }
}

impl Recorder<'_> {
    /// Prepares for a call that may change a mapped file. Says whether it surely is on a file.
    pub(super) fn expose_target(&mut self, id: ThreadId, call: &Call) -> bool {
        if !self.objects.has_files() {
            return false;
        }
        if truncates(call) {
            self.expose_file(None);
        }
        let file = target(call).and_then(|descriptor| self.describe(id, descriptor));
        let file = file.filter(|file| file.is_regular);
        if let Some(file) = file {
            self.expose_file(Some(file.inode));
        }
        file.is_some() && call.sysno() != Some(Sysno::splice)
    }
}
