//! The fewest preemptions that a failure needs, and the two steps whose order decides it.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use reprise_abi::Moment;
use reprise_analysis::delta::Outcome;
use reprise_trace::{Ending, Trace};

use crate::executor::{Executor, Run};
use crate::follow::Follow;
use crate::scheduler::History;
use crate::script::{self, Script};
use crate::step::{Conditions, Kind, Point, Step};
use crate::strategy::{Bounded, Plan, Strategy};
use crate::trials::Trials;
use crate::verdict::Symptom;
use crate::{Budget, Command, Hunter, Options, Output, Pace, Recording, Result, Shard, Sighting};

/// The time for the search that shows that no fewer preemptions will do.
const PROOF: Duration = Duration::from_secs(10);

/// A failure at its simplest.
#[non_exhaustive]
pub struct Minimized {
    /// How many preemptions it has.
    pub preemptions: usize,
    /// Whether every schedule with fewer has been tried.
    pub is_fewest: bool,
    /// Two steps that fail in this order and pass in the other, unless no schedule has passed.
    pub race: Option<[Racer; 2]>,
    /// The run.
    pub fail: Recording,
    /// The run most like it that passes.
    pub pass: Option<Recording>,
}

/// One side of a race.
#[non_exhaustive]
pub struct Racer {
    /// The step.
    pub step: Sighting,
    /// When the failing run takes it, if it gets that far.
    pub moment: Option<Moment>,
}

/// How a recorded run has failed.
pub struct Case {
    symptom: Symptom,
    script: Option<Script>,
    timeout: Option<Duration>,
}

impl Case {
    /// Replays a trace, to see how it fails. `None` if it does not.
    pub fn of(trace: Rc<Trace>) -> reprise_replayer::Result<Option<Self>> {
        let is_failure = |ending| !matches!(ending, Ending::Exited(0) | Ending::Interrupted(_));
        let Some(summary) = trace.summary().filter(|it| is_failure(it.ending)) else {
            return Ok(None);
        };
        let mut output = Output::new(false);
        if summary.ending != Ending::Timeout {
            let mut keep = |channel, bytes: &[u8]| output.push(channel, bytes);
            reprise_replayer::verify(trace.clone(), &mut keep)?;
        }
        let symptom = Symptom::new(summary.ending, &output.finish());
        Ok(symptom.map(|symptom| Self {
            symptom,
            script: script::read(&trace),
            timeout: (summary.ending == Ending::Timeout).then_some(summary.duration),
        }))
    }

    /// Reruns `command`, live. `None` if it does not fail alike within the budget.
    pub fn minimize(
        self,
        command: Command,
        budget: &Budget,
        on_run: &mut dyn FnMut(),
    ) -> Result<Option<Minimized>> {
        let options = Options {
            seed: fastrand::u64(..),
            timeout: self.timeout,
            ..Options::default()
        };
        let mut hunter = Hunter::new(command, options, Pace::default())?;
        let Some(found) = self.reproduce(&mut hunter, budget, on_run)? else {
            return Ok(None);
        };
        hunter.executor.hang_limit.allow_for(found.time, found.idle);
        let trials = &mut self.trials(&mut hunter.executor, budget, on_run);
        let mut fail = trials.simplify(&found)?.unwrap_or(found);
        let is_fewest = undercut(trials, &mut fail)?;
        let pass = trials.neighbour(&fail)?;
        let race = match pass
            .as_ref()
            .filter(|pass| pass.conditions == fail.conditions)
        {
            Some(pass) => race(trials, &fail, pass)?,
            None => None,
        };
        Ok(Some(Minimized {
            preemptions: fail.preemptions(),
            is_fewest,
            race,
            fail: script::attach(fail, &trials.executor.search_state.knowledge)?,
            pass: pass.map(|run| run.recording),
        }))
    }

    fn trials<'a>(
        &self,
        executor: &'a mut Executor,
        budget: &Budget,
        on_run: &'a mut dyn FnMut(),
    ) -> Trials<'a> {
        Trials {
            executor,
            symptom: self.symptom.clone(),
            budget: budget.clone(),
            on_run,
        }
    }

    /// A directed run that fails alike: by the trace's own schedule, or else by hunting.
    fn reproduce(
        &self,
        hunter: &mut Hunter,
        budget: &Budget,
        on_run: &mut dyn FnMut(),
    ) -> Result<Option<Run>> {
        if let Some(Script {
            conditions,
            racy,
            schedule,
            draws,
        }) = &self.script
        {
            let mut trials = self.trials(&mut hunter.executor, budget, on_run);
            trials.executor.search_state.knowledge.racy.clone_from(racy);
            trials.choose_reuse(*conditions, schedule, draws, None)?;
            if let Some(run) = trials.repeat(*conditions, schedule)? {
                return Ok(Some(run));
            }
        }
        while !budget.is_spent() {
            hunter.executor.reuse.key = None;
            on_run();
            if let Ok((run, symptom)) = hunter.attempt(budget)?
                && let Some(conditions) = run.conditions
                && self.symptom.recurs_in(&symptom)
            {
                let (schedule, draws) = (&run.history.schedule, &run.history.draws);
                let mut trials = self.trials(&mut hunter.executor, budget, on_run);
                trials.choose_reuse(conditions, schedule, draws, None)?;
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}

/// Looks through the schedules with fewer preemptions. Says whether it has seen them all.
fn undercut(trials: &mut Trials<'_>, fail: &mut Run) -> Result<bool> {
    let (Some(conditions), Some(fewer)) = (fail.conditions, fail.preemptions().checked_sub(1))
    else {
        return Ok(true);
    };
    let mut search = Bounded::under(conditions, Some(fewer as u32), Shard::WHOLE);
    let time = trials.budget.renewed(PROOF);
    while let Plan::Directed(conditions) =
        search.plan(&trials.executor.search_state.knowledge, &mut Rng::new())
    {
        let Some((outcome, run)) = trials
            .run(conditions, &mut search)?
            .filter(|_| !time.is_spent())
        else {
            return Ok(false);
        };
        search.learn(&trials.executor.search_state.knowledge, &run.history);
        if outcome == Outcome::Fail {
            *fail = run;
            break;
        }
    }
    Ok(search
        .frontier()
        .is_some_and(|it| !it.is_sampled && !it.is_unsteady))
}

/// Moves `good` and `bad` together until they are neighbours. The guide of `bad` fails, and that of
/// `good` does not. Gives `good`, with its run if it has moved.
fn bisect(
    trials: &mut Trials<'_>,
    conditions: Conditions,
    [mut good, mut bad]: [usize; 2],
    guide: impl Fn(usize) -> Follow,
) -> Result<Option<(usize, Option<Run>)>> {
    let mut passed = None;
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        match trials.run(conditions, &mut guide(middle))? {
            None => return Ok(None),
            Some((Outcome::Fail, _)) => bad = middle,
            Some((_, run)) => (good, passed) = (middle, Some(run)),
        }
    }
    Ok(Some((good, passed)))
}

/// The two steps that decide between a failing run and a passing one.
///
/// Follow the failing run for a while and the passing one from then on: some step is the point of no
/// return. Now put that step ever later among the others, and past one of them the run passes again.
fn race(trials: &mut Trials<'_>, fail: &Run, pass: &Run) -> Result<Option<[Racer; 2]>> {
    let (Some(conditions), failing, passing) = (
        fail.conditions,
        &fail.history.schedule,
        &pass.history.schedule,
    ) else {
        return Ok(None);
    };
    let untaken = [&failing.order[..], &failing.untaken, &passing.untaken].concat();
    let guide = |parts: &[&[Point]]| Follow::order(parts.concat(), &untaken);
    let same = failing
        .order
        .iter()
        .zip(&passing.order)
        .take_while(|(a, b)| a == b)
        .count();
    let first_part = |len| guide(&[&failing.order[..len], &passing.order]);
    let Some((len, run)) = bisect(trials, conditions, [same, failing.order.len()], first_part)?
    else {
        return Ok(None);
    };
    let history = &run.as_ref().unwrap_or(pass).history;
    let order = &history.schedule.order;
    let Some(&fatal) = failing.order.get(len).filter(|_| len < order.len()) else {
        return Ok(None);
    };
    let latest = order
        .iter()
        .position(|&it| it == fatal)
        .unwrap_or(order.len());
    let moved = with_retries(fatal, history, &failing.order);
    let put_at = |place| guide(&[&order[..place], &moved, &order[place..]]);
    let Some((place @ 1.., _)) = bisect(trials, conditions, [latest, len], put_at)? else {
        return Ok(None);
    };
    let pair = [fatal, order[place - 1]];
    trials.executor.search_state.sought = pair.into();
    let Some(mut run) = trials.expect(Outcome::Fail, conditions, put_at(place - 1))? else {
        return Ok(None);
    };
    let [first, second] = pair.map(|point| {
        let taken = fail
            .history
            .details
            .iter()
            .find(|(.., step)| step.point == point);
        Some(Racer {
            step: run.history.sightings.remove(&point)?,
            moment: taken.map(|&(_, moment, _)| moment),
        })
    });
    Ok(first.zip(second).map(Into::into))
}

/// A step, and its retries in a passing run. A compare-and-swap that is put later fails and goes
/// round again; left behind, those rounds would make any delay of it look decisive.
fn with_retries(point: Point, passing: &History, failing: &[Point]) -> Vec<Point> {
    let steps = passing.details.iter().map(|(.., step)| step);
    let mut own = steps
        .filter(|step| step.point.actor == point.actor)
        .skip_while(|step| step.point != point);
    let swap = own.next().filter(|step| step.kind == Kind::Update);
    let is_retry = |step: &&Step| {
        swap.is_some_and(|swap| swap.object == step.object) && !failing.contains(&step.point)
    };
    let retries = own.take_while(is_retry).map(|step| step.point);
    [point].into_iter().chain(retries).collect()
}
