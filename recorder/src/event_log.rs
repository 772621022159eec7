//! Numbering events and writing them to the trace.

use std::collections::BTreeSet;

use reprise_abi::StreamId;
use reprise_trace::{Event, Kind, Writer};

use crate::Result;
use crate::model::stream::Stream;
use crate::model::task::Location;

pub struct EventLog<'a> {
    pub trace: &'a mut Writer,
    /// How many have been logged, which is the serial number of the next.
    pub events: u64,
    pub warnings: BTreeSet<String>,
    /// The stream that ran last.
    pub entered: StreamId,
}

impl<'a> EventLog<'a> {
    pub fn new(trace: &'a mut Writer) -> Self {
        Self {
            trace,
            events: 0,
            warnings: BTreeSet::new(),
            entered: StreamId(0),
        }
    }

    /// Logs an event with the effects that have gathered in its stream.
    pub fn append(
        &mut self,
        id: StreamId,
        stream: &mut Stream,
        location: Location,
        kind: Kind,
    ) -> Result<()> {
        let event = Event {
            serial: self.events,
            ticks: stream.ticks,
            pc: location.pc,
            digest: location.digest,
            begun: location.begun,
            kind,
            effects: std::mem::take(&mut stream.effects),
        };
        tracing::trace!(at = %event.moment(id), kind = ?event.kind, effects = event.effects.len(), "event");
        self.events += 1;
        stream.ticks += event.kind.ticks().into();
        Ok(self.trace.event(id, &event)?)
    }

    /// Adds a warning to the trace's summary, once.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }

    /// Tells the user of something that the program was denied.
    pub fn warn_refused(&mut self, what: impl std::fmt::Display) {
        self.warn(format!(
            "{what} cannot be recorded, so the program was told that it failed"
        ));
    }
}
