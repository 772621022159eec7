//! The two steps whose order decides between a failing run and a passing one.

use std::time::Duration;

use reprise_analysis::delta::Outcome;

use crate::executor::Run;
use crate::guide::Guide;
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::step::{Conditions, Kind, Point, Step};
use crate::{Result, StepDescription};

/// The most to spend on finding the two steps.
const LONGEST_SEARCH: Duration = Duration::from_secs(20);

/// What the two bisections of a run's steps cost. Half a search finds nothing.
pub(super) fn time_to_bisect(fail: &Run) -> Duration {
    let halvings = (fail.history.schedule.order.len() + 1).ilog2() + 2;
    LONGEST_SEARCH.min(2 * halvings * fail.cost())
}

/// Moves `good` and `bad` together until they are neighbours. The guide of `bad` fails, and that of
/// `good` does not. Gives `good`, with its run if it has moved. The `likely` places, which are in
/// order, are tried before any other.
fn bisect(
    rerunner: &mut Rerunner<'_>,
    conditions: Conditions,
    [mut good, mut bad]: [usize; 2],
    likely: &[usize],
    guide: impl Fn(usize) -> Guide,
) -> Result<Option<(usize, Option<Run>)>> {
    let mut passed = None;
    while good.abs_diff(bad) > 1 {
        let between = good.min(bad) + 1..good.max(bad);
        let left = Vec::from_iter(likely.iter().copied().filter(|it| between.contains(it)));
        let middle = left
            .get(left.len() / 2)
            .map_or(good.midpoint(bad), |&it| it);
        match rerunner.run(conditions, &mut guide(middle))? {
            None => return Ok(None),
            Some((Outcome::Fail, _)) => bad = middle,
            Some((_, run)) => (good, passed) = (middle, Some(run)),
        }
    }
    Ok(Some((good, passed)))
}

/// Keeps to the `parts` in turn. What else the two runs have on offer comes last.
fn spliced(fail: &History, pass: &History, parts: &[&[Point]]) -> Guide {
    let (failing, passing) = (&fail.schedule, &pass.schedule);
    let untaken = [&failing.order[..], &failing.untaken, &passing.untaken].concat();
    Guide::order(parts.concat(), &untaken)
}

impl Rerunner<'_> {
    /// Follow the failing run for a while and the passing one from then on: some step is the point of no
    /// return. Gives how many come before it, and the run that parts there, unless that is `pass`.
    fn last_parting(
        &mut self,
        fail: &History,
        pass: &History,
    ) -> Result<Option<(usize, Option<Run>)>> {
        let (failing, passing) = (&fail.schedule.order, &pass.schedule.order);
        let same = failing.iter().zip(passing).take_while(|(a, b)| a == b);
        let first_part = |len| spliced(fail, pass, &[&failing[..len], passing]);
        let bounds = [same.count(), failing.len()];
        let likely = around_conflicts(fail, pass, bounds[0]);
        bisect(self, fail.conditions, bounds, &likely, first_part)
    }

    /// A passing run that follows `fail` for as long as can be, and then the schedule of `sound`.
    pub(super) fn between(&mut self, fail: &History, sound: &History) -> Result<Option<Run>> {
        let guide = Guide::again(&sound.schedule);
        let Some(far) = self.expect(Outcome::Pass, fail.conditions, guide)? else {
            return Ok(None);
        };
        let near = self.last_parting(fail, &far.history)?;
        Ok(Some(near.and_then(|(_, run)| run).unwrap_or(far)))
    }

    /// The two steps that decide between a failing run and a passing one.
    ///
    /// Put the point of no return ever later among the other steps, and past one of them the run passes.
    pub(super) fn race(
        &mut self,
        fail: &History,
        pass: &History,
    ) -> Result<Option<[StepDescription; 2]>> {
        let (conditions, failing) = (fail.conditions, &fail.schedule);
        let guide = |parts: &[&[Point]]| spliced(fail, pass, parts);
        let Some((len, run)) = self.last_parting(fail, pass)? else {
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
        let likely = around_conflicts(history, history, latest);
        let Some((place @ 1.., _)) = bisect(self, conditions, [latest, len], &likely, put_at)?
        else {
            return Ok(None);
        };
        let pair = [fatal, order[place - 1]];
        if pair[0].thread == pair[1].thread {
            return Ok(None);
        }
        let again = |this: &mut Self| this.expect(Outcome::Fail, conditions, put_at(place - 1));
        let Some(mut run) = self.seeking(&pair, again)? else {
            return Ok(None);
        };
        let [first, second] =
            pair.map(|it| Some(run.history.descriptions.remove(&it)?.in_run(fail)));
        let race = first.zip(second).map(Into::into);
        // Where switch points were left out, the steps that really race may lie behind these two.
        let is_conflict = |[first, second]: &[StepDescription; 2]| {
            let is_call = |it: &StepDescription| it.kind == Kind::Call;
            first.address.is_some() && first.address == second.address
                || is_call(first) && is_call(second)
        };
        Ok(race.filter(|it| !fail.is_sampled || is_conflict(it)))
    }
}

/// The places in `run` before and after each step of another thread on the object of this step of `pass`.
fn around_conflicts(run: &History, pass: &History, index: usize) -> Vec<usize> {
    let Some((.., own)) = pass.details.get(index).filter(|it| it.2.object.is_some()) else {
        return Vec::new();
    };
    let conflicts = |it: &Step| it.object == own.object && it.point.thread != own.point.thread;
    let places = (0..run.details.len()).filter(|&it| conflicts(&run.details[it].2));
    places.flat_map(|it| [it, it + 1]).collect()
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
