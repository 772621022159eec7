//! Reruns of a failure: making its schedule simpler, and finding a near one that passes.

use std::time::Duration;

use reprise_analysis::delta::{self, Outcome};

use crate::executor::{Executor, Run};
use crate::guide::Guide;
use crate::limits::Budget;
use crate::oracle::{Failure, Symptom};
use crate::scheduler::{Chooser, History};
use crate::step::{Conditions, Point, Schedule};
use crate::{Error, Result};

/// How many switches to try the other way, and how many other hash seeds.
const VARIANTS: usize = 12;
/// A program may not do the same under the same schedule, so one gets this many runs to fail again.
pub const REPEATS: usize = 3;

/// The [cost of the runs](Run::cost) to spend on simplifying a failure, and again on finding a run like it that passes.
pub const SIMPLIFY: Duration = Duration::from_secs(2);

/// [`SIMPLIFY`], or more where that would be too few runs.
pub fn time_to_simplify(fail: &Run) -> Duration {
    (8 * fail.cost()).clamp(SIMPLIFY, 4 * SIMPLIFY)
}

/// Makes a guide from a schedule and the preemptions of it to keep.
type Edit = fn(&Schedule, &[Point]) -> Guide;

/// Makes directed runs, and compares each with one failure.
pub struct Rerunner<'a> {
    pub executor: &'a mut Executor,
    /// The failure in question.
    pub symptom: Symptom,
    /// What the user allows.
    budget: Budget,
    /// What is left for the stage at hand, in the [cost of runs](Run::cost).
    allowance: Duration,
    /// Told of each run.
    on_run: &'a mut dyn FnMut(),
}

impl<'a> Rerunner<'a> {
    pub fn new(
        executor: &'a mut Executor,
        symptom: Symptom,
        budget: Budget,
        on_run: &'a mut dyn FnMut(),
    ) -> Self {
        Self {
            executor,
            symptom,
            budget,
            allowance: Duration::MAX,
            on_run,
        }
    }

    /// Begins a stage whose runs may cost this much.
    pub fn allow(&mut self, cost: Duration) {
        self.allowance = cost;
    }

    /// Gives the runs that `work` makes no more real time than this.
    pub fn within<T>(&mut self, time: Option<Duration>, work: impl FnOnce(&mut Self) -> T) -> T {
        let shorter = self.budget.within(time.unwrap_or(Duration::MAX));
        let whole = std::mem::replace(&mut self.budget, shorter);
        let result = work(self);
        self.budget = whole;
        result
    }

    pub fn is_spent(&self) -> bool {
        self.allowance.is_zero() || self.budget.is_spent()
    }

    /// The real time for one run. Only one that hangs comes near it.
    fn patience(&self) -> Budget {
        self.budget.within(match self.symptom.failure {
            Failure::Timeout => self.allowance,
            _ => self.executor.patience(),
        })
    }

    /// `None` once the stage or the budget is spent.
    pub fn run(
        &mut self,
        conditions: Conditions,
        chooser: &mut dyn Chooser,
    ) -> Result<Option<(Outcome, Run)>> {
        if self.is_spent() {
            return Ok(None);
        }
        let budget = &self.patience();
        let run = (self.executor).run(Some((conditions, chooser)), false, budget)?;
        (self.on_run)();
        let cost = run.as_ref().map_or(Duration::MAX, Run::cost);
        self.allowance = self.allowance.saturating_sub(cost);
        Ok(run.map(|run| match &run.symptom {
            None => (Outcome::Pass, run),
            Some(symptom) if self.symptom.recurs_in(symptom) => (Outcome::Fail, run),
            Some(_) => (Outcome::Unresolved, run),
        }))
    }

    /// Follows the schedule of an earlier run exactly.
    pub fn again(&mut self, earlier: &History) -> Result<Option<(Outcome, Run)>> {
        self.run(earlier.conditions, &mut Guide::again(&earlier.schedule))
    }

    /// Likewise, only to learn which of its accesses race.
    pub fn search_for_races(&mut self, earlier: &History) -> Result<()> {
        let (guide, budget) = (&mut Guide::again(&earlier.schedule), self.patience());
        let run = (self.executor).run(Some((earlier.conditions, guide)), true, &budget);
        run.map(drop)
    }

    /// The run, if it has this outcome.
    pub fn expect(
        &mut self,
        wanted: Outcome,
        conditions: Conditions,
        mut guide: Guide,
    ) -> Result<Option<Run>> {
        let tried = self.run(conditions, &mut guide)?;
        Ok(tried.and_then(|(outcome, run)| (outcome == wanted).then_some(run)))
    }

    /// Tries [`Self::again`] a few times. Gives the first run that fails alike, or else the last that there was
    /// time for.
    pub fn repeat(&mut self, earlier: &History) -> Result<Option<(Outcome, Run)>> {
        let mut last = None;
        for _ in 0..REPEATS {
            last = self.again(earlier)?.or(last);
            match &last {
                Some((Outcome::Fail, _)) => break,
                Some((Outcome::Pass, run)) => {
                    self.executor.hang_limit.allow_for(run.time, run.idle)
                }
                _ => {}
            }
        }
        Ok(last)
    }

    /// A simpler run that fails alike, with no deviation, stall or preemption that it can do without.
    pub fn simplify(&mut self, fail: &Run) -> Result<Option<Run>> {
        let (mut conditions, mut best) = (fail.history.conditions, None);
        if conditions.deviation.is_some() {
            best = self.with_deviation(Outcome::Fail, &fail.history, None)?;
            conditions = best.as_ref().unwrap_or(fail).history.conditions;
        }
        // With all its switch points, a run shows which steps race.
        if conditions.only_at.take().is_some() {
            if self.executor.knowledge().has_short_runs() {
                let guide = Guide::again(&fail.history.schedule);
                best = self.expect(Outcome::Fail, conditions, guide)?.or(best);
            }
            conditions = best.as_ref().unwrap_or(fail).history.conditions;
        }
        if conditions.stall.take().is_some() {
            let guide = Guide::again(&fail.history.schedule);
            best = self.expect(Outcome::Fail, conditions, guide)?.or(best);
        }
        if conditions.task_hold.take().is_some() {
            let guide = Guide::again(&fail.history.schedule);
            best = self.expect(Outcome::Fail, conditions, guide)?.or(best);
        }
        // A preemption goes if its thread starts later, or if it runs on.
        let edits: [Edit; 2] = [Guide::postponing, Guide::preempting];
        let mut in_vain = 0;
        for (round, edit) in edits.into_iter().cycle().enumerate() {
            let (fail, is_first) = (best.as_ref().unwrap_or(fail), round < edits.len());
            match self.drop_preemptions(fail, edit, is_first)? {
                Some(better) => (best, in_vain) = (Some(better), 1),
                None => in_vain += 1,
            }
            if in_vain == edits.len() {
                break;
            }
        }
        Ok(best)
    }

    /// The run without any is tried only if this `is_first`: it would be much the same again.
    fn drop_preemptions(&mut self, fail: &Run, edit: Edit, is_first: bool) -> Result<Option<Run>> {
        let (conditions, schedule) = (fail.history.conditions, &fail.history.schedule);
        let mut best = None;
        let mut test = |kept: &[Point]| {
            let Some((outcome, run)) = self.run(conditions, &mut edit(schedule, kept))? else {
                return Ok::<_, Error>(Outcome::Unresolved);
            };
            if outcome == Outcome::Fail
                && run.preemptions() < best.as_ref().unwrap_or(fail).preemptions()
            {
                best = Some(run);
            }
            Ok(outcome)
        };
        if !schedule.preemptions.is_empty() && (!is_first || test(&[])? != Outcome::Fail) {
            delta::minimize(&schedule.preemptions, test)?;
        }
        Ok(best)
    }

    /// A run that passes and differs from `fail` in one thing, as late as can be.
    pub fn neighbour(&mut self, fail: &Run) -> Result<Option<Run>> {
        let (conditions, schedule) = (fail.history.conditions, &fail.history.schedule);
        let again = || Guide::again(schedule);
        let without = |left_out: &Point| {
            let mut rest = schedule.preemptions.clone();
            rest.retain(|point| point != left_out);
            (conditions, Guide::preempting(schedule, &rest))
        };
        let latest = schedule.preemptions.iter().rev().take(VARIANTS);
        let undelayed = conditions.undelayed();
        let undelayed = (undelayed != conditions).then(|| (undelayed, again()));
        let forks = fail.history.forks.iter().rev();
        let deferring = |&fork: &Point| (conditions, again().deferring(fork));
        let some_forks = forks.clone().step_by(forks.len() / (2 * VARIANTS) + 1);
        let seeds = (1..=VARIANTS as u64).map(|more| conditions.entropy.wrapping_add(more));
        let reseeded = seeds.map(|entropy| (conditions.with_entropy(entropy), again()));
        let all_forks = forks.clone().filter(|_| forks.len() >= 2 * VARIANTS);
        let likely = latest.map(without).chain(undelayed);
        let likely = likely.chain(some_forks.map(deferring));
        let variants = likely.chain(reseeded).chain(all_forks.map(deferring));
        for (conditions, guide) in variants {
            if self.is_spent() {
                break;
            }
            if let Some(run) = self.expect(Outcome::Pass, conditions, guide)? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}
