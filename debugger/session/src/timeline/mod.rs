//! What each thread and process did when, and values as trees: what a graphical front end draws.
//!
//! The threads of a recording take turns, in all its processes, so the whole run is one row of
//! [`Turn`]s. A [`Timeline`] is read from the events alone. What takes a replay is asked for
//! separately, and only for the part that is on show.

mod annotations;
mod merge;
mod outline;
mod seek;
mod waiting;

use std::collections::BTreeMap;

use reprise_abi::{Moment, StreamId, ThreadId, Ticks};
use reprise_trace::Ending;
use rustc_hash::FxHashMap;

pub use self::annotations::Panicked;
pub use self::waiting::Waiting;

/// The ticks that all processes have run so far. Unlike moments, times compare across processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

/// Who ran when.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    turns: Vec<Turn>,
    lanes: BTreeMap<ThreadId, Lane>,
    marks: Vec<Mark>,
    /// The calls of `prctl`, by which a thread names itself.
    namings: Vec<(Moment, ThreadId)>,
    /// The numbers of each stream's turns.
    by_stream: FxHashMap<StreamId, Vec<usize>>,
    end: Time,
}

/// A stretch in which one thread ran. It lasts until the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn {
    /// The thread.
    pub thread: ThreadId,
    /// When it began.
    pub start: Time,
    /// Its last moment.
    pub stop: Moment,
    /// What the thread does from there to its next turn.
    pub pause: Pause,
    /// Its stream's ticks at the start.
    ticks: Ticks,
}

/// Why a thread is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It could go on, but it is another's turn.
    Ready,
    /// It is in a system call: the one with this number, if that ever returns.
    Blocked(Option<u64>),
}

/// The life of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lane {
    /// The thread.
    pub thread: ThreadId,
    /// The last stream that it lived in. An `exec` moves it to a new one.
    pub stream: StreamId,
    /// The thread that started it.
    pub parent: Option<ThreadId>,
    /// When that was.
    pub born: Time,
    /// When it ended, unless the trace was cut short before that.
    pub died: Option<Time>,
}

/// An event that stands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// When.
    pub moment: Moment,
    /// The thread that was running.
    pub thread: ThreadId,
    /// What.
    pub kind: MarkKind,
}

/// What a [`Mark`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MarkKind {
    /// The handler of this signal was entered.
    Signal(i32),
    /// A stream ended.
    End(Ending),
}

impl Timeline {
    /// Every turn, in order.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// Every thread, in the order of birth.
    pub fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.values()
    }

    /// Every mark, in order.
    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    /// When the last turn ends.
    pub fn end(&self) -> Time {
        self.end
    }

    /// When a moment is. Those between two ticks have the same time.
    pub fn time(&self, moment: Moment) -> Option<Time> {
        let own = self.by_stream.get(&moment.stream)?;
        let begun = own.partition_point(|&turn| self.turns[turn].ticks <= moment.ticks);
        let turn = &self.turns[own[begun.saturating_sub(1)]];
        let ticks = moment.ticks.min(turn.stop.ticks).since(turn.ticks);
        Some(Time(turn.start.0.saturating_add(ticks)))
    }

    /// The turns that have begun by `time`.
    fn until(&self, time: Time) -> &[Turn] {
        &self.turns[..self.turns.partition_point(|turn| turn.start <= time)]
    }
}
