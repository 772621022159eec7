//! Two threads spin until they are told to start. Then they share a spin lock that is tested and
//! set in two steps.

use std::hint;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use crate::Version;

static STARTED: AtomicBool = AtomicBool::new(false);
static LOCKED: AtomicBool = AtomicBool::new(false);
static TOTAL: AtomicU32 = AtomicU32::new(0);

fn spin_while(condition: impl Fn() -> bool) {
    while condition() {
        hint::spin_loop();
    }
}

fn add(amount: u32, version: Version) {
    spin_while(|| !STARTED.load(Acquire));
    match version {
        Version::Buggy => {
            spin_while(|| LOCKED.load(Acquire));
            LOCKED.store(true, Relaxed);
        }
        Version::Fixed => spin_while(|| LOCKED.swap(true, Acquire)),
    }
    TOTAL.store(TOTAL.load(Relaxed) + amount, Relaxed);
    LOCKED.store(false, Release);
}

pub fn run(version: Version) {
    thread::scope(|scope| {
        scope.spawn(|| add(1, version));
        scope.spawn(|| add(2, version));
        STARTED.store(true, Release);
    });
    assert_eq!(TOTAL.load(Relaxed), 3);
}
