//! When each function has run. The first pass finds that out, and later searches for a probe's hits
//! leave out the stretches in which its function was idle, however long those are.

use std::ops::RangeInclusive;

use reprise_abi::Ticks;
use reprise_machine::{CoverageUnit, Machine};

/// The least ticks between two looks at what has run: a fraction of a millisecond.
const GRAIN: u64 = 1 << 16;
/// The most spans that are kept in all. They take 64 MB.
const MOST_SPANS: usize = 4 << 20;

/// Stretches of time, in order and apart. Both ends of each belong to it.
#[derive(Clone, Debug, Default)]
pub struct Coverage(Vec<(Ticks, Ticks)>);

impl Coverage {
    /// The first that is not over by `ticks`.
    pub fn from(&self, ticks: Ticks) -> Option<RangeInclusive<Ticks>> {
        let &(start, end) = (self.0).get(self.0.partition_point(|&(_, end)| end < ticks))?;
        Some(start..=end)
    }

    /// The last that has begun by `ticks`.
    pub fn up_to(&self, ticks: Ticks) -> Option<RangeInclusive<Ticks>> {
        let begun = self.0.partition_point(|&(start, _)| start <= ticks);
        let &(start, end) = self.0[..begun].last()?;
        Some(start..=end)
    }

    /// Adds one that starts no earlier than the last, or joins the two across `slack` ticks.
    fn push(&mut self, (start, end): (Ticks, Ticks), slack: u64) {
        match self.0.last_mut() {
            Some((_, last)) if start.since(*last) <= slack => *last = end.max(*last),
            _ => self.0.push((start, end)),
        }
    }

    fn joined(spans: Vec<(Ticks, Ticks)>, slack: u64) -> Self {
        let mut coverage = Self::default();
        for span in spans {
            coverage.push(span, slack);
        }
        coverage
    }
}

/// When each coverage unit has run.
#[derive(Default)]
pub struct CoverageLog {
    /// Whether translated code sets its coverage flags.
    is_open: bool,
    by_unit: Vec<Coverage>,
    /// Anything may run from here on.
    pub known_until: Ticks,
    spans: usize,
    most_spans: usize,
    /// Pauses up to this long are not kept. It grows when room runs out, so the long ones stay.
    slack: u64,
}

impl CoverageLog {
    /// Persisted code has no flags. So none are kept of a recording that takes less time to replay
    /// than its code would to translate.
    pub fn start(&mut self, machine: &mut Machine, now: Ticks, end: Ticks) {
        /// To translate a byte of the persisted cache takes at least as long as this many ticks.
        const TICKS_PER_BYTE: u64 = 8;
        self.is_open = end.since(now) >= TICKS_PER_BYTE * machine.cache.persisted_len();
        (self.known_until, self.most_spans) = (now, MOST_SPANS);
        machine.cache.track_coverage(self.is_open);
    }

    /// Logs which code has run, if this stretch is replayed for the first time. The flags stay set
    /// until then, so they also tell of runs elsewhere, but never leave anything out.
    pub fn collect(&mut self, machine: &mut Machine, now: Ticks) {
        if self.is_open && now.since(self.known_until) >= GRAIN {
            machine.cache.take_coverage(|it| self.enter(it, now));
            self.advance_to(now);
        }
    }

    /// At the end of a recording of `len` ticks, spares later runs the flags if that is long.
    pub fn finish(&mut self, machine: &mut Machine, len: u64) {
        /// Passing them for this many ticks costs more than translating anew.
        const LONG: u64 = 1 << 28;
        if len > LONG {
            self.is_open = false;
            machine.cache.track_coverage(false);
        }
    }

    fn enter(&mut self, CoverageUnit(unit): CoverageUnit, now: Ticks) {
        if unit >= self.by_unit.len() {
            self.by_unit.resize_with(unit + 1, Coverage::default);
        }
        let coverage = &mut self.by_unit[unit];
        let before = coverage.0.len();
        coverage.push((self.known_until, now), self.slack);
        self.spans += coverage.0.len() - before;
    }

    fn advance_to(&mut self, now: Ticks) {
        self.known_until = now;
        while self.spans > self.most_spans {
            self.slack = self.slack.saturating_mul(2).max(GRAIN);
            for coverage in &mut self.by_unit {
                *coverage = Coverage::joined(std::mem::take(&mut coverage.0), self.slack);
            }
            self.spans = self.by_unit.iter().map(|coverage| coverage.0.len()).sum();
        }
    }

    pub fn coverage(&self, is_wanted: impl Fn(CoverageUnit) -> bool) -> Coverage {
        let all = (0..).map(CoverageUnit).zip(&self.by_unit);
        let wanted = all.filter(|&(unit, _)| is_wanted(unit));
        let mut spans: Vec<_> = wanted.flat_map(|(_, it)| &it.0).copied().collect();
        spans.sort_unstable();
        spans.push((self.known_until, Ticks(u64::MAX)));
        Coverage::joined(spans, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_loses_short_pauses_but_no_coverage() {
        let (mut coverage_log, mut random) = (CoverageLog::default(), fastrand::Rng::with_seed(1));
        coverage_log.most_spans = 200;
        let mut seen = Vec::new();
        for page in 0..2000 {
            let now = Ticks((page + 1) * GRAIN);
            // The first coverage unit runs seldom, and the others all the time.
            let runs = |&it: &usize| (it > 0 && random.bool()) || page % 500 == 100;
            for unit in Vec::from_iter((0..10).filter(runs)) {
                coverage_log.enter(CoverageUnit(unit), now);
                seen.push((CoverageUnit(unit), Ticks(now.0 - GRAIN / 2)));
            }
            coverage_log.advance_to(now);
        }
        assert!(coverage_log.spans <= 200);
        for (unit, ticks) in seen {
            let coverage = coverage_log.coverage(|it| it == unit);
            assert!(coverage.from(ticks).unwrap().contains(&ticks));
            assert_eq!(coverage.from(ticks), coverage.up_to(ticks));
        }
        let seldom = coverage_log.coverage(|it| it == CoverageUnit(0));
        let visit = |page| Some(Ticks(page * GRAIN)..=Ticks((page + 1) * GRAIN));
        assert_eq!(seldom.up_to(Ticks(500 * GRAIN)), visit(100));
        assert_eq!(seldom.from(Ticks(500 * GRAIN)), visit(600));
    }
}
