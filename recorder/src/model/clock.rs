//! The program's time. It is the machine's, unless the run is steered: then it can jump ahead, and
//! every wait with a timeout is ours to end. A steered clock may also be virtual.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use nix::time::ClockId;
use reprise_machine::passed::CALL_NANOS;

use crate::model::file_times::FileTimes;

const MILLISECOND: u32 = 1_000_000;

/// The end of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    /// By the program's clock.
    pub deadline: Instant,
    /// By a clock that moves only when a timer fires, so that the order of timers repeats.
    pub due: Duration,
}

/// Time that passes only by what the program does, and by its waits.
#[derive(Debug)]
struct Virtual {
    start: Instant,
    elapsed: Duration,
    /// What each of the machine's clocks read at `start`.
    origins: BTreeMap<ClockId, Duration>,
}

/// One clock for the whole process tree.
#[derive(Debug, Default)]
pub struct Clock {
    pub is_steered: bool,
    /// How far it is ahead of the machine's.
    pub offset: Duration,
    /// How much further ahead the time of day is.
    pub wall_shift: Duration,
    /// What [`Timer::due`] is measured against.
    pub passed: Duration,
    /// Whether any timer has been set.
    pub has_timers: bool,
    /// With this, the times of files go by this clock too.
    pub file_times: Option<FileTimes>,
    virtual_time: Option<Virtual>,
}

impl Clock {
    pub fn now(&self) -> Instant {
        match &self.virtual_time {
            Some(time) => time.start + time.elapsed + self.offset,
            None => Instant::now() + self.offset,
        }
    }

    /// Whether any reading differs from the machine's.
    pub fn is_ahead(&self) -> bool {
        self.is_virtual() || !(self.offset + self.wall_shift).is_zero()
    }

    pub fn is_virtual(&self) -> bool {
        self.virtual_time.is_some()
    }

    /// What `rdtsc` reads, unless that is left to the processor. Programs measure its rate by the clock.
    pub fn timestamp(&mut self) -> Option<u64> {
        const CYCLES_PER_NANO: u64 = 3;
        let now = (self.is_steered).then(|| self.reading(ClockId::CLOCK_MONOTONIC));
        Some(now?.ok()?.as_nanos() as u64 * CYCLES_PER_NANO)
    }

    /// What one of the machine's clocks reads for the program.
    pub fn reading(&mut self, clock: ClockId) -> nix::Result<Duration> {
        let real = Duration::from(clock.now()?);
        let ahead = match clock {
            ClockId::CLOCK_REALTIME | ClockId::CLOCK_REALTIME_COARSE | ClockId::CLOCK_TAI => {
                self.offset + self.wall_shift
            }
            _ => self.offset,
        };
        let Some(time) = &mut self.virtual_time else {
            return Ok(real + ahead);
        };
        let origin = || real.saturating_sub(time.start.elapsed());
        let origin = *time.origins.entry(clock).or_insert_with(origin);
        Ok(origin + time.elapsed + ahead)
    }

    /// From now on, it moves only by what it is told to count. The time of day jumps to `phase` nanoseconds
    /// past a whole millisecond, so that two timestamps are equal in every run with that phase, or in none.
    pub fn make_virtual(&mut self, phase: u32) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let gap = (MILLISECOND + phase - now.subsec_nanos() % MILLISECOND) % MILLISECOND;
        let time_of_day = now + Duration::from_nanos(gap.into());
        self.virtual_time = Some(Virtual {
            start: Instant::now(),
            elapsed: Duration::ZERO,
            origins: [(ClockId::CLOCK_REALTIME, time_of_day)].into(),
        });
    }

    /// From now on, it goes with the machine's again. It does not go back for that.
    pub fn make_real(&mut self) {
        let furthest = self.now() + Duration::from_nanos(MILLISECOND.into());
        let lead = furthest.saturating_duration_since(Instant::now());
        (self.offset, self.virtual_time) = (self.offset.max(lead), None);
    }

    /// Moves a virtual clock on by what a fast machine would take for some work. An event, such as a
    /// switch of threads, takes as long as a call.
    pub fn count_work(&mut self, ticks: u64, events: u64) {
        self.count_wait(Duration::from_nanos(ticks + events * CALL_NANOS));
    }

    /// Moves a virtual clock on by a wait.
    pub fn count_wait(&mut self, span: Duration) {
        if let Some(time) = &mut self.virtual_time {
            time.elapsed += span;
        }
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
