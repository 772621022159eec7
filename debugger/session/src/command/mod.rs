//! The debugger's commands, as every front end gives them, and their replies.
//!
//! A front end makes a [`Command`], by hand or with [`Session::parse`], and hands it to
//! [`Session::execute`]. It only renders the [`Answer`]. A [`Reply`] serializes as the documented JSON.

mod arguments;
mod breakpoints;
mod calls;
mod completion;
mod displays;
mod events;
mod failure;
mod filter;
mod lists;
mod machine;
mod print_points;
mod source;
mod stack;
mod syntax;
mod table;
mod tasks;
mod threads;
mod travel;
mod values;
mod why;

use std::collections::BTreeMap;
use std::path::PathBuf;

use reprise_abi::StreamId;
use reprise_expr::declaration::DescribedType;
use reprise_expr::{Local, Printed};
use reprise_symbols::{Frame, Location};
use serde::Serialize;

pub use self::calls::*;
pub use self::displays::*;
pub use self::events::*;
pub use self::failure::*;
pub use self::filter::RowFilter;
pub use self::lists::*;
pub use self::machine::*;
pub use self::source::*;
pub use self::stack::*;
pub use self::table::*;
pub use self::threads::*;
pub use self::travel::*;
pub use self::values::*;
pub use self::why::*;
use crate::caveat::Remarks;
pub use crate::command_state::Detail;
use crate::{
    Answer, Breakpoint, BreakpointId, Called, Cancellation, Caveat, Direction, Explanation, Locks,
    Motion, Origin, Position, PrintPoint, Result, Selection, Session, Task,
};

/// Something to do in a session. [`SPECS`] says what each does, and how it is typed.
#[derive(Clone)]
#[expect(missing_docs, reason = "their help is in the table")]
pub enum Command {
    Travel(Motion, Direction, u64),
    /// A `continue` that stops at the failure of a run, and not at its end.
    ContinueToFailure,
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
    /// Likewise, for one stop.
    BreakOnce(Location, Option<String>),
    /// With the place where the expression is meant, unless that is here.
    Watch(String, Option<Selection>),
    Delete(Vec<BreakpointId>),
    Breakpoints,
    Print(String, Notation),
    Display(String, Notation),
    Displays,
    Undisplay(Vec<usize>),
    /// Of an expression, or with this name.
    Type(String),
    Locals,
    /// With how many frames are wanted, unless the usual will do.
    Backtrace(Option<usize>),
    Frame(usize),
    Up(u64),
    Down(u64),
    List(String),
    /// Those with this name, or all.
    Threads(String),
    /// By its number or its name.
    Thread(String),
    Locks,
    Tasks(usize),
    Task(usize),
    Woken,
    Cancellations,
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
    Why(Question),
    History(String),
    /// Of a function, with a condition.
    Calls(String, Option<String>),
    LineCounts(Option<PathBuf>),
    Output(String),
    Events(String),
    /// Some of the rows of a command that lists.
    Filtered(RowFilter, Box<Self>),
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
        added: Breakpoint,
    },
    Deleted {
        #[serde(skip)]
        count: usize,
        #[serde(skip)]
        noun: &'static str,
    },
    Breakpoints {
        breakpoints: Vec<Breakpoint>,
    },
    Shown(Printed),
    /// The [displays](Session::displays) from this index on.
    Displays {
        #[serde(skip)]
        first: usize,
    },
    Type(DescribedType),
    Called(Called),
    Locals {
        locals: Vec<Local>,
    },
    Backtrace {
        frames: Vec<Frame>,
        /// The task that they are in, the one that spawned it, and so on.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tasks: Vec<Ancestor>,
        /// Whether the frames that are not the user's may be left out.
        #[serde(skip)]
        may_fold: bool,
    },
    Source(SourcePage),
    Threads {
        threads: Vec<ThreadRow>,
    },
    Locks(Locks),
    Tasks {
        tasks: Vec<Task>,
    },
    Cancellations {
        hits: Vec<Cancellation>,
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
    Listed {
        #[serde(skip)]
        count: usize,
        /// What one row is called.
        #[serde(skip)]
        noun: &'static str,
    },
    Origin {
        #[serde(skip)]
        expression: String,
        #[serde(flatten)]
        origin: Origin,
    },
    Why(Explanation),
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
#[derive(Debug)]
pub enum Update {
    /// One of the answer's [notes](Answer::notes).
    Note(String),
    /// More rows, and the number of the first for `hit N`.
    Rows(usize, Vec<Row>),
}

/// Takes the [`Update`]s of a command. An error ends the command.
pub type Listener<'a> = &'a mut dyn FnMut(Update) -> Result<()>;

impl Session {
    /// Carries out a command.
    pub fn execute(&mut self, command: Command, listener: Listener<'_>) -> Result<Answer<Reply>> {
        self.take_caveats();
        let reply = self.dispatch(command, &RowFilter::default(), listener);
        self.update_displays();
        let spans_run = self.monitor.remarks.borrow().spans_run;
        self.doubt_stand_ins(spans_run);
        self.monitor.add_caveats(self.binaries.take_misfits());
        self.announce_notes(listener)?;
        let Remarks { notes, caveats, .. } = self.monitor.remarks.borrow().clone();
        reply.map(|value| Answer {
            value,
            notes,
            caveats,
        })
    }

    /// Likewise, for a caller that wants only the answer.
    pub fn answer(&mut self, command: Command) -> Result<Answer<Reply>> {
        self.execute(command, &mut |_| Ok(()))
    }

    /// The caveats of all that was asked since the last command began, or since the last call of this.
    pub fn take_caveats(&self) -> Vec<Caveat> {
        self.doubt_stand_ins(false);
        self.monitor.add_caveats(self.binaries.take_misfits());
        self.monitor.remarks.take().caveats
    }

    fn dispatch(
        &mut self,
        command: Command,
        filter: &RowFilter,
        listener: Listener<'_>,
    ) -> Result<Reply> {
        Ok(match command {
            Command::Travel(motion, direction, count) => {
                Reply::Arrived(self.move_by(motion, direction, count)?)
            }
            Command::ContinueToFailure => self.continue_to_failure()?,
            Command::Panic(test) => Reply::Failed(self.find_failure(test.as_deref())?),
            Command::Goto(position) => self.jump(position)?,
            Command::Start => self.jump_to_edge(Direction::Backward)?,
            Command::End => self.jump_to_edge(Direction::Forward)?,
            Command::Hit(number) => self.jump(self.hit(number)?)?,
            Command::Mark(name) => self.mark(name)?,
            Command::Marks => Reply::Marks {
                marks: self.commands.bookmarks.marks.clone(),
            },
            Command::Undo => self.undo()?,
            Command::When => Reply::When {},
            Command::Break(location, condition) => self.break_at(location, condition, false)?,
            Command::BreakOnce(location, condition) => self.break_at(location, condition, true)?,
            Command::Watch(expression, at) => self.watch(expression, at)?,
            Command::Delete(ids) => self.delete(&ids)?,
            Command::Breakpoints => Reply::Breakpoints {
                breakpoints: self.breakpoints().cloned().collect(),
            },
            Command::Print(expression, notation) => Reply::Shown(self.show(&expression, notation)?),
            Command::Display(expression, notation) => self.add_display(expression, notation)?,
            Command::Displays => Reply::Displays { first: 0 },
            Command::Undisplay(numbers) => self.remove_displays(&numbers)?,
            Command::Type(text) => Reply::Type(self.describe_type(&text)?),
            Command::Locals => self.list_locals()?,
            Command::Backtrace(most) => self.backtrace(most)?,
            Command::Frame(index) => self.select_frame(index).and_then(|()| self.arrived(None))?,
            Command::Up(count) => self.move_in_stack(Direction::Backward, count)?,
            Command::Down(count) => self.move_in_stack(Direction::Forward, count)?,
            Command::List(target) => Reply::Source(self.list(&target)?),
            Command::Threads(name) => Reply::Threads {
                threads: self.list_threads(&name)?,
            },
            Command::Thread(word) => self.choose_thread(&word)?,
            Command::Locks => Reply::Locks(self.locks()?),
            Command::Tasks(most) => self.list_tasks(most)?,
            Command::Task(task) => self.enter_task(task)?,
            Command::Woken => self.go_to_wake()?,
            Command::Cancellations => self.list_cancellations(filter)?,
            Command::Processes => Reply::Processes {
                processes: self.processes()?,
            },
            Command::Process(stream) => {
                self.undoably(|session| session.goto_process(stream))?;
                self.arrived(None)?
            }
            Command::Stay => self.arrived(None)?,
            Command::Disassemble { whole_function } => {
                Reply::Disassembly(self.disassemble(whole_function)?)
            }
            Command::Registers => Reply::Registers {
                registers: self.registers(),
            },
            Command::Examine(request) => Reply::Dump(self.examine(request)?),
            Command::Log(points, only) => self.list_hits(&points, only, filter, listener)?,
            Command::Origin { expression, follow } => self.origin(expression, follow)?,
            Command::Why(question) => Reply::Why(self.why(question)?),
            Command::Calls(function, condition) => {
                self.list_calls(&function, condition.as_deref(), filter, listener)?
            }
            Command::History(expression) => self.list_values(&expression, filter, listener)?,
            Command::LineCounts(file) => Reply::LineCounts(self.count_lines(file.as_deref())?),
            Command::Output(text) => self.list_output(&text, filter, listener)?,
            Command::Events(text) => Reply::Events(self.list_events(&text, filter)?),
            Command::Filtered(filter, command) => self.dispatch(*command, &filter, listener)?,
            Command::Set { target, value } => Reply::Assigned(self.assign(target, &value)?),
            Command::Rejoin => self.leave_what_if()?,
            Command::Call(text) => Reply::Called(self.call(&text, self.style())?),
            Command::Help(topic) => Reply::Help { topic },
            Command::Quit => Reply::Quit {},
        })
    }

    /// Says that a command did not do quite what it was asked to.
    pub(crate) fn note(&self, text: impl ToString) {
        (self.monitor.remarks.borrow_mut().notes).push(text.to_string());
    }

    fn announce_notes(&self, listener: Listener<'_>) -> Result<()> {
        let mut remarks = self.monitor.remarks.borrow_mut();
        let count = remarks.notes.len();
        let first = std::mem::replace(&mut remarks.announced, count);
        (remarks.notes[first..].iter()).try_for_each(|note| listener(Update::Note(note.clone())))
    }
}
