//! The fewest preemptions that a failure needs, and the two steps whose order decides it.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use reprise_abi::Address;
use reprise_analysis::delta::Outcome;
use reprise_trace::{Ending, Trace};
use serde::Serialize;

use crate::executor::{Executor, Run};
use crate::guide::Guide;
use crate::oracle::Symptom;
use crate::rerun::Rerunner;
use crate::saved_schedule;
use crate::scheduler::History;
use crate::step::{Conditions, Kind, Point, Step};
use crate::strategy::{Bounded, Plan, Strategy};
use crate::{
    Budget, Command, Hunter, Options, Output, PassTimes, Recording, Result, Shard, StepDescription,
};

/// The time for the search that shows that no fewer preemptions will do.
const PROOF: Duration = Duration::from_secs(10);

/// A failure at its simplest.
#[derive(Default, Serialize)]
pub struct Minimized {
    /// How many preemptions it has.
    pub preemptions: Option<usize>,
    /// Whether every schedule with fewer has been tried.
    #[serde(rename = "fewest")]
    pub is_fewest: bool,
    /// Two steps that fail in this order and pass in the other, unless no schedule has passed.
    pub race: Option<[StepDescription; 2]>,
    /// The run, and the one most like it that passes. `None` if no run has failed alike.
    #[serde(skip)]
    pub recordings: Option<(Recording, Option<Recording>)>,
}

/// How a recorded run has failed.
pub struct RecordedFailure {
    symptom: Symptom,
    saved: Option<(History, Vec<Address>)>,
    timeout: Option<Duration>,
}

impl RecordedFailure {
    /// Replays a trace, to see how it fails. `None` if it does not.
    pub fn of(trace: Rc<Trace>) -> reprise_replayer::Result<Option<Self>> {
        let is_failure = |ending| !matches!(ending, Ending::Exited(0) | Ending::Interrupted(_));
        let Some(summary) = trace.summary().filter(|it| is_failure(it.ending)) else {
            return Ok(None);
        };
        let mut output = Output::new(false);
        if summary.ending != Ending::Timeout {
            let mut keep = |channel, bytes: &[u8]| output.push(channel, bytes);
            reprise_replayer::verify(trace.clone(), None, &mut keep)?;
        }
        let symptom = Symptom::new(summary.ending, &output.finish());
        Ok(symptom.map(|symptom| Self {
            symptom,
            saved: saved_schedule::read(&trace),
            timeout: (summary.ending == Ending::Timeout).then_some(summary.duration),
        }))
    }

    /// Reruns `command`, live. The answer is empty if it does not fail alike within the budget.
    pub fn minimize(
        self,
        command: Command,
        budget: &Budget,
        on_run: &mut dyn FnMut(),
    ) -> Result<Minimized> {
        let options = Options {
            seed: fastrand::u64(..),
            timeout: self.timeout,
            ..Options::default()
        };
        let mut hunter = Hunter::new(command, options, PassTimes::default())?;
        let Some(found) = self.reproduce(&mut hunter, budget, on_run)? else {
            return Ok(Minimized::default());
        };
        hunter.executor.hang_limit.allow_for(found.time, found.idle);
        let rerunner = &mut self.rerunner(&mut hunter.executor, budget, on_run);
        let mut fail = rerunner.simplify(&found)?.unwrap_or(found);
        let is_fewest = try_fewer_preemptions(rerunner, &mut fail)?;
        let pass = rerunner.neighbour(&fail)?;
        let race = match &pass {
            Some(pass) if pass.history.conditions == fail.history.conditions => {
                race(rerunner, &fail.history, &pass.history)?
            }
            _ => None,
        };
        let preemptions = Some(fail.preemptions());
        let fail = saved_schedule::attach(fail, rerunner.executor.knowledge())?;
        Ok(Minimized {
            preemptions,
            is_fewest,
            race,
            recordings: Some((fail, pass.map(|run| run.recording))),
        })
    }

    fn rerunner<'a>(
        &self,
        executor: &'a mut Executor,
        budget: &Budget,
        on_run: &'a mut dyn FnMut(),
    ) -> Rerunner<'a> {
        Rerunner {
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
        if let Some((history, racy)) = &self.saved {
            let mut rerunner = self.rerunner(&mut hunter.executor, budget, on_run);
            rerunner.executor.search_state.knowledge.racy = racy.clone();
            rerunner.choose_reuse(history, None)?;
            if let Some((Outcome::Fail, run)) = rerunner.repeat(history)? {
                return Ok(Some(run));
            }
        }
        while !budget.is_spent() {
            hunter.executor.reuse.key = None;
            on_run();
            if let Ok((run, symptom)) = hunter.attempt(budget)?
                && run.is_directed
                && self.symptom.recurs_in(&symptom)
            {
                let mut rerunner = self.rerunner(&mut hunter.executor, budget, on_run);
                rerunner.choose_reuse(&run.history, None)?;
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}

/// Looks through the schedules with fewer preemptions. Says whether it has seen them all.
fn try_fewer_preemptions(rerunner: &mut Rerunner<'_>, fail: &mut Run) -> Result<bool> {
    let Some(fewer) = fail.preemptions().checked_sub(1) else {
        return Ok(true);
    };
    let conditions = fail.history.conditions;
    let mut search = Bounded::under(conditions, Some(fewer as u32), Shard::default());
    let time = rerunner.budget.renewed(PROOF);
    while let Plan::Directed(conditions) =
        search.plan(rerunner.executor.knowledge(), &mut Rng::new())
    {
        let tried = rerunner.run(conditions, &mut search)?;
        let Some((outcome, run)) = tried.filter(|_| !time.is_spent()) else {
            return Ok(false);
        };
        search.learn(rerunner.executor.knowledge(), &run.history);
        if outcome == Outcome::Fail {
            *fail = run;
            break;
        }
    }
    Ok(!search.frontier.is_sampled && !search.frontier.is_unsteady)
}

/// Moves `good` and `bad` together until they are neighbours. The guide of `bad` fails, and that of
/// `good` does not. Gives `good`, with its run if it has moved.
fn bisect(
    rerunner: &mut Rerunner<'_>,
    conditions: Conditions,
    [mut good, mut bad]: [usize; 2],
    guide: impl Fn(usize) -> Guide,
) -> Result<Option<(usize, Option<Run>)>> {
    let mut passed = None;
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        match rerunner.run(conditions, &mut guide(middle))? {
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
fn race(
    rerunner: &mut Rerunner<'_>,
    fail: &History,
    pass: &History,
) -> Result<Option<[StepDescription; 2]>> {
    let (conditions, failing, passing) = (fail.conditions, &fail.schedule, &pass.schedule);
    let untaken = [&failing.order[..], &failing.untaken, &passing.untaken].concat();
    let guide = |parts: &[&[Point]]| Guide::order(parts.concat(), &untaken);
    let pairs = failing.order.iter().zip(&passing.order);
    let same = pairs.take_while(|(a, b)| a == b).count();
    let first_part = |len| guide(&[&failing.order[..len], &passing.order]);
    let bounds = [same, failing.order.len()];
    let Some((len, run)) = bisect(rerunner, conditions, bounds, first_part)? else {
        return Ok(None);
    };
    let history = run.as_ref().map_or(pass, |it| &it.history);
    let order = &history.schedule.order;
    let Some(&fatal) = failing.order.get(len).filter(|_| len < order.len()) else {
        return Ok(None);
    };
    let latest = order.iter().take_while(|&&it| it != fatal).count();
    let moved = with_retries(fatal, history, &failing.order);
    let put_at = |place| guide(&[&order[..place], &moved, &order[place..]]);
    let Some((place @ 1.., _)) = bisect(rerunner, conditions, [latest, len], put_at)? else {
        return Ok(None);
    };
    let pair = [fatal, order[place - 1]];
    rerunner.executor.search_state.sought = pair.into();
    let Some(mut run) = rerunner.expect(Outcome::Fail, conditions, put_at(place - 1))? else {
        return Ok(None);
    };
    let [first, second] = pair.map(|point| {
        let taken = fail.details.iter().find(|(.., step)| step.point == point);
        Some(StepDescription {
            moment: taken.map(|&(_, moment, _)| moment.into()),
            ..run.history.descriptions.remove(&point)?
        })
    });
    Ok(first.zip(second).map(Into::into))
}

/// A step, and its retries in a passing run. A compare-and-swap that is put later fails and goes
/// round again; left behind, those rounds would make any delay of it look decisive.
fn with_retries(point: Point, passing: &History, failing: &[Point]) -> Vec<Point> {
    let steps = passing.details.iter().map(|(.., step)| step);
    let mut own = steps
        .filter(|step| step.point.thread == point.thread)
        .skip_while(|step| step.point != point);
    let swap = own.next().filter(|step| step.kind == Kind::Update);
    let is_retry = |step: &&Step| {
        swap.is_some_and(|swap| swap.object == step.object) && !failing.contains(&step.point)
    };
    let retries = own.take_while(is_retry).map(|step| step.point);
    [point].into_iter().chain(retries).collect()
}
