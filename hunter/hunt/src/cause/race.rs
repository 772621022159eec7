//! The two steps whose order decides between a failing run and a passing one.

use std::time::Duration;

use reprise_analysis::delta::Outcome;
use rustc_hash::FxHashSet;

use crate::executor::Run;
use crate::guide::Guide;
use crate::knowledge::Knowledge;
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::splice::Splice;
use crate::step::{Conditions, Kind, Point, Step};
use crate::{Result, StepDescription};

/// Two steps, in the order that fails.
type Race = [StepDescription; 2];

/// The most to spend on finding the two steps.
const LONGEST_SEARCH: Duration = Duration::from_secs(20);

/// What three bisections of a run's steps cost. Half a search finds nothing.
pub(super) fn time_to_bisect(fail: &Run) -> Duration {
    let halvings = (fail.history.schedule.order.len() + 1).ilog2() + 2;
    LONGEST_SEARCH.min(3 * halvings * fail.cost())
}

/// The two neighbouring cuts between which a run comes to fail.
struct Boundary {
    good: usize,
    bad: usize,
    /// The runs with those cuts, if they were made.
    passed: Option<Run>,
    failed: Option<Run>,
}

/// Moves `good` and `bad` together until they are neighbours. The splice of `bad` fails, and that of
/// `good` does not. Each list of `likely` cuts, which are in order, is used up before the next.
fn bisect(
    rerunner: &mut Rerunner<'_>,
    conditions: Conditions,
    [mut good, mut bad]: [usize; 2],
    likely: &[Vec<usize>],
    splice: impl Fn(usize) -> Splice,
) -> Result<Option<Boundary>> {
    let (mut passed, mut failed) = (None, None);
    while good.abs_diff(bad) > 1 {
        let between = good.min(bad) + 1..good.max(bad);
        let median = |cuts: &Vec<usize>| {
            let left = Vec::from_iter(cuts.iter().filter(|it| between.contains(it)));
            left.get(left.len() / 2).map(|&&it| it)
        };
        let middle = likely.iter().find_map(median).unwrap_or(good.midpoint(bad));
        match rerunner.run(conditions, &mut splice(middle))? {
            None => return Ok(None),
            Some((Outcome::Fail, run)) => (bad, failed) = (middle, Some(run)),
            Some((_, run)) => (good, passed) = (middle, Some(run)),
        }
    }
    Ok(Some(Boundary {
        good,
        bad,
        passed,
        failed,
    }))
}

/// How many steps two runs take alike.
fn common_len(one: &History, other: &History) -> usize {
    let pairs = one.schedule.order.iter().zip(&other.schedule.order);
    pairs.take_while(|(a, b)| a == b).count()
}

/// The cuts one step after each switch. A splice may pass there though an earlier one fails, since
/// that lets the next thread run on.
fn after_switches(run: &History) -> Vec<usize> {
    let turns = run.schedule.order.windows(2).enumerate();
    let switches = turns.filter(|(_, it)| it[0].thread != it[1].thread);
    switches.map(|it| it.0 + 2).collect()
}

/// The cuts in `run` before and after each step of another thread on the object of this one.
fn around_conflicts(run: &History, own: Option<&Step>) -> Vec<usize> {
    let Some(own) = own.filter(|it| it.object.is_some()) else {
        return Vec::new();
    };
    let conflicts = |it: &Step| it.object == own.object && it.point.thread != own.point.thread;
    let places = (0..run.details.len()).filter(|&it| conflicts(&run.details[it].2));
    places.flat_map(|it| [it, it + 1]).collect()
}

/// Some cuts among the steps that one thread takes in a row from `start`, most of them near that.
fn in_turn(run: &History, start: usize) -> Vec<usize> {
    let mut turns = run.schedule.order[start..].chunk_by(|a, b| a.thread == b.thread);
    let len = turns.next().map_or(0, <[_]>::len);
    let near = (0..).map(|it| 1 << it).take_while(|&it| it < len);
    near.chain([len]).map(|it| start + it).collect()
}

/// The steps of `fail` that stand for a pair in `run`. A splice may make a thread try a lock more
/// often or less, so `fail` may only have other steps on the same lines.
/// `None` if `fail` lacks the first, or takes the two in the other order. It then fails by another pair.
fn counterparts(
    known: &Knowledge,
    run: &History,
    [first, second]: [Point; 2],
    fail: &History,
) -> Option<[Point; 2]> {
    let line = |it: &Point| known.sites.get(&it.site)?.line();
    let taken = FxHashSet::from_iter(&fail.schedule.order);
    let earlier = run
        .schedule
        .order
        .iter()
        .rev()
        .skip_while(|&&it| it != first);
    let own = earlier.filter(|it| it.thread == first.thread);
    let mut tries = own.take_while(|it| line(it).is_some() && line(it) == line(&first));
    let first = *(tries.find(|it| taken.contains(it))).or(taken.get(&first).copied())?;

    let later = fail.schedule.order.iter().skip_while(|&&it| it != first);
    let mut own = later.filter(|it| it.thread == second.thread);
    let same = own.clone().find(|&&it| it == second);
    let alike = same.or_else(|| own.find(|it| line(it).is_some() && line(it) == line(&second)));
    let is_reversed = alike.is_none() && taken.contains(&second);
    (!is_reversed).then(|| [first, *alike.unwrap_or(&second)])
}

impl Rerunner<'_> {
    /// Follow the failing run for a while and the passing one from then on: some step is the point of no
    /// return. Gives the run that parts there, unless that is `pass`.
    fn last_parting(&mut self, fail: &History, pass: &History) -> Result<Option<Run>> {
        let same = common_len(fail, pass);
        let parting = pass.details.get(same).map(|it| &it.2);
        let likely = [after_switches(fail), around_conflicts(fail, parting)];
        let splice = |len| Splice::new(&fail.schedule, len, &pass.schedule).yielding();
        let cuts = [same, fail.schedule.order.len()];
        let boundary = bisect(self, fail.conditions, cuts, &likely, splice)?;
        Ok(boundary.and_then(|it| it.passed))
    }

    /// A passing run that follows `fail` for as long as can be, and then the schedule of `sound`.
    pub(super) fn between(&mut self, fail: &History, sound: &History) -> Result<Option<Run>> {
        let guide = Guide::again(&sound.schedule);
        let Some(far) = self.expect(Outcome::Pass, fail.conditions, guide)? else {
            return Ok(None);
        };
        Ok(Some(self.last_parting(fail, &far.history)?.unwrap_or(far)))
    }

    /// Makes two runs again if the hunt has since learned of an access that races, so that they have
    /// a step there. Only a step can be named.
    fn renewed(&mut self, fail: &Run, pass: &Run) -> Result<Option<(Run, Run)>> {
        if fail.history.known_racy == self.executor.knowledge().racy.len() {
            return Ok(None);
        }
        Ok(
            match (self.again(&fail.history)?, self.again(&pass.history)?) {
                (Some((Outcome::Fail, fail)), Some((Outcome::Pass, pass))) => Some((fail, pass)),
                _ => None,
            },
        )
    }

    /// The two steps that decide between a failing run and a passing one, which may be
    /// [renewed](Self::renewed) for that. The search may cost `time`.
    pub(super) fn race(
        &mut self,
        fail: &mut Run,
        pass: &mut Run,
        time: Duration,
    ) -> Result<Option<Race>> {
        let time = time.max(time_to_bisect(fail));
        self.allow(time);
        if let Some(both) = self.renewed(fail, pass)? {
            (*fail, *pass) = both;
        }
        self.allow(time);
        let (race, adjacent) = self.bisect_race(&fail.history, &pass.history)?.unzip();
        let race = race.flatten();
        if let Some(adjacent) = adjacent.filter(|_| !race.as_ref().is_some_and(is_conflict)) {
            self.search_for_races(&adjacent)?;
        }
        self.allow(time);
        let Some((failing, passing)) = self.renewed(fail, pass)? else {
            return Ok(race);
        };
        let Some((Some(finer), _)) = self.bisect_race(&failing.history, &passing.history)? else {
            return Ok(race);
        };
        (*fail, *pass) = (failing, passing);
        Ok(Some(finer))
    }

    /// From the runs' last parting, follow the passing one ever further before turning back to the failing
    /// one, and past some step it is safe. That is the second. Hold just that step ever longer, and
    /// past another the run fails. That is the first. Also gives the run in which it just fails,
    /// even if the two are no race, since that run may show the accesses that are.
    pub(super) fn bisect_race(
        &mut self,
        fail: &History,
        pass: &History,
    ) -> Result<Option<(Option<Race>, History)>> {
        let near = self.last_parting(fail, pass)?;
        let pass = near.as_ref().map_or(pass, |it| &it.history);
        let (conditions, passing) = (fail.conditions, &pass.schedule.order);
        let same = common_len(fail, pass);
        let splice = |len| Splice::new(&pass.schedule, len, &fail.schedule);
        let (cuts, likely) = ([passing.len(), same], [in_turn(pass, same)]);
        let Some(safe) = bisect(self, conditions, cuts, &likely, splice)? else {
            return Ok(None);
        };
        let Some((.., second)) = pass.details.get(safe.bad) else {
            return Ok(None);
        };
        let held = safe.failed.as_ref().map_or(fail, |it| &it.history);
        let (schedule, late) = (&held.schedule, second.point);
        let next = passing[safe.good..]
            .iter()
            .find(|it| it.thread == late.thread);
        let release = |len| Splice::new(schedule, len, schedule).releasing(late, next.copied());
        let taken = schedule.order.iter().take_while(|&&it| it != late).count();
        if taken <= safe.bad {
            return Ok(None);
        }
        let likely = [vec![safe.bad + 1]];
        let Some(fatal) = bisect(self, conditions, [safe.bad, taken], &likely, release)? else {
            return Ok(None);
        };
        let pair = [schedule.order[fatal.good], late];
        let again = |this: &mut Self| this.run(conditions, &mut release(fatal.bad));
        let Some((Outcome::Fail, mut run)) = self.seeking(&pair, again)? else {
            return Ok(None);
        };
        let Some(shown) = counterparts(self.executor.knowledge(), &run.history, pair, fail) else {
            return Ok(None);
        };
        let [first, second] = [0, 1].map(|side| {
            let mut step = run.history.descriptions.remove(&pair[side])?;
            step.point = shown[side];
            Some(step.in_run(fail))
        });
        // Where switch points were left out, the steps that really race may lie behind these two.
        let is_race =
            |it: &_| pair[0].thread != late.thread && (!fail.is_sampled || is_conflict(it));
        let race = first.zip(second).map(Race::from).filter(is_race);
        Ok(Some((race, run.history)))
    }
}

fn is_conflict([first, second]: &Race) -> bool {
    let is_call = |it: &StepDescription| it.kind == Kind::Call;
    first.address.is_some() && first.address == second.address || is_call(first) && is_call(second)
}
