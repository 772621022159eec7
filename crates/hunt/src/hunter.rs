//! The hunt itself: one run after another, until one fails.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::limits::Budget;
use crate::rig::{Direction, Rig, Run};
use crate::step::mix;
use crate::strategy::{self, Frontier, Pair, Plan, Strategy};
use crate::trials::Trials;
use crate::verdict::{Failure, Symptom};
use crate::{Command, Method, Options, Recording, Result, script};

/// The time to spend on simplifying a failure, and again on finding a run like it that passes.
const POLISH: Duration = Duration::from_secs(2);
/// A failure that takes longer in real time is reported as it was found.
const LONGEST_CONFIRMATION: Duration = Duration::from_secs(20);
/// How many runs to make for one that passes, if none has.
const LAST_TRIES: u32 = 30;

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
}

/// Hunts one command. ptrace ties it to the thread that made it.
pub struct Hunter {
    options: Options,
    pub(crate) rig: Rig,
    strategy: Box<dyn Strategy>,
    rng: Rng,
    runs: u64,
    /// The number of the next run that looks for races.
    next_survey: u64,
    schedules: FxHashSet<u64>,
    last_pass: Option<Recording>,
}

impl Hunter {
    /// Starts the command, and holds it before its first step.
    pub fn new(command: Command, options: Options) -> Result<Self> {
        Ok(Self {
            rig: Rig::new(command, &options)?,
            strategy: strategy::new(options.method, &options),
            rng: Rng::with_seed(options.own_seed()),
            options,
            runs: 0,
            next_survey: 0,
            schedules: FxHashSet::default(),
            last_pass: None,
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
        self.strategy.coverage(&self.rig.lore.knowledge)
    }

    /// The files that one run has written and a later one has read.
    pub fn leftovers(&self) -> impl Iterator<Item = &Path> {
        self.rig.lore.leftovers.found.iter().map(AsRef::as_ref)
    }

    /// Whether waits are still skipped. That ends if a run fails only because they were.
    pub fn skips_time(&self) -> bool {
        self.rig.skips_time
    }

    /// Makes one more run. If it fails, a few seconds more go into the pair of runs to keep.
    pub fn run_once(&mut self, budget: &Budget) -> Result<Progress> {
        let (run, symptom) = match self.attempt(budget)? {
            Ok(failure) => failure,
            Err(progress) => return Ok(progress),
        };
        let (method, failure, runs) = (self.strategy.method(), symptom.failure, self.runs);
        let Some((fail, mut pass)) = self.look_into(run, symptom, budget)? else {
            self.rig.skips_time = false;
            return Ok(Progress::Passed);
        };
        let more = budget.renewed(polish(&fail));
        for _ in 0..LAST_TRIES {
            pass = pass.or_else(|| self.last_pass.take());
            if pass.is_some() || more.is_spent() {
                break;
            }
            drop(self.attempt(&more)?);
        }
        self.runs = runs;
        Ok(Progress::Failed(Box::new(Catch {
            failure,
            method,
            preemptions: fail.terms.map(|_| fail.preemptions()),
            delay: fail.course.delay,
            is_hurried: fail.course.is_hurried,
            fail: script::attach(fail, &self.rig.lore.knowledge)?,
            pass: pass.or_else(|| self.last_pass.take()),
        })))
    }

    /// Makes the strategy's next run, and gives it if it fails.
    pub(crate) fn attempt(
        &mut self,
        budget: &Budget,
    ) -> Result<std::result::Result<(Run, Symptom), Progress>> {
        let direction = match self.strategy.plan(&self.rig.lore.knowledge, &mut self.rng) {
            Plan::Exhausted => return Ok(Err(Progress::Exhausted)),
            Plan::Free => Direction::Free,
            Plan::Directed(terms) => Direction::By(terms, &mut *self.strategy),
        };
        // A search can only say that it has tried all if it would have seen every race.
        let surveys = self.runs >= self.next_survey || self.options.method == Method::Bounded;
        let Some(run) = self.rig.run(direction, surveys, budget)? else {
            return Ok(Err(Progress::Unfinished));
        };
        self.runs += 1;
        if run.terms.is_some() {
            self.schedules.insert(mix(&run.course.schedule.order));
            self.strategy.learn(&self.rig.lore.knowledge, &run.course);
            if surveys {
                // New races get rarer, and the more a survey costs, the sooner it stops paying.
                // A cheap one still comes every other run: some races show in few schedules.
                let age = u64::from(self.runs.ilog2());
                let cost = run.course.survey_work / 20_000;
                let gap = age.saturating_sub(1) * cost.isqrt().min(2);
                self.next_survey = self.runs + gap.max(u64::from(age >= 5));
            }
        }
        if let Some(symptom) = self.rig.judge.symptom(&run.recording) {
            return Ok(Ok((run, symptom)));
        }
        self.rig.patience.allow_for(run.time, run.idle);
        self.last_pass = Some(run.recording);
        Ok(Err(Progress::Passed))
    }

    /// The pair to keep for a failure, unless that is only the work of our clock.
    fn look_into(
        &mut self,
        found: Run,
        symptom: Symptom,
        budget: &Budget,
    ) -> Result<Option<(Run, Option<Recording>)>> {
        let in_real_time = |run: &Run| {
            let time = 4 * (run.time + run.course.delay);
            budget.renewed(POLISH + time.min(LONGEST_CONFIRMATION))
        };
        let mut trials = Trials {
            rig: &mut self.rig,
            symptom,
            budget: in_real_time(&found),
            on_run: &mut || {},
        };
        let mut fail = found;
        if fail.course.is_hurried {
            match trials.confirm(&fail)? {
                Some(confirmed) => fail = confirmed,
                None if trials.budget.is_spent() => return Ok(Some((fail, None))),
                None => return Ok(None),
            }
        }
        trials.budget = budget.renewed(polish(&fail).min(2 * POLISH));
        if let Some(simpler) = trials.simplify(&fail)? {
            trials.budget = in_real_time(&simpler);
            fail = match simpler.course.is_hurried {
                true => trials.confirm(&simpler)?.unwrap_or(fail),
                false => simpler,
            };
        }
        trials.budget = budget.renewed(polish(&fail).max(3 * trials.rig.patience.longest_pass()));
        let pass = trials.neighbour(&fail)?;
        Ok(Some((fail, pass.map(|run| run.recording))))
    }
}
