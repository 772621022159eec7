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

/// How long a run may take before it counts as hung.
#[derive(Clone, Copy, Debug, Default)]
pub struct Patience {
    /// The user's limit, which is then the only one.
    pub timeout: Option<Duration>,
    /// The most time that a run which passed has taken, and the most that one has been idle for.
    pub longest: Option<(Duration, Duration)>,
}

impl Patience {
    /// Takes note of a run that did not hang.
    pub fn allow_for(&mut self, time: Duration, idle: Duration) {
        let (most, idlest) = self.longest.unwrap_or_default();
        self.longest = Some((most.max(time), idlest.max(idle)));
    }

    /// The time of the longest such run.
    pub fn longest_pass(&self) -> Duration {
        self.longest.unwrap_or_default().0
    }

    /// `is_last` says that there is no time to wait and see.
    fn is_outrun(&self, time: Duration, idle: Duration, is_last: bool) -> bool {
        const BUSY: Duration = Duration::from_secs(10);
        const IDLE: Duration = Duration::from_secs(5);
        match (self.timeout, self.longest) {
            (Some(timeout), _) => time > timeout,
            (None, Some((most, idlest))) => {
                time > BUSY.max(most * if is_last { 5 } else { 30 }) || idle > IDLE.max(idlest * 30)
            }
            (None, None) => false,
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
    patience: Patience,
    started: Instant,
    /// How long every thread has waited for the world outside.
    pub idle: Duration,
    skipped: Duration,
    cut: Option<Cut>,
}

impl<'a> Stopwatch<'a> {
    pub fn start(budget: &'a Budget, patience: Patience) -> Self {
        Self {
            budget,
            patience,
            idle: Duration::ZERO,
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
        let is_spent = self.budget.is_spent();
        if (self.patience).is_outrun(self.elapsed(), self.idle, is_spent && !self.is_stopped()) {
            self.cut = Some(Cut::Timeout);
        } else if is_spent {
            self.cut = Some(Cut::Budget);
        }
        self.cut
    }

    /// What [`Self::cut`] last said.
    pub fn verdict(&self) -> Option<Cut> {
        self.cut
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_judged_by_the_runs_that_passed() {
        let mut patience = Patience::default();
        let is_hung = |patience: Patience, time, idle, is_last| {
            patience.is_outrun(
                Duration::from_secs(time),
                Duration::from_secs(idle),
                is_last,
            )
        };
        assert!(!is_hung(patience, 100, 100, true));
        patience.allow_for(Duration::from_secs(3), Duration::from_millis(10));
        assert!(!is_hung(patience, 50, 4, false) && is_hung(patience, 91, 0, false));
        assert!(is_hung(patience, 6, 6, false), "nothing runs");
        assert!(is_hung(patience, 50, 0, true) && !is_hung(patience, 14, 0, true));
        patience.timeout = Some(Duration::from_secs(200));
        assert!(!is_hung(patience, 100, 100, true));
    }
}
