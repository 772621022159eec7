//! Explains a failure by something other than the schedule, such as the order of a folder.

use std::collections::BTreeSet;

use reprise_analysis::delta::Outcome;

use super::task::name_tasks;
use super::{Cause, at};
use crate::executor::Run;
use crate::guide::Guide;
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::step::{Conditions, USUAL_DELAY};
use crate::variation::{Deviation, VariationId};
use crate::{Result, StepDescription};

/// How many of the sites of a deviation to try alone.
const MOST_SITES: usize = 8;

/// Whether a deviation that has no place in the code can be a run's cause. Where that needs a
/// preemption too, a change may only have made the run miss it.
fn may_blame_whole(fail: &History, deviation: &Deviation) -> bool {
    !deviation.variation.create().changes_calls()
        && fail.schedule.preemptions.is_empty()
        && fail.delay <= USUAL_DELAY
}

impl Rerunner<'_> {
    /// The cause and the run without it, if that is the run's deviation.
    pub(super) fn blame_deviation(&mut self, run: &Run) -> Result<Option<(Cause, Run)>> {
        let fail = &run.history;
        let is_made = |it: &Deviation| !fail.deviated.is_empty() || may_blame_whole(fail, it);
        let Some(deviation) = fail.conditions.deviation.filter(is_made) else {
            return Ok(None);
        };
        let Some(pass) = self.with_deviation(Outcome::Pass, fail, None)? else {
            return Ok(None);
        };
        // Many runs have a deviation, so one that passes by chance is no reason to name it.
        if !self.both_repeat(fail, &pass.history)? {
            return Ok(None);
        }
        let step = self.deciding_call(Outcome::Fail, fail, deviation, &fail.deviated)?;
        let mut step = step.or(fail.deviated.first()).cloned();
        name_tasks(run, &mut step);
        let (variation, place) = (deviation.variation.create(), step.as_ref().map(at));
        let condition = variation.condition(deviation.value, &place.unwrap_or_default());
        let cause = Cause::new(variation.kind(), &condition, &step, true);
        Ok(Some((cause, pass)))
    }

    /// Likewise, if it is what this machine does by itself, such as the order that its disk gives.
    /// Such a test fails in nearly every plain run here.
    pub(super) fn blame_machine(&mut self, fail: &History) -> Result<Option<(Cause, Run)>> {
        let used = self.executor.knowledge().variations();
        let used = BTreeSet::from_iter(used.map(|(id, _)| id));
        self.blame_by_remedy(fail, used)
    }

    /// Likewise, if it is the order in which a `select!` has happened to poll its branches.
    pub(super) fn blame_select(&mut self, fail: &History) -> Result<Option<(Cause, Run)>> {
        let is_free = fail.conditions.deviation.is_none();
        let is_used = is_free && self.executor.search_state.loaded_code.has_selects();
        self.blame_by_remedy(fail, is_used.then_some(VariationId::Select))
    }

    /// The first of some variations under which the run passes, and the run that does.
    fn blame_by_remedy(
        &mut self,
        fail: &History,
        used: impl IntoIterator<Item = VariationId>,
    ) -> Result<Option<(Cause, Run)>> {
        let remedies =
            |id: VariationId| (id.create().remedies()).map(move |it| Deviation::everywhere(id, it));
        for deviation in used.into_iter().flat_map(remedies) {
            let Some(pass) = self.with_deviation(Outcome::Pass, fail, Some(deviation))? else {
                continue;
            };
            let (proven, calls) = (
                self.both_repeat(fail, &pass.history)?,
                &pass.history.deviated,
            );
            let step = self.deciding_call(Outcome::Pass, fail, deviation, calls)?;
            // Its moment is one of the other run.
            let step = step.or(calls.first()).map(|it| StepDescription {
                moment: None,
                ..it.clone()
            });
            let (variation, place) = (deviation.variation.create(), step.as_ref().map(at));
            if step.is_some() || proven && may_blame_whole(fail, &deviation) {
                let condition = variation.fault(deviation.value, &place.unwrap_or_default());
                let cause = Cause::new(variation.kind(), &condition, &step, proven);
                return Ok(Some((cause, pass)));
            }
        }
        Ok(None)
    }

    /// The first of several `calls` at which a deviation is enough for this outcome.
    fn deciding_call<'a>(
        &mut self,
        wanted: Outcome,
        fail: &History,
        deviation: Deviation,
        calls: &'a [StepDescription],
    ) -> Result<Option<&'a StepDescription>> {
        for call in calls.iter().take(MOST_SITES).filter(|_| calls.len() > 1) {
            let alone = Deviation {
                site: Some(call.point.site),
                ..deviation
            };
            if self.with_deviation(wanted, fail, Some(alone))?.is_some() {
                return Ok(Some(call));
            }
        }
        Ok(None)
    }

    /// A run with the same schedule and another deviation, if it has this outcome.
    pub fn with_deviation(
        &mut self,
        wanted: Outcome,
        run: &History,
        deviation: Option<Deviation>,
    ) -> Result<Option<Run>> {
        let conditions = Conditions {
            deviation,
            ..run.conditions
        };
        self.expect(wanted, conditions, Guide::again(&run.schedule))
    }
}
