//! The program's time. It is the machine's, unless the run is steered: then it can jump ahead, and
//! every wait with a timeout is ours to end.

use std::time::{Duration, Instant};

/// The end of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    /// By the program's clock.
    pub deadline: Instant,
    /// By a clock that moves only when a timer fires, so that the order of timers repeats.
    pub due: Duration,
}

/// One clock for the whole process tree.
#[derive(Debug, Default)]
pub struct Clock {
    pub is_steered: bool,
    /// How far it is ahead of the machine's.
    pub offset: Duration,
    /// What [`Timer::due`] is measured against.
    pub passed: Duration,
    /// Whether any timer has been set.
    pub has_timers: bool,
}

impl Clock {
    pub fn now(&self) -> Instant {
        Instant::now() + self.offset
    }

    /// A timer that fires after `span`, unless that is as good as never.
    pub fn timer(&mut self, span: Duration) -> Option<Timer> {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        self.has_timers = true;
        // A span that the program has worked out from a deadline is a little short, and varies.
        let rounded = || Duration::from_millis(span.as_nanos().div_ceil(1_000_000) as u64);
        (span < CENTURY).then(|| Timer {
            deadline: self.now() + span,
            due: self.passed + rounded(),
        })
    }
}
