//! A flag is set and announced without the lock, between the waiter's look at it and its wait.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Condvar, Mutex};
use std::thread;

use crate::Version;

static STOP: AtomicBool = AtomicBool::new(false);
static LOCK: Mutex<()> = Mutex::new(());
static CHANGED: Condvar = Condvar::new();

pub fn run(version: Version) {
    let worker = thread::spawn(|| {
        let mut guard = LOCK.lock().unwrap();
        while !STOP.load(Acquire) {
            guard = CHANGED.wait(guard).unwrap();
        }
    });

    let guard = (version == Version::Fixed).then(|| LOCK.lock().unwrap());
    STOP.store(true, Release);
    CHANGED.notify_one();
    drop(guard);
    worker.join().unwrap();
}
