//! Moves that concern one task: to its lines, to its spawn, and to what woke it.

use std::rc::Rc;

use reprise_abi::{Address, Gpr, Moment, ThreadId};
use reprise_runtimes::executors::{self, TaskStep};

use super::Spawn;
use super::history::{History, Poll, Record};
use crate::error::refuse;
use crate::process::{Filter, Pass, Process, Scan};
use crate::stack::{name, users_place};
use crate::{Direction, Result, Session, limits};

impl Process {
    pub(super) fn spawn_of(&mut self, history: &History, task: usize) -> Result<Option<Spawn>> {
        let Some(record) = history.get(task).filter(|it| it.has_spawn) else {
            return Ok(None);
        };
        let (moment, thread) = record.born;
        self.seek(moment)?;
        let frames = self.frames(thread).unwrap_or_default();
        let inside = frames.iter().take_while(|it| !history.is_polling(it));
        let outside_runtime = inside
            .map(|it| &it.place)
            .filter(|it| it.is_user || !it.function.as_deref().is_some_and(executors::is_plumbing));
        Ok(Some(Spawn {
            moment,
            thread,
            task: history.task_at(thread, moment),
            place: users_place(outside_runtime),
        }))
    }

    /// The first or the last of the user's lines in a poll, up to `until`.
    fn line_in(&mut self, poll: &Poll, until: Moment, is_last: bool) -> Result<Option<Moment>> {
        let filter = Filter::new(self.user_probes.clone()).on(poll.thread);
        let (end, mut found) = (poll.end.map_or(until, |it| it.min(until)), None);
        self.seek(poll.start)?;
        self.scan(Scan::until(end), &filter, |process, _| {
            let mut hits = process.replay.hits().map(|it| it.moment);
            found = if is_last { hits.last() } else { hits.next() }.or(found);
            Ok(found.filter(|_| !is_last).into())
        })?;
        Ok(found)
    }

    /// The last of the user's lines that a task has run by `now`, in its last `most` polls.
    pub(super) fn last_line_of_task(
        &mut self,
        record: &Record,
        now: Moment,
        most: usize,
    ) -> Result<Option<Moment>> {
        for poll in record.polls_until(now).iter().rev().take(most) {
            if let Some(line) = self.line_in(poll, now, true)? {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// The last that a thread has run outside of tasks.
    pub(super) fn last_line_of_root(
        &mut self,
        history: &History,
        thread: ThreadId,
        now: Moment,
    ) -> Result<Option<Moment>> {
        self.seek(now)?;
        let filter = Filter::new(self.user_probes.clone()).on(thread);
        self.search(Direction::Backward, &filter, |pass: Pass| {
            Some(pass.moment).filter(|&it| history.task_at(thread, it).is_none())
        })
    }
}

impl Session {
    /// The number of the task that a thread is polling at a moment of the present process. The first
    /// call replays the process up to there.
    pub fn task_at(&mut self, thread: ThreadId, moment: Moment) -> Result<Option<usize>> {
        self.attempt(|session| Ok(session.task_history(Some(moment))?.task_at(thread, moment)))
    }

    /// The task that was selected, while the selected thread is in it.
    pub fn selected_task(&self) -> Option<usize> {
        self.followed_task().map(|(_, task)| task)
    }

    pub(crate) fn followed_task(&self) -> Option<(Rc<History>, usize)> {
        let now = self.position().moment;
        let (stream, task) = self.tasks.selected.filter(|_| !self.is_what_if())?;
        let history = self.tasks.up_to(now).filter(|_| stream == now.stream)?;
        (history.task_at(self.thread(), now) == Some(task)).then(|| (history.clone(), task))
    }

    /// Looks at a task, and has steps stay with it. Unless it is running the user's code, that means
    /// going to the last line that it ran, or else to its first. Returns which way that led.
    pub fn select_task(&mut self, task: usize) -> Result<Option<Direction>> {
        if self.is_what_if() {
            refuse!(
                "a task cannot be selected in a what-if\nhelp: `rejoin` returns to the recording"
            );
        }
        self.attempt(|session| {
            let (now, history) = (session.position().moment, session.task_history(None)?);
            let Some(record) = history.get(task).filter(|it| !it.is_worker()) else {
                refuse!("there is no task {task}\nhelp: `tasks` lists them; `thread N` selects a `block_on`");
            };
            session.process.jump(now)?;
            let polling = session.threads().into_iter().find(|thread| {
                let mut inside = thread.frames.iter().take_while(|it| !history.is_polling(it));
                history.task_at(thread.id, now) == Some(task) && inside.any(|it| it.place.is_user)
            });
            let way = match polling {
                Some(thread) => session.select_thread(thread.id).map(|()| None)?,
                None => {
                    let process = &mut session.process;
                    let mut line = process.last_line_of_task(record, now, usize::MAX)?;
                    let mut polls = record.polls.iter();
                    while let (None, Some(poll)) = (line, polls.next()) {
                        line = process.line_in(poll, process.replay.last_moment(), false)?;
                    }
                    let Some(line) = line else {
                        refuse!("task {task} never runs a line of yours");
                    };
                    session.goto(line.into())?;
                    Some(if line <= now { Direction::Backward } else { Direction::Forward })
                }
            };
            session.tasks.selected = Some((now.stream, task));
            Ok(way)
        })
    }

    /// The task that the selected thread is in.
    fn present_task(&mut self) -> Result<Option<(Rc<History>, usize)>> {
        let (now, thread) = (self.position().moment, self.thread());
        // Most stacks show at a glance that there is none, which saves the scan.
        if !self
            .frames()
            .iter()
            .any(|it| executors::is_in_task(name(it)))
        {
            return Ok(None);
        }
        let history = self.task_history(Some(now))?;
        Ok(history.task_at(thread, now).map(|task| (history, task)))
    }

    /// The selected thread's task with its spawn, then the task that made that call, and so on.
    pub fn ancestry(&mut self) -> Result<Vec<(usize, Spawn)>> {
        self.attempt(|session| {
            let (mut spawns, mut next) = (Vec::new(), session.present_task()?);
            while let Some((history, task)) = next.filter(|_| spawns.len() < limits::BRANCHES)
                && let Some(spawn) = session.process.spawn_of(&history, task)?
            {
                next = spawn.task.map(|parent| (history, parent));
                spawns.push((task, spawn));
            }
            Ok(spawns)
        })
    }

    /// Goes back to what led to the poll that the selected thread is in. Returns that task, and
    /// whether it was `woken`, `aborted`, `spawned` or `started` there.
    pub fn goto_wake(&mut self) -> Result<(usize, &'static str)> {
        self.attempt(|session| {
            let task = session.present_task()?;
            if let Some(root) = session.present_root(task.as_ref().map(|it| &*it.0)) {
                let (moment, how) = session.wake_of_root(root)?;
                return session.goto(moment.into()).map(|()| (0, how));
            }
            let Some((history, task)) = task else {
                refuse!(
                    "this thread is not polling a task\nhelp: select one with `task N`, or go to a line of `async` code"
                );
            };
            let record = &history.records[task - 1];
            let cause = match record.polls_until(session.position().moment) {
                [.., before, poll] => {
                    let (filter, mut wake) = (Filter::at(history.entries(TaskStep::Wake)), None);
                    let scan = Scan::until(poll.start).from(before.start);
                    // Later wakes find it woken already.
                    session.process.scan_hits(scan, &filter, |hit| {
                        let is_its = Address(hit.registers()[Gpr::Rdi]) == record.header;
                        wake = wake.or(is_its.then_some((hit.moment, "woken")));
                    })?;
                    let abort = record.aborted.filter(|&it| it < poll.start);
                    wake.or(abort.map(|it| (it, "aborted")))
                }
                _ => record.has_spawn.then_some((record.born.0, "spawned")),
            };
            let Some((moment, how)) = cause else {
                refuse!("what woke task {task} is not known in this build");
            };
            session.goto(moment.into())?;
            Ok((task, how))
        })
    }
}
