//! Time in a directed run. A timer fires when the director lets time pass.

use std::time::{Duration, Instant};

use reprise_abi::ThreadId;

use super::Execution;
use crate::Result;
use crate::model::clock::Timer;

/// A timer fires unasked once it is this late. Any sooner, and the machine's load would decide.
const SLACK: Duration = Duration::from_millis(25);
/// Another job may take the signal that tells of our threads, so we never sleep for long.
const NAP: Duration = Duration::from_millis(1);

/// The end of some time that is to pass, by both of a [`Timer`]'s clocks.
#[derive(Clone, Copy)]
pub struct Wait(Timer);

impl Execution<'_> {
    /// In the order in which they are due.
    fn timers(&self) -> Vec<(Timer, ThreadId)> {
        let recorder = &self.recorder;
        let threads = recorder.tree.threads.iter();
        let mut timers: Vec<_> = (threads.take_while(|_| recorder.kernel.clock.has_timers))
            .filter_map(|(&id, thread)| Some((thread.timer()?, id)))
            .filter(|&(timer, id)| !recorder.is_test_reminder(id, timer.deadline))
            .collect();
        timers.sort_unstable_by_key(|&(timer, id)| (timer.due, id));
        timers
    }

    /// The threads that wait with a timeout, each with the time that is left of it, soonest first.
    pub fn sleepers(&self) -> impl Iterator<Item = (ThreadId, Duration)> + use<> {
        let passed = self.recorder.kernel.clock.passed;
        let timers = self.timers().into_iter();
        timers.map(move |(timer, id)| (id, timer.due.saturating_sub(passed)))
    }

    /// How far the program's clock has been put ahead.
    pub fn skipped(&self) -> Duration {
        self.recorder.kernel.clock.offset
    }

    /// Whether the clock still goes by the program's progress.
    pub fn is_virtual(&self) -> bool {
        self.recorder.kernel.clock.is_virtual()
    }

    /// Waits for a moment, for something from outside.
    pub fn idle(&mut self) {
        if self.recorder.waits_only_on_futexes() {
            self.recorder.check_by(Instant::now() + NAP);
        }
        let time = self.nap(NAP);
        self.recorder.kernel.clock.count_wait(time);
    }

    fn nap(&mut self, most: Duration) -> Duration {
        let since = Instant::now();
        self.recorder.idle(since + most);
        since.elapsed()
    }

    /// Counts as a wait the time that a thread spins while no other is ready.
    pub fn count_spin(&mut self) {
        self.recorder.kernel.clock.count_wait(NAP);
    }

    /// A wait for the [sleepers](Self::sleepers) that have at most `span` left.
    pub fn wait_for_sleepers(&self, span: Duration) -> Wait {
        let clock = &self.recorder.kernel.clock;
        let (due, timers) = (clock.passed + span, self.timers().into_iter());
        let deadlines = timers.filter_map(|(it, _)| (it.due <= due).then_some(it.deadline));
        let deadline = deadlines.max().unwrap_or(clock.now());
        Wait(Timer { deadline, due })
    }

    /// A wait for all of `span`.
    pub fn wait_for(&self, span: Duration) -> Wait {
        let Wait(mut end) = self.wait_for_sleepers(span);
        end.deadline = end.deadline.max(self.recorder.kernel.clock.now() + span);
        Wait(end)
    }

    /// Lets time pass while no thread runs, and fires the timers that are then due.
    ///
    /// Unless time is skipped, that is a real wait. It is made a moment at a time, so the answer
    /// says whether it is over: if not, [settle](Self::settle) and ask again.
    pub fn let_pass(&mut self, Wait(end): Wait) -> Result<bool> {
        let clock = &mut self.recorder.kernel.clock;
        let left = end.deadline.saturating_duration_since(clock.now());
        if self.mode.skips_time {
            let was_true = !clock.is_ahead();
            clock.offset += left;
            if was_true {
                self.recorder.reconfigure_buffers();
            }
        } else if !left.is_zero() {
            // A virtual clock stops at the deadline, however long we oversleep.
            let time = self.nap(left.min(NAP)).min(left);
            self.recorder.kernel.clock.count_wait(time);
            return Ok(false);
        }
        let (mut timers, clock) = (self.timers(), &mut self.recorder.kernel.clock);
        clock.passed = clock.passed.max(end.due);
        timers.retain(|(timer, _)| timer.due <= end.due);
        self.fire(timers).map(|()| true)
    }

    /// Fires the timers whose time has come. Says whether there were any.
    pub fn fire_due(&mut self) -> Result<bool> {
        self.fire_late_by(Duration::ZERO)
    }

    pub(super) fn fire_overdue(&mut self) -> Result<()> {
        self.fire_late_by(SLACK).map(drop)
    }

    fn fire_late_by(&mut self, slack: Duration) -> Result<bool> {
        if self.backlog.is_some() {
            return Ok(false);
        }
        let mut timers = self.timers();
        timers.retain(|(timer, _)| timer.deadline + slack <= self.recorder.kernel.clock.now());
        let clock = &mut self.recorder.kernel.clock;
        clock.passed =
            (timers.iter()).fold(clock.passed, |passed, (timer, _)| timer.due.max(passed));
        let has_any = !timers.is_empty();
        self.fire(timers).map(|()| has_any)
    }

    fn fire(&mut self, timers: Vec<(Timer, ThreadId)>) -> Result<()> {
        let mut threads = timers.into_iter().map(|(_, id)| id);
        threads.try_for_each(|id| self.recorder.unless_killed(id, |this| this.time_out(id)))
    }
}
