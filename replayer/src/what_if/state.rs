//! What a what-if keeps: the events that it has generated, and how it goes on from the last.

use std::fmt;
use std::rc::Rc;

use reprise_abi::{Address, Moment, Ticks};
use reprise_trace::{Event, Trace};

use super::script::{Script, Timeslice};
use crate::Result;

/// The length of a timeslice that the recording says nothing of.
const SLICE: u64 = 500_000;

/// How a what-if has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The program exited with this status.
    Exited(i32),
    /// It raised this signal.
    Killed(i32),
    /// Every thread waits for another.
    Deadlock,
    /// It did this, which only the real world could answer.
    Unresolved(String),
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "it exited with status {status}"),
            Self::Killed(signal) => match nix::sys::signal::Signal::try_from(*signal) {
                Ok(name) => write!(f, "it raised {name}"),
                Err(_) => write!(f, "it raised signal {signal}"),
            },
            Self::Deadlock => write!(f, "it waits for ever"),
            Self::Unresolved(what) => write!(f, "it {what}, which the recording cannot answer"),
        }
    }
}

#[derive(Clone)]
pub struct WhatIf {
    /// Where it left the recording.
    pub origin: Moment,
    /// Where it was last changed. It cannot go back beyond that.
    pub changed_at: Moment,
    pub first: EventGenerator,
    /// The events so far, each with the generator as it left that.
    pub events: Vec<(Rc<Event>, EventGenerator)>,
    /// The furthest that it has been seen at. No new event may come before that.
    pub frontier: Moment,
    pub end: Option<(Moment, Fate)>,
}

impl WhatIf {
    pub fn event(&self, index: usize) -> Option<Rc<Event>> {
        Some(self.events.get(index)?.0.clone())
    }

    pub fn last_moment(&self) -> Moment {
        let open = Moment {
            ticks: Ticks(u64::MAX),
            ..self.frontier
        };
        self.end.as_ref().map_or(open, |(at, _)| *at)
    }

    pub fn generator(&self) -> &EventGenerator {
        self.events.last().map_or(&self.first, |(_, after)| after)
    }
}

/// The state from which a what-if's next event is generated.
#[derive(Clone, Default)]
pub struct EventGenerator {
    /// `None` while one thread runs alone.
    pub script: Option<Script>,
    /// The recorded timeslice that the running thread follows.
    pub timeslice: Option<Timeslice>,
    pub timeslice_began: Ticks,
    /// How many timeslices in a row have passed with nothing but a wait.
    pub idle_timeslices: usize,
}

impl EventGenerator {
    pub fn following(mut script: Script, trace: &Trace, now: Ticks) -> Result<Self> {
        Ok(Self {
            timeslice: script.next_timeslice(trace)?,
            script: Some(script),
            timeslice_began: now,
            idle_timeslices: 0,
        })
    }

    /// The ticks at which the timeslice ends, and the instruction if that is known.
    pub fn timeslice_end(&self) -> (Ticks, Option<Address>) {
        match self.timeslice {
            Some(timeslice) if timeslice.ends_in_call => {
                (self.timeslice_began + timeslice.ticks + SLICE, None)
            }
            Some(timeslice) => (self.timeslice_began + timeslice.ticks, Some(timeslice.pc)),
            None => (self.timeslice_began + SLICE, None),
        }
    }
}
