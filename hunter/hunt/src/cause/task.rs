//! Explains a failure by one async task that is polled late, and names the tasks of steps.
//!
//! Where all tasks share a thread, a delay of that thread says little: it shows in the runtime, far
//! from the lines that race. One late task that does the same is held right between them.

use std::rc::Rc;
use std::time::Duration;

use reprise_abi::{Moment, ThreadId};
use reprise_analysis::delta::Outcome;
use reprise_debugger::Session;
use reprise_trace::Trace;
use rustc_hash::FxHashMap;

use super::hold::{Manner, Trial, time_to_polish, unheld};
use super::{Cause, CauseKind, Explanation, at, deed, lateness};
use crate::executor::Run;
use crate::holding::Holding;
use crate::knowledge::{Knowledge, is_serial};
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::step::{Hold, Point, Release, Step, USUAL_DELAY};
use crate::{Result, StepDescription};

/// How many polls to try.
const MOST_POLLS: usize = 40;
/// Among how many steps to look for two that have changed places.
const MOST_STEPS: usize = 2_000;

/// Gives the steps of a run the numbers that their tasks have in its trace. That takes a replay, and
/// a step is left with its thread if it fails.
pub fn name_tasks<'a>(run: &Run, steps: impl IntoIterator<Item = &'a mut StepDescription>) {
    let mut steps = steps.into_iter().filter(|it| it.is_in_task).peekable();
    let Some(trace) = steps.peek().and_then(|_| reopen(run)) else {
        return;
    };
    let mut session: Option<Session> = None;
    for step in steps {
        let Some(position) = step.moment else {
            continue;
        };
        let stream = position.moment.stream;
        let open = session
            .take()
            .filter(|it| it.position().moment.stream == stream);
        session = open.or_else(|| Session::open_at(trace.clone(), stream).ok());
        if let Some(session) = &mut session {
            name_task(session, step);
        }
    }
}

fn reopen(run: &Run) -> Option<Rc<Trace>> {
    let (mut copy, file) = (
        run.recording.trace.copy()?,
        tempfile::NamedTempFile::new().ok()?,
    );
    copy.save_as(file.path()).ok()?;
    copy.finish(run.recording.outcome.summary.clone()).ok()?;
    Trace::open(file.path()).ok().map(Rc::new)
}

fn name_task(session: &mut Session, step: &mut StepDescription) -> Option<()> {
    let (position, is_poll) = (step.moment?, step.frames.is_empty());
    if is_poll {
        // A poll is known only once the replay has passed its start.
        session.task_at(step.thread, session.last_moment()).ok()?;
    }
    let number = session.task_at(step.thread, position.moment).ok()??;
    step.task = Some(number as u64);
    if step.frames.iter().any(|it| it.is_user) {
        return Some(());
    }
    // Its line is then the `.await` that the task stands at, or else the one that has spawned it.
    session.goto(position).ok()?;
    let (tasks, _) = session.tasks(usize::MAX).ok()?;
    let awaits = tasks.into_iter().filter(|it| it.number == number);
    let awaits = awaits.flat_map(|it| it.frames).map(|it| it.place);
    let mut places = Vec::from_iter(awaits.filter(|it| it.is_user));
    if places.is_empty() {
        // A task that is just ending is no longer among those.
        let spawns = session.ancestry().ok()?.into_iter();
        places.extend(spawns.map(|(_, it)| it.place).find(|it| it.is_user));
    }
    // A name from the runtime's own code would mean nothing at that line.
    step.variable.take_if(|_| !places.is_empty());
    step.frames.extend(places);
    Some(())
}

fn polls(known: &Knowledge, steps: &[(ThreadId, Moment, Step)]) -> Vec<(Step, Vec<Step>)> {
    known.polls(steps.iter().map(|(.., step)| step))
}

/// The step that a held task comes late to, and that of another task which has got in before it.
/// The best are two that the user's code makes on the same memory.
fn overtaking(known: &Knowledge, run: &History) -> Option<(Point, Option<Point>)> {
    let (task, since) = run.held_task?;
    let polls = polls(known, run.details.get(since..)?);
    let is_held = |(poll, _): &(Step, _)| poll.object == Some(task);
    let (before, after) = polls.split_at(polls.iter().position(is_held)?);
    let own = after.iter().filter(|it| is_held(it)).flat_map(|it| &it.1);
    let others = before.iter().flat_map(|it| &it.1);
    let is_direct = |step: &&Step| known.sites[&step.point.site].is_direct;
    let rival = |step: &Step| {
        let mut same = others.clone().filter(|it| it.object == step.object);
        Some((step.point, Some(same.find(is_direct)?.point)))
    };
    let pair = own.clone().filter(is_direct).find_map(rival);
    let (poll, steps) = &after[0];
    let first = steps.iter().find(is_direct).unwrap_or(poll);
    let last = others.clone().rfind(is_direct).map(|it| it.point);
    pair.or(Some((first.point, last)))
}

/// The first two steps of different tasks that the user's code makes on the same memory, and that a
/// failing run has in another order than its base run: the one that now comes later, and the other.
fn swapped(known: &Knowledge, fail: &History, base: &History) -> Option<(Point, Option<Point>)> {
    let polls = polls(known, fail.details.get(fail.held_task?.1..)?);
    let own = polls
        .iter()
        .flat_map(|(poll, own)| own.iter().map(|it| (poll.object, it)));
    let direct = own.filter(|(_, it)| it.object.is_some() && known.sites[&it.point.site].is_direct);
    let steps = Vec::from_iter(direct.take(MOST_STEPS));
    let ranks = FxHashMap::from_iter(base.schedule.order.iter().zip(0..));
    steps
        .iter()
        .enumerate()
        .find_map(|(index, &(task, first))| {
            let (mut later, rank) = (steps[index..].iter(), ranks.get(&first.point)?);
            let (_, second) = later.find(|&&(other, it)| {
                other != task
                    && it.object == first.object
                    && ranks.get(&it.point).is_some_and(|it| it < rank)
            })?;
            Some((second.point, Some(first.point)))
        })
}

impl Rerunner<'_> {
    /// Only for a run that has held a task, or has needed a delay and polled on one thread alone.
    pub(super) fn blame_task(
        &mut self,
        fail: &History,
        max_delay: Duration,
    ) -> Result<Option<Explanation>> {
        let polls = polls(self.executor.knowledge(), &fail.details);
        let held = (fail.conditions.task_hold).filter(|_| fail.held_task.is_some());
        let is_late = fail.delay > USUAL_DELAY && is_serial(&polls) && polls.len() > 1;
        let is_plain = held.is_some_and(|it| matches!(it.until, Release::Polls(_)));
        self.on_virtual_clock(|this| {
            if is_late
                && !is_plain
                && let Some((best, base)) = this.find_late_task(fail, max_delay)?
                && let Some(explanation) = this.polish_task(best, base, false)?
            {
                return Ok(Some(explanation));
            }
            for (hold, youngest_first) in held.iter().flat_map(|it| [(it, false), (it, true)]) {
                let trial = Trial {
                    conditions: unheld(fail.conditions),
                    youngest_first,
                    hold: hold.from,
                    span: hold.span,
                    manner: Manner::Task(hold.until),
                };
                this.allow(Duration::MAX);
                if let Some((Outcome::Fail, run)) = trial.fail(this)?
                    && let Some((Outcome::Pass, base)) = trial.run_for(Outcome::Pass, this)?
                {
                    return this.polish_task((trial, run), base, true);
                }
            }
            Ok(None)
        })
    }

    /// A trial that fails with its run, and its base run, which passes.
    fn find_late_task(
        &mut self,
        fail: &History,
        span: Duration,
    ) -> Result<Option<((Trial, Run), Run)>> {
        let conditions = unheld(fail.conditions);
        let Some((Outcome::Pass, base)) = self.run(conditions, &mut Holding::new(None, false))?
        else {
            return Ok(None);
        };
        let known = self.executor.knowledge();
        let mut polls = polls(known, &base.history.details);
        polls.retain(|(_, own)| own.iter().any(|it| known.sites[&it.point.site].is_direct));
        for (poll, _) in polls.iter().take(MOST_POLLS) {
            let trial = Trial {
                conditions,
                youngest_first: false,
                hold: Hold::at(poll.point),
                span,
                manner: Manner::Task(Release::Polls(u32::MAX)),
            };
            if let Some((Outcome::Fail, run)) = trial.fail(self)? {
                return Ok(Some(((trial, run), base)));
            }
        }
        Ok(None)
    }

    /// `None` if the order alone is enough, unless the trial `is_original`: it is not what has failed
    /// the run that was found, then.
    fn polish_task(
        &mut self,
        mut best: (Trial, Run),
        base: Run,
        is_original: bool,
    ) -> Result<Option<Explanation>> {
        let (time, trial, span) = (time_to_polish(&best.1), best.0, Duration::ZERO);
        self.allow(time);
        let is_order = trial.span.is_zero() || self.adopt(&mut best, Trial { span, ..trial })?;
        match is_order {
            true if !is_original => return Ok(None),
            true => {}
            false => self.shorten(&mut best)?,
        }
        let (trial, fail) = best;
        self.allow(time);
        let proven = self.is_repeatable(|this, wanted| trial.run_for(wanted, this))?;
        let (known, history) = (self.executor.knowledge(), &fail.history);
        let pair = is_order.then(|| swapped(known, history, &base.history));
        let Some((held, other)) = pair.flatten().or_else(|| overtaking(known, history)) else {
            return Ok(None);
        };
        self.allow_repeats(&fail);
        let sought = Vec::from_iter([held].into_iter().chain(other));
        let Some((_, mut again)) = self.seeking(&sought, |this| trial.fail(this))? else {
            return Ok(None);
        };
        let mut describe = |it| Some(again.history.descriptions.remove(&it)?.in_run(history));
        let (Some(mut held), mut other) = (describe(held), other.and_then(describe)) else {
            return Ok(None);
        };
        name_tasks(&fail, [&mut held].into_iter().chain(&mut other));
        let (kind, change) = match trial.manner {
            Manner::Task(Release::Rounds(_)) => {
                (CauseKind::Late, "data on a TCP socket comes late")
            }
            _ => (
                CauseKind::TaskOrder,
                "the runtime polls its tasks in another order",
            ),
        };
        let cause = match (is_order, &other) {
            (true, Some(other)) => {
                let condition = format!("{change}, so that {} before {}", deed(other), deed(&held));
                Cause::new(kind, &condition, [other, &held], proven)
            }
            (true, None) => {
                let condition = format!(
                    "{change}, so that {} goes on later{}",
                    held.actor(),
                    at(&held)
                );
                Cause::new(kind, &condition, [&held], proven)
            }
            (false, _) => {
                let mut condition = lateness(&held, &at(&held), history.delay);
                condition.extend(
                    other
                        .iter()
                        .map(|it| format!(", so that {} first", deed(it))),
                );
                let steps = [&held].into_iter().chain(&other);
                Cause::new(CauseKind::Late, &condition, steps, proven)
            }
        };
        Ok(Some(Explanation::new(cause, fail, Some(base))))
    }
}
