//! Programs that cannot be recorded, and so run on by themselves.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use reprise_abi::Pid;
use reprise_machine::limits;

use crate::Result;
use crate::access::{Access, is_within_reach};
use crate::model::task::Thread;

/// Why a process that has just made an `exec` cannot be recorded, if it cannot.
pub fn obstacle(pid: Pid) -> Option<&'static str> {
    let _access = Access::to(pid);
    if !is_within_reach(pid) {
        return Some(
            "it takes CAP_SYS_PTRACE to look into a program that cannot be read, or whose real and \
             effective ids differ (in a container, try `--cap-add=SYS_PTRACE`)",
        );
    }
    (!limits::has_room_for_engine(pid))
        .then_some("its limit on address space leaves no room for reprise (raise its `ulimit -v`)")
}

/// The processes that have been let go, by their pidfds. They end with the recording, as all others do.
#[derive(Default)]
pub struct Untraced(Vec<Option<OwnedFd>>);

impl Untraced {
    /// Lets a thread go that stands before its program's first instruction.
    pub fn add(&mut self, thread: Thread) -> Result<()> {
        let (pid, cpus, len) = (thread.pid.0, &thread.affinity, thread.affinity.len());
        // SAFETY: the first call reads as many bytes as we name, and the second gives a new descriptor.
        let handle = unsafe {
            libc::syscall(libc::SYS_sched_setaffinity, pid, len, cpus.as_ptr());
            let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
        };
        self.0.push(handle);
        Ok(thread.tracee.release(thread.mask)?)
    }

    /// Whether there have been none. Any other may yet wake the program, or have a child that does.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Untraced {
    fn drop(&mut self) {
        for handle in self.0.iter().flatten() {
            let (handle, signal) = (handle.as_raw_fd(), libc::SIGKILL);
            // SAFETY: its one pointer may be null.
            unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle, signal, 0_usize, 0) };
        }
    }
}
