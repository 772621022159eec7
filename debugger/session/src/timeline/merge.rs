//! Lays the events of all streams end to end, in the order in which they were recorded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use reprise_abi::syscall::{Sysno, classes};
use reprise_abi::{StreamId, ThreadId, Ticks};
use reprise_trace::{Effect, Ending, Event, Kind};
use reprise_words as words;
use rustc_hash::FxHashMap;

use super::{Marker, MarkerKind, Pause, ThreadLife, Time, Timeline, Timeslice};
use crate::{Result, Session, is_failure};

impl Session {
    /// Reads all the events of the trace, and replays nothing.
    pub fn timeline(&self) -> Result<Timeline> {
        let (trace, mut merger) = (self.trace(), Merger::default());
        let (mut cursors, mut queue) = (Vec::new(), BinaryHeap::new());
        for (index, stream) in trace.streams().iter().enumerate() {
            let events = trace.events(stream.id)?;
            queue.extend(
                events
                    .peek()
                    .map(|it| Reverse((it.serial, stream.id, index))),
            );
            cursors.push(events);
        }
        while let Some(Reverse((_, stream, index))) = queue.pop() {
            let events = &mut cursors[index];
            let Some(event) = events.peek() else { continue };
            let from = event.ticks;
            merger.event(stream, event);
            events.advance(trace)?;
            if let Some(next) = events.peek() {
                merger.run(stream, from, next);
                queue.push(Reverse((next.serial, stream, index)));
            }
        }
        Ok(merger.timeline)
    }
}

/// Only events order one stream against another. So, as in a log, a stream is taken to run from
/// each event straight up to its next.
#[derive(Default)]
struct Merger {
    timeline: Timeline,
    running: FxHashMap<StreamId, ThreadId>,
    /// The numbers of each thread's timeslices that have ended in the call that it is still in.
    in_call: FxHashMap<ThreadId, Vec<usize>>,
}

impl Merger {
    fn event(&mut self, stream: StreamId, event: &Event) {
        let thread = self.running.get(&stream).copied().unwrap_or_default();
        let mut mark = |kind, text| {
            let point = self.timeline.point(event.moment(stream), thread);
            self.timeline.markers.push(Marker { kind, text, point });
        };
        match event.kind {
            Kind::Start { thread, .. } => {
                self.running.insert(stream, thread);
                self.in_call.remove(&thread);
                let last = self.timeline.timeslices.last().map(|slice| slice.thread);
                self.add_thread(thread, stream, last);
            }
            Kind::Switch { to, .. } => drop(self.running.insert(stream, to)),
            Kind::Syscall { number, .. } => self.call_returned(thread, number),
            Kind::Signal { number, .. } => {
                mark(MarkerKind::Signal, words::signal(number));
                self.in_call.remove(&thread);
            }
            Kind::End(ending) => {
                let kind = match ending {
                    Ending::Replaced => MarkerKind::Exec,
                    _ if is_failure(ending) => MarkerKind::Failure,
                    _ => MarkerKind::End,
                };
                mark(kind, words::ending(Some(ending)));
                let now = self.timeline.end;
                (self.timeline.threads.values_mut()).for_each(|life| life.leave(stream, now));
            }
            Kind::Instruction | Kind::Outside | Kind::FarReturn => {}
        }
        for effect in &event.effects {
            match *effect {
                Effect::Spawn(child, ..) => self.add_thread(child, stream, Some(thread)),
                Effect::Retire(gone) => {
                    if let Some(life) = self.timeline.threads.get_mut(&gone) {
                        life.leave(stream, self.timeline.end);
                    }
                }
                _ => {}
            }
        }
    }

    /// A thread is born in a stream, or comes to it by an `exec`.
    fn add_thread(&mut self, thread: ThreadId, stream: StreamId, parent: Option<ThreadId>) {
        let life = self.timeline.threads.entry(thread).or_insert(ThreadLife {
            thread,
            stream,
            parent,
            born: self.timeline.end,
            died: None,
        });
        (life.stream, life.died) = (stream, None);
    }

    fn call_returned(&mut self, thread: ThreadId, number: u64) {
        // Another process may take over just before any call. Only some keep a thread from running.
        let call = Sysno::new(number as usize).filter(|&call| classes::commonly_blocks(call));
        let pause = call.map_or(Pause::Ready, |call| Pause::Blocked(Some(call)));
        for slice in self.in_call.entry(thread).or_default().drain(..) {
            self.timeline.timeslices[slice].pause = pause;
        }
    }

    /// The stream's running thread goes from the event at `from` to the event `next`.
    fn run(&mut self, stream: StreamId, from: Ticks, next: &Event) {
        let thread = self.running.get(&stream).copied().unwrap_or_default();
        let (slices, end) = (&mut self.timeline.timeslices, &mut self.timeline.end);
        let own = self.timeline.by_stream.entry(stream).or_default();
        let previous = own.last().map(|&number| (number, slices[number]));
        let stop = next.moment(stream);
        let is_blocked = next.begun && next.kind != Kind::Instruction;
        let pause = match is_blocked {
            true => Pause::Blocked(None),
            false => Pause::Ready,
        };
        // Some events take no tick, and each tick belongs to just one timeslice.
        let goes_on = |(number, slice): &(usize, Timeslice)| {
            slice.thread == thread && (number + 1 == slices.len() || next.ticks <= slice.stop.ticks)
        };
        let (number, slice) = previous.filter(goes_on).unwrap_or_else(|| {
            let slice = Timeslice {
                thread,
                start: *end,
                stop,
                pause,
                ticks: previous.map_or(from, |(_, slice)| slice.stop.ticks + 1),
            };
            own.push(slices.len());
            slices.push(slice);
            (slices.len() - 1, slice)
        });
        (slices[number].stop, slices[number].pause) = (stop, pause);
        let length = next.ticks.since(slice.ticks).saturating_add(1);
        *end = (*end).max(Time(slice.start.0.saturating_add(length)));

        let in_call = self.in_call.entry(thread).or_default();
        in_call.pop_if(|&mut other| other == number);
        in_call.extend(is_blocked.then_some(number));
    }
}

impl ThreadLife {
    fn leave(&mut self, stream: StreamId, now: Time) {
        if self.stream == stream {
            self.died.get_or_insert(now);
        }
    }
}
