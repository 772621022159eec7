//! Which test each thread of a recorded test binary works for.
//!
//! The harness starts one thread for each test, in the order of its list. Whatever that thread
//! starts, thread or process, belongs to the same test.

use std::collections::HashMap;

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_trace::{Effect, Error, Kind, Origin, Trace};

/// For each thread but the harness's own, the index of its test.
pub fn owners(trace: &Trace) -> Result<HashMap<(StreamId, ThreadId), usize>, Error> {
    let mut owners = HashMap::new();
    // The test of each process that a test has started. A parent comes before its children.
    let mut inherited: HashMap<StreamId, usize> = HashMap::new();
    let births: HashMap<Moment, StreamId> = (trace.streams().iter())
        .filter_map(|child| match child.origin {
            Origin::Command => None,
            Origin::Fork(at) | Origin::Exec(at) => Some((at, child.id)),
        })
        .collect();
    for stream in trace.streams() {
        let (id, mut running, mut started) = (stream.id, ThreadId::default(), 0..);
        let mut events = trace.events(id)?;
        while let Some(event) = events.peek() {
            if let Kind::Start { thread, .. } = event.kind {
                running = thread;
                owners.extend(inherited.get(&id).map(|&test| ((id, thread), test)));
            }
            let owner = owners.get(&(id, running)).copied();
            for effect in &event.effects {
                if let Effect::Spawn(child, ..) = *effect {
                    let is_harness = stream.origin == Origin::Command;
                    let test = owner.or_else(|| started.next().filter(|_| is_harness));
                    owners.extend(test.map(|test| ((id, child), test)));
                }
            }
            inherited.extend(births.get(&event.moment(id)).copied().zip(owner));
            if let Kind::Switch { to, .. } = event.kind {
                running = to;
            }
            events.advance(trace)?;
        }
    }
    Ok(owners)
}
