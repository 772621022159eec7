//! The debugger's commands, as every front end gives them, and their replies.
//!
//! A front end makes a [`Command`], by hand or with [`Session::parse`], and hands it to
//! [`Session::execute`]. It only renders the [`Answer`]. A [`Reply`] serializes as the documented JSON.

mod arguments;
mod breakpoints;
mod failure;
mod lists;
mod machine;
mod source;
mod stack;
mod syntax;
mod table;
mod threads;
mod travel;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;

use reprise_abi::{StreamId, ThreadId};
use reprise_symbols::Location;
use serde::Serialize;

pub use self::breakpoints::BreakpointRow;
pub use self::failure::{Failed, FailedTestRow};
pub use self::lists::{EventRow, Events, LineCount, LineCounts, Listed};
pub use self::machine::{Disassembly, Dump, Examine, Instruction, Registers, disassemble};
pub use self::source::{SourceLine, SourcePage};
pub use self::stack::{Backtrace, Extent};
pub use self::syntax::split_command;
pub use self::table::{Group, SPECS, Spec};
pub use self::threads::{HolderRow, Locks, ProcessRow, TaskRow, ThreadRow, WaitRow, WaitsFor};
pub use self::travel::{Arrived, Edge, StopReason};
pub use self::values::{Assigned, Notation, OriginFound, Shown, Variable};
use crate::caveat::Remarks;
pub use crate::command_state::Detail;
use crate::{
    Answer, BreakpointId, Caveat, Direction, Held, Hit, Motion, OutputLine, Position, PrintPoint,
    Result, Session,
};

/// Something to do in a session. [`SPECS`] says what each does, and how it is typed.
#[derive(Clone)]
#[expect(missing_docs, reason = "their help is in the table")]
pub enum Command {
    Travel(Motion, Direction, u64),
    /// With the number or the name of a failed test.
    Panic(Option<String>),
    Goto(Position),
    Start,
    End,
    Hit(isize),
    Mark(String),
    Marks,
    Undo,
    When,
    /// With a condition.
    Break(Location, Option<String>),
    Watch(String),
    Delete(Vec<BreakpointId>),
    Breakpoints,
    Print(String, Notation),
    Locals,
    Backtrace(Extent),
    Frame(usize),
    Up(u64),
    Down(u64),
    List(String),
    Threads,
    Thread(ThreadId),
    Locks,
    Tasks(usize),
    Processes,
    Process(StreamId),
    /// Shows the position, and changes nothing.
    Stay,
    Disassemble {
        whole_function: bool,
    },
    Registers,
    Examine(Examine),
    /// In one stream, or else in all.
    Log(Vec<PrintPoint>, Option<StreamId>),
    Origin {
        expression: String,
        follow: bool,
    },
    History(String),
    LineCounts(Option<PathBuf>),
    Output(String),
    Events(String),
    Set {
        target: String,
        value: String,
    },
    Rejoin,
    Call(String),
    Help(Option<&'static Spec>),
    Quit,
}

/// What a command has found or done.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "each is the reply to the command of its name")]
pub enum Reply {
    Arrived(Arrived),
    Failed(Failed),
    Marked {
        #[serde(skip)]
        name: String,
    },
    Marks {
        marks: BTreeMap<String, Position>,
    },
    When {},
    Added {
        breakpoint: BreakpointId,
        #[serde(skip)]
        row: BreakpointRow,
    },
    Deleted {
        #[serde(skip)]
        count: usize,
    },
    Breakpoints {
        breakpoints: Vec<BreakpointRow>,
    },
    Shown(Shown),
    Locals {
        locals: Vec<Variable>,
    },
    Backtrace(Backtrace),
    Source(SourcePage),
    Threads {
        threads: Vec<ThreadRow>,
    },
    Locks(Locks),
    Tasks {
        tasks: Vec<TaskRow>,
    },
    Processes {
        processes: Vec<ProcessRow>,
    },
    Disassembly(Disassembly),
    Registers {
        registers: Registers,
    },
    Dump(Dump),
    /// The rows themselves have come as [`Update`]s.
    Listed(Listed),
    Origin(OriginFound),
    LineCounts(LineCounts),
    Events(Events),
    Assigned(Assigned),
    Rejoined {},
    Help {
        #[serde(skip)]
        topic: Option<&'static Spec>,
    },
    Quit {},
}

/// What a front end hears of while a command runs. A list may have millions of rows, and is worth
/// seeing as it grows.
#[derive(Clone, Copy, Debug)]
pub enum Update<'a> {
    /// One of the answer's [notes](Answer::notes).
    Note(&'a str),
    /// More hits of `log`, and the number of the first for `hit N`.
    Hits(usize, &'a [Hit]),
    /// Likewise for the values of `history`.
    Values(usize, &'a [Held]),
    /// Likewise for the lines of `output`.
    Output(usize, &'a [OutputLine]),
}

/// Takes the [`Update`]s of a command. An error ends the command.
pub type Listener<'a> = &'a mut dyn FnMut(Update<'_>) -> Result<()>;

impl Command {
    /// Whether its answer depends on all of the run, wherever the session stands.
    fn needs_whole_run(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Panic(_) | Log(..) | History(_) | LineCounts(_) | Output(_) | Events(_) | Processes
        )
    }
}

impl Session {
    /// Carries out a command.
    pub fn execute(&mut self, command: Command, listener: Listener<'_>) -> Result<Answer<Reply>> {
        self.take_caveats();
        let needs_whole_run = command.needs_whole_run();
        let reply = self.dispatch(command, listener);
        let is_at_end = || self.position().moment == self.last_moment();
        let reaches_cut = match &reply {
            Ok(Reply::Arrived(_)) => is_at_end() && self.ending(self.process.stream())?.is_none(),
            _ => needs_whole_run,
        };
        if reaches_cut && self.trace().summary().is_none() && !self.is_what_if() {
            self.monitor.add_caveat(Caveat::cut());
        }
        self.doubt_stand_ins(needs_whole_run);
        self.announce_notes(listener)?;
        let Remarks { notes, caveats, .. } = self.monitor.remarks.take();
        reply.map(|value| Answer {
            value,
            notes,
            caveats,
        })
    }

    /// The caveats of the calls since the last of this, or since the last command.
    pub fn take_caveats(&self) -> Vec<Caveat> {
        self.doubt_stand_ins(false);
        self.monitor.remarks.take().caveats
    }

    fn dispatch(&mut self, command: Command, listener: Listener<'_>) -> Result<Reply> {
        Ok(match command {
            Command::Travel(motion, direction, count) => self.move_by(motion, direction, count)?,
            Command::Panic(test) => Reply::Failed(self.find_failure(test.as_deref())?),
            Command::Goto(position) => self.jump(position, None)?,
            Command::Start => self.jump(self.first_moment().into(), Some(self.start_edge()))?,
            Command::End => self.jump_to_end()?,
            Command::Hit(number) => self.jump(self.hit(number)?, None)?,
            Command::Mark(name) => self.mark(name)?,
            Command::Marks => Reply::Marks {
                marks: self.marks().clone(),
            },
            Command::Undo => self.undo()?,
            Command::When => Reply::When {},
            Command::Break(location, condition) => self.break_at(location, condition.as_deref())?,
            Command::Watch(expression) => breakpoints::added(self.add_watch(&expression)?),
            Command::Delete(ids) => self.delete(&ids)?,
            Command::Breakpoints => Reply::Breakpoints {
                breakpoints: self.breakpoints().map(BreakpointRow::from).collect(),
            },
            Command::Print(expression, notation) => Reply::Shown(self.show(&expression, notation)?),
            Command::Locals => self.list_locals()?,
            Command::Backtrace(extent) => Reply::Backtrace(self.backtrace(extent)),
            Command::Frame(index) => self.select_frame(index).map(|()| self.arrived(None))?,
            Command::Up(count) => self.climb(Direction::Backward, count)?,
            Command::Down(count) => self.climb(Direction::Forward, count)?,
            Command::List(target) => Reply::Source(self.list(&target)?),
            Command::Threads => self.list_threads(),
            Command::Thread(thread) => self.select_thread(thread).map(|()| self.arrived(None))?,
            Command::Locks => Reply::Locks(self.locks()?),
            Command::Tasks(most) => self.list_tasks(most)?,
            Command::Processes => self.list_processes()?,
            Command::Process(stream) => {
                self.undoably(|session| session.goto_process(stream))?;
                self.arrived(None)
            }
            Command::Stay => self.arrived(None),
            Command::Disassemble { whole_function } => {
                Reply::Disassembly(self.disassemble(whole_function)?)
            }
            Command::Registers => Reply::Registers {
                registers: self.registers(),
            },
            Command::Examine(request) => Reply::Dump(self.examine(request)?),
            Command::Log(points, only) => Reply::Listed(self.list_hits(&points, only, listener)?),
            Command::Origin { expression, follow } => {
                Reply::Origin(self.origin(expression, follow)?)
            }
            Command::History(expression) => Reply::Listed(self.list_values(&expression, listener)?),
            Command::LineCounts(file) => Reply::LineCounts(self.count_lines(file.as_deref())?),
            Command::Output(text) => Reply::Listed(self.list_output(&text, listener)?),
            Command::Events(text) => Reply::Events(self.list_events(&text)?),
            Command::Set { target, value } => Reply::Assigned(self.assign(target, &value)?),
            Command::Rejoin => self.leave_what_if()?,
            Command::Call(text) => Reply::Shown(self.show_call(&text)?),
            Command::Help(topic) => Reply::Help { topic },
            Command::Quit => Reply::Quit {},
        })
    }

    /// Says that a command did not do quite what it was asked to.
    fn note(&self, text: impl ToString) {
        (self.monitor.remarks.borrow_mut().notes).push(text.to_string());
    }

    fn announce_notes(&self, listener: Listener<'_>) -> Result<()> {
        let mut remarks = self.monitor.remarks.borrow_mut();
        let count = remarks.notes.len();
        let first = std::mem::replace(&mut remarks.announced, count);
        (remarks.notes[first..].iter()).try_for_each(|note| listener(Update::Note(note)))
    }
}
