//! Holds a thread at each line of source in turn, between the runs of another strategy.
//!
//! Real code has thousands of sites, most of them the same few lines by way of other callers. A line
//! that runs once is as likely to matter as one in a loop, so here each gets the same number of runs.
//! One hold needs no other switch point, and a run without those is many times quicker.

use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::interleaved::ExtraRuns;
use super::turn_for_whole_run;
use crate::Options;
use crate::holding::{Holding, Lockstep};
use crate::knowledge::{Knowledge, Line, Site};
use crate::role::Role;
use crate::scheduler::{Chooser, History};
use crate::step::{Conditions, Hold, Kind, SiteId, mix};

/// The other strategy has this much [work](History::work) to itself. It finds most faults in that.
const HEAD_START: Duration = Duration::from_secs(2);
/// In a program with fewer sites of its own, the other strategy soon tries each.
const FEW_SITES: usize = 50;
/// A line has had its chance after this many runs. Each further one then counts as that many.
const ENOUGH: (u32, u32) = (24, 8);
/// So many steps take about as long as a run without any.
const STEPS_PER_TRY: u32 = 500;
/// With fewer threads than this there is no pool to run in lockstep.
const CROWD: usize = 4;

/// Which of the calls that lead to a site gives it its line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Level {
    /// The user's outermost, such as the test itself.
    Outer,
    /// The user's innermost.
    Inner,
    /// That, or else a crate's.
    Any,
}

impl Level {
    const TURNS: [Self; 5] = {
        use Level::*;
        [Outer, Inner, Outer, Inner, Any]
    };

    fn line(self, site: &Site) -> Option<Line> {
        match self {
            Self::Outer => Line::of(site.outer_place.as_ref()?),
            Self::Inner => site.line().filter(|_| site.is_user()),
            Self::Any => site.line(),
        }
    }
}

pub struct Lines {
    max_delay: Duration,
    /// The work of the other strategy's runs, and what its own count for.
    main_work: Duration,
    own_work: Duration,
    turns: usize,
    line_tries: FxHashMap<(Level, Line), u32>,
    site_tries: FxHashMap<SiteId, u32>,
    /// As how many runs the one at hand counts, if it is its own.
    own_run: Option<u32>,
}

impl Lines {
    pub fn new(options: &Options) -> Self {
        Self {
            max_delay: options.longest_delay(),
            main_work: Duration::ZERO,
            own_work: HEAD_START,
            turns: 0,
            line_tries: FxHashMap::default(),
            site_tries: FxHashMap::default(),
            own_run: None,
        }
    }

    /// The least tried site of the least tried line, and the tries of that line. A try counts for more,
    /// and so comes later, where the site's instruction makes many halts.
    fn next(&mut self, known: &Knowledge, shuffle: u64) -> Option<(SiteId, u32)> {
        self.turns += 1;
        let level = Level::TURNS[self.turns % Level::TURNS.len()];
        // A slice ends somewhere else in each run.
        let is_usable =
            |it: &Site| it.most_visits > 0 && it.role != Role::Runtime && it.kind != Kind::Slice;
        let usable = known.sites.iter().filter(|(_, site)| is_usable(site));
        let steps = &known.last_accesses;
        let ranked = usable.filter_map(|(&id, site)| {
            let key = (level, level.line(site)?);
            let halts = site.access.and_then(|it| steps.get(&it)).unwrap_or(&0);
            let tries = self.line_tries.get(&key).unwrap_or(&0) + 1 + halts / STEPS_PER_TRY;
            let line_rank = (tries, mix((shuffle, &key)));
            let is_minor = site.role != Role::Program;
            let site_rank = (self.site_tries.get(&id), is_minor, mix((shuffle, id)));
            Some(((line_rank, site_rank), id, key))
        });
        let (((tries, _), _), id, key) = ranked.min_by_key(|it| it.0)?;
        self.line_tries.insert(key, tries);
        *self.site_tries.entry(id).or_default() += 1;
        Some((id, tries))
    }
}

impl ExtraRuns for Lines {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Option<(Conditions, Box<dyn Chooser>)> {
        self.own_run = None;
        let mut sites = known.sites.values().filter(|it| it.role != Role::Runtime);
        let is_due = self.own_work < self.main_work && sites.nth(FEW_SITES).is_some();
        let next = is_due.then(|| self.next(known, rng.u64(..)));
        let (id, tries) = next.flatten()?;
        let site = &known.sites[&id];
        let thread = rng.choice(&site.threads).copied();
        let hold = Hold {
            site: id,
            visit: match rng.u8(..4) {
                0 => site.most_visits,
                1 => rng.u32(1..=site.most_visits),
                _ => 1,
            },
            only: thread.filter(|_| rng.u8(..3) == 0),
        };
        tracing::debug!(line = ?site.line(), kind = ?site.kind, visit = hold.visit, "hold");
        let holding = Holding::new(Some(hold), rng.bool());
        let holding = holding.favouring(thread.filter(|_| rng.u8(..4) > 0));
        let mut conditions = Conditions {
            longest_turn: turn_for_whole_run(known),
            ..Conditions::plain(rng.u64(..))
        };
        if rng.bool() {
            conditions.allowance = self.max_delay;
        }
        let may_keep_step = known.last_threads >= CROWD && known.has_short_runs();
        let chooser: Box<dyn Chooser> = if may_keep_step && rng.u8(..3) == 0 {
            Box::new(Lockstep::after(holding))
        } else {
            // Calls are stops anyway, and one that wakes a thread lets that go first.
            (conditions.only_at, conditions.splits_runtime) = (Some(id), true);
            Box::new(holding)
        };
        self.own_run = Some(if tries <= ENOUGH.0 { 1 } else { ENOUGH.1 });
        Some((conditions, chooser))
    }

    fn learn(&mut self, history: &History) {
        match self.own_run {
            Some(runs) => self.own_work += runs * history.work,
            None => self.main_work += history.work,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use reprise_symbols::Place;

    use super::*;

    /// The sites at which so many runs hold a thread. The other strategy's have `None`.
    fn held_sites(known: &Knowledge, runs: usize) -> Vec<Option<u64>> {
        let mut lines = Lines::new(&Options::default());
        let mut rng = Rng::with_seed(1);
        let run = |_| {
            let site = lines.plan(known, &mut rng).and_then(|it| it.0.only_at);
            let work = site.map_or(HEAD_START, |_| HEAD_START / 10);
            lines.learn(&History {
                work,
                ..History::default()
            });
            site.map(|it| it.0)
        };
        (0..runs).map(run).collect()
    }

    #[test]
    fn a_line_with_one_site_gets_as_many_runs_as_one_with_a_hundred() {
        let mut known = Knowledge::default();
        for id in 0..=100 {
            let place = Place {
                file: Some(Path::new("a.rs").into()),
                line: Some(if id == 0 { 1 } else { 2 }),
                is_user: true,
                ..Place::default()
            };
            let mut site = Site::new(Role::Program, Kind::Update, Some(place.clone()));
            (site.most_visits, site.outer_place) = (1, Some(place));
            known.sites.insert(SiteId(id), site);
        }
        let held = held_sites(&known, 33);
        // After its head start, the other strategy gets half of the work.
        let others = Vec::from_iter((0..held.len()).filter(|&it| held[it].is_none()));
        assert_eq!(others, [0, 1, 12, 23]);
        let at_first_line = held.iter().filter(|&&it| it == Some(0)).count();
        assert!((14..=15).contains(&at_first_line), "{held:?}");
    }
}
