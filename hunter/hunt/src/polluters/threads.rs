//! Which test each thread of a recorded test binary works for.
//!
//! The harness starts one thread for each test, in the order of its list. Whatever that thread
//! starts, thread or process, belongs to the same test.

use std::collections::HashMap;

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_trace::{Effect, Error, Kind, Origin, Trace};

/// For each thread but the harness's own, the index of its test.
#[derive(Default)]
pub struct Owners(HashMap<(StreamId, ThreadId), usize>);

impl Owners {
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        let mut owners = Self::default();
        // A parent comes before its children.
        let mut inherited_tests: HashMap<StreamId, usize> = HashMap::new();
        let births: HashMap<Moment, StreamId> = (trace.streams().iter())
            .filter_map(|child| match child.origin {
                Origin::Command => None,
                Origin::Fork(at) | Origin::Exec(at) => Some((at, child.id)),
            })
            .collect();
        for stream in trace.streams() {
            let (mut running, mut started) = (ThreadId::default(), 0..);
            let mut events = trace.events(stream.id)?;
            while let Some(event) = events.peek() {
                if let Kind::Start { thread, .. } = event.kind {
                    running = thread;
                    let inherited = inherited_tests.get(&stream.id).copied();
                    owners
                        .0
                        .extend(inherited.map(|test| ((stream.id, thread), test)));
                }
                let owner = owners.get(stream.id, running);
                for effect in &event.effects {
                    if let Effect::Spawn(child, ..) = *effect {
                        let is_harness = stream.origin == Origin::Command;
                        let test = owner.or_else(|| started.next().filter(|_| is_harness));
                        owners.0.extend(test.map(|test| ((stream.id, child), test)));
                    }
                }
                inherited_tests.extend(births.get(&event.moment(stream.id)).copied().zip(owner));
                if let Kind::Switch { to, .. } = event.kind {
                    running = to;
                }
                events.advance(trace)?;
            }
        }
        Ok(owners)
    }

    pub fn get(&self, stream: StreamId, thread: ThreadId) -> Option<usize> {
        self.0.get(&(stream, thread)).copied()
    }
}
