//! When a run has gone on for too long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// When to give up, in the middle of a run if need be.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    /// At this time.
    pub until: Option<Instant>,
    /// Or as soon as this is set.
    pub stop: Arc<AtomicBool>,
    /// With this, `until` hides no hang. A run gets this long while none has passed, and more only
    /// if it is still getting somewhere. Later, a run that is overdue goes on until it ends or counts as hung.
    pub first_run: Option<Duration>,
}

impl Budget {
    /// Whether it is time to give up.
    pub fn is_spent(&self) -> bool {
        self.is_stopped() || self.until.is_some_and(|until| Instant::now() >= until)
    }

    /// Tells all who share it to stop.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Whether it has been told to stop.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// One that lasts for `time` from now, unless this one ends first.
    pub(crate) fn within(&self, time: Duration) -> Self {
        let mut shorter = self.renewed(time);
        shorter.until = shorter.until.into_iter().chain(self.until).min();
        shorter
    }

    /// One that lasts for `time` from now, unless this one is told to stop.
    pub(crate) fn renewed(&self, time: Duration) -> Self {
        Self {
            until: Instant::now().checked_add(time),
            stop: self.stop.clone(),
            first_run: None,
        }
    }
}

/// The most time that a run which passed has taken, and the most that one has been idle for.
/// Clones share it, so the jobs that hunt one command learn from each other.
#[derive(Clone, Debug, Default)]
pub struct PassTimes(Arc<Mutex<Option<(Duration, Duration)>>>);

impl PassTimes {
    fn longest(&self) -> MutexGuard<'_, Option<(Duration, Duration)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self) -> Option<(Duration, Duration)> {
        *self.longest()
    }

    /// Whether any run has passed.
    pub fn is_known(&self) -> bool {
        self.longest().is_some()
    }
}

/// Unless the user says otherwise, a run that keeps going gets at least this long.
pub const SHORTEST_HANG: Duration = Duration::from_secs(10);
/// A run that takes this many times as long as any that passed is overdue.
pub const OVERDUE: u32 = 5;
/// A first run that is still getting somewhere may take this many times its time.
const LONGEST_OVERTIME: u32 = 10;

/// How long a run may take before it counts as hung.
#[derive(Clone, Debug, Default)]
pub struct HangLimit {
    /// The user's limit, which is then the only one.
    pub timeout: Option<Duration>,
    pub pass_times: PassTimes,
    /// A run that has done more [work](crate::scheduler::History::work) has hung too. That may be
    /// wrong, but it is quick.
    pub hasty: Option<Duration>,
}

impl HangLimit {
    /// Takes note of a run that did not hang.
    pub fn allow_for(&self, time: Duration, idle: Duration) {
        let mut longest = self.pass_times.longest();
        let (most, idlest) = longest.unwrap_or_default();
        *longest = Some((most.max(time), idlest.max(idle)));
    }

    /// The time of the longest such run.
    pub fn longest_pass(&self) -> Duration {
        self.pass_times.longest().unwrap_or_default().0
    }

    /// `is_last` says that there is no time to wait and see.
    fn is_outrun(&self, time: Duration, idle: Duration, is_last: bool) -> bool {
        const IDLE: Duration = Duration::from_secs(5);
        match (self.timeout, *self.pass_times.longest()) {
            (Some(timeout), _) => time > timeout,
            (None, Some((most, idlest))) => {
                time > SHORTEST_HANG.max(most * if is_last { OVERDUE } else { 30 })
                    || idle > IDLE.max(idlest * 30)
            }
            (None, None) => false,
        }
    }
}

/// Why a run was ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Timeout,
    /// It has had all the time of a [first run](Budget::first_run).
    Unfinished,
    Budget,
}

/// Times a run as the program would if nobody had delayed or hurried it.
pub struct Stopwatch<'a> {
    budget: &'a Budget,
    hang_limit: HangLimit,
    started: Instant,
    /// How long every thread has waited for the world outside.
    pub idle: Duration,
    /// How long every thread has waited for a timer, in real time. In a free run, for anything.
    pub slept: Duration,
    /// The [work](crate::scheduler::History::work) of a directed run so far.
    pub work: Duration,
    skipped: Duration,
    /// How long it had run when it last came to new code.
    progress: Duration,
    cut: Option<Cut>,
}

impl<'a> Stopwatch<'a> {
    pub fn start(budget: &'a Budget, hang_limit: HangLimit) -> Self {
        Self {
            budget,
            hang_limit,
            idle: Duration::ZERO,
            slept: Duration::ZERO,
            started: Instant::now(),
            work: Duration::ZERO,
            skipped: Duration::ZERO,
            progress: Duration::ZERO,
            cut: None,
        }
    }

    /// Counts a wait that was skipped.
    pub fn count(&mut self, skipped: Duration) {
        self.skipped += skipped;
    }

    /// Takes note that the run has come to code that it had not been to.
    pub fn note_progress(&mut self) {
        self.progress = self.started.elapsed();
    }

    /// Whether that was in the second half of its time so far.
    fn is_advancing(&self) -> bool {
        self.progress > self.started.elapsed() / 2
    }

    /// Leaves out a wait that was ours.
    pub fn discount(&mut self, waited: Duration) {
        self.started += waited;
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed() + self.skipped
    }

    /// The real time in which a thread has run, or we have been busy on its behalf.
    pub fn busy(&self) -> Duration {
        self.started
            .elapsed()
            .saturating_sub(self.idle + self.slept)
    }

    pub fn is_stopped(&self) -> bool {
        self.budget.is_stopped()
    }

    /// Whether the run must end now.
    pub fn cut(&mut self) -> Option<Cut> {
        let (is_spent, time) = (self.budget.is_spent(), self.elapsed());
        let is_last = is_spent && !self.is_stopped() && !self.is_advancing();
        self.cut = match self.budget.first_run.filter(|_| !self.is_stopped()) {
            _ if self.hang_limit.is_outrun(time, self.idle, is_last) => Some(Cut::Timeout),
            _ if self.hang_limit.hasty.is_some_and(|it| self.work > it) => Some(Cut::Timeout),
            Some(most) if !self.hang_limit.pass_times.is_known() => {
                let factor = if self.is_advancing() {
                    LONGEST_OVERTIME
                } else {
                    1
                };
                (self.started.elapsed() > most.saturating_mul(factor)).then_some(Cut::Unfinished)
            }
            Some(_) if time > OVERDUE * self.hang_limit.longest_pass() => None,
            _ => is_spent.then_some(Cut::Budget),
        };
        self.cut
    }

    /// What [`Self::cut`] last said.
    pub fn last_cut(&self) -> Option<Cut> {
        self.cut
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_judged_by_the_runs_that_passed() {
        let mut hang_limit = HangLimit::default();
        let is_hung = |hang_limit: &HangLimit, time, idle, is_last| {
            hang_limit.is_outrun(
                Duration::from_secs(time),
                Duration::from_secs(idle),
                is_last,
            )
        };
        assert!(!is_hung(&hang_limit, 100, 100, true));
        hang_limit.allow_for(Duration::from_secs(3), Duration::from_millis(10));
        assert!(!is_hung(&hang_limit, 50, 4, false) && is_hung(&hang_limit, 91, 0, false));
        assert!(is_hung(&hang_limit, 6, 6, false), "nothing runs");
        assert!(is_hung(&hang_limit, 50, 0, true) && !is_hung(&hang_limit, 14, 0, true));
        hang_limit.timeout = Some(Duration::from_secs(200));
        assert!(!is_hung(&hang_limit, 100, 100, true));
    }

    #[test]
    fn the_end_of_a_hunt_hides_no_hang() {
        const HOUR: Duration = Duration::from_secs(3600);
        let cut = |first_run, hang_limit: &HangLimit, skipped| {
            let budget = Budget {
                until: Some(Instant::now()),
                first_run: Some(first_run),
                ..Budget::default()
            };
            let mut watch = Stopwatch::start(&budget, hang_limit.clone());
            watch.started -= Duration::from_millis(1);
            watch.count(skipped);
            watch.cut()
        };
        let hang_limit = HangLimit {
            timeout: Some(100 * HOUR),
            ..HangLimit::default()
        };
        assert_eq!(cut(HOUR, &hang_limit, 2 * HOUR), None);
        assert_eq!(
            cut(Duration::ZERO, &hang_limit, HOUR),
            Some(Cut::Unfinished)
        );
        hang_limit.allow_for(HOUR, Duration::ZERO);
        assert_eq!(cut(HOUR, &hang_limit, 2 * HOUR), Some(Cut::Budget));
        assert_eq!(cut(HOUR, &hang_limit, 6 * HOUR), None);
        assert_eq!(cut(HOUR, &hang_limit, 101 * HOUR), Some(Cut::Timeout));
    }

    #[test]
    fn a_first_run_that_gets_somewhere_gets_more_time() {
        const MINUTE: Duration = Duration::from_secs(60);
        let budget = Budget {
            first_run: Some(MINUTE),
            ..Budget::default()
        };
        let cut = |minutes, progress| {
            let mut watch = Stopwatch::start(&budget, HangLimit::default());
            watch.started -= minutes * MINUTE;
            watch.progress = progress * MINUTE;
            watch.cut()
        };
        assert_eq!(cut(3, 2), None);
        assert_eq!([cut(3, 1), cut(11, 11)], [Some(Cut::Unfinished); 2]);
    }
}
