//! The hunt itself: one run after another, until one fails.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::confirm::Finding;
use crate::executor::{Direction, Executor, Run};
use crate::limits::{Budget, OVERDUE, Pace};
use crate::step::{Conditions, Schedule, mix};
use crate::strategy::{self, Frontier, Pair, Plan, Strategy};
use crate::trials::Trials;
use crate::verdict::{Failure, Symptom};
use crate::{Command, Method, Options, Recording, Result, script};

/// The time to spend on simplifying a failure, and again on finding a run like it that passes.
const POLISH: Duration = Duration::from_secs(2);
/// How many runs to make for one that passes, if none has.
const LAST_TRIES: u32 = 30;
/// And how many if no run has ended, since each of them may use up its time too.
const SHORT_TRIES: u32 = 6;
/// With this many events a second, much of a directed run's time goes into its stops.
const MANY_EVENTS: f64 = 500.0;

/// [`POLISH`], or more where that would be too few runs.
fn polish(fail: &Run) -> Duration {
    (8 * fail.recording.outcome.summary.duration).clamp(POLISH, 4 * POLISH)
}

/// What has come of a run.
#[non_exhaustive]
pub enum Progress {
    /// It has passed.
    Passed,
    /// It has failed.
    Failed(Box<Catch>),
    /// The budget has ended first.
    Unfinished,
    /// There was none to make: the strategy has nothing left to try.
    Exhausted,
    /// It has passed, but only since its test harness had no test to run.
    NoTests,
}

/// A failure.
#[non_exhaustive]
pub struct Catch {
    /// Its kind.
    pub failure: Failure,
    /// The strategy that found it.
    pub method: Method,
    /// The run that failed.
    pub fail: Recording,
    /// The run most like it that passed, if any did.
    pub pass: Option<Recording>,
    /// How many preemptions that has, unless it was left to itself.
    pub preemptions: Option<usize>,
    /// How much time passed in it while a thread was held back.
    pub delay: Duration,
    /// Whether its clock jumped over waits, and it was not run again without that.
    pub is_hurried: bool,
    /// Whether it was ended with no run that passed to judge it by, and so may only have been slow.
    pub is_unfinished: bool,
}

/// Hunts one command. ptrace ties it to the thread that made it.
pub struct Hunter {
    options: Options,
    pub(crate) executor: Executor,
    strategy: Box<dyn Strategy>,
    rng: Rng,
    runs: u64,
    /// The number of the next run that looks for races.
    next_survey: u64,
    schedules: FxHashSet<u64>,
    last_pass: Option<Recording>,
    /// How the last directed run that passed was run.
    sound: Option<(Conditions, Schedule)>,
}

impl Hunter {
    /// Starts the command, and holds it before its first step. Hunters of one command may share a
    /// `pace`.
    pub fn new(command: Command, options: Options, pace: Pace) -> Result<Self> {
        Ok(Self {
            executor: Executor::new(command, &options, pace)?,
            strategy: strategy::new(options.method, &options),
            rng: Rng::with_seed(options.own_seed()),
            options,
            runs: 0,
            next_survey: 0,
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

    /// How far `bounded` has come, if that is the strategy.
    pub fn frontier(&self) -> Option<Frontier> {
        self.strategy.frontier()
    }

    /// The pairs of a write and a read that `feedback` knows of, by line.
    pub fn coverage(&self) -> Vec<Pair> {
        self.strategy
            .coverage(&self.executor.search_state.knowledge)
    }

    /// The files that one run has written and a later one has read.
    pub fn leftovers(&self) -> impl Iterator<Item = &Path> {
        self.executor
            .search_state
            .leftovers
            .found
            .iter()
            .map(AsRef::as_ref)
    }

    /// Whether waits are still skipped. That ends if a run fails only because they were.
    pub fn skips_time(&self) -> bool {
        self.executor.timing.skips_time
    }

    /// Whether hash seeds still come from the seed. That ends if a run fails for meeting one again.
    pub fn repeats_hash_seeds(&self) -> bool {
        self.executor.reuse.hash_seeds
    }

    /// Makes one more run. If it fails, a few seconds more go into the pair of runs to keep.
    pub fn run_once(&mut self, budget: &Budget) -> Result<Progress> {
        let (run, symptom) = match self.attempt(budget)? {
            Ok(failure) => failure,
            Err(progress) => return Ok(progress),
        };
        let (method, failure, runs) = (self.strategy.method(), symptom.failure, self.runs);
        let is_unfinished = run.is_unfinished;
        let (fail, mut pass) = match is_unfinished {
            true if self.is_only_slow(&run, budget)? => return Ok(Progress::Passed),
            true => (run, None),
            false => match self.look_into(run, symptom, budget)? {
                Some(pair) => pair,
                None => return Ok(Progress::Passed),
            },
        };
        if pass.is_none() {
            pass = self.any_pass(&fail, budget)?;
        }
        self.runs = runs;
        Ok(Progress::Failed(Box::new(Catch {
            failure,
            method,
            preemptions: fail.conditions.map(|_| fail.preemptions()),
            delay: fail.history.delay,
            is_hurried: fail.history.is_hurried,
            is_unfinished,
            fail: script::attach(fail, &self.executor.search_state.knowledge)?,
            pass,
        })))
    }

    /// Whether a run that did not end was only slowed by being directed, which costs a stop at each
    /// step. So it was if a free run passes, and has about as much to do.
    fn is_only_slow(&mut self, unfinished: &Run, budget: &Budget) -> Result<bool> {
        let summary = &unfinished.recording.outcome.summary;
        let is_mostly_stops = summary.events as f64 > MANY_EVENTS * summary.duration.as_secs_f64();
        if unfinished.conditions.is_none() || !is_mostly_stops {
            return Ok(false);
        }
        let budget = budget.renewed(summary.duration);
        let free = self.executor.run_afresh(&budget)?;
        let Some(free) = free.filter(|it| self.executor.judge.symptom(&it.recording).is_none())
        else {
            return Ok(false);
        };
        let is_slow = summary.events <= u64::from(OVERDUE) * free.recording.outcome.summary.events;
        if is_slow {
            (self.executor.hang_limit).allow_for(unfinished.time, free.idle);
        }
        self.last_pass = Some(free.recording);
        Ok(is_slow)
    }

    /// A run that has passed, or else one of a few more that does.
    fn any_pass(&mut self, fail: &Run, budget: &Budget) -> Result<Option<Recording>> {
        let all = budget.renewed(polish(fail));
        let short = (fail.recording.outcome.summary.duration / 30).clamp(POLISH / 5, POLISH);
        let tries = if fail.is_unfinished {
            SHORT_TRIES
        } else {
            LAST_TRIES
        };
        for _ in 0..tries {
            if self.last_pass.is_some() || all.is_spent() {
                break;
            }
            drop(self.attempt(&match fail.is_unfinished {
                true => budget.renewed(short),
                false => all.clone(),
            })?);
        }
        Ok(self.last_pass.take())
    }

    /// Makes the strategy's next run, and gives it if it fails.
    pub(crate) fn attempt(
        &mut self,
        budget: &Budget,
    ) -> Result<std::result::Result<(Run, Symptom), Progress>> {
        let direction = match self
            .strategy
            .plan(&self.executor.search_state.knowledge, &mut self.rng)
        {
            Plan::Exhausted => return Ok(Err(Progress::Exhausted)),
            Plan::Free => Direction::Free,
            Plan::Directed(conditions) => Direction::By(conditions, &mut *self.strategy),
        };
        // A search can only say that it has tried all if it would have seen every race.
        let surveys = self.runs >= self.next_survey || self.options.method == Method::Bounded;
        let Some(run) = self.executor.run(direction, surveys, budget)? else {
            return Ok(Err(Progress::Unfinished));
        };
        self.runs += 1;
        if run.conditions.is_some() {
            self.schedules.insert(mix(&run.history.schedule.order));
            self.strategy
                .learn(&self.executor.search_state.knowledge, &run.history);
            if surveys {
                // New races get rarer, and the more a survey costs, the sooner it stops paying.
                // A cheap one still comes every other run: some races show in few schedules.
                let age = u64::from(self.runs.ilog2());
                let cost = run.history.survey_work / 20_000;
                let gap = age.saturating_sub(1) * cost.isqrt().min(2);
                self.next_survey = self.runs + gap.max(u64::from(age >= 5));
            }
        }
        if let Some(symptom) = self.executor.judge.symptom(&run.recording) {
            return Ok(Ok((run, symptom)));
        }
        self.executor.hang_limit.allow_for(run.time, run.idle);
        if run.recording.output.has_no_tests() {
            return Ok(Err(Progress::NoTests));
        }
        if let Some(conditions) = run.conditions {
            self.sound = Some((conditions, run.history.schedule));
        }
        self.last_pass = Some(run.recording);
        Ok(Err(Progress::Passed))
    }

    /// The pair to keep for a failure, unless the hunt itself has caused that.
    fn look_into(
        &mut self,
        found: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Option<(Run, Option<Recording>)>> {
        let mut trials = Trials {
            executor: &mut self.executor,
            symptom,
            budget: budget.clone(),
            on_run: &mut || {},
        };
        let mut fail = match trials.vet(found, self.sound.as_ref(), budget)? {
            Finding::Confirmed(fail) => fail,
            Finding::Unconfirmed(fail) => return Ok(Some((fail, None))),
            Finding::Refuted => return Ok(None),
        };
        trials.budget = budget.renewed(polish(&fail).min(2 * POLISH));
        if let Some(simpler) = trials.simplify(&fail)?
            && let Finding::Confirmed(simpler) = trials.on_true_clock(simpler, budget)?
        {
            fail = simpler;
        }
        trials.budget =
            budget.renewed(polish(&fail).max(3 * trials.executor.hang_limit.longest_pass()));
        let pass = trials.neighbour(&fail)?;
        Ok(Some((fail, pass.map(|run| run.recording))))
    }
}
