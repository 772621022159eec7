//! How long it takes to replay up to each tick.
//!
//! Ticks are a poor measure of that: one may be a turn of an empty loop, a cache miss, a system
//! call or the copying of a megabyte. So each stretch is timed when it is first passed.

use std::time::Duration;

use reprise_abi::Ticks;

/// The least time between two marks.
const RESOLUTION: Duration = Duration::from_millis(2);
/// Seconds to a tick, until some have been timed.
const FIRST_PACE: f64 = 4e-9;

#[derive(Default)]
pub struct ReplayTimes {
    /// Readings, rising in both ticks and time. Never empty.
    marks: Vec<(Ticks, Duration)>,
    /// The furthest that the replay has been, and the time spent since the last mark.
    frontier: (Ticks, Duration),
    lap_began: Duration,
}

impl ReplayTimes {
    pub fn new(start: Ticks) -> Self {
        Self {
            marks: vec![(start, Duration::ZERO)],
            frontier: (start, Duration::ZERO),
            lap_began: Duration::ZERO,
        }
    }

    /// Leaves out the time since the last lap, which was not spent on replaying.
    pub fn resume(&mut self, cpu_time: Duration) {
        self.lap_began = cpu_time;
    }

    /// Times the replay's progress up to `ticks`.
    pub fn lap(&mut self, ticks: Ticks, cpu_time: Duration) {
        let began = std::mem::replace(&mut self.lap_began, cpu_time);
        self.advance(ticks, cpu_time.saturating_sub(began));
    }

    fn advance(&mut self, ticks: Ticks, took: Duration) {
        if ticks <= self.frontier.0 {
            return;
        }
        self.frontier = (ticks, self.frontier.1 + took);
        if self.frontier.1 >= RESOLUTION {
            let (_, before) = self.marks[self.marks.len() - 1];
            let since = std::mem::take(&mut self.frontier.1);
            self.marks.push((ticks, before + since));
        }
    }

    /// The seconds from the start to `ticks`. Past the last mark, it is a guess.
    pub fn reading(&self, ticks: Ticks) -> f64 {
        let (index, pace) = self.stretch(ticks);
        let (from, time) = self.marks[index];
        time.as_secs_f64() + ticks.since(from) as f64 * pace
    }

    /// The seconds of all that has been passed, and a little more.
    pub fn whole(&self) -> f64 {
        self.reading(self.frontier.0) + RESOLUTION.as_secs_f64()
    }

    /// The seconds that a tick takes there.
    pub fn pace(&self, ticks: Ticks) -> f64 {
        self.stretch(ticks).1
    }

    /// The last mark at or before `ticks`, and the pace from there on.
    fn stretch(&self, ticks: Ticks) -> (usize, f64) {
        let after = self.marks.partition_point(|&(at, _)| at <= ticks).max(1);
        let pace = match self.marks[..self.marks.len().min(after + 1)] {
            [.., (from, before), (to, time)] => {
                (time - before).as_secs_f64() / to.since(from) as f64
            }
            _ => FIRST_PACE,
        };
        (after - 1, pace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stretch_keeps_the_pace_of_its_first_pass() {
        let mut replay_times = ReplayTimes::new(Ticks(100));
        replay_times.advance(Ticks(200), Duration::from_secs(1));
        replay_times.advance(Ticks(150), Duration::from_secs(50));
        replay_times.advance(Ticks(300), Duration::from_secs(4));
        for (ticks, seconds) in [(100, 0.0), (150, 0.5), (250, 3.0), (400, 9.0)] {
            assert!((replay_times.reading(Ticks(ticks)) - seconds).abs() < 1e-9);
        }
    }
}
