//! A monitor reads the running job twice. It fails only if it interrupts the worker, and the worker
//! then interrupts it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use crate::Version;

const IDLE: u32 = 0;

static RUNNING: AtomicU32 = AtomicU32::new(IDLE);

fn running_job(version: Version) -> Option<u32> {
    let job = RUNNING.load(Acquire);
    (job != IDLE).then(|| match version {
        Version::Buggy => RUNNING.load(Acquire),
        Version::Fixed => job,
    })
}

pub fn run(version: Version) {
    thread::scope(|scope| {
        scope.spawn(|| {
            RUNNING.store(7, Release);
            RUNNING.store(IDLE, Release);
        });
        scope.spawn(|| assert_ne!(running_job(version), Some(IDLE)));
    });
}
