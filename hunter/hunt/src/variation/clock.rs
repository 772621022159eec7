//! A time of day just before a full second, a full minute or midnight, or just after midnight.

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
    fn prepare(&mut self, execution: &mut Execution<'_>) {
        execution.shift_time_of_day(Duration::from_nanos(1));
    }

    fn applies(&mut self, next: &mut NextCall<'_, '_>) -> bool {
        !self.is_set
            && next.call.sysno() == Some(Sysno::clock_gettime)
            && next.call.int(0) == libc::CLOCK_REALTIME
    }

    fn apply(&mut self, next: &mut NextCall<'_, '_>, value: u8) {
        self.is_set = true;
        let now = next.execution.time_of_day();
        let reading = first_reading(now, value);
        next.execution.shift_time_of_day(reading - now);
        next.change(CallChange::Answer(
            next.call.pointer(1),
            timespec::encode(reading),
            0,
        ));
    }

    fn condition(&self, value: u8, at: &str) -> String {
        let when = TIMES.get(usize::from(value)).map_or("", |it| it.2);
        format!("the clock is read{at} {when}")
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
