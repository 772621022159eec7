//! The commands that move through time.

use std::fmt;

use reprise_abi::Moment;
use reprise_trace::{Ending, Origin};
use reprise_words as words;
use serde::Serialize;

use super::{Instruction, Reply, Returned};
use crate::error::refuse;
use crate::{Direction, Failure, Motion, Position, Result, Session, StopReason, is_failure};

/// How the session has come to its position, or to its selected frame.
#[derive(Debug, Default, Serialize)]
pub struct Arrived {
    /// Why a motion ended. A jump has no such reason.
    #[serde(flatten)]
    pub stop: Option<StopReason>,
    /// The start or the end, if it has come to one.
    #[serde(flatten, serialize_with = "fate_alone")]
    pub edge: Option<Edge>,
    /// The failure, if `ContinueToFailure` has stopped there.
    #[serde(flatten)]
    pub failure: Option<Failure>,
    /// What the call returns that a `finish` has left.
    #[serde(flatten)]
    pub returned: Option<Returned>,
    /// The instruction that runs next, after a step by instructions.
    #[serde(skip)]
    pub instruction: Option<Instruction>,
}

fn fate_alone<S: serde::Serializer>(edge: &Option<Edge>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(match edge {
        Some(Edge::EndOfWhatIf(fate)) => Some(("fate", fate)),
        _ => None,
    })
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
                let whole = match is_only {
                    true => "the recording",
                    false => "this process",
                };
                write!(f, "The end of {whole}: {}", words::ending(*ending))
            }
            Self::EndOfWhatIf(fate) => write!(f, "The end of the what-if: {fate}"),
        }
    }
}

impl Session {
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

    /// The reply to a jump, or to a change of the selected thread or frame.
    pub(super) fn arrived(&mut self, edge: Option<Direction>) -> Result<Reply> {
        self.describe_arrival(edge).map(Reply::Arrived)
    }

    fn describe_arrival(&mut self, edge: Option<Direction>) -> Result<Arrived> {
        self.commands.page = None;
        let is_at_end = self.position().moment == self.last_moment();
        if is_at_end && self.ending(self.process.stream())?.is_none() {
            self.add_caveat_if_cut();
        }
        Ok(Arrived {
            edge: edge.map(|direction| self.edge(direction)).transpose()?,
            ..Arrived::default()
        })
    }

    pub(super) fn jump(&mut self, position: Position) -> Result<Reply> {
        self.undoably(|session| session.goto(position))?;
        self.arrived(None)
    }

    pub(super) fn jump_to_edge(&mut self, direction: Direction) -> Result<Reply> {
        self.undoably(|session| session.goto_edge(direction))?;
        self.arrived(Some(direction))
    }

    /// A motion that finds nowhere to stop goes to the edge of the process, in every front end.
    pub(super) fn move_by(
        &mut self,
        motion: Motion,
        direction: Direction,
        count: u64,
    ) -> Result<Arrived> {
        let who = crate::task_name(self.thread(), self.selected_task());
        let (stop, returned) = self.undoably(|session| match motion {
            Motion::Finish => session.finish(direction, count),
            _ => Ok((session.travel(&motion, direction, count)?, None)),
        })?;
        if let StopReason::Breakpoint {
            undecided: Some(error),
            ..
        } = &stop
        {
            self.note(format_args!("the condition has no value here: {error}"));
        }
        let is_at_edge = matches!(stop, StopReason::Start | StopReason::End);
        let way = match direction {
            Direction::Forward => "later",
            Direction::Backward => "earlier",
        };
        match &motion {
            _ if !is_at_edge => {}
            Motion::Continue | Motion::Instruction => {}
            Motion::UntilAt(at) => self.note(format!("this process has no {way} hit of {at}")),
            _ => self.note(format_args!(
                "{who} has no {way} line; a step the other way returns to your code"
            )),
        }
        let is_by_instruction = motion == Motion::Instruction;
        Ok(Arrived {
            stop: Some(stop),
            returned,
            instruction: is_by_instruction.then(|| self.next_instruction()).flatten(),
            ..self.describe_arrival(is_at_edge.then_some(direction))?
        })
    }

    /// How the present process begins or ends.
    pub fn edge(&self, direction: Direction) -> Result<Edge> {
        let (stream, trace) = (self.process.stream(), self.trace());
        let origin = trace.stream(stream).map(|it| it.origin);
        Ok(match (direction, self.fate(), origin) {
            (Direction::Forward, Some(fate), _) => Edge::EndOfWhatIf(fate.to_string()),
            (Direction::Forward, None, _) => Edge::End {
                ending: self.ending(stream)?,
                is_only: trace.streams().len() == 1,
            },
            _ if self.is_what_if() => Edge::StartOfWhatIf,
            (.., Some(Origin::Fork(at) | Origin::Exec(at))) => Edge::StartOfProcess(at),
            _ => Edge::StartOfRecording,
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
        self.arrived(None)
    }

    pub(super) fn leave_what_if(&mut self) -> Result<Reply> {
        if !self.is_what_if() {
            refuse!("this is the recording already");
        }
        self.rejoin()?;
        self.commands.bookmarks = std::mem::take(&mut self.commands.recording_bookmarks);
        (self.commands.page, self.commands.displays.read_at) = (None, None);
        Ok(Reply::Rejoined {})
    }
}
