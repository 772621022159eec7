//! Reasons to stop early: Ctrl-C, a request to terminate, and time running out.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use reprise_abi::Pid;
use reprise_machine::Doing;
use reprise_trace::Ending;

use crate::Result;

/// How long a program has to act on a signal, and its children to follow it out.
const GRACE: Duration = Duration::from_secs(2);
const REQUESTS: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

pub struct Interrupts {
    blocked_before: SigSet,
    requests: SignalFd,
    children: SignalFd,
    /// When to end the recording, and as what.
    limit: Option<(Instant, Ending)>,
    /// When the terminal last sent a request.
    typed_at: Option<Instant>,
}

impl Interrupts {
    /// With `takes_requests`, the signals that ask us to stop are for the program.
    pub fn new(timeout: Option<Duration>, takes_requests: bool) -> Result<Self> {
        let requests = SigSet::from_iter(REQUESTS.into_iter().filter(|_| takes_requests));
        let children = SigSet::from(Signal::SIGCHLD);
        let watch = |signals| {
            let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
            SignalFd::with_flags(signals, flags).doing("watch for signals")
        };
        let limit = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Ok(Self {
            requests: watch(&requests)?,
            children: watch(&children)?,
            blocked_before: (requests | children)
                .thread_swap_mask(SigmaskHow::SIG_BLOCK)
                .doing("block signals")?,
            limit: limit.map(|at| (at, Ending::Timeout)),
            typed_at: None,
        })
    }

    pub fn blocked_before(&self) -> SigSet {
        self.blocked_before
    }

    /// Sleeps until a traced thread may have something to report.
    pub fn sleep(&self, longest: Duration) {
        let mut watched = [PollFd::new(self.children.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut watched, Some(longest.into()), None) == Ok(1) {
            let _ = self.children.read_signal();
        }
    }

    /// Whether the recording must end now. `root` is the recorded command, while it lives.
    pub fn verdict(&mut self, now: Instant, root: Option<Pid>) -> Option<Ending> {
        while let Ok(Some(request)) = self.requests.read_signal() {
            let signal = request.ssi_signo as i32;
            let ending = Ending::Interrupted(signal);
            let Some(root) = root else {
                return Some(Ending::Outlived);
            };
            if request.ssi_code == libc::SI_KERNEL && signal != libc::SIGHUP {
                // The terminal has told the program too, which may well carry on.
                if self
                    .typed_at
                    .replace(now)
                    .is_some_and(|at| now - at < GRACE)
                {
                    return Some(ending);
                }
            } else {
                let _ = kill(
                    nix::unistd::Pid::from_raw(root.0),
                    Signal::try_from(signal).ok(),
                );
                self.shorten(now + GRACE, ending);
            }
        }
        if root.is_none() {
            self.shorten(now + GRACE, Ending::Outlived);
        }
        let (_, ending) = self.limit.filter(|&(at, _)| at <= now)?;
        Some(ending)
    }

    fn shorten(&mut self, at: Instant, ending: Ending) {
        if self.limit.is_none_or(|(limit, _)| at < limit) {
            self.limit = Some((at, ending));
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // One that the program has already died of would kill us before the trace is finished.
        while let Ok(Some(_)) = self.requests.read_signal() {}
        let _ = self.blocked_before.thread_set_mask();
    }
}
