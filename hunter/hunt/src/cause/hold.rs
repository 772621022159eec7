//! Explains a failure by one thread that is held at one place, in a run that else has no preemption.

use std::time::Duration;

use reprise_analysis::delta::Outcome;
use reprise_words as words;
use rustc_hash::{FxHashMap, FxHashSet};

use super::task::name_tasks;
use super::{Cause, CauseKind, Explanation, at, deed, lateness, on_its_way};
use crate::executor::{Pace, Run};
use crate::holding::Holding;
use crate::knowledge::{Knowledge, Line, Site};
use crate::rerun::Rerunner;
use crate::role::Role;
use crate::scheduler::History;
use crate::step::{Conditions, Hold, Kind, Point, Release, Step, TaskHold, USUAL_DELAY};
use crate::{Result, StepDescription};

/// How many places to try in one base run.
const MOST_PLACES: usize = 80;
/// Of the threads that come to one place, this many are tried there, and the last.
const MOST_ALIKE: usize = 3;
/// What to spend on making the answer simpler and proving it, once there is one.
const POLISH: Duration = Duration::from_secs(4);

/// How a trial holds back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    /// A thread, while the others run and their timers fire.
    Wait,
    /// Likewise, and then until all of the span has passed.
    Stall,
    /// A task.
    Task(Release),
}

/// A base run, and the decision to hold one of its threads or tasks.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    /// Those of the base run.
    pub conditions: Conditions,
    pub youngest_first: bool,
    pub hold: Hold,
    /// How much time may pass meanwhile.
    pub span: Duration,
    pub manner: Manner,
}

impl Trial {
    pub fn fail(self, rerunner: &mut Rerunner<'_>) -> Result<Option<(Outcome, Run)>> {
        let (mut conditions, hold, span) = (self.conditions, self.hold, self.span);
        if let Manner::Task(until) = self.manner {
            let from = hold;
            conditions.task_hold = Some(TaskHold { from, until, span });
            return rerunner.run(conditions, &mut Holding::new(None, self.youngest_first));
        }
        conditions.allowance = span;
        conditions.stall = (self.manner == Manner::Stall).then_some((hold, span));
        conditions.outlasts_sleep &= span > USUAL_DELAY;
        let chooser = &mut Holding::new(Some(hold), self.youngest_first);
        rerunner.run(conditions, chooser)
    }

    /// Makes the run that should have this outcome: its own, or the base run.
    pub fn run_for(
        self,
        wanted: Outcome,
        rerunner: &mut Rerunner<'_>,
    ) -> Result<Option<(Outcome, Run)>> {
        match wanted {
            Outcome::Fail => self.fail(rerunner),
            _ => rerunner.run(
                self.conditions,
                &mut Holding::new(None, self.youngest_first),
            ),
        }
    }
}

/// The conditions of a run without its holds.
pub(super) fn unheld(conditions: Conditions) -> Conditions {
    Conditions {
        allowance: USUAL_DELAY,
        stall: None,
        task_hold: None,
        ..conditions
    }
}

/// What to spend on each stage of polishing a trial.
pub(super) fn time_to_polish(fail: &Run) -> Duration {
    POLISH.max(16 * fail.cost()).min(4 * POLISH)
}

/// The steps at which a thread comes to another of the user's lines, each with that line.
fn line_starts(known: &Knowledge, run: &History) -> Vec<(Point, Line)> {
    let mut last = FxHashMap::default();
    let starts = run.schedule.order.iter().filter_map(|&point| {
        let site = known.sites.get(&point.site);
        let line = site
            .filter(|it| it.is_user() && !it.is_in_executor)?
            .line()?;
        (last.insert(point.thread, line.clone()).as_ref() != Some(&line)).then_some((point, line))
    });
    starts.collect()
}

/// The steps of the task that a hold catches, if it does. Another thread may poll that next.
fn steps_of_task(known: &Knowledge, run: &History, hold: Hold) -> Option<FxHashSet<Point>> {
    let polls = known.polls(run.details.iter().map(|(.., step)| step));
    let (caught, _) = polls
        .iter()
        .find(|(poll, own)| own.iter().chain([poll]).any(|it| hold.catches(it.point)))?;
    let same = polls.iter().filter(|(it, _)| it.object == caught.object);
    Some(same.flat_map(|it| &it.1).map(|it| it.point).collect())
}

/// The [`line_starts`] that a held task, or else a held thread, comes to after its hold.
fn later_lines(known: &Knowledge, run: &History, hold: Hold) -> Vec<Point> {
    let order = run.schedule.order.iter();
    let after = FxHashSet::from_iter(order.skip_while(|&&it| !hold.catches(it)).skip(1));
    let task = steps_of_task(known, run, hold);
    let is_held = |point: &Point| match &task {
        Some(steps) => steps.contains(point),
        None => Some(point.thread) == hold.only,
    };
    let starts = line_starts(known, run).into_iter().map(|(it, _)| it);
    starts
        .filter(|it| is_held(it) && after.contains(it))
        .collect()
}

/// Leaves out most of the threads that run the same code. A hundred seldom do what four do not.
fn thin_out(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points = Vec::from_iter(points);
    let place = |it: &Point| (it.site, it.visit);
    let last = FxHashMap::from_iter(points.iter().map(|it| (place(it), it.thread)));
    let mut counts = FxHashMap::<_, usize>::default();
    points.retain(|it| {
        let count = counts.entry(place(it)).or_default();
        *count += 1;
        *count <= MOST_ALIKE || last[&place(it)] == it.thread
    });
    points
}

/// The steps of the base run at which to hold a thread, the likeliest first: where the failing run
/// let time pass, the user's lines, the calls that a pool makes for them, and where the failing run
/// was preempted. Those inside an executor come last, as any line of the future would say more.
fn places(known: &Knowledge, base: &History, fail: &History) -> Vec<Point> {
    let at_sites_of = |points: &[Point]| {
        let sites = FxHashSet::from_iter(points.iter().map(|it| it.site));
        let (mut seen, order) = (FxHashSet::default(), base.schedule.order.iter().copied());
        let found = order.filter(|it| {
            sites.contains(&it.site) && (seen.insert((it.thread, it.site)) || points.contains(it))
        });
        Vec::from_iter(thin_out(found).into_iter().take(MOST_PLACES / 4))
    };
    let (mut visits, mut lines) = (FxHashMap::<_, u32>::default(), Vec::new());
    for (point, line) in line_starts(known, base) {
        let visit = visits.entry((point.thread, line)).or_default();
        *visit += 1;
        lines.push((*visit, point));
    }
    lines.sort_by_key(|&(visit, _)| visit);
    let lines = thin_out(lines.into_iter().map(|(_, point)| point));
    let lines = lines.into_iter().take(MOST_PLACES / 2);
    let is_pools = |step: &&Step| {
        let site = known.sites.get(&step.point.site);
        step.kind == Kind::Call && site.is_some_and(|it| it.role == Role::Program && !it.is_user())
    };
    let calls = base.details.iter().map(|(.., step)| step).filter(is_pools);
    let calls = at_sites_of(&Vec::from_iter(calls.map(|it| it.point)));
    let mut seen = FxHashSet::default();
    let waited = at_sites_of(&Vec::from_iter(fail.lateness.keys().copied()));
    let all = waited.into_iter().chain(lines).chain(calls);
    let all = all.chain(at_sites_of(&fail.schedule.preemptions));
    let mut all = Vec::from_iter(all.filter(|&it| seen.insert(it)));
    let site = |it: &Point| known.sites.get(&it.site);
    all.sort_by_key(|it| site(it).is_some_and(|it| it.is_in_executor));
    all
}

impl Rerunner<'_> {
    pub(super) fn blame_hold(
        &mut self,
        fail: &History,
        max_delay: Duration,
    ) -> Result<Option<Explanation>> {
        self.on_virtual_clock(|this| {
            let found = this.find_hold(fail, max_delay)?;
            let polished = found.map(|(trial, fail, base)| this.polish(trial, fail, base));
            polished.transpose()
        })
    }

    /// Makes runs in which the cost of directing them makes no thread late, if the program allows it.
    pub(super) fn on_virtual_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = self.executor.timing;
        if usual.skips_time {
            self.executor.timing.pace = Pace::AlwaysVirtual;
        }
        let result = work(self);
        self.executor.timing = usual;
        result
    }

    /// A trial that fails, its run, and its base run, which passes.
    fn find_hold(
        &mut self,
        fail: &History,
        max_delay: Duration,
    ) -> Result<Option<(Trial, Run, Run)>> {
        let plain = unheld(fail.conditions);
        let slow = self.executor.knowledge().forks.then_some(Conditions {
            slow_children: !plain.slow_children,
            ..plain
        });
        let bases = [plain].into_iter().chain(slow);
        for (conditions, youngest_first) in bases.flat_map(|it| [(it, false), (it, true)]) {
            let base = self.run(conditions, &mut Holding::new(None, youngest_first))?;
            let Some((Outcome::Pass, base)) = base else {
                continue;
            };
            for point in places(self.executor.knowledge(), &base.history, fail) {
                let span = fail.conditions.allowance.max(max_delay);
                let trial = Trial {
                    conditions,
                    youngest_first,
                    hold: Hold::at(point),
                    span,
                    manner: Manner::Stall,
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
    pub(super) fn adopt(&mut self, best: &mut (Trial, Run), other: Trial) -> Result<bool> {
        let Some((Outcome::Fail, run)) = other.fail(self)? else {
            return Ok(false);
        };
        *best = (other, run);
        Ok(true)
    }

    /// Moves the hold to the last of the user's lines at which it will do: the one that comes too late.
    fn postpone(&mut self, best: &mut (Trial, Run), base: &History) -> Result<()> {
        let trial = best.0;
        let later = later_lines(self.executor.knowledge(), base, trial.hold);
        let mut rest = &later[..];
        while let Some(&point) = rest.get(rest.len() / 2) {
            let hold = Hold::at(point);
            rest = match self.adopt(best, Trial { hold, ..trial })? {
                true => &rest[rest.len() / 2 + 1..],
                false => &rest[..rest.len() / 2],
            };
        }
        Ok(())
    }

    /// Makes the hold as short as will do, to within a tenth.
    pub(super) fn shorten(&mut self, best: &mut (Trial, Run)) -> Result<()> {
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
            if ratio < 1.1 || self.is_spent() {
                return Ok(());
            }
            let span = short.mul_f64(ratio.sqrt());
            if !self.adopt(best, Trial { span, ..best.0 })? {
                short = span;
            }
        }
    }

    fn polish(&mut self, trial: Trial, fail: Run, base: Run) -> Result<Explanation> {
        let time = time_to_polish(&fail);
        let mut best = (trial, fail);
        self.allow(time);
        self.postpone(&mut best, &base.history)?;
        let (manner, trial) = (Manner::Wait, best.0);
        self.adopt(&mut best, Trial { manner, ..trial })?;
        self.shorten(&mut best)?;
        let (trial, fail) = best;

        self.allow(time);
        let mut prompt = trial;
        prompt.conditions.slow_children = false;
        let needs_fork = fail.history.slow_fork.is_some()
            && !matches!(prompt.fail(self)?, Some((Outcome::Fail, _)));
        let fork = fail.history.slow_fork.filter(|_| needs_fork);
        // A thread that is held before its own code begins is told by the line that it is late for.
        let known = self.executor.knowledge();
        let is_at_line = (known.sites.get(&trial.hold.site)).is_some_and(Site::is_user);
        let ahead = later_lines(known, &base.history, trial.hold);
        let ahead = ahead.first().copied().filter(|_| !is_at_line);
        let mut taken = base.history.schedule.order.iter().copied();
        let named = ahead.or_else(|| taken.find(|&it| trial.hold.catches(it)));
        let (sought, mut seen) = (
            Vec::from_iter(named.into_iter().chain(fork)),
            FxHashMap::default(),
        );
        let proven = self.is_repeatable(|this, wanted| {
            let unseen = Vec::from_iter(sought.iter().copied().filter(|it| !seen.contains_key(it)));
            let mut tried = this.seeking(&unseen, |this| trial.run_for(wanted, this))?;
            for (point, step) in tried
                .iter_mut()
                .flat_map(|(_, run)| run.history.descriptions.drain())
            {
                seen.entry(point).or_insert(step);
            }
            Ok(tried)
        })?;
        self.allow(time / 2);
        let race = match trial.manner == Manner::Stall || needs_fork {
            true => None,
            false => self.bisect_race(&fail.history, &base.history)?,
        };
        let (history, delay) = (&fail.history, fail.history.delay);
        let mut race = race.and_then(|it| it.0);
        let [mut held, mut fork] = [named, fork].map(|it| Some(seen.remove(&it?)?.in_run(history)));
        name_tasks(
            &fail,
            race.iter_mut().flatten().chain(&mut held).chain(&mut fork),
        );
        let place = |held: &StepDescription| match ahead {
            Some(_) => on_its_way(held),
            None => at(held),
        };
        let cause = match (held, self.interrupted_call(&fail, &base, trial)?) {
            (None, _) => Cause::unknown("time ran out"),
            (Some(held), Some((call, signal))) => {
                let (signal, late) = (words::signal(signal), lateness(&held, &place(&held), delay));
                let condition =
                    format!("{signal} interrupts the call{}, as when {late}", at(&call));
                Cause::new(CauseKind::Signal, &condition, [&call, &held], proven)
            }
            (Some(held), None) => {
                let (at, race) = (place(&held), race.as_ref());
                cause_of(&held, &at, delay, race, fork.as_ref(), proven)
            }
        };
        Ok(Explanation {
            race,
            hold: Some(trial.hold),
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

pub(super) fn cause_of(
    held: &StepDescription,
    place: &str,
    delay: Duration,
    race: Option<&[StepDescription; 2]>,
    fork: Option<&StepDescription>,
    proven: bool,
) -> Cause {
    let is_users = |step: &StepDescription| step.place().is_some_and(|it| it.is_user);
    let other = race.map(|[first, _]| first);
    let other = other.filter(|it| it.thread != held.thread && is_users(it));
    let (kind, mut condition) = match race {
        _ if delay > USUAL_DELAY => (CauseKind::Late, lateness(held, place, delay)),
        Some(race) if race.iter().all(is_users) => return Cause::order(race, proven),
        _ => (
            CauseKind::Order,
            format!("{} is preempted{place}", held.actor()),
        ),
    };
    condition.extend(other.map(|it| format!(", so that {} first", deed(it))));
    condition.extend(fork.map(|it| {
        format!(
            ", while {} starts a process{} that is slow to `exec`, and so keeps its copies of the open files",
            it.actor(),
            at(it)
        )
    }));
    let steps = [held].into_iter().chain(other).chain(fork);
    Cause::new(kind, &condition, steps, proven)
}
