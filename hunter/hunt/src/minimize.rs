//! The fewest preemptions that a failure needs, and the two steps whose order decides it.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use reprise_analysis::delta::Outcome;
use reprise_trace::{Ending, Trace};
use serde::Serialize;

use crate::cause::is_tangled;
use crate::executor::{Executor, Run};
use crate::limits::SHORTEST_HANG;
use crate::oracle::Symptom;
use crate::rerun::Rerunner;
use crate::saved_schedule;
use crate::strategy::{Bounded, Plan, Strategy};
use crate::{
    Budget, Cause, Command, Hunter, Options, Output, PassTimes, Recording, Result, SavedCause,
    Shard, StepDescription,
};

/// What to spend on the search that shows that no fewer preemptions will do.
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
    /// What the failure needs, unless no run has failed alike.
    pub cause: Option<Cause>,
    /// The run, and the one most like it that passes. `None` if no run has failed alike.
    #[serde(skip)]
    pub recordings: Option<(Recording, Option<Recording>)>,
}

/// How a recorded run has failed.
pub struct RecordedFailure {
    symptom: Symptom,
    saved: Option<SavedCause>,
    timeout: Option<Duration>,
}

impl RecordedFailure {
    /// Replays a trace, to see how it fails. `None` if it does not.
    pub fn of(trace: Rc<Trace>) -> reprise_replayer::Result<Option<Self>> {
        let is_failure = |ending| !matches!(ending, Ending::Exited(0) | Ending::Interrupted(_));
        let Some(summary) = trace.summary().filter(|it| is_failure(it.ending)) else {
            return Ok(None);
        };
        let mut output = Output::new(false, None);
        if summary.ending != Ending::Timeout {
            let mut keep = |channel, bytes: &[u8]| output.push(channel, bytes);
            reprise_replayer::verify(trace.clone(), &mut keep)?;
        }
        let symptom = Symptom::new(summary.ending, &output.finish());
        let saved = SavedCause::of(&trace);
        // A hunt's trace of a hang may end long before its limit.
        let limit = saved.as_ref().map(|it| it.timeout.unwrap_or(SHORTEST_HANG));
        let timeout = summary.duration.max(limit.unwrap_or_default());
        Ok(symptom.map(|symptom| Self {
            symptom,
            saved,
            timeout: (summary.ending == Ending::Timeout).then_some(timeout),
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
        let max_delay = options.longest_delay();
        let mut hunter = Hunter::new(command, options, PassTimes::default())?;
        let Some(found) = self.reproduce(&mut hunter, budget, on_run)? else {
            return Ok(Minimized::default());
        };
        hunter.executor.hang_limit.allow_for(found.time, found.idle);
        let rerunner = &mut self.rerunner(&mut hunter.executor, budget, on_run);
        let mut fail = rerunner.simplify(&found)?.unwrap_or(found);
        let is_fewest = !is_tangled(rerunner.executor.knowledge(), &fail.history)
            && try_fewer_preemptions(rerunner, &mut fail)?;
        let fewest = if is_fewest { fail.preemptions() } else { 0 };
        let mut found = rerunner.explain(fail, Duration::MAX, max_delay)?;
        // If it then passes, the trace keeps its caveat.
        rerunner.confirm_waits(&mut found.fail, budget)?;
        hunter.seek_any_pass(&mut found, budget)?;
        Ok(Minimized {
            preemptions: Some(found.fail.preemptions()),
            is_fewest: found.fail.preemptions() <= fewest,
            race: found.race.take(),
            cause: Some(found.cause.clone()),
            recordings: Some(saved_schedule::attach(found, &hunter.executor)?),
        })
    }

    fn rerunner<'a>(
        &self,
        executor: &'a mut Executor,
        budget: &Budget,
        on_run: &'a mut dyn FnMut(),
    ) -> Rerunner<'a> {
        Rerunner::new(executor, self.symptom.clone(), budget.clone(), on_run)
    }

    /// A directed run that fails alike: by the trace's own schedule, or else by hunting.
    fn reproduce(
        &self,
        hunter: &mut Hunter,
        budget: &Budget,
        on_run: &mut dyn FnMut(),
    ) -> Result<Option<Run>> {
        if let Some(saved) = &self.saved {
            let history = &saved.history();
            let mut rerunner = self.rerunner(&mut hunter.executor, budget, on_run);
            rerunner.executor.search_state.knowledge.racy = saved.racy.clone();
            rerunner.executor.timing = saved.timing;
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
    rerunner.allow(PROOF);
    while let Plan::Directed(conditions) =
        search.plan(rerunner.executor.knowledge(), &mut Rng::new())
    {
        let Some((outcome, run)) = rerunner.run(conditions, &mut search)? else {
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
