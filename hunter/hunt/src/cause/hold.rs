//! Explains a failure by one thread that is held at one place, in a run that else has no preemption.

use std::time::Duration;

use reprise_analysis::delta::Outcome;
use reprise_words as words;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cause, CauseKind, Explanation, at, deed, lateness};
use crate::executor::Run;
use crate::guide::Holding;
use crate::knowledge::{Knowledge, Line, Site};
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::step::{Conditions, Hold, Point, USUAL_DELAY};
use crate::{Budget, Result, StepDescription};

/// How many places to try in one base run.
const MOST_PLACES: usize = 80;
/// The time for making the answer simpler and proving it, once there is one.
const POLISH: Duration = Duration::from_secs(4);

/// A base run, and the decision to hold one of its threads.
#[derive(Clone, Copy)]
struct Trial {
    /// Those of the base run.
    conditions: Conditions,
    youngest_first: bool,
    point: Point,
    /// How much time may pass meanwhile.
    span: Duration,
    /// Whether all of that passes, and not only as much as the others wait for.
    stalls: bool,
}

impl Trial {
    fn fail(self, rerunner: &mut Rerunner<'_>) -> Result<Option<(Outcome, Run)>> {
        let hold = Hold::at(self.point);
        let conditions = Conditions {
            allowance: self.span,
            stall: self.stalls.then_some((hold, self.span)),
            outlasts_sleep: self.conditions.outlasts_sleep && self.span > USUAL_DELAY,
            ..self.conditions
        };
        rerunner.run(
            conditions,
            &mut Holding::new(Some(hold), self.youngest_first),
        )
    }
}

/// The steps at which a thread comes to another of the user's lines, each with that line.
fn line_starts(known: &Knowledge, run: &History) -> Vec<(Point, Line)> {
    let mut last = FxHashMap::default();
    let starts = run.schedule.order.iter().filter_map(|&point| {
        let site = known.sites.get(&point.site).filter(|it| it.is_user());
        let line = site.and_then(Site::line)?;
        (last.insert(point.thread, line.clone()).as_ref() != Some(&line)).then_some((point, line))
    });
    starts.collect()
}

/// Those of them that the same thread takes after `point`.
fn later_lines(known: &Knowledge, run: &History, point: Point) -> Vec<Point> {
    let order = run.schedule.order.iter();
    let after = FxHashSet::from_iter(order.skip_while(|&&it| it != point).skip(1));
    let starts = line_starts(known, run).into_iter().map(|(it, _)| it);
    starts
        .filter(|it| it.thread == point.thread && after.contains(it))
        .collect()
}

/// The steps of the base run at which to hold a thread, the likeliest first: where the failing run
/// let time pass, the user's lines, and where the failing run was preempted.
fn places(known: &Knowledge, base: &History, fail: &History) -> Vec<Point> {
    let at_sites_of = |points: &[Point]| {
        let sites = FxHashSet::from_iter(points.iter().map(|it| it.site));
        let (mut seen, order) = (FxHashSet::default(), base.schedule.order.iter().copied());
        let found = order.filter(|it| {
            sites.contains(&it.site) && (seen.insert((it.thread, it.site)) || points.contains(it))
        });
        Vec::from_iter(found.take(MOST_PLACES / 4))
    };
    let (mut visits, mut lines) = (FxHashMap::<_, u32>::default(), Vec::new());
    for (point, line) in line_starts(known, base) {
        let visit = visits.entry((point.thread, line)).or_default();
        *visit += 1;
        lines.push((*visit, point));
    }
    lines.sort_by_key(|&(visit, _)| visit);
    let lines = lines
        .into_iter()
        .map(|(_, point)| point)
        .take(MOST_PLACES / 2);
    let mut seen = FxHashSet::default();
    let all = at_sites_of(&fail.waited).into_iter().chain(lines);
    let all = all.chain(at_sites_of(&fail.schedule.preemptions));
    all.filter(|&it| seen.insert(it)).collect()
}

impl Rerunner<'_> {
    /// The runs are on the virtual clock, so that the cost of directing them makes no thread late.
    pub(super) fn blame_hold(
        &mut self,
        fail: &History,
        max_delay: Duration,
        whole: &Budget,
    ) -> Result<Option<Explanation>> {
        let usual = self.executor.timing;
        self.executor.timing.is_virtual |= usual.skips_time;
        let explanation = match self.find_hold(fail, max_delay) {
            Ok(Some((trial, fail, base))) => self.polish(trial, fail, base, whole).map(Some),
            other => other.map(|_| None),
        };
        self.executor.timing = usual;
        explanation
    }

    /// A trial that fails, its run, and its base run, which passes.
    fn find_hold(
        &mut self,
        fail: &History,
        max_delay: Duration,
    ) -> Result<Option<(Trial, Run, Run)>> {
        let conditions = Conditions {
            allowance: USUAL_DELAY,
            stall: None,
            ..fail.conditions
        };
        for youngest_first in [false, true] {
            let base = self.run(conditions, &mut Holding::new(None, youngest_first))?;
            let Some((Outcome::Pass, base)) = base else {
                continue;
            };
            for point in places(self.executor.knowledge(), &base.history, fail) {
                let span = fail.conditions.allowance.max(max_delay);
                let trial = Trial {
                    conditions,
                    youngest_first,
                    point,
                    span,
                    stalls: true,
                };
                match trial.fail(self)? {
                    Some((Outcome::Fail, run)) => return Ok(Some((trial, run, base))),
                    Some(_) => {}
                    None => return Ok(None),
                }
            }
        }
        Ok(None)
    }

    /// Makes `other` the best trial if it fails too, and says whether it does.
    fn adopt(&mut self, best: &mut (Trial, Run), other: Trial) -> Result<bool> {
        let Some((Outcome::Fail, run)) = other.fail(self)? else {
            return Ok(false);
        };
        *best = (other, run);
        Ok(true)
    }

    /// Moves the hold to the last of the user's lines at which it will do: the one that comes too late.
    fn postpone(&mut self, best: &mut (Trial, Run), base: &History) -> Result<()> {
        let trial = best.0;
        let later = later_lines(self.executor.knowledge(), base, trial.point);
        let mut rest = &later[..];
        while let Some(&point) = rest.get(rest.len() / 2) {
            rest = match self.adopt(best, Trial { point, ..trial })? {
                true => &rest[rest.len() / 2 + 1..],
                false => &rest[..rest.len() / 2],
            };
        }
        Ok(())
    }

    /// Makes the hold as short as will do, to within a tenth.
    fn shorten(&mut self, best: &mut (Trial, Run)) -> Result<()> {
        self.adopt(
            best,
            Trial {
                stalls: false,
                ..best.0
            },
        )?;
        let mut short = USUAL_DELAY;
        if self.adopt(
            best,
            Trial {
                span: short,
                ..best.0
            },
        )? {
            return Ok(());
        }
        loop {
            let long = best.0.span.min(best.1.history.delay);
            let ratio = long.div_duration_f64(short);
            if ratio < 1.1 || self.budget.is_spent() {
                return Ok(());
            }
            let span = short.mul_f64(ratio.sqrt());
            if !self.adopt(best, Trial { span, ..best.0 })? {
                short = span;
            }
        }
    }

    fn polish(
        &mut self,
        trial: Trial,
        fail: Run,
        base: Run,
        whole: &Budget,
    ) -> Result<Explanation> {
        let time = POLISH.max(8 * fail.recording.duration()).min(4 * POLISH);
        let mut best = (trial, fail);
        self.budget = whole.within(time);
        self.postpone(&mut best, &base.history)?;
        self.shorten(&mut best)?;
        let (trial, mut fail) = best;

        self.budget = whole.within(time);
        // A thread that is held before its own code begins is told by the line that it is late for.
        let known = self.executor.knowledge();
        let is_at_line = (known.sites.get(&trial.point.site)).is_some_and(Site::is_user);
        let ahead = later_lines(known, &base.history, trial.point)
            .first()
            .copied();
        let ahead = ahead.filter(|_| !is_at_line);
        let (named, mut held) = (ahead.unwrap_or(trial.point), None);
        let proven = self.is_repeatable(|this, wanted| {
            let mut tried = this.seeking(&[named], |this| match wanted {
                Outcome::Fail => trial.fail(this),
                _ => this.run(
                    trial.conditions,
                    &mut Holding::new(None, trial.youngest_first),
                ),
            })?;
            let described = tried.as_mut().map(|(_, run)| &mut run.history.descriptions);
            held = held.take().or(described.and_then(|it| it.remove(&named)));
            Ok(tried)
        })?;
        let place = |held: &StepDescription| match ahead {
            Some(_) => format!(" on its way to the step{}", at(held)),
            None => at(held),
        };
        self.budget = whole.within(time / 2);
        let race = match trial.stalls {
            true => None,
            false => self.race(&fail.history, &base.history)?,
        };
        let delay = fail.history.delay;
        if fail.history.has_skipped_time {
            self.budget = whole.within(time + 2 * (fail.time + delay).min(time));
            let timing = std::mem::take(&mut self.executor.timing);
            let real = trial.fail(self);
            self.executor.timing = timing;
            if let Some((Outcome::Fail, real)) = real? {
                fail = real;
            }
        }
        let race = race.map(|race| race.map(|it| it.in_run(&fail.history)));
        let cause = match held.map(|it| it.in_run(&fail.history)) {
            None => Cause::unknown("time ran out"),
            Some(held) => match self.interrupted_call(&fail, &base, trial)? {
                Some((call, signal)) => {
                    let (signal, late) =
                        (words::signal(signal), lateness(&held, &place(&held), delay));
                    let condition =
                        format!("{signal} interrupts the call{}, as when {late}", at(&call));
                    Cause::new(CauseKind::Signal, &condition, [&call, &held], proven)
                }
                None => cause_of(&held, &place(&held), delay, race.as_ref(), proven),
            },
        };
        Ok(Explanation {
            race,
            hold: Some(Hold::at(trial.point)),
            ..Explanation::new(cause, fail, Some(base))
        })
    }

    /// The call and the signal, if the failing run alone has met an `EINTR` and complains of one.
    fn interrupted_call(
        &mut self,
        fail: &Run,
        base: &Run,
        trial: Trial,
    ) -> Result<Option<(StepDescription, i32)>> {
        let complaint = fail.recording.output.complaint().concat().to_lowercase();
        let is_named = ["interrupted", "eintr"]
            .iter()
            .any(|it| complaint.contains(it));
        let met = (fail.history.interruption).filter(|&it| Some(it) != base.history.interruption);
        let Some((point, signal)) = met.filter(|_| is_named) else {
            return Ok(None);
        };
        let again = self.seeking(&[point], |this| trial.fail(this))?;
        let call = again.and_then(|(_, mut run)| run.history.descriptions.remove(&point));
        Ok(call.map(|it| (it.in_run(&fail.history), signal)))
    }
}

fn cause_of(
    held: &StepDescription,
    at: &str,
    delay: Duration,
    race: Option<&[StepDescription; 2]>,
    proven: bool,
) -> Cause {
    let is_users = |step: &StepDescription| step.place().is_some_and(|it| it.is_user);
    let other = race.map(|[first, _]| first);
    let other = other.filter(|it| it.thread != held.thread && is_users(it));
    let (kind, mut condition) = match race {
        _ if delay > USUAL_DELAY => (CauseKind::Late, lateness(held, at, delay)),
        Some(race) if race.iter().all(is_users) => return Cause::order(race, proven),
        _ => (
            CauseKind::Order,
            format!("thread {} is preempted{at}", held.thread),
        ),
    };
    condition.extend(other.map(|it| format!(", so that {} first", deed(it))));
    Cause::new(kind, &condition, [held].into_iter().chain(other), proven)
}
