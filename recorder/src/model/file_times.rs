//! The times of files, by a [clock](super::clock) that is not the machine's.
//!
//! The kernel stamps a file with the machine's time. So each change is noted with the program's time,
//! and that is told in place of the stamp for as long as the file keeps it.

use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

/// Linux takes the times of files from a clock that moves once a tick. This is its longest tick.
pub const LONGEST_TICK: Duration = Duration::from_millis(10);

/// Which of a file's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stamp {
    Accessed,
    Modified,
    Changed,
    Created,
}

/// Times are since 1970, and a file is its inode's number.
#[derive(Debug)]
pub struct FileTimes {
    /// The machine's time at the start of the run.
    start: Duration,
    /// What the kernel has, and the program's time then, unless the program has set the stamp itself.
    known: FxHashMap<(u64, Stamp), (Duration, Option<Duration>)>,
    /// With this, times move once a [tick](LONGEST_TICK), and this is the time of one.
    pub tick: Option<Duration>,
}

fn machine_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl FileTimes {
    pub fn new() -> Self {
        Self {
            start: machine_time(),
            known: FxHashMap::default(),
            tick: None,
        }
    }

    /// Notes that the kernel has just made a stamp `real`.
    pub fn note(&mut self, file: u64, stamp: Stamp, real: Duration, now: Option<Duration>) {
        self.known.insert((file, stamp), (real, now));
    }

    /// The program's time for a stamp, if that was made during the run.
    pub fn exact(&self, file: u64, stamp: Stamp, real: Duration) -> Option<Duration> {
        self.known.get(&(file, stamp)).filter(|it| it.0 == real)?.1
    }

    /// What to tell the program in place of a stamp. A change that was not noted counts as made `now`.
    pub fn tell(
        &mut self,
        file: u64,
        stamp: Stamp,
        real: Duration,
        now: Duration,
    ) -> Option<Duration> {
        let is_known = self
            .known
            .get(&(file, stamp))
            .is_some_and(|it| it.0 == real);
        if !is_known && (self.start..=machine_time()).contains(&real) {
            self.note(file, stamp, real, Some(now));
        }
        let (time, period) = (
            self.exact(file, stamp, real)?,
            LONGEST_TICK.as_nanos() as i128,
        );
        let since = |tick: Duration| time.as_nanos() as i128 - tick.as_nanos() as i128;
        let lag = self.tick.map_or(0, |it| since(it).rem_euclid(period));
        Some(time - Duration::from_nanos(lag as u64))
    }
}
