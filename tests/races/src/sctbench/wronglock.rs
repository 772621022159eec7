//! One thread counts under a lock and checks the count. Seven others count under another lock.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::Version;

static COUNT: AtomicU32 = AtomicU32::new(0);
static COUNT_LOCK: Mutex<()> = Mutex::new(());
static OTHER_LOCK: Mutex<()> = Mutex::new(());

fn increment() {
    COUNT.store(COUNT.load(Relaxed) + 1, Relaxed);
}

pub fn run(version: Version) {
    let lock = match version {
        Version::Buggy => &OTHER_LOCK,
        Version::Fixed => &COUNT_LOCK,
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            let _guard = COUNT_LOCK.lock().unwrap();
            let before = COUNT.load(Relaxed);
            increment();
            assert_eq!(COUNT.load(Relaxed), before + 1);
        });
        for _ in 0..7 {
            scope.spawn(|| {
                let _guard = lock.lock().unwrap();
                increment();
            });
        }
    });
}
