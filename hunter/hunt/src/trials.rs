//! Experiments on a failing run: making its schedule simpler, and finding a near one that passes.

use reprise_analysis::delta::{self, Outcome};

use crate::executor::{Direction, Executor, Run};
use crate::follow::Follow;
use crate::limits::Budget;
use crate::scheduler::Chooser;
use crate::step::{Conditions, Point, Schedule};
use crate::verdict::Symptom;
use crate::{Error, Result};

/// How many switches to try the other way, and how many other hash seeds.
const VARIANTS: usize = 12;
/// A program may not do the same under the same schedule, so one gets this many runs to fail again.
pub const REPEATS: usize = 3;

/// Makes a guide from a schedule and the preemptions of it to keep.
type Edit = fn(&Schedule, &[Point]) -> Follow;

pub struct Trials<'a> {
    pub executor: &'a mut Executor,
    /// The failure in question.
    pub symptom: Symptom,
    pub budget: Budget,
    /// Told of each run.
    pub on_run: &'a mut dyn FnMut(),
}

impl Trials<'_> {
    /// `None` once the budget is spent.
    pub fn run(
        &mut self,
        conditions: Conditions,
        chooser: &mut dyn Chooser,
    ) -> Result<Option<(Outcome, Run)>> {
        if self.budget.is_spent() {
            return Ok(None);
        }
        let run = self
            .executor
            .run(Direction::By(conditions, chooser), false, &self.budget)?;
        (self.on_run)();
        Ok(
            run.map(|run| match self.executor.judge.symptom(&run.recording) {
                None => (Outcome::Pass, run),
                Some(symptom) if self.symptom.recurs_in(&symptom) => (Outcome::Fail, run),
                Some(_) => (Outcome::Unresolved, run),
            }),
        )
    }

    /// The run, if it has this outcome.
    pub fn expect(
        &mut self,
        wanted: Outcome,
        conditions: Conditions,
        mut follow: Follow,
    ) -> Result<Option<Run>> {
        let tried = self.run(conditions, &mut follow)?;
        Ok(tried.and_then(|(outcome, run)| (outcome == wanted).then_some(run)))
    }

    /// A run by this very schedule that fails alike, if one of a few does.
    pub fn repeat(&mut self, conditions: Conditions, schedule: &Schedule) -> Result<Option<Run>> {
        for _ in 0..REPEATS {
            if let Some(run) = self.expect(Outcome::Fail, conditions, Follow::again(schedule))? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// A simpler run that fails alike, with no stall or preemption that it can do without.
    pub fn simplify(&mut self, fail: &Run) -> Result<Option<Run>> {
        let Some(conditions) = fail.conditions else {
            return Ok(None);
        };
        let unstalled = Conditions {
            stall: None,
            ..conditions
        };
        let mut best = None;
        if conditions != unstalled {
            best = self.expect(
                Outcome::Fail,
                unstalled,
                Follow::again(&fail.history.schedule),
            )?;
        }
        // A preemption goes if its thread starts later, or if it runs on.
        let edits: [Edit; 2] = [
            |schedule, kept| {
                Follow::order(
                    schedule.postponing(kept),
                    &[&schedule.order[..], &schedule.untaken].concat(),
                )
            },
            Follow::preempting,
        ];
        let mut in_vain = 0;
        for edit in edits.into_iter().cycle() {
            match self.drop_preemptions(best.as_ref().unwrap_or(fail), edit)? {
                Some(better) => (best, in_vain) = (Some(better), 1),
                None => in_vain += 1,
            }
            if in_vain == edits.len() {
                break;
            }
        }
        Ok(best)
    }

    fn drop_preemptions(&mut self, fail: &Run, edit: Edit) -> Result<Option<Run>> {
        let (Some(conditions), schedule) = (fail.conditions, &fail.history.schedule) else {
            return Ok(None);
        };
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
        if !schedule.preemptions.is_empty() && test(&[])? != Outcome::Fail {
            delta::minimize(&schedule.preemptions, test)?;
        }
        Ok(best)
    }

    /// A run that passes and differs from `fail` in one thing, as late as can be.
    pub fn neighbour(&mut self, fail: &Run) -> Result<Option<Run>> {
        let (Some(conditions), schedule) = (fail.conditions, &fail.history.schedule) else {
            return Ok(None);
        };
        let again = || Follow::again(schedule);
        let without = |left_out: &Point| {
            let mut rest = schedule.preemptions.clone();
            rest.retain(|point| point != left_out);
            (conditions, Follow::preempting(schedule, &rest))
        };
        let fewer = schedule
            .preemptions
            .iter()
            .rev()
            .take(VARIANTS)
            .map(without);
        let prompt = Conditions {
            stall: None,
            allowance: Conditions::plain(0).allowance,
            ..conditions
        };
        let prompt = (prompt != conditions).then(|| (prompt, again()));
        let forks = fail.history.forks.iter().rev();
        let shunning = |&fork: &Point| (conditions, again().shunning(fork));
        let some_forks = forks.clone().step_by(forks.len() / (2 * VARIANTS) + 1);
        let seeds = (1..=VARIANTS as u64).map(|more| conditions.entropy.wrapping_add(more));
        let reseeded = seeds.map(|entropy| {
            (
                Conditions {
                    entropy,
                    ..conditions
                },
                again(),
            )
        });
        let all_forks = forks.clone().filter(|_| forks.len() >= 2 * VARIANTS);
        let variants = (fewer.chain(prompt).chain(some_forks.map(shunning)))
            .chain(reseeded)
            .chain(all_forks.map(shunning));
        let budget = self.budget.clone();
        for (conditions, follow) in variants.take_while(|_| !budget.is_spent()) {
            if let Some(run) = self.expect(Outcome::Pass, conditions, follow)? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}
