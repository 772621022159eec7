//! The commands that move through time.

use std::collections::BTreeMap;
use std::fmt;

use reprise_abi::{Moment, ThreadId};
use reprise_trace::{Ending, Origin};
use reprise_words as words;
use serde::Serialize;

use super::{Instruction, Reply};
use crate::error::refuse;
use crate::{
    Arrival, BreakpointId, Change, Direction, Motion, Position, Result, Session, is_failure,
};

/// How the session has come to its position, or to its selected frame.
#[derive(Debug, Default, Serialize)]
pub struct Arrived {
    /// Why a motion ended. A jump has no such reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<StopReason>,
    /// The breakpoint or the watch that stopped it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakpoint: Option<BreakpointId>,
    /// What the watched value is about to do.
    #[serde(flatten)]
    pub change: Option<Change>,
    /// How the what-if ends, at its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fate: Option<String>,
    /// The start or the end, if it has come to one.
    #[serde(skip)]
    pub edge: Option<Edge>,
    /// The thread that a step followed, if it had no line left in that direction.
    #[serde(skip)]
    pub out_of_lines: Option<ThreadId>,
    /// The instruction that runs next, after a step by instructions.
    #[serde(skip)]
    pub instruction: Option<Instruction>,
}

/// Why a motion ended. [`Arrival`] explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs)]
pub enum StopReason {
    Done,
    Breakpoint,
    Watch,
    Start,
    End,
    Interrupted,
}

/// A point past which a motion cannot go. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edge {
    /// The first moment of the recorded command.
    StartOfRecording,
    /// That of a process which another started at this moment.
    StartOfProcess(Moment),
    /// The moment at which a what-if was last changed.
    StartOfWhatIf,
    /// The last moment of a process.
    End {
        /// `None` if the trace is cut short before that.
        ending: Option<Ending>,
        /// Whether the recording has no other process.
        is_only: bool,
    },
    /// The last moment of a what-if, and what became of it.
    EndOfWhatIf(String),
}

impl Edge {
    /// The command that leads on from here, as advice for someone who can type one.
    pub fn advice(&self) -> Option<String> {
        match self {
            Self::StartOfWhatIf => Some("`rejoin` returns to the recording".into()),
            Self::StartOfProcess(at) => Some(format!("`goto {at}` goes to what started it")),
            Self::End { ending, .. } if ending.is_some_and(is_failure) => {
                Some("`panic` goes to the cause".into())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartOfRecording => write!(f, "The start of the recording"),
            Self::StartOfProcess(_) => write!(f, "The start of this process"),
            Self::StartOfWhatIf => write!(f, "The start of the what-if"),
            Self::End { ending, is_only } => {
                let whole = if *is_only {
                    "the recording"
                } else {
                    "this process"
                };
                write!(f, "The end of {whole}: {}", words::ending(*ending))
            }
            Self::EndOfWhatIf(fate) => write!(f, "The end of the what-if: {fate}"),
        }
    }
}

impl Session {
    /// The positions that `mark` has named.
    pub fn marks(&self) -> &BTreeMap<String, Position> {
        &self.commands.bookmarks.marks
    }

    /// How much of the present process lies in the past, in percent.
    pub fn percent(&self) -> u64 {
        let first = self.first_moment().ticks;
        let whole = self.last_moment().ticks.since(first);
        self.position().moment.ticks.since(first) * 100 / whole.max(1)
    }

    /// Makes a move that `undo` can take back.
    pub(super) fn undoably<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.position();
        let result = action(self);
        if self.position() != before {
            self.commands.bookmarks.undo.push(before);
        }
        self.commands.page = None;
        result
    }

    pub(super) fn arrived(&mut self, edge: Option<Edge>) -> Reply {
        self.commands.page = None;
        Reply::Arrived(Arrived::at(edge))
    }

    pub(super) fn jump(&mut self, position: Position, edge: Option<Edge>) -> Result<Reply> {
        self.undoably(|session| session.goto(position))?;
        Ok(self.arrived(edge))
    }

    pub(super) fn jump_to_end(&mut self) -> Result<Reply> {
        self.undoably(Self::goto_end)?;
        let edge = self.end_edge()?;
        Ok(self.arrived(Some(edge)))
    }

    pub(super) fn move_by(
        &mut self,
        motion: Motion,
        direction: Direction,
        count: u64,
    ) -> Result<Reply> {
        let thread = self.thread();
        let arrival = self.undoably(|session| session.travel(&motion, direction, count))?;
        let (stop, edge) = match arrival {
            Arrival::Done => (StopReason::Done, None),
            Arrival::Breakpoint(_) | Arrival::Undecided(..) => (StopReason::Breakpoint, None),
            Arrival::Watch(..) => (StopReason::Watch, None),
            Arrival::Start => (StopReason::Start, Some(self.start_edge())),
            Arrival::End => (StopReason::End, Some(self.end_edge()?)),
            Arrival::Interrupted => (StopReason::Interrupted, None),
        };
        let mut arrived = Arrived::at(edge);
        arrived.stop = Some(stop);
        match arrival {
            Arrival::Breakpoint(id) => arrived.breakpoint = Some(id),
            Arrival::Watch(id, change) => {
                (arrived.breakpoint, arrived.change) = (Some(id), Some(change))
            }
            Arrival::Undecided(id, error) => {
                arrived.breakpoint = Some(id);
                self.note(format_args!("the condition has no value here: {error}"));
            }
            _ => {}
        }
        match motion {
            Motion::Instruction => arrived.instruction = self.next_instruction(),
            Motion::Continue | Motion::UntilAt(_) => {}
            _ => arrived.out_of_lines = arrived.edge.is_some().then_some(thread),
        }
        Ok(Reply::Arrived(arrived))
    }

    pub(super) fn start_edge(&self) -> Edge {
        match self
            .trace()
            .stream(self.process.stream())
            .map(|it| it.origin)
        {
            _ if self.is_what_if() => Edge::StartOfWhatIf,
            Some(Origin::Fork(at) | Origin::Exec(at)) => Edge::StartOfProcess(at),
            _ => Edge::StartOfRecording,
        }
    }

    fn end_edge(&self) -> Result<Edge> {
        Ok(match self.fate() {
            Some(fate) => Edge::EndOfWhatIf(fate.to_string()),
            None => Edge::End {
                ending: self.ending(self.process.stream())?,
                is_only: self.trace().streams().len() == 1,
            },
        })
    }

    /// Row `number` of the last list. A negative one counts from its end.
    pub(super) fn hit(&self, number: isize) -> Result<Position> {
        let hits = &self.commands.bookmarks.hits;
        let index = match number {
            ..0 => hits.len().checked_add_signed(number),
            _ => number.unsigned_abs().checked_sub(1),
        };
        match (index.and_then(|index| hits.get(index)), hits.len()) {
            (Some(&hit), _) => Ok(hit),
            (None, 0) => {
                refuse!("there are no hits to go to\nhelp: list some with `log` or `output`")
            }
            (None, count) => refuse!("there is no hit {number}: they go from 1 to {count}"),
        }
    }

    pub(super) fn mark(&mut self, name: String) -> Result<Reply> {
        if name.parse::<Position>().is_ok() {
            refuse!("a mark's name may not look like a moment");
        }
        let position = self.position();
        self.commands.bookmarks.marks.insert(name.clone(), position);
        Ok(Reply::Marked { name })
    }

    pub(super) fn undo(&mut self) -> Result<Reply> {
        match self.commands.bookmarks.undo.last() {
            Some(&position) => self.goto(position)?,
            None if self.is_what_if() => return self.leave_what_if(),
            None => refuse!("there is no move to undo"),
        }
        self.commands.bookmarks.undo.pop();
        Ok(self.arrived(None))
    }

    pub(super) fn leave_what_if(&mut self) -> Result<Reply> {
        if !self.is_what_if() {
            refuse!("this is the recording already");
        }
        self.rejoin()?;
        self.commands.bookmarks = std::mem::take(&mut self.commands.shelved);
        self.commands.page = None;
        Ok(Reply::Rejoined {})
    }
}

impl Arrived {
    fn at(edge: Option<Edge>) -> Self {
        let fate = match &edge {
            Some(Edge::EndOfWhatIf(fate)) => Some(fate.clone()),
            _ => None,
        };
        Self {
            fate,
            edge,
            ..Self::default()
        }
    }
}
