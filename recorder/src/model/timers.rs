//! A process's alarms and interval timers.

use std::time::{Duration, Instant};

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Memory, SignalSet};

/// Time for the waiting threads to be parked, and for any pending signal to reach them.
pub const SETTLING: Duration = Duration::from_millis(100);

/// The timers that could send a process a signal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timers {
    /// When its alarm rings first, and whether that repeats.
    alarm: Option<(Instant, bool)>,
    posix: u32,
    /// The signals of the interval timers that it has ever set. It handles those for its own sake.
    pub signals: SignalSet,
}

impl Timers {
    /// Updates this after a call that has succeeded.
    pub fn follow(&mut self, call: &Call, memory: &dyn Memory) {
        let after = |seconds: u64| Instant::now().checked_add(Duration::from_secs(seconds));
        let own = match (call.sysno(), call.args[0] as i32) {
            (Some(Sysno::alarm), 1..) | (Some(Sysno::setitimer), libc::ITIMER_REAL) => {
                libc::SIGALRM
            }
            (Some(Sysno::setitimer), libc::ITIMER_VIRTUAL) => libc::SIGVTALRM,
            (Some(Sysno::setitimer), libc::ITIMER_PROF) => libc::SIGPROF,
            _ => 0,
        };
        self.signals = self.signals.union(SignalSet::of(own));
        match call.sysno() {
            Some(Sysno::alarm) => {
                let seconds = u64::from(call.args[0] as u32);
                self.alarm = after(seconds).filter(|_| seconds > 0).map(|at| (at, false));
            }
            Some(Sysno::setitimer) if call.args[0] as i32 == libc::ITIMER_REAL => {
                let field = |index: u64| memory.read_u64(call.pointer(1) + 8 * index).unwrap_or(0);
                let (repeats, is_set) = (field(0) | field(1) != 0, field(2) | field(3) != 0);
                let at = after(field(2).saturating_add(1)).filter(|_| is_set);
                self.alarm = at.map(|at| (at, repeats));
            }
            Some(Sysno::timer_create) => self.posix += 1,
            Some(Sysno::timer_delete) => self.posix = self.posix.saturating_sub(1),
            _ => {}
        }
    }

    pub fn are_set(&self) -> bool {
        let will_ring = |(at, repeats): (Instant, bool)| repeats || at.elapsed() < SETTLING;
        self.posix > 0 || self.alarm.is_some_and(will_ring)
    }
}
