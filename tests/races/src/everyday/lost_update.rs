//! Two threads count with an atomic load and then an atomic store.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;

use crate::Version;

static VISITS: AtomicU32 = AtomicU32::new(0);

fn visit(version: Version) {
    match version {
        Version::Buggy => {
            let seen = VISITS.load(Acquire);
            VISITS.store(seen + 1, Release);
        }
        Version::Fixed => {
            VISITS.fetch_add(1, Relaxed);
        }
    }
}

pub fn run(version: Version) {
    thread::scope(|scope| {
        scope.spawn(|| visit(version));
        scope.spawn(|| visit(version));
    });
    assert_eq!(VISITS.load(Acquire), 2);
}
