//! The commands that list threads, tasks and processes, and who waits for whom.

use std::ffi::OsString;

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Pid, StreamId, ThreadId};
use reprise_symbols::Place;
use reprise_trace::{Ending, Origin};
use reprise_words as words;
use serde::Serialize;

use super::Reply;
use crate::caveat::as_text;
use crate::{
    Caveat, CaveatKind, Holder, Position, Reason, Result, Session, Task, TaskKind, TaskState,
    Thread, Wait,
};

/// A living thread.
#[derive(Debug, Serialize)]
pub struct ThreadRow {
    /// Its number in the trace.
    pub thread: ThreadId,
    /// The kernel's number for it, when it was recorded.
    pub tid: Pid,
    /// `running`, `ready`, or the call that it is `in`.
    pub state: String,
    /// Where it is: in the user's code, if any is on its stack.
    #[serde(flatten)]
    pub place: Place,
}

/// One program of one process.
#[derive(Debug, Serialize)]
pub struct ProcessRow {
    /// Its number in the trace.
    pub process: StreamId,
    /// The kernel's number for it.
    pub pid: Pid,
    /// The process that started it.
    pub parent: Option<StreamId>,
    /// Whether that was by a fork, and not by an `exec`.
    #[serde(skip)]
    pub is_fork: bool,
    /// Its arguments, from the zeroth.
    #[serde(serialize_with = "words::lossy_words")]
    pub command: Vec<OsString>,
    /// `None` if the trace is cut short before that.
    #[serde(serialize_with = "words::tagged_ending")]
    pub ending: Option<Ending>,
}

/// A task that has not finished. [`Task`] explains the fields.
#[derive(Debug, Serialize)]
#[expect(missing_docs)]
pub struct TaskRow {
    pub task: usize,
    pub kind: TaskKind,
    pub state: TaskState,
    pub thread: ThreadId,
    pub moment: Position,
    pub frames: Vec<Place>,
}

/// The threads that wait for others.
#[derive(Debug, Serialize)]
pub struct Locks {
    /// Threads of which each waits for the next, and the last for the first.
    pub cycle: Option<Vec<ThreadId>>,
    /// One for each that waits.
    pub waits: Vec<WaitRow>,
}

/// A thread that cannot go on until another does something.
#[derive(Debug, Serialize)]
pub struct WaitRow {
    /// The thread.
    pub thread: ThreadId,
    /// Where it waits.
    #[serde(flatten)]
    pub place: Place,
    /// What for.
    #[serde(flatten)]
    pub target: WaitsFor,
}

/// What a thread waits for. [`Reason`] explains the fields.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs)]
pub enum WaitsFor {
    Thread {
        joins: ThreadId,
    },
    Lock {
        #[serde(skip)]
        kind: &'static str,
        #[serde(serialize_with = "as_text")]
        lock: Address,
        holders: Vec<HolderRow>,
    },
}

/// A thread that holds a lock.
#[derive(Debug, Serialize)]
pub struct HolderRow {
    /// The thread.
    pub thread: ThreadId,
    /// When it took the lock.
    pub moment: Position,
    /// Where.
    #[serde(flatten)]
    pub place: Place,
}

impl From<Wait> for WaitRow {
    fn from(wait: Wait) -> Self {
        let row = |holder: Holder| HolderRow {
            thread: holder.thread,
            moment: holder.moment.into(),
            place: holder.place,
        };
        let target = match wait.reason {
            Reason::Join(joins) => WaitsFor::Thread { joins },
            Reason::Lock {
                kind,
                address,
                holders,
            } => WaitsFor::Lock {
                kind,
                lock: address,
                holders: holders.into_iter().map(row).collect(),
            },
        };
        Self {
            thread: wait.thread,
            place: wait.place,
            target,
        }
    }
}

impl Session {
    /// The stream that a process ended up as. What comes before an `exec` is seldom of interest.
    pub fn stream_of(trace: &reprise_trace::Trace, pid: Pid) -> Option<StreamId> {
        Some(trace.streams().iter().rfind(|it| it.pid == pid)?.id)
    }

    pub(super) fn list_threads(&self) -> Reply {
        let row = |thread: Thread| {
            let user = thread.frames.iter().find(|frame| frame.place.is_user);
            let frame = user.or(thread.frames.first());
            ThreadRow {
                thread: thread.id,
                tid: thread.tid,
                state: match thread {
                    Thread { in_call: true, .. } => {
                        format!("in {}", Call::from_registers(&thread.registers))
                    }
                    Thread {
                        is_running: true, ..
                    } => "running".into(),
                    _ => "ready".into(),
                },
                place: frame.map(|it| it.place.clone()).unwrap_or_default(),
            }
        };
        let threads = self.threads().into_iter().map(row).collect();
        Reply::Threads { threads }
    }

    pub(super) fn list_processes(&self) -> Result<Reply> {
        let mut processes = Vec::new();
        for stream in self.trace().streams() {
            processes.push(ProcessRow {
                process: stream.id,
                pid: stream.pid,
                parent: match stream.origin {
                    Origin::Command => None,
                    Origin::Fork(at) | Origin::Exec(at) => Some(at.stream),
                },
                is_fork: matches!(stream.origin, Origin::Fork(_)),
                command: stream.arguments.clone(),
                ending: self.ending(stream.id)?,
            });
        }
        Ok(Reply::Processes { processes })
    }

    pub(super) fn locks(&mut self) -> Result<Locks> {
        let waits = self.waits()?;
        let holders = waits.iter().flat_map(|wait| match &wait.reason {
            Reason::Lock { holders, .. } => &holders[..],
            Reason::Join(_) => &[],
        });
        self.commands.bookmarks.hits = holders.map(|holder| holder.moment.into()).collect();
        Ok(Locks {
            cycle: Wait::cycle(&waits),
            waits: waits.into_iter().map(WaitRow::from).collect(),
        })
    }

    pub(super) fn list_tasks(&mut self, most: usize) -> Result<Reply> {
        let (tasks, more) = self.tasks(most)?;
        if more > 0 {
            let more = words::count(more, "later task");
            let text = format!("{more} left out; `tasks COUNT` shows more");
            self.monitor
                .add_caveat(Caveat::new(CaveatKind::Limit, text));
        }
        self.commands.bookmarks.hits = tasks.iter().map(|task| task.moment.into()).collect();
        let row = |task: Task| TaskRow {
            task: task.number,
            kind: task.kind,
            state: task.state,
            thread: task.thread,
            moment: task.moment.into(),
            frames: task.stack,
        };
        let tasks = tasks.into_iter().map(row).collect();
        Ok(Reply::Tasks { tasks })
    }
}
