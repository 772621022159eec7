//! When a run has gone on for too long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// When to give up, in the middle of a run if need be.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    /// At this time.
    pub until: Option<Instant>,
    /// Or as soon as this is set.
    pub stop: Arc<AtomicBool>,
}

impl Budget {
    /// Whether it is time to give up.
    pub fn is_spent(&self) -> bool {
        self.is_stopped() || self.until.is_some_and(|until| Instant::now() >= until)
    }

    /// Whether it has been told to stop.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// One that lasts for `time` from now, unless this one is told to stop.
    pub(crate) fn renewed(&self, time: Duration) -> Self {
        Self {
            until: Instant::now().checked_add(time),
            stop: self.stop.clone(),
        }
    }
}

/// Why a run was ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Timeout,
    Budget,
}

/// Times a run as the program would if nobody had delayed or hurried it.
pub struct Stopwatch<'a> {
    budget: &'a Budget,
    timeout: Option<Duration>,
    started: Instant,
    skipped: Duration,
    cut: Option<Cut>,
}

impl<'a> Stopwatch<'a> {
    pub fn start(budget: &'a Budget, timeout: Option<Duration>) -> Self {
        Self {
            budget,
            timeout,
            started: Instant::now(),
            skipped: Duration::ZERO,
            cut: None,
        }
    }

    /// Counts a wait that was skipped.
    pub fn count(&mut self, skipped: Duration) {
        self.skipped += skipped;
    }

    /// Leaves out a wait that was ours.
    pub fn discount(&mut self, waited: Duration) {
        self.started += waited;
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed() + self.skipped
    }

    pub fn is_stopped(&self) -> bool {
        self.budget.is_stopped()
    }

    /// Whether the run must end now.
    pub fn cut(&mut self) -> Option<Cut> {
        if self.timeout.is_some_and(|timeout| self.elapsed() > timeout) {
            self.cut = Some(Cut::Timeout);
        } else if self.budget.is_spent() {
            self.cut = Some(Cut::Budget);
        }
        self.cut
    }

    /// What [`Self::cut`] last said.
    pub fn verdict(&self) -> Option<Cut> {
        self.cut
    }
}
