//! The main loop of a hunt: one run after another, until one fails.

mod failure;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use reprise_words as words;
use rustc_hash::FxHashSet;

use crate::executor::{Executor, Pace, Run};
use crate::limits::{Budget, PassTimes};
use crate::oracle::Symptom;
use crate::role::Role;
use crate::scheduler::{Chooser, History};
use crate::step::{Kind, mix};
use crate::strategy::{self, Plan, Strategy};
use crate::variation::Planner;
use crate::{
    CauseKind, Command, Extra, Finding, Method, Options, Recording, Report, Result, Statistics,
    saved_schedule,
};

/// This many runs look for calls that could be varied, and then one in as many.
const SURVEYS: u64 = 16;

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
            if let Some((time, idle)) = saved.pass_times {
                executor.hang_limit.allow_for(time, idle);
            }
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
            self.explain_unfinished(run, symptom, budget)?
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
}
