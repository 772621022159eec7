//! The main loop of a hunt: one run after another, until one fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use reprise_analysis::delta::Outcome;
use reprise_trace::Ending;
use reprise_words as words;
use rustc_hash::FxHashSet;

use crate::cause::Explanation;
use crate::confirm::Confirmation;
use crate::executor::{Executor, Pace, Run, Timing};
use crate::guide::Guide;
use crate::limits::{Budget, OVERDUE, PassTimes};
use crate::oracle::{Failure, Symptom};
use crate::rerun::{Rerunner, SIMPLIFY, time_to_simplify};
use crate::role::Role;
use crate::scheduler::{Chooser, History};
use crate::step::{Kind, mix};
use crate::strategy::{self, Plan, Strategy};
use crate::variation::Planner;
use crate::{
    Cause, CauseKind, Command, Extra, Finding, Method, Options, Recording, Report, Result,
    Statistics,
};
use crate::{saved_schedule, unrecorded};

/// How many runs to make for one that passes, if none has.
const LAST_TRIES: u32 = 30;
/// And how many if no run has ended, since each of them may use up its time too.
const SHORT_TRIES: u32 = 6;
/// A program always fails if this many runs have, and none has passed.
const ALWAYS: u64 = 5;
/// This many runs look for calls that could be varied, and then one in as many.
const SURVEYS: u64 = 16;
/// With this many events a second, much of a directed run's time goes into its stops.
const MANY_EVENTS: f64 = 500.0;
/// A run that has been busy for this many times as long as an unrecorded one is not just slow.
const WORST_SLOWDOWN: u32 = 1000;

/// What has come of a run.
pub enum Progress {
    /// It has passed.
    Passed,
    /// It has failed.
    Failed(Box<Finding>),
    /// The budget has ended first.
    Unfinished,
    /// There was none to make: the strategy has nothing left to try.
    Exhausted,
    /// It has passed, but only since its test harness had no test to run.
    NoTests,
    /// No recorded run has ended in its time, but an unrecorded one has passed in this.
    TooSlow(Duration),
}

/// Hunts one command. ptrace ties it to the thread that made it.
pub struct Hunter {
    options: Options,
    pub(crate) executor: Executor,
    strategy: Box<dyn Strategy>,
    planner: Planner,
    rng: Rng,
    runs: u64,
    /// How many of those have failed by the hunt's own doing.
    dismissed: u64,
    /// How they have failed, where [that is not sure](Statistics::unrepeated).
    unrepeated: BTreeSet<String>,
    /// The number of the next run that looks for races.
    next_race_search: u64,
    schedules: FxHashSet<u64>,
    unmatched: BTreeMap<String, u64>,
    last_pass: Option<Recording>,
    /// The last directed run that passed.
    sound: Option<History>,
}

impl Hunter {
    /// Starts the command, and holds it before its first step. Hunters of one command may share a
    /// `pass_times`.
    pub fn new(command: Command, options: Options, pass_times: PassTimes) -> Result<Self> {
        let mut executor = Executor::new(command, &options, pass_times)?;
        if let Some(saved) = options.recheck.as_ref() {
            (executor.reuse, executor.timing) = (saved.reuse, saved.timing);
            executor.search_state.knowledge.refuted = saved.refuted.iter().copied().collect();
            if saved.is_same_build {
                executor.search_state.knowledge.racy = saved.racy.clone();
            }
        }
        Ok(Self {
            executor,
            strategy: strategy::of(&options),
            planner: Planner::new(&options),
            unmatched: BTreeMap::new(),
            rng: Rng::with_seed(options.own_seed()),
            options,
            runs: 0,
            dismissed: 0,
            unrepeated: BTreeSet::new(),
            next_race_search: 0,
            schedules: FxHashSet::default(),
            last_pass: None,
            sound: None,
        })
    }

    /// How many runs have ended, not counting those that look into a failure.
    pub fn runs(&self) -> u64 {
        self.runs
    }

    /// How many different schedules they had, as far as they were directed.
    pub fn schedules(&self) -> u64 {
        self.schedules.len() as u64
    }

    /// Adds what it has learnt to that of the others.
    pub fn add_to(&self, statistics: &mut Statistics) {
        let executor = &self.executor;
        (self.strategy).add_to(statistics, executor.knowledge());
        (statistics.leftovers).extend(executor.leftovers.found.iter().cloned());
        statistics.had_to_wait |= self.dismissed > 0 && !executor.timing.skips_time;
        statistics.had_to_reseed |= !executor.reuse.hash_seeds;
        statistics.dismissed += self.dismissed;
        statistics.unrepeated.extend(self.unrepeated.clone());
        statistics.executions += executor.executions;
        for (failure, runs) in &self.unmatched {
            *statistics.unmatched.entry(failure.clone()).or_default() += runs;
        }
        let (known, saved) = (executor.knowledge(), self.options.recheck.as_ref());
        let is_reached = saved.and_then(|it| it.is_reached(known));
        statistics.is_reached = statistics.is_reached.max(is_reached);
        statistics.hints.extend(self.hints());
    }

    fn hints(&self) -> impl Iterator<Item = String> {
        let (known, options) = (self.executor.knowledge(), &self.options);
        let is_bounded = options.method == Method::Bounded;
        let bounded = "`bounded` tries orders only, with one hash seed and no thread late; \
                       --strategy auto varies the rest.";
        let is_long = known.longest_timeout > options.longest_delay();
        let timeout = format!(
            "A thread waits for up to {}, and no other was late by that much; --max-delay sets the most.",
            words::duration(known.longest_timeout)
        );
        let mut polls = known.sites.values().filter(|it| it.kind == Kind::Poll);
        let has_tasks = polls.any(|it| it.role == Role::Program);
        let tasks = match (has_tasks, options.vary.contains(&Extra::Tasks)) {
            (true, false) => Some(
                "Its tasks were polled only in the order that tokio gives; --vary tasks tries others.",
            ),
            (false, true) => Some("--vary tasks has changed nothing: no task of tokio's was seen."),
            _ => None,
        };
        let hints = [
            tasks.map(String::from),
            is_bounded.then(|| bounded.into()),
            is_long.then_some(timeout),
        ];
        (hints.into_iter().flatten()).chain(self.planner.hints(known, options))
    }

    /// Makes one more run. If it fails, a few seconds more go into the pair of runs to keep.
    pub fn run_once(&mut self, budget: &Budget) -> Result<Progress> {
        let (run, symptom) = match self.attempt(budget)? {
            Ok(failure) => failure,
            Err(progress) => return Ok(progress),
        };
        let (strategy, kind, runs) = (self.strategy.method(), symptom.failure, self.runs);
        let mut found = if run.is_unfinished {
            if let Some(progress) = self.rule_out_hang(&run, budget)? {
                return Ok(progress);
            }
            Explanation::new(Cause::unknown("the run did not end"), run, None)
        } else {
            let doubt = (!run.history.is_virtual).then(|| symptom.describe());
            let found = self.look_into(run, symptom, budget)?;
            self.runs = runs;
            let Some(found) = found else {
                self.dismissed += 1;
                self.unrepeated.extend(doubt);
                return Ok(Progress::Passed);
            };
            found
        };
        self.runs = runs;
        let pass = found
            .pass
            .take()
            .map(|run| run.recording)
            .or(self.last_pass.take());
        Ok(Progress::Failed(Box::new(Finding {
            report: Report::new(
                kind,
                found.cause.clone(),
                strategy,
                &found.fail,
                pass.as_ref(),
            ),
            fail: saved_schedule::attach(found, &self.executor)?.0,
            pass,
        })))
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
    fn rule_out_hang(&mut self, unfinished: &Run, budget: &Budget) -> Result<Option<Progress>> {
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

    /// Makes the strategy's next run, and gives it if it fails.
    pub(crate) fn attempt(&mut self, budget: &Budget) -> Result<Result<(Run, Symptom), Progress>> {
        let known = self.executor.knowledge();
        let direction = match self.strategy.plan(known, &mut self.rng) {
            Plan::Exhausted => return Ok(Err(Progress::Exhausted)),
            Plan::Free => None,
            Plan::Directed(mut conditions) => {
                // A systematic search needs every run to go the same way under the same choices, and
                // a stall would hide a deviation that is a matter of time.
                let is_plain = conditions.deviation.is_none() && conditions.stall.is_none();
                if self.strategy.method() != Method::Bounded && is_plain {
                    conditions.deviation = self.planner.next(known);
                }
                if self.options.steady.contains(&CauseKind::Random) {
                    conditions.entropy = self.options.seed;
                }
                Some((conditions, &mut *self.strategy as &mut dyn Chooser))
            }
        };
        // A search can only say that it has tried all if it would have seen every race.
        let is_whole = direction.as_ref().is_none_or(|it| it.0.sees_all_accesses());
        let logs_accesses = is_whole && self.runs >= self.next_race_search
            || self.options.method == Method::Bounded;
        self.executor.search_state.surveys =
            self.runs < SURVEYS || self.runs.is_multiple_of(SURVEYS);
        let run = self.executor.run(direction, logs_accesses, budget)?;
        self.executor.search_state.surveys = false;
        let Some(run) = run else {
            return Ok(Err(Progress::Unfinished));
        };
        self.runs += 1;
        if run.is_directed {
            self.schedules.insert(mix(&run.history.schedule.order));
            self.strategy.learn(self.executor.knowledge(), &run.history);
            if logs_accesses {
                // New races get rarer, and the more the search for them costs, the sooner it stops paying.
                // A cheap one still comes every other run: some races show in few schedules.
                let age = u64::from(self.runs.ilog2());
                let cost = run.history.race_work / 20_000;
                let gap = age.saturating_sub(1) * cost.isqrt().min(2);
                self.next_race_search = self.runs + gap.max(u64::from(age >= 5));
            }
        }
        if let Some(symptom) = run.symptom.clone() {
            if symptom.matches || run.is_unfinished {
                return Ok(Ok((run, symptom)));
            }
            *self.unmatched.entry(symptom.describe()).or_default() += 1;
            return Ok(Err(Progress::Passed));
        }
        if self.options.recheck.is_some() {
            // The bytes of the earlier failure are for one run.
            self.executor.reuse.key = None;
        }
        let timing = &mut self.executor.timing;
        if self.runs == 1
            && run.is_directed
            && !run.history.is_virtual
            && timing.pace == Pace::Virtual
        {
            // Its runs are long, and quicker where the program reads the clock without a halt.
            timing.pace = Pace::Real;
        }
        self.executor.hang_limit.allow_for(run.time, run.idle);
        if run.recording.output.has_no_tests() {
            return Ok(Err(Progress::NoTests));
        }
        if run.is_directed && is_whole {
            self.sound = Some(run.history);
        }
        self.last_pass = Some(run.recording);
        Ok(Err(Progress::Passed))
    }

    /// The cause of a failure and the pair to keep, unless the hunt itself has caused that.
    fn look_into(
        &mut self,
        found: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Option<Explanation>> {
        let directed = found.is_directed.then(|| symptom.clone());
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
}
