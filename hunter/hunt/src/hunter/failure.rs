//! What a hunt does with a run that has failed or not ended: it rules out its own doing, finds a run that
//! passes, and looks for the cause.

use std::time::Duration;

use reprise_analysis::delta::Outcome;
use reprise_trace::Ending;

use super::{Hunter, Progress};
use crate::cause::Explanation;
use crate::confirm::Confirmation;
use crate::executor::{Run, Timing};
use crate::guide::Guide;
use crate::limits::{Budget, OVERDUE};
use crate::oracle::{Failure, Symptom};
use crate::rerun::{Rerunner, SIMPLIFY, time_to_simplify};
use crate::{Cause, Result, unrecorded};

/// How many runs to make for one that passes, if none has.
const LAST_TRIES: u32 = 30;
/// And how many if no run has ended, since each of them may use up its time too.
const SHORT_TRIES: u32 = 6;
/// A program always fails if this many runs have, and none has passed.
const ALWAYS: u64 = 5;
/// With this many events a second, much of a directed run's time goes into its stops.
const MANY_EVENTS: f64 = 500.0;
/// A run that has been busy for this many times as long as an unrecorded one is not just slow.
const WORST_SLOWDOWN: u32 = 1000;

impl Hunter {
    /// The cause of a failure and the pair to keep, unless the hunt itself has caused that.
    pub(super) fn look_into(
        &mut self,
        found: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Option<Explanation>> {
        let directed = found.is_directed.then(|| symptom.clone());
        // The reruns of a hang are ended by the measure of a run that passes.
        if symptom.failure == Failure::Timeout && found.is_directed {
            self.seek_pass(&found, budget)?;
        }
        let Some(mut found) = self.explain(found, symptom, budget)? else {
            return Ok(None);
        };
        self.seek_any_pass(&mut found, budget)?;
        let Some(symptom) = directed else {
            return Ok(Some(found));
        };
        let is_far = found.pass.is_none() && symptom.failure != Failure::Timeout;
        let has_passed = self.executor.has_passed;
        let (whole, on_run) = (budget.renewed(Duration::MAX), &mut || {});
        let mut rerunner = Rerunner::new(&mut self.executor, symptom, whole, on_run);
        if !has_passed && rerunner.needs_true_clock(&found.fail, budget)? {
            return Ok(None);
        }
        if let Some(sound) = self.sound.as_ref().filter(|_| is_far) {
            let time = time_to_simplify(&found.fail);
            found = rerunner.explain_against(found, sound, time)?;
        }
        Ok(Some(found))
    }

    fn explain(
        &mut self,
        found: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Option<Explanation>> {
        if !found.is_directed {
            let reason =
                "the run was not directed, so try `reprise minimize schedule` on its trace";
            return Ok(Some(Explanation::new(Cause::unknown(reason), found, None)));
        }
        let (whole, on_run) = (budget.renewed(Duration::MAX), &mut || {});
        let mut rerunner = Rerunner::new(&mut self.executor, symptom.clone(), whole, on_run);
        let fail = match rerunner.confirm(found, self.sound.as_ref(), budget)? {
            Confirmation::Confirmed(fail) => fail,
            Confirmation::Unconfirmed(fail) => return Ok(Some(Explanation::unconfirmed(fail))),
            Confirmation::Refuted(_) => return Ok(None),
        };
        // A failure that needs the kernel's timers is looked into on their clock.
        if fail.uses_kernel_timer() {
            rerunner.executor.timing = Timing::default();
        }
        let max_delay = self.options.longest_delay();
        if let Some(found) = rerunner.explain_hang(&fail, self.sound.as_ref(), max_delay, budget)? {
            return Ok(Some(found));
        }
        let (conditions, guide) = (
            fail.history.conditions,
            Guide::again(&fail.history.schedule),
        );
        let mut found = rerunner.simplify_and_explain(fail, max_delay)?;
        if rerunner.confirm_waits(&mut found.fail, budget)? {
            return Ok(Some(found));
        }
        // Shrinking may have led from the program's own failure to one that skipped waits cause.
        rerunner.allow_repeats(&found.fail);
        match rerunner.expect(Outcome::Fail, conditions, guide)? {
            Some(fail) => self.explain(fail, symptom, budget),
            None => Ok(None),
        }
    }

    /// If no run near a failure passes, tries others. If none of those does, that is the cause.
    pub(crate) fn seek_any_pass(&mut self, found: &mut Explanation, budget: &Budget) -> Result<()> {
        if found.pass.is_none() {
            self.seek_pass(&found.fail, budget)?;
            if !self.executor.has_passed && self.executor.executions >= ALWAYS {
                found.cause = Cause::always(self.executor.executions);
            }
        }
        Ok(())
    }

    /// Tells a run that has hung, and gives `None`, from one that directing or recording has slowed.
    pub(super) fn rule_out_hang(
        &mut self,
        unfinished: &Run,
        budget: &Budget,
    ) -> Result<Option<Progress>> {
        let summary = &unfinished.recording.outcome.summary;
        let mut as_long = budget.renewed(summary.duration);
        self.executor.executions += 1;
        let Some(native) = unrecorded::time_to_pass(&self.executor.command, &as_long) else {
            return self.seek_pass(unfinished, budget).map(|()| None);
        };
        // Recording makes a program's work take longer, but not its waits.
        let has_worked =
            |run: &Run| run.time.saturating_sub(run.busy) < 2 * native + summary.duration / 2;
        as_long = budget.renewed(summary.duration);
        as_long.first_run = Some(summary.duration);
        let free = (unfinished.is_directed).then(|| self.executor.run(None, false, &as_long));
        let free = free.transpose()?.flatten();
        let has_only_worked = has_worked(unfinished) && free.iter().all(has_worked);
        if let Some(free) = free.filter(|it| it.symptom.is_none()) {
            let passed = &free.recording.outcome.summary;
            let is_mostly_stops =
                summary.events as f64 > MANY_EVENTS * summary.duration.as_secs_f64();
            let is_slow = is_mostly_stops && summary.events <= u64::from(OVERDUE) * passed.events
                || has_only_worked && summary.duration <= OVERDUE * passed.duration;
            if is_slow {
                (self.executor.hang_limit).allow_for(unfinished.time, free.idle);
            }
            self.last_pass = Some(free.recording);
            return Ok(is_slow.then_some(Progress::Passed));
        }
        self.seek_pass(unfinished, budget)?;
        let is_slow = has_only_worked && unfinished.busy < WORST_SLOWDOWN * native;
        Ok((is_slow && self.last_pass.is_none()).then_some(Progress::TooSlow(native)))
    }

    /// A run that has passed since shows how long one may take, and so may make a hang of this one.
    pub(super) fn explain_unfinished(
        &mut self,
        run: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Explanation> {
        // Only a directed run is a measure of the work.
        if let Some(free) = self
            .last_pass
            .take_if(|_| self.sound.is_none() && run.is_directed)
        {
            self.seek_pass(&run, budget)?;
            self.last_pass.get_or_insert(free);
        }
        let (whole, on_run) = (budget.renewed(Duration::MAX), &mut || {});
        let mut rerunner = Rerunner::new(&mut self.executor, symptom, whole, on_run);
        let sound = self.sound.as_ref().filter(|_| run.is_directed);
        let found = rerunner.explain_hang(&run, sound, self.options.longest_delay(), budget)?;
        let unknown = || Explanation::new(Cause::unknown("the run did not end"), run, None);
        Ok(found.unwrap_or_else(unknown))
    }

    /// Makes a few more runs, unless one has passed or until one does.
    fn seek_pass(&mut self, fail: &Run, budget: &Budget) -> Result<()> {
        let short = (fail.recording.duration() / 30).clamp(SIMPLIFY / 5, SIMPLIFY);
        let is_hang = fail.recording.ending() == Ending::Timeout;
        let (tries, patience) = match is_hang {
            true if fail.is_unfinished => (SHORT_TRIES, short),
            true => (LAST_TRIES, time_to_simplify(fail)),
            false => (LAST_TRIES, self.executor.patience()),
        };
        let mut left = time_to_simplify(fail);
        for tried in 0..tries {
            // It takes some runs to say that all fail, whatever they cost.
            let is_enough = is_hang || tried > 0 && self.executor.executions >= ALWAYS;
            if self.last_pass.is_some() || left.is_zero() && is_enough || budget.is_stopped() {
                break;
            }
            left = left.saturating_sub(match self.attempt(&budget.renewed(patience))? {
                Ok((run, _)) => run.cost(),
                Err(Progress::Unfinished) => patience,
                Err(_) => fail.cost(),
            });
        }
        Ok(())
    }
}
