//! What each thread and process did when, and values as trees: what a graphical front end draws.
//!
//! The threads of a recording take turns, in all its processes, so the whole run is one row of
//! [`Timeslice`]s. A [`Timeline`] is read from the events alone. What takes a replay is asked for
//! separately, and only for the part that is on show.

mod annotations;
mod merge;
mod outline;
mod seek;

use std::collections::BTreeMap;

use reprise_abi::syscall::Sysno;
use reprise_abi::{Moment, StreamId, ThreadId, Ticks};
use reprise_symbols::Place;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::annotations::{Landmarks, Waiting};
use crate::Position;

/// The ticks that all processes have run so far. Unlike moments, times compare across processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

/// The timeslices, the threads and the notable events of a whole recording.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Every timeslice, in order.
    pub timeslices: Vec<Timeslice>,
    /// Every thread, in the order of birth.
    pub threads: BTreeMap<ThreadId, ThreadLife>,
    /// Every signal and every end of a process, in order.
    pub markers: Vec<Marker>,
    /// When the last timeslice ends.
    pub end: Time,
    /// The numbers of each stream's timeslices.
    by_stream: FxHashMap<StreamId, Vec<usize>>,
}

/// A stretch in which one thread ran. It lasts until the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeslice {
    /// The thread.
    pub thread: ThreadId,
    /// When it began.
    pub start: Time,
    /// Its last moment.
    pub stop: Moment,
    /// What the thread does from there to its next timeslice.
    pub pause: Pause,
    /// Its stream's ticks at the start.
    ticks: Ticks,
}

/// Why a thread is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It could go on, but another thread runs.
    Ready,
    /// It is in a system call: this one, if that ever returns.
    Blocked(Option<Sysno>),
}

/// When a thread began and ended.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ThreadLife {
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

/// A position on the timeline, which a front end can draw and go to.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    /// The position.
    pub moment: Position,
    /// When that is.
    pub time: Time,
    /// The thread that it belongs to.
    pub thread: ThreadId,
    /// The code there, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

/// An event that stands out.
#[derive(Clone, Debug, Serialize)]
pub struct Marker {
    /// What it is.
    pub kind: MarkerKind,
    /// The signal's name, the panic's message, or else what happened in words.
    pub text: String,
    /// Where it is.
    #[serde(flatten)]
    pub point: Point,
}

/// What a [`Marker`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkerKind {
    /// A signal's handler was entered.
    Signal,
    /// A panic began, whether or not it was caught.
    Panic,
    /// A future was dropped halfway.
    Cancellation,
    /// A process became another program.
    Exec,
    /// A process failed.
    Failure,
    /// A process ended in any other way.
    End,
}

impl Point {
    /// The same, with its code.
    pub fn at(mut self, place: &Place) -> Self {
        self.place = Some(place.clone());
        self
    }
}

impl Timeline {
    /// When a moment is. Those between two ticks have the same time.
    pub fn time(&self, moment: Moment) -> Time {
        let Some(own) = self.by_stream.get(&moment.stream) else {
            return Time(0);
        };
        let begun = own.partition_point(|&slice| self.timeslices[slice].ticks <= moment.ticks);
        let slice = &self.timeslices[own[begun.saturating_sub(1)]];
        let ticks = moment.ticks.min(slice.stop.ticks).since(slice.ticks);
        Time(slice.start.0.saturating_add(ticks))
    }

    /// Places a position of a thread.
    pub fn point(&self, position: impl Into<Position>, thread: ThreadId) -> Point {
        let position = position.into();
        Point {
            moment: position,
            time: self.time(position.moment),
            thread,
            place: None,
        }
    }

    /// The timeslices that have begun by `time`.
    fn until(&self, time: Time) -> &[Timeslice] {
        &self.timeslices[..self.timeslices.partition_point(|it| it.start <= time)]
    }
}
