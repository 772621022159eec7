//! Finds the one decision of a simplified run without which it passes.

use std::time::Duration;

use reprise_analysis::delta::Outcome;

use super::hang::LONGEST_HANG;
use super::hold::cause_of;
use super::race::time_to_bisect;
use super::task::name_tasks;
use super::{Cause, CauseKind, at, lateness, on_its_way};
use crate::executor::Run;
use crate::guide::Guide;
use crate::knowledge::Knowledge;
use crate::rerun::{REPEATS, Rerunner, SIMPLIFY, time_to_simplify};
use crate::scheduler::History;
use crate::step::{Hold, Point, USUAL_DELAY};
use crate::{Failure, Result, StepDescription};

/// The least to spend on finding one thread whose lateness is enough.
const HOLD_SEARCH: Duration = Duration::from_secs(10);
/// More preemptions than this explain nothing to a reader, or twice as many at their own lines.
const FEW: usize = 2;

/// A failure with its cause.
pub struct Explanation {
    pub cause: Cause,
    pub fail: Run,
    /// The run without the cause, or else the nearest one that passes.
    pub pass: Option<Run>,
    /// Two steps that fail in this order, and pass in the other.
    pub race: Option<[StepDescription; 2]>,
    /// The one hold that the failure needs, if it is of that kind.
    pub hold: Option<Hold>,
}

impl Explanation {
    pub fn new(cause: Cause, fail: Run, pass: Option<Run>) -> Self {
        Self {
            cause,
            fail,
            pass,
            race: None,
            hold: None,
        }
    }

    pub fn unconfirmed(fail: Run) -> Self {
        let cause = Cause::unknown("its waits are too long to run it again");
        Self::new(cause, fail, None)
    }
}

/// Whether one late thread would say more than the preemptions of this run.
pub fn is_tangled(known: &Knowledge, fail: &History) -> bool {
    let preemptions = &fail.schedule.preemptions;
    let is_direct = |it: &Point| known.sites.get(&it.site).is_some_and(|it| it.is_direct);
    let most = match preemptions.iter().all(is_direct) {
        true => 2 * FEW,
        false => FEW,
    };
    fail.delay > USUAL_DELAY || preemptions.len() > most || fail.slow_fork.is_some()
}

impl Rerunner<'_> {
    /// For a failure that no one change undoes: looks for two steps on the way to a `sound` run.
    pub fn explain_against(
        &mut self,
        mut found: Explanation,
        sound: &History,
        time: Duration,
    ) -> Result<Explanation> {
        self.allow(time.max(time_to_bisect(&found.fail)));
        let Some(mut pass) = self.between(&found.fail.history, sound)? else {
            return Ok(found);
        };
        let mut race = self.race(&mut found.fail, &mut pass, time)?;
        self.allow(time);
        let proven = self.both_repeat(&found.fail.history, &pass.history)?;
        self.allow(time);
        name_tasks(&found.fail, race.iter_mut().flatten());
        if race.is_none() && !proven {
            return Ok(found);
        }
        let cause = self.blame_schedule(&found.fail, &pass.history, race.as_ref(), proven)?;
        Ok(Explanation {
            race,
            ..Explanation::new(cause, found.fail, Some(pass))
        })
    }

    /// No thread is held for more than `max_delay`.
    pub fn simplify_and_explain(&mut self, fail: Run, max_delay: Duration) -> Result<Explanation> {
        let time = time_to_simplify(&fail);
        self.allow(time.min(2 * SIMPLIFY));
        let fail = self.simplify(&fail)?.unwrap_or(fail);
        let time = match self.symptom.failure {
            Failure::Timeout if self.executor.hang_limit.hasty.is_some() => {
                time.max(30 * fail.cost())
            }
            Failure::Timeout => time.max(3 * self.executor.hang_limit.longest_pass()),
            _ => time.max(3 * fail.cost()),
        };
        self.explain(fail, time, max_delay)
    }

    /// Each stage may [cost](Run::cost) `time`.
    pub fn explain(
        &mut self,
        mut fail: Run,
        time: Duration,
        max_delay: Duration,
    ) -> Result<Explanation> {
        let is_hang = self.symptom.failure == Failure::Timeout && fail.cost() > LONGEST_HANG;
        self.allow(time);
        if let Some((cause, pass)) = self.blame_deviation(&fail)? {
            return Ok(Explanation::new(cause, fail, Some(pass)));
        }
        self.allow(time.max(HOLD_SEARCH));
        if !is_hang && let Some(explanation) = self.blame_task(&fail.history, max_delay)? {
            return Ok(explanation);
        }
        let blame_hold = |this: &mut Self, fail: &Run| {
            this.allow(time.max(HOLD_SEARCH));
            this.blame_hold(&fail.history, max_delay)
        };
        let holds_first = !is_hang && is_tangled(self.executor.knowledge(), &fail.history);
        if holds_first && let Some(explanation) = blame_hold(self, &fail)? {
            return Ok(explanation);
        }
        self.allow(time);
        let Some(mut pass) = self.neighbour(&fail)? else {
            self.allow(time);
            if let Some((cause, pass)) = self.blame_machine(&fail.history)? {
                return Ok(Explanation::new(cause, fail, Some(pass)));
            }
            let held = (!holds_first && !is_hang).then(|| blame_hold(self, &fail));
            let unknown = Cause::unknown("no run near it passes");
            return Ok(
                (held.transpose()?.flatten()).unwrap_or(Explanation::new(unknown, fail, None))
            );
        };
        if is_hang {
            let cause = Cause::unknown("each rerun of a hang takes too long");
            return Ok(Explanation::new(cause, fail, Some(pass)));
        }
        self.allow(time);
        let proven = self.both_repeat(&fail.history, &pass.history)?;
        let (failing, passing) = (fail.history.conditions, pass.history.conditions);
        let mut race = match failing == passing {
            true => self.race(&mut fail, &mut pass, time)?,
            false => None,
        };
        let is_random = failing.entropy != passing.entropy;
        if !holds_first
            && !is_random
            && (race.is_none() || !proven)
            && let Some(explanation) = blame_hold(self, &fail)?
        {
            return Ok(explanation);
        }
        self.allow(time);
        if is_random && let Some((cause, pass)) = self.blame_select(&fail.history)? {
            return Ok(Explanation::new(cause, fail, Some(pass)));
        }
        name_tasks(&fail, race.iter_mut().flatten());
        let cause = match &race {
            Some(race) => self.blame_schedule(&fail, &pass.history, Some(race), proven)?,
            None if !proven => {
                Cause::unknown("it does not always do the same under the same schedule")
            }
            None if is_random => {
                let condition = match self.executor.reuse.key {
                    Some(_) => "its random bytes have certain values",
                    None => "its hash tables have a certain seed, which decides their order",
                };
                Cause::new(CauseKind::Random, condition, [], true)
            }
            None if failing == passing => {
                self.blame_schedule(&fail, &pass.history, None, proven)?
            }
            None => self.blame_wait(&fail, &pass.history)?,
        };
        Ok(Explanation {
            race,
            ..Explanation::new(cause, fail, Some(pass))
        })
    }

    /// The order of two steps, or else one choice. If it takes time for that to come about, the
    /// thread that is late.
    fn blame_schedule(
        &mut self,
        fail: &Run,
        pass: &History,
        race: Option<&[StepDescription; 2]>,
        proven: bool,
    ) -> Result<Cause> {
        let history = &fail.history;
        let waits = history.lateness.iter().filter(|it| *it.1 > USUAL_DELAY);
        let is_second = |point: &Point| race.is_some_and(|it| it[1].point.thread == point.thread);
        if let Some((point, &delay)) = waits.max_by_key(|it| (is_second(it.0), it.1))
            && self.without_delay(Outcome::Pass, history)?.is_some()
            && let Some((held, place)) = self.describe_held(fail, pass, Some(point))?
        {
            // Another thread's lateness is needed too, but is not what lets the first step go first.
            let race = race.filter(|_| is_second(point));
            // If it waits before its own code begins, the race has the line that it is late for.
            let has_begun = held.point == *point && held.place().is_some();
            let (held, place) = match race.filter(|_| !has_begun) {
                Some([_, second]) => (second, on_its_way(second)),
                None => (&held, place),
            };
            return Ok(cause_of(held, &place, delay, race, None, proven));
        }
        match race {
            Some(race) => Ok(Cause::order(race, proven)),
            None => self.blame_parting(fail, pass),
        }
    }

    /// Where the run passes without its delay: the step that was the last to wait.
    fn blame_wait(&mut self, fail: &Run, pass: &History) -> Result<Cause> {
        let (point, delay) = fail.history.lateness.last().unzip();
        let held = self.describe_held(fail, pass, point)?;
        let Some(((step, place), &delay)) = held.zip(delay) else {
            return Ok(Cause::unknown("it needs time to pass, but at no one place"));
        };
        let condition = lateness(&step, &place, delay);
        Ok(Cause::new(CauseKind::Late, &condition, [&step], true))
    }

    /// Where no two steps decide by their order alone: the thread that has to wait in `fail`, at the
    /// one choice that `pass` makes the other way.
    fn blame_parting(&mut self, fail: &Run, pass: &History) -> Result<Cause> {
        let history = &fail.history;
        let mut pairs = history.schedule.order.iter().zip(&pass.schedule.order);
        let parting = pairs.find(|(a, b)| a != b);
        let passed_over = parting.filter(|(a, b)| a.thread != b.thread);
        let point = passed_over.map(|it| it.1);
        let Some((held, place)) = self.describe_held(fail, pass, point)? else {
            return Ok(Cause::unknown(
                "the schedule decides it, but no one choice does",
            ));
        };
        let delay = point.and_then(|it| history.lateness.get(it)).copied();
        let delay = delay.unwrap_or_default();
        Ok(cause_of(&held, &place, delay, None, None, true))
    }

    /// The step at which a thread waits in `fail`, and the words for where that is. A thread that
    /// has yet to begin is told by the first line that it comes to in `pass`.
    fn describe_held(
        &mut self,
        fail: &Run,
        pass: &History,
        point: Option<&Point>,
    ) -> Result<Option<(StepDescription, String)>> {
        let sites = &self.executor.knowledge().sites;
        let has_place = |it: &&Point| sites.get(&it.site).is_some_and(|it| it.place.is_some());
        let order = pass.schedule.order.iter();
        let later = order.skip_while(|&it| Some(it) != point);
        let mut later = later.filter(|it| point.is_some_and(|point| point.thread == it.thread));
        let ahead = later.find(has_place).filter(|&it| Some(it) != point);
        let step = match ahead {
            Some(_) => (self.describe(pass, ahead)?).map(|it| it.in_run(&fail.history)),
            None => self.describe(&fail.history, point)?,
        };
        Ok(step.map(|mut step| {
            name_tasks(fail, [&mut step]);
            let place = ahead.map_or_else(|| at(&step), |_| on_its_way(&step));
            (step, place)
        }))
    }

    /// A run with the same schedule in which no thread is late, if it has this outcome.
    pub fn without_delay(&mut self, wanted: Outcome, run: &History) -> Result<Option<Run>> {
        self.expect(
            wanted,
            run.conditions.undelayed(),
            Guide::again(&run.schedule),
        )
    }

    pub(super) fn both_repeat(&mut self, fail: &History, pass: &History) -> Result<bool> {
        self.is_repeatable(|this, wanted| {
            this.again(if wanted == Outcome::Fail { fail } else { pass })
        })
    }

    /// Whether a run that has failed and one that has passed both do so again. If not, chance may
    /// have made the difference. `rerun` makes the one with the outcome that it is given.
    pub(super) fn is_repeatable(
        &mut self,
        mut rerun: impl FnMut(&mut Self, Outcome) -> Result<Option<(Outcome, Run)>>,
    ) -> Result<bool> {
        for round in 0..REPEATS {
            for wanted in [Outcome::Fail, Outcome::Pass] {
                match rerun(self, wanted)? {
                    None => return Ok(round > 0),
                    Some((outcome, _)) if outcome != wanted => return Ok(false),
                    Some(_) => {}
                }
            }
        }
        Ok(true)
    }

    fn describe(
        &mut self,
        run: &History,
        point: Option<&Point>,
    ) -> Result<Option<StepDescription>> {
        let Some(&point) = point else {
            return Ok(None);
        };
        let again = self.seeking(&[point], |this| this.again(run))?;
        let step = again.and_then(|(_, mut again)| again.history.descriptions.remove(&point));
        Ok(step.map(|it| it.in_run(run)))
    }

    /// Has the runs that `work` makes describe these steps.
    pub(super) fn seeking<T>(&mut self, points: &[Point], work: impl FnOnce(&mut Self) -> T) -> T {
        self.executor.search_state.sought = points.into();
        let result = work(self);
        self.executor.search_state.sought.clear();
        result
    }
}
