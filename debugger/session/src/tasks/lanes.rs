//! Tasks on a timeline: when each was polled, what it waited for in between, and what was cancelled.

use reprise_abi::{Moment, StreamId, ThreadId};
use serde::Serialize;

use super::history::{Record, task_functions};
use super::{Cancellation, CancellationCause, TaskState, waits_for};
use crate::error::refuse;
use crate::timeline::{Marker, MarkerKind, Time, Timeline, Waiting};
use crate::{CaveatKind, Result, Session, limits};

/// The tasks of all processes.
#[derive(Debug, Default, Serialize)]
pub struct TaskLanes {
    /// In the order of processes, and then of spawning.
    pub lanes: Vec<TaskLane>,
    /// Each with the task that it was in, if any.
    pub cancellations: Vec<(Option<usize>, Marker)>,
}

/// The life of one task.
#[derive(Debug, Serialize)]
pub struct TaskLane {
    /// Its process.
    pub stream: StreamId,
    /// Its number there.
    pub task: usize,
    /// The `async fn` that it runs, or the function that has its `async` block.
    pub function: Option<String>,
    /// When it was spawned.
    pub born: Time,
    /// When it ended, if it did.
    pub died: Option<Time>,
    /// The start, the end and the thread of each poll.
    pub polls: Vec<(Time, Time, ThreadId)>,
}

impl Session {
    /// Finds the tasks of the whole run. This moves the session.
    pub fn task_lanes(&mut self, timeline: &Timeline) -> Result<TaskLanes> {
        let (mut found, mut left_out) = (TaskLanes::default(), 0);
        for stream in self.streams() {
            if !self.binaries.has_user_code(stream)?
                || task_functions(&self.binaries.program(stream)?).is_empty()
            {
                continue;
            }
            self.goto_process(stream)?;
            let history = self.attempt(|session| session.task_history(None))?;
            let end = self.last_moment();
            for (task, record) in (1..).zip(&history.records) {
                match found.lanes.len() {
                    _ if record.is_worker() => {}
                    limits::TASK_LANES.. => left_out += 1,
                    _ => found.lanes.push(lane(timeline, task, record, end)),
                }
            }
            let cancellations = self.cancellations()?.into_iter();
            (found.cancellations).extend(cancellations.map(|it| (it.task, marker(timeline, &it))));
        }
        if left_out > 0 {
            let (most, more) = (limits::TASK_LANES, reprise_words::count(left_out, "task"));
            let text = format!("the first {most} tasks have lanes; {more} more ran");
            self.process.add_caveat(CaveatKind::Limit, text);
        }
        Ok(found)
    }

    /// What a task waits for after its poll with this index. This moves the session.
    pub fn task_wait(&mut self, stream: StreamId, task: usize, poll: usize) -> Result<Waiting> {
        if self.process.stream() != stream {
            self.goto_process(stream)?;
        }
        let history = self.attempt(|session| session.task_history(None))?;
        let Some(end) = history.get(task).and_then(|it| it.polls.get(poll)?.end) else {
            refuse!("task {task} has no such poll");
        };
        self.goto(end.into())?;
        let (_, snapshot) = self.attempt(Self::snapshot)?;
        let live = snapshot.tasks.iter().find(|it| it.number == task);
        let live = live.filter(|it| it.state != TaskState::Running);
        Ok(Waiting {
            what: (live.and_then(|it| waits_for(it, &snapshot))).unwrap_or_default(),
            place: live.map(|it| it.main_place()).unwrap_or_default(),
        })
    }

    /// Goes to about `time`, and selects a task there as [`Self::select_task`] does.
    pub fn goto_task(
        &mut self,
        timeline: &Timeline,
        (stream, task): (StreamId, usize),
        time: Time,
    ) -> Result<()> {
        if self.process.stream() != stream {
            self.goto_process(stream)?;
        }
        let history = self.attempt(|session| session.task_history(None))?;
        let polls = history.get(task).map_or(&[][..], |it| &it.polls);
        match polls.iter().rfind(|it| timeline.time(it.start) <= time) {
            Some(poll) => match poll.end.filter(|&end| timeline.time(end) <= time) {
                Some(end) => self.goto(end.into())?,
                None => self.goto_time(timeline, time, poll.thread)?,
            },
            None => self.goto_process(stream)?,
        }
        self.select_task(task).map(drop)
    }
}

fn lane(timeline: &Timeline, task: usize, record: &Record, end: Moment) -> TaskLane {
    let time = |moment| timeline.time(moment);
    let polls = record.polls.iter();
    TaskLane {
        stream: end.stream,
        task,
        function: record.design.as_ref().and_then(|design| {
            let future = design.future.as_ref().unwrap_or(&design.cell);
            async_function(&future.get().name).map(Into::into)
        }),
        born: time(record.born.0),
        died: record.ended.map(time),
        polls: (polls.map(|it| (time(it.start), time(it.end.unwrap_or(end)), it.thread))).collect(),
    }
}

/// The path before the first `async` code that a type's name mentions.
fn async_function(type_name: &str) -> Option<&str> {
    let (before, _) = type_name.split_once("::{async_")?;
    before.rsplit(['<', ' ', '(']).next()
}

fn marker(timeline: &Timeline, cancellation: &Cancellation) -> Marker {
    let how = match cancellation.cause {
        CancellationCause::Drop => "dropped",
        CancellationCause::Abort => "aborted",
        CancellationCause::Shutdown => "dropped with its runtime",
    };
    let line = |place: &reprise_symbols::Place| {
        let file = reprise_words::path(place.file.as_ref()?);
        Some(format!("{file}:{}", place.line?))
    };
    let function = cancellation.place.function.as_deref().unwrap_or("a future");
    let at = line(&cancellation.place).map(|it| format!(" while it waited at {it}"));
    let by = (cancellation.by.as_ref().and_then(line)).map(|it| format!(", by {it}"));
    let [at, by] = [at, by].map(Option::unwrap_or_default);
    let point = timeline.point(cancellation.moment, cancellation.thread);
    Marker {
        kind: MarkerKind::Cancellation,
        text: format!("{function} was {how}{at}{by}"),
        point: point.at(&cancellation.place),
    }
}
