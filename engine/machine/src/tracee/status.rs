//! Waiting for traced threads.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::{fmt, io};

use reprise_abi::Pid;

use crate::{Error, Result};

/// How a thread ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    /// With this exit status.
    Exited(i32),
    /// By this signal.
    Killed(i32),
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Killed(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

/// What the kernel reports of a traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// seccomp has reported a system call.
    Trap,
    /// It is entering or leaving a system call, under `PTRACE_SYSCALL`.
    SyscallEdge,
    /// This signal is about to be delivered.
    Signal(i32),
    /// It has made a thread or a process.
    Spawned,
    /// It has become another program.
    Exec,
    /// Job control has stopped its process.
    Suspended,
    /// It is new, was interrupted by us, or was continued by job control.
    Woken,
    /// It is gone.
    Dead(Death),
}

impl Status {
    fn decode(raw: i32) -> Self {
        if libc::WIFEXITED(raw) {
            return Self::Dead(Death::Exited(libc::WEXITSTATUS(raw)));
        }
        if libc::WIFSIGNALED(raw) {
            return Self::Dead(Death::Killed(libc::WTERMSIG(raw)));
        }
        match (raw >> 16, libc::WSTOPSIG(raw)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::SyscallEdge,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::Trap,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Woken,
            (libc::PTRACE_EVENT_STOP, _) => Self::Suspended,
            _ => Self::Spawned,
        }
    }
}

thread_local! {
    /// Reports that came while we waited for another thread. ptrace ties a tracee to one thread of
    /// the tracer, and so does this.
    static UNREAD: RefCell<VecDeque<(Pid, Status)>> = RefCell::default();
}

const ANY: Pid = Pid(-1);

/// Gives nothing if there is nothing yet, or if a signal cuts the wait short.
fn wait(tid: Pid, flags: i32) -> Result<Option<(Pid, Status)>> {
    let mut raw = 0;
    // SAFETY: the kernel writes one integer.
    let found = unsafe { libc::waitpid(tid.0, &mut raw, flags | libc::__WALL | libc::__WNOTHREAD) };
    if found >= 0 {
        return Ok((found > 0).then(|| (Pid(found), Status::decode(raw))));
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EINTR) => Ok(None),
        Some(libc::ECHILD) if flags & libc::WNOHANG != 0 => Ok(None),
        _ => Err(Error::System("wait for the traced process", error)),
    }
}

/// Waits for a wanted report. A leader's death is reported only once its threads are reaped, so
/// unless `among` names a thread we take every report, and keep the others for later.
///
/// `on_interrupt` is called whenever a signal, such as the
/// [`PreemptionTimer`](crate::PreemptionTimer), interrupts the wait.
pub fn wait_for(
    among: Option<Pid>,
    is_wanted: impl Fn(Pid, Status) -> bool,
    mut on_interrupt: impl FnMut(),
) -> Result<Status> {
    let unread = UNREAD.with_borrow_mut(|unread| {
        let index = unread.iter().position(|it| is_wanted(it.0, it.1))?;
        unread.remove(index)
    });
    if let Some((_, status)) = unread {
        return Ok(status);
    }
    loop {
        match wait(among.unwrap_or(ANY), 0)? {
            Some((from, status)) if is_wanted(from, status) => return Ok(status),
            Some(other) => UNREAD.with_borrow_mut(|unread| unread.push_back(other)),
            None => on_interrupt(),
        }
    }
}

/// Drops what is unread of a thread whose number has gone to another.
pub fn forget(tid: Pid) {
    UNREAD.with_borrow_mut(|unread| unread.retain(|(from, _)| *from != tid));
}

/// The next report about any child or tracee of this thread, if there is one already.
pub fn next_status() -> Result<Option<(Pid, Status)>> {
    match UNREAD.with_borrow_mut(VecDeque::pop_front) {
        None => wait(ANY, libc::WNOHANG),
        unread => Ok(unread),
    }
}
