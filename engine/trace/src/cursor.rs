//! The events of a stream, a chunk at a time.

use std::cell::OnceCell;
use std::rc::Rc;

use reprise_abi::StreamId;

use crate::calls::{Series, Unpacker};
use crate::{Error, Event, SimpleCall, Trace};

/// The events of one chunk.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// That of a packed call is made only if it is asked for.
    events: Vec<OnceCell<Box<Event>>>,
    /// The packed calls, each series with the index of its first.
    series: Vec<(usize, Series)>,
    bytes: Vec<u8>,
    all: OnceCell<Vec<Event>>,
}

impl Batch {
    /// `None` if the columns do not fit together.
    pub fn new(events: Vec<Event>, shapes: &[u8], data: &[u8]) -> Option<Self> {
        let mut ordinary = events.into_iter().map(|event| Box::new(event).into());
        let (mut batch, mut calls) = (Self::default(), Unpacker::new(shapes, data));
        while !calls.is_empty() {
            let (between, series) = calls.next(&mut batch.bytes)?;
            for _ in 0..between {
                batch.events.push(ordinary.next()?);
            }
            let start = batch.events.len();
            (batch.events).resize_with(start + series.count, OnceCell::new);
            batch.series.push((start, series));
        }
        batch.events.extend(ordinary);
        Some(batch)
    }

    /// The simple calls from `index` on, up to the first other event.
    #[inline]
    fn calls(&self, mut index: usize) -> impl Iterator<Item = SimpleCall<'_>> {
        let is_over = |(start, series): &(usize, Series), index| start + series.count <= index;
        let mut ahead = &self.series[self.series.partition_point(|it| is_over(it, index))..];
        std::iter::from_fn(move || {
            let call = match ahead {
                [next @ (start, series), later @ ..] if *start <= index => {
                    if is_over(next, index + 1) {
                        ahead = later;
                    }
                    series.call(index - start, &self.bytes)
                }
                _ => SimpleCall::of(self.events.get(index)?.get()?)?,
            };
            index += 1;
            Some(call)
        })
    }

    fn event(&self, index: usize) -> Option<&Event> {
        let event = self.events.get(index)?;
        if event.get().is_none() {
            let _ = event.set(Box::new(self.calls(index).next()?.to_event()));
        }
        event.get().map(|event| &**event)
    }

    pub fn all(&self) -> &[Event] {
        let all = || (0..).map_while(|index| self.event(index).cloned());
        self.all.get_or_init(|| all().collect())
    }

    pub fn last(&self) -> Option<&Event> {
        self.event(self.events.len().checked_sub(1)?)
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
        self.batch.events.len().saturating_sub(self.index)
    }

    /// The event that comes `ahead` places after the next, if it is at hand.
    pub fn event(&self, ahead: usize) -> Option<&Event> {
        self.batch.event(self.index + ahead)
    }

    /// Likewise, if it is a simple call. This is the quicker way to those.
    pub fn call(&self, ahead: usize) -> Option<SimpleCall<'_>> {
        self.batch.calls(self.index + ahead).next()
    }

    /// The simple calls in a row from `ahead` places after the next event, as far as they are at hand.
    #[inline]
    pub fn calls(&self, ahead: usize) -> impl Iterator<Item = SimpleCall<'_>> {
        self.batch.calls(self.index + ahead)
    }

    /// All the events at hand.
    pub fn ahead(&self) -> &[Event] {
        self.batch.all().get(self.index..).unwrap_or_default()
    }

    /// Moves past the next event.
    pub fn advance(&mut self, trace: &Trace) -> Result<(), Error> {
        self.advance_by(1, trace)
    }

    /// Moves past the next `count` events, or past all that are at hand if those are fewer.
    pub fn advance_by(&mut self, count: usize, trace: &Trace) -> Result<(), Error> {
        let at_hand = self.at_hand();
        self.index += count.min(at_hand);
        if (1..=count).contains(&at_hand) {
            self.batch = trace.batch(self.stream, self.chunk + 1)?.into();
            (self.chunk, self.index) = (self.chunk + 1, 0);
        }
        Ok(())
    }
}
