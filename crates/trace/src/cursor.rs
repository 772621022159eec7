//! The events of a stream, a chunk at a time.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use reprise_abi::StreamId;

use crate::calls::Unpacker;
use crate::{Error, Event, SimpleCall, Trace, limits};

#[derive(Debug)]
struct Record {
    /// A packed call, with where its bytes are.
    call: Option<(SimpleCall<'static>, Range<u32>)>,
    /// For such a call, it is made only if it is asked for.
    event: OnceCell<Box<Event>>,
}

/// The events of one chunk.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    records: Vec<Record>,
    bytes: Vec<u8>,
    all: OnceCell<Vec<Event>>,
}

impl Batch {
    /// `None` if the columns do not fit together.
    pub fn new(events: Vec<Event>, shapes: &[u8], data: &[u8]) -> Option<Self> {
        let mut events = events.into_iter().map(|event| Record {
            call: None,
            event: Box::new(event).into(),
        });
        let (mut batch, mut calls) = (Self::default(), Unpacker::new(shapes, data));
        let mut room = 0..limits::CALLS;
        batch
            .records
            .reserve(events.len() + shapes.len().min(room.len()));
        while !calls.is_empty() {
            room.next()?;
            let start = batch.bytes.len().try_into().ok()?;
            let (between, call) = calls.next(&mut batch.bytes)?;
            for _ in 0..between {
                batch.records.push(events.next()?);
            }
            batch.records.push(Record {
                call: Some((call, start..batch.bytes.len().try_into().ok()?)),
                event: OnceCell::new(),
            });
        }
        batch.records.extend(events);
        Some(batch)
    }

    #[inline]
    fn call(&self, index: usize) -> Option<SimpleCall<'_>> {
        let record = self.records.get(index)?;
        let Some((call, bytes)) = &record.call else {
            return SimpleCall::of(record.event.get()?);
        };
        let bytes = &self.bytes[bytes.start as usize..bytes.end as usize];
        Some(SimpleCall { bytes, ..*call })
    }

    fn event(&self, index: usize) -> Option<&Event> {
        let event = &self.records.get(index)?.event;
        if event.get().is_none() {
            let _ = event.set(Box::new(self.call(index)?.to_event()));
        }
        event.get().map(|event| &**event)
    }

    pub fn last(&self) -> Option<&Event> {
        self.event(self.records.len().checked_sub(1)?)
    }
}

/// A position among the events of one stream. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Cursor {
    stream: StreamId,
    chunk: usize,
    index: usize,
    batch: Rc<Batch>,
}

impl Cursor {
    pub(crate) fn first(trace: &Trace, stream: StreamId) -> Result<Self, Error> {
        let batch = trace.batch(stream, 0)?.into();
        Ok(Self {
            stream,
            chunk: 0,
            index: 0,
            batch,
        })
    }

    /// The stream.
    pub fn stream(&self) -> StreamId {
        self.stream
    }

    /// The next event, unless the stream has no more.
    pub fn peek(&self) -> Option<&Event> {
        self.event(0)
    }

    /// How many events are at hand, the next one included.
    pub fn at_hand(&self) -> usize {
        self.batch.records.len().saturating_sub(self.index)
    }

    /// The event that comes `ahead` places after the next, if it is at hand.
    pub fn event(&self, ahead: usize) -> Option<&Event> {
        self.batch.event(self.index + ahead)
    }

    /// Likewise, if it is a simple call. This is the quicker way to those.
    #[inline]
    pub fn call(&self, ahead: usize) -> Option<SimpleCall<'_>> {
        self.batch.call(self.index + ahead)
    }

    /// All the events at hand.
    pub fn ahead(&self) -> &[Event] {
        let batch = &self.batch;
        let all = || {
            (0..)
                .map_while(|index| batch.event(index).cloned())
                .collect()
        };
        batch
            .all
            .get_or_init(all)
            .get(self.index..)
            .unwrap_or_default()
    }

    /// Moves past the next event.
    #[inline]
    pub fn advance(&mut self, trace: &Trace) -> Result<(), Error> {
        self.index += 1;
        if self.index == self.batch.records.len() {
            self.batch = trace.batch(self.stream, self.chunk + 1)?.into();
            (self.chunk, self.index) = (self.chunk + 1, 0);
        }
        Ok(())
    }
}
