//! The commands that list threads and processes, and who waits for whom.

use std::ffi::OsString;

use reprise_abi::syscall::Call;
use reprise_abi::{Pid, StreamId, ThreadId};
use reprise_symbols::Place;
use reprise_trace::{Ending, Origin};
use reprise_words as words;
use serde::Serialize;

use super::Reply;
use crate::error::refuse;
use crate::stack::users_place;
use crate::{Locks, Result, Session, Thread, ThreadName};

/// A living thread.
#[derive(Debug, Serialize)]
pub struct ThreadRow {
    /// Its number in the trace.
    pub thread: ThreadId,
    /// What it is called.
    #[serde(flatten)]
    pub name: ThreadName,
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

impl Session {
    /// Those that `word` stands for, or all if it is empty.
    pub(super) fn list_threads(&mut self, word: &str) -> Result<Vec<ThreadRow>> {
        let now = self.position().moment;
        let names = self.attribute_threads(now.stream, Some(now))?;
        let row = |thread: Thread| ThreadRow {
            thread: thread.id,
            name: names.get(&thread.id).cloned().unwrap_or_default(),
            tid: thread.tid,
            state: match (thread.in_call, thread.is_running) {
                (true, _) => format!("in {}", Call::from_registers(&thread.registers)),
                (_, true) => "running".into(),
                _ => "ready".into(),
            },
            place: users_place(thread.frames.iter().map(|frame| &frame.place)),
        };
        let mut rows = Vec::from_iter(self.threads().into_iter().map(row));
        if !word.is_empty() {
            let wanted =
                self.threads_called(word, &[now.stream], rows.iter().map(|it| &it.name))?;
            rows.retain(|it| wanted.holds(it.thread, &it.name));
        }
        Ok(rows)
    }

    /// Selects the one thread that a word stands for. A test stands for the thread that runs it.
    pub(super) fn choose_thread(&mut self, word: &str) -> Result<Reply> {
        let thread = match word.parse() {
            Ok(number) => ThreadId(number),
            Err(_) => {
                let mut rows = self.list_threads(word)?;
                let is_own =
                    |it: &ThreadRow| it.name.own.as_ref().is_some_and(|it| it.contains(word));
                if rows.iter().any(is_own) {
                    rows.retain(is_own);
                }
                let [only] = &rows[..] else {
                    let count = words::count(rows.len(), "living thread");
                    refuse!(
                        "`{word}` stands for {count}\nhelp: give a number; `threads {word}` lists them"
                    );
                };
                only.thread
            }
        };
        self.select_thread(thread)?;
        self.arrived(None)
    }

    /// Every stream of the trace.
    pub fn processes(&self) -> Result<Vec<ProcessRow>> {
        self.depend_on_whole_run();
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
        Ok(processes)
    }

    pub(super) fn locks(&mut self) -> Result<Locks> {
        let locks = self.find_locks(true)?;
        let others = locks.waits.iter().flat_map(|wait| wait.reason.others());
        self.commands.bookmarks.hits = others.map(|it| it.moment.into()).collect();
        Ok(locks)
    }
}
