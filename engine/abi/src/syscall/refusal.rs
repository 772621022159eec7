//! Calls that the program may not make, because what they write could not be recorded.

use std::fmt;

use syscalls::Sysno;

use super::Call;

/// A call, or one request of a call, that is answered with an error instead of being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The error for the program: what a kernel that lacks the feature would say.
    pub errno: i32,
    /// The C library tries this in every program and falls back, so it deserves no warning.
    pub expected: bool,
    call: Call,
    request: Option<u32>,
}

impl Refusal {
    /// Refuses a whole call.
    pub(super) fn of_call(call: Call) -> Self {
        Self {
            errno: libc::ENOSYS,
            expected: matches!(call.sysno(), Some(Sysno::rseq | Sysno::clone3)),
            call,
            request: None,
        }
    }

    /// Refuses the request that argument `arg` names.
    pub(super) fn of_request(call: Call, arg: usize) -> Self {
        let errno = match call.sysno() {
            Some(Sysno::ioctl) => libc::ENOTTY,
            _ => libc::EINVAL,
        };
        Self {
            errno,
            expected: false,
            call,
            request: Some(call.args[arg] as u32),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each in the base that the kernel's headers use, so that it can be searched for.
        match (self.request, self.call.sysno()) {
            (None, _) => write!(f, "{}", self.call),
            (Some(request), Some(Sysno::ioctl)) => write!(f, "ioctl {request:#x}"),
            (Some(request), _) => write!(f, "{} {request}", self.call),
        }
    }
}
