//! The time of day: just before a full second, a full minute or midnight, or just after midnight;
//! and how far apart its readings are.

use std::ops::Range;
use std::time::Duration;

use reprise_abi::syscall::Sysno;
use reprise_abi::timespec;
use reprise_recorder::directed::{CallChange, Execution};

use super::{NextCall, Variation};
use crate::CauseKind;

const DAY: u64 = 86_400;
const MICROSECOND: Duration = Duration::from_micros(1);

/// The seconds between boundaries, how long before one the first reading is, and that in words.
/// The smaller boundary comes first, since a midnight is also a full second.
const TIMES: [(u64, Duration, &str); 5] = [
    (1, MICROSECOND, "just before a full second"),
    (60, MICROSECOND, "just before a full minute"),
    (DAY, Duration::ZERO, "at midnight, UTC"),
    (DAY, MICROSECOND, "just before midnight, UTC"),
    (DAY, Duration::from_millis(50), "50 ms before midnight, UTC"),
];

/// The first reading of the run, where the machine's clock reads `now`. It is never earlier.
fn first_reading(now: Duration, value: u8) -> Duration {
    // The control is far from any boundary, and further ahead than all the others.
    let control = Duration::from_secs((now.as_secs() / DAY + 2) * DAY + DAY / 2 + 1_810);
    TIMES
        .get(usize::from(value))
        .map_or(control, |&(unit, lead, _)| {
            Duration::from_secs(((now + lead).as_secs() / unit + 1) * unit) - lead
        })
}

fn reads_time_of_day(next: &NextCall<'_, '_>) -> bool {
    next.call.sysno() == Some(Sysno::clock_gettime) && next.call.int(0) == libc::CLOCK_REALTIME
}

fn answer(next: &mut NextCall<'_, '_>, reading: Duration) {
    let address = next.call.pointer(1);
    next.change(CallChange::Answer(address, timespec::encode(reading), 0));
}

#[derive(Default)]
pub struct Clock {
    is_set: bool,
}

impl Variation for Clock {
    fn kind(&self) -> CauseKind {
        CauseKind::Clock
    }

    fn values(&self) -> u8 {
        TIMES.len() as u8
    }

    fn is_global(&self) -> bool {
        true
    }

    /// The times of files and other machines stay behind, which alone can fail a sound program.
    fn control(&self) -> Option<u8> {
        Some(self.values())
    }

    /// A process reads a true clock without a halt.
    fn prepare(&mut self, execution: &mut Execution<'_>, _: u64) {
        execution.halt_at_readings();
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        !self.is_set && reads_time_of_day(next)
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        self.is_set = true;
        let now = next.execution.time_of_day();
        let reading = first_reading(now, value);
        next.execution.shift_time_of_day(reading - now);
        answer(next, reading);
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let when = TIMES.get(usize::from(value)).map_or("", |it| it.2);
        format!("the clock is read{at} {when}")
    }
}

/// A reading counts as a call on the virtual clock, but really takes no longer than this.
const READING: Duration = Duration::from_nanos(25);
/// Between two readings this close by that clock, the program has made no other call.
const ADJACENT: Duration = Duration::from_nanos(3_900);

/// Readings that follow each other closely fall into the same microsecond. The later values, which
/// only explain a failure, put them a millisecond or a second apart.
#[derive(Default)]
pub struct Spacing {
    /// The last reading, and what the program was told then.
    last: Option<(Duration, Duration)>,
}

impl Variation for Spacing {
    fn kind(&self) -> CauseKind {
        CauseKind::Clock
    }

    fn is_global(&self) -> bool {
        true
    }

    fn remedies(&self) -> Range<u8> {
        1..3
    }

    fn prepare(&mut self, execution: &mut Execution<'_>, _: u64) {
        execution.halt_at_readings();
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        reads_time_of_day(next)
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        if value > 0 {
            let gap = Duration::from_millis(if value == 1 { 1 } else { 1_000 });
            return next.execution.shift_time_of_day(gap);
        }
        let now = next.execution.time_of_day();
        let told = match self.last {
            Some((then, told)) if now < then + ADJACENT => told + READING,
            _ => now - Duration::from_nanos((now.subsec_nanos() % 1_000).into()),
        };
        self.last = Some((now, told));
        answer(next, told);
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let unit = ["microsecond", "millisecond", "second"][usize::from(value) % 3];
        format!("the clock is read{at} within the same {unit} as the time before")
    }

    fn fault(&self, remedy: u8, at: &str) -> String {
        self.condition(remedy, at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_never_goes_back_and_the_control_goes_furthest() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let before = Duration::from_nanos(rng.u64(..) >> rng.u32(17..64));
            let now = Duration::from_secs(20_000 * DAY) - before;
            let control = first_reading(now, TIMES.len() as u8);
            for (value, (unit, lead, _)) in (0..).zip(TIMES) {
                let reading = first_reading(now, value);
                assert!(now <= reading && reading < control);
                assert_eq!(
                    (reading + lead).as_nanos() % (u128::from(unit) * 1_000_000_000),
                    0
                );
            }
        }
    }
}
