//! When each function has run. The first pass finds that out, and later searches for a probe's hits
//! leave out the stretches in which its function was idle, however long those are.

use std::ops::RangeInclusive;

use reprise_abi::Ticks;
use reprise_machine::{District, Probes};

use crate::Replay;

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
        let mut visits = Self::default();
        spans.into_iter().for_each(|span| visits.push(span, slack));
        visits
    }
}

/// The visits of every district.
pub struct Logbook {
    /// Whether the code flags its visits.
    is_open: bool,
    by_district: Vec<Coverage>,
    /// Anything may run from here on.
    known_until: Ticks,
    spans: usize,
    most_spans: usize,
    /// Pauses up to this long are not kept. It grows when room runs out, so the long ones stay.
    slack: u64,
}

impl Default for Logbook {
    fn default() -> Self {
        Self {
            is_open: false,
            by_district: Vec::new(),
            known_until: Ticks(0),
            spans: 0,
            most_spans: MOST_SPANS,
            slack: 0,
        }
    }
}

impl Logbook {
    fn enter(&mut self, District(district): District, now: Ticks) {
        if district >= self.by_district.len() {
            self.by_district
                .resize_with(district + 1, Coverage::default);
        }
        let visits = &mut self.by_district[district];
        let before = visits.0.len();
        visits.push((self.known_until, now), self.slack);
        self.spans += visits.0.len() - before;
    }

    fn turn_page(&mut self, now: Ticks) {
        self.known_until = now;
        while self.spans > self.most_spans {
            self.slack = self.slack.saturating_mul(2).max(GRAIN);
            for visits in &mut self.by_district {
                *visits = Coverage::joined(std::mem::take(&mut visits.0), self.slack);
            }
            self.spans = self.by_district.iter().map(|visits| visits.0.len()).sum();
        }
    }

    fn visits(&self, is_wanted: impl Fn(District) -> bool) -> Coverage {
        let all = (0..).map(District).zip(&self.by_district);
        let wanted = all.filter(|&(district, _)| is_wanted(district));
        let mut spans: Vec<_> = wanted.flat_map(|(_, visits)| &visits.0).copied().collect();
        spans.sort_unstable();
        spans.push((self.known_until, Ticks(u64::MAX)));
        Coverage::joined(spans, 0)
    }
}

impl Replay {
    /// The ticks up to which the recording has been passed over, as far as [`Self::visits`] knows.
    pub fn explored(&self) -> Ticks {
        self.logbook.known_until
    }

    /// The stretches of the recording outside of which none of `probes` can be hit.
    pub fn visits(&self, probes: &Probes) -> Coverage {
        let is_probed = |it| self.machine.code_of(it).any(|it| !probes(it).is_empty());
        self.logbook.visits(is_probed)
    }

    pub(crate) fn open_logbook(&mut self) {
        (self.logbook.is_open, self.logbook.known_until) = (true, self.state.ticks);
        self.machine.flag_visits(true);
    }

    /// Takes note of what has run, if that was new ground. The flags stay set until then, so they
    /// also tell of runs elsewhere, but never leave anything out.
    pub(crate) fn log_visits(&mut self) {
        let (now, logbook) = (self.state.ticks, &mut self.logbook);
        if logbook.is_open && self.what_if.is_none() && now.since(logbook.known_until) >= GRAIN {
            self.machine.take_visits(|it| logbook.enter(it, now));
            logbook.turn_page(now);
        }
    }

    /// At the end of a long recording, spares later runs the flags.
    pub(crate) fn close_logbook(&mut self) {
        /// Passing them for this many ticks costs more than translating anew.
        const LONG: u64 = 1 << 28;
        if self.what_if.is_none() && self.state.ticks.since(self.first_moment().ticks) > LONG {
            self.logbook.is_open = false;
            self.machine.flag_visits(false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_logbook_loses_short_pauses_but_no_visit() {
        let (mut logbook, mut random) = (Logbook::default(), fastrand::Rng::with_seed(1));
        logbook.most_spans = 200;
        let mut seen = Vec::new();
        for page in 0..2000 {
            let now = Ticks((page + 1) * GRAIN);
            // The first district runs seldom, and the others all the time.
            let runs = |&it: &usize| (it > 0 && random.bool()) || page % 500 == 100;
            for district in Vec::from_iter((0..10).filter(runs)) {
                logbook.enter(District(district), now);
                seen.push((District(district), Ticks(now.0 - GRAIN / 2)));
            }
            logbook.turn_page(now);
        }
        assert!(logbook.spans <= 200);
        for (district, ticks) in seen {
            let visits = logbook.visits(|it| it == district);
            assert!(visits.from(ticks).unwrap().contains(&ticks));
            assert_eq!(visits.from(ticks), visits.up_to(ticks));
        }
        let seldom = logbook.visits(|it| it == District(0));
        let visit = |page| Some(Ticks(page * GRAIN)..=Ticks((page + 1) * GRAIN));
        assert_eq!(seldom.up_to(Ticks(500 * GRAIN)), visit(100));
        assert_eq!(seldom.from(Ticks(500 * GRAIN)), visit(600));
    }
}
