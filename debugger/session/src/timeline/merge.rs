//! Lays the events of all streams end to end, in the order in which they were recorded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use reprise_abi::syscall::{Sysno, classes};
use reprise_abi::{StreamId, ThreadId, Ticks};
use reprise_trace::{Cursor, Effect, Event, Kind, Trace};
use rustc_hash::FxHashMap;

use super::{Lane, Mark, MarkKind, Pause, Time, Timeline, Turn};
use crate::Result;

impl Timeline {
    /// Reads all the events of a trace, and replays nothing.
    pub fn read(trace: &Trace) -> Result<Self> {
        let mut merger = Merger::default();
        let mut cursors = FxHashMap::<StreamId, Cursor>::default();
        let mut queue = BinaryHeap::new();
        for stream in trace.streams() {
            let events = trace.events(stream.id)?;
            queue.extend(events.peek().map(|it| Reverse((it.serial, stream.id))));
            cursors.insert(stream.id, events);
        }
        while let Some(Reverse((_, stream))) = queue.pop() {
            let Some(events) = cursors.get_mut(&stream) else {
                continue;
            };
            let Some(event) = events.peek() else { continue };
            let from = event.ticks;
            merger.event(stream, event);
            events.advance(trace)?;
            if let Some(next) = events.peek() {
                merger.run(stream, from, next);
                queue.push(Reverse((next.serial, stream)));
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
    /// The numbers of each thread's turns that have ended in the call that it is still in.
    in_call: FxHashMap<ThreadId, Vec<usize>>,
}

impl Merger {
    fn event(&mut self, stream: StreamId, event: &Event) {
        let thread = self.running.get(&stream).copied().unwrap_or_default();
        let mut mark = |kind| {
            self.timeline.marks.push(Mark {
                moment: event.moment(stream),
                thread,
                kind,
            })
        };
        match event.kind {
            Kind::Start { thread, .. } => {
                self.running.insert(stream, thread);
                self.in_call.remove(&thread);
                let last = self.timeline.turns.last().map(|turn| turn.thread);
                self.settle(thread, stream, last);
            }
            Kind::Switch { to, .. } => drop(self.running.insert(stream, to)),
            Kind::Syscall { number, result } => {
                if number == Sysno::prctl.id() as u64 && result == 0 {
                    self.timeline.namings.push((event.moment(stream), thread));
                }
                self.call_returned(thread, number);
            }
            Kind::Signal { number, .. } => {
                mark(MarkKind::Signal(number));
                self.in_call.remove(&thread);
            }
            Kind::End(ending) => {
                mark(MarkKind::End(ending));
                let now = self.timeline.end;
                (self.timeline.lanes.values_mut()).for_each(|lane| lane.leave(stream, now));
            }
            Kind::Instruction | Kind::Outside | Kind::FarReturn => {}
        }
        for effect in &event.effects {
            match *effect {
                Effect::Spawn(child, ..) => self.settle(child, stream, Some(thread)),
                Effect::Retire(gone) => {
                    if let Some(lane) = self.timeline.lanes.get_mut(&gone) {
                        lane.leave(stream, self.timeline.end);
                    }
                }
                _ => {}
            }
        }
    }

    /// A thread is born in a stream, or comes to it by an `exec`.
    fn settle(&mut self, thread: ThreadId, stream: StreamId, parent: Option<ThreadId>) {
        let lane = self.timeline.lanes.entry(thread).or_insert(Lane {
            thread,
            stream,
            parent,
            born: self.timeline.end,
            died: None,
        });
        (lane.stream, lane.died) = (stream, None);
    }

    fn call_returned(&mut self, thread: ThreadId, number: u64) {
        for turn in self.in_call.entry(thread).or_default().drain(..) {
            self.timeline.turns[turn].pause = match may_wait(number) {
                true => Pause::Blocked(Some(number)),
                false => Pause::Ready,
            };
        }
    }

    /// The stream's running thread goes from the event at `from` to the event `next`.
    fn run(&mut self, stream: StreamId, from: Ticks, next: &Event) {
        let thread = self.running.get(&stream).copied().unwrap_or_default();
        let Timeline {
            turns,
            by_stream,
            end,
            ..
        } = &mut self.timeline;
        let own = by_stream.entry(stream).or_default();
        let previous = own.last().map(|&number| (number, turns[number]));
        let (stop, is_blocked) = (
            next.moment(stream),
            next.begun && next.kind != Kind::Instruction,
        );
        let pause = match is_blocked {
            true => Pause::Blocked(None),
            false => Pause::Ready,
        };
        // Some events take no tick, and each tick belongs to just one turn.
        let goes_on = |(number, turn): &(usize, Turn)| {
            turn.thread == thread && (number + 1 == turns.len() || next.ticks <= turn.stop.ticks)
        };
        let (number, turn) = previous.filter(goes_on).unwrap_or_else(|| {
            let turn = Turn {
                thread,
                start: *end,
                stop,
                pause,
                ticks: previous.map_or(from, |(_, turn)| turn.stop.ticks + 1),
            };
            own.push(turns.len());
            turns.push(turn);
            (turns.len() - 1, turn)
        });
        turns[number] = Turn {
            stop,
            pause,
            ..turn
        };
        let length = next.ticks.since(turn.ticks).saturating_add(1);
        *end = (*end).max(Time(turn.start.0.saturating_add(length)));

        let in_call = self.in_call.entry(thread).or_default();
        in_call.pop_if(|&mut other| other == number);
        in_call.extend(is_blocked.then_some(number));
    }
}

impl Lane {
    fn leave(&mut self, stream: StreamId, now: Time) {
        if self.stream == stream {
            self.died.get_or_insert(now);
        }
    }
}

/// Another process may take over just before any call. Only these keep a thread from running.
fn may_wait(number: u64) -> bool {
    Sysno::new(number as usize).is_some_and(classes::commonly_blocks)
}
