//! Tries single decisions one by one, between the runs of another strategy.
//!
//! Some faults need just one decision in an otherwise plain run, but at one of few places that a
//! random choice would take long to hit. Those places are read off the last run.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::interleaved::ExtraRuns;
use crate::holding::Holding;
use crate::knowledge::{Knowledge, is_serial};
use crate::role::Role;
use crate::scheduler::{Chooser, History};
use crate::step::{Conditions, Hold, Kind, Release, SiteId, Step, TaskHold, mix};
use crate::variation::{Deviation, VariationId};
use crate::{CauseKind, Extra, Method, Options, SavedCause};

/// How many visits to one site are tried.
const VISITS: u32 = 32;
/// The rounds by which input is late.
const ROUNDS: [u32; 5] = [1, 2, 3, 4, u32::MAX];
/// One run in this many is a probe while some have had fewer than two tries, and in that many afterwards.
const PERIODS: (u32, u32) = (3, 12);
/// The other strategy has this many runs to itself, or else that much [work](History::work). Most
/// races show in those.
const HEAD_START: (u32, Duration) = (16, Duration::from_secs(1));

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Probe {
    /// A thread stalls before it reads the clock or, in a program with timers, before a call or a poll.
    Stall,
    /// What a task reads from TCP comes late by this many [rounds](Release::Rounds).
    Input(u32),
    /// A task is polled late.
    Task,
    /// Threads wait before a store, and a load then passes it.
    Store,
}

pub struct Probes {
    allowed: Vec<Probe>,
    max_delay: Duration,
    /// How long a task may be held for.
    task_span: Duration,
    focus: Option<Arc<SavedCause>>,
    seed: u64,
    tries: FxHashMap<(Probe, SiteId, u32), u32>,
    turn: u32,
    work: Duration,
}

impl Probes {
    pub fn new(options: &Options) -> Self {
        let is_varied = |kind| !options.steady.contains(&kind);
        let holds = matches!(options.method, Method::Auto | Method::Delay)
            && is_varied(CauseKind::Order)
            && options.preemptions != Some(0);
        let earlier = (options.recheck.as_ref()).and_then(|it| it.conditions.task_hold);
        let earlier = earlier.filter(|it| matches!(it.until, Release::Polls(_)));
        let wants_tasks = options.vary.contains(&Extra::Tasks) && is_varied(CauseKind::TaskOrder);
        let max_delay = options.longest_delay();
        let allowed = [
            (holds && !max_delay.is_zero()).then_some(Probe::Stall),
            (wants_tasks || earlier.is_some()).then_some(Probe::Task),
            (holds && is_varied(CauseKind::StoreBuffer)).then_some(Probe::Store),
        ];
        let inputs = ROUNDS.map(|it| allowed[0].and(Some(Probe::Input(it))));
        Self {
            allowed: allowed.into_iter().chain(inputs).flatten().collect(),
            max_delay,
            task_span: match earlier {
                Some(hold) if !hold.span.is_zero() => max_delay,
                _ => Duration::ZERO,
            },
            focus: options.recheck.clone(),
            seed: options.own_seed(),
            tries: FxHashMap::default(),
            turn: 0,
            work: Duration::ZERO,
        }
    }

    /// The least tried probe that the last run has a place for, and its tries. Among those, a poll
    /// comes first that runs the user's code, and before all one near the cause that is rechecked.
    fn next(&self, known: &Knowledge) -> Option<(Probe, Step, u32)> {
        let nearness = |steps: &[Step]| {
            let sites = steps.iter().map(|it| &known.sites[&it.point.site]);
            let lines = sites.filter_map(|it| self.focus.as_ref()?.distance(it));
            (lines.min().unwrap_or(u32::MAX), steps.is_empty())
        };
        let polls = known.polls(known.last_steps.iter());
        // With several threads, to hold one of them does the same.
        let is_serial = is_serial(&polls);
        let receives = |it: &Step| is_serial && known.last_receiving.contains(&it.point);
        let polls = polls.iter().flat_map(|(poll, own)| {
            let is_early = poll.point.visit <= VISITS;
            let inputs = (is_early && receives(poll)).then_some(ROUNDS.map(Probe::Input));
            let rank = nearness(own);
            // A fix need not bear another order of tasks far from where one was late.
            let task = (self.task_span.is_zero() || rank.0 < u32::MAX).then_some(Probe::Task);
            let probes = inputs.into_iter().flatten().chain(task);
            probes.map(move |probe| (probe, *poll, rank))
        });
        let others = known.last_steps.iter().filter_map(|step| {
            let site = known.sites.get(&step.point.site);
            let probe = match site.filter(|it| it.role != Role::Runtime)? {
                site if site.precedes_load => Probe::Store,
                site if site.kind == Kind::Reading => Probe::Stall,
                site if site.kind == Kind::Call && known.has_timers => Probe::Stall,
                _ if known.is_poll(step) && known.has_timers && !is_serial => Probe::Stall,
                _ => return None,
            };
            Some((probe, *step, (u32::MAX, true)))
        });
        let usable = (polls.chain(others))
            .filter(|(probe, step, _)| self.allowed.contains(probe) && step.point.visit <= VISITS);
        let ranked = usable.map(|(probe, step, rank)| {
            let key = (probe, step.point.site, step.point.visit);
            let tries = self.tries.get(&key).copied().unwrap_or(0);
            let tie = mix((self.seed, key, tries, step.point.thread));
            ((tries, rank, key.2, tie), probe, step)
        });
        let ((tries, ..), probe, step) = ranked.min_by_key(|it| it.0)?;
        Some((probe, step, tries))
    }
}

impl ExtraRuns for Probes {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Option<(Conditions, Box<dyn Chooser>)> {
        self.turn += 1;
        let is_early = self.turn <= HEAD_START.0 && self.work < HEAD_START.1;
        let often = match self.allowed.contains(&Probe::Task) {
            true => 2,
            false if is_early && self.focus.is_none() => return None,
            false => PERIODS.0,
        };
        let next = (self.turn.is_multiple_of(often)).then(|| self.next(known));
        let is_due = |&(.., tries): &(_, _, u32)| tries < 2 || self.turn.is_multiple_of(PERIODS.1);
        let (probe, step, tries) = next.flatten().filter(is_due)?;
        let (site, visit) = (step.point.site, step.point.visit);
        // In another run, another of a pool's threads may be the one that comes here.
        let only = (probe == Probe::Stall && tries % 2 == 1).then_some(step.point.thread);
        self.tries.insert((probe, site, visit), tries + 1);
        let (hold, mut conditions) = (Hold { site, visit, only }, Conditions::plain(rng.u64(..)));
        match probe {
            Probe::Stall => {
                let shrink = if tries < 2 { 0.0 } else { 3.0 * rng.f64() };
                conditions.allowance = self.max_delay.div_f64(10_f64.powf(shrink));
                conditions.stall = Some((hold, conditions.allowance));
                conditions.slow_children = known.forks && rng.bool();
            }
            Probe::Input(rounds) => {
                let (from, until, span) = (hold, Release::Rounds(rounds), self.max_delay);
                conditions.task_hold = Some(TaskHold { from, until, span });
            }
            Probe::Task => {
                let turns = match (tries, self.task_span.is_zero()) {
                    (0, true) | (1, false) => 1,
                    (0 | 1, _) => u32::MAX,
                    _ => rng.u32(2..16),
                };
                let (from, until, span) = (hold, Release::Polls(turns), self.task_span);
                conditions.task_hold = Some(TaskHold { from, until, span });
            }
            Probe::Store => {
                conditions.deviation = Some(Deviation::everywhere(VariationId::StoreBuffer, 0));
            }
        }
        let hold = Some(hold).filter(|_| conditions.task_hold.is_none());
        Some((conditions, Box::new(Holding::new(hold, rng.bool()))))
    }

    fn learn(&mut self, history: &History) {
        self.work += history.work;
    }
}
