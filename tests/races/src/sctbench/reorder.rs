//! Writers store to two variables with no lock. A checker, started last, expects both or neither.

use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::Version;

static HIGH: AtomicI32 = AtomicI32::new(0);
static LOW: AtomicI32 = AtomicI32::new(0);
static LOCK: Mutex<()> = Mutex::new(());

pub fn run(writers: usize, version: Version) {
    let guard = || (version == Version::Fixed).then(|| LOCK.lock().unwrap());
    thread::scope(|scope| {
        for _ in 0..writers {
            scope.spawn(|| {
                let _guard = guard();
                HIGH.store(1, Relaxed);
                LOW.store(-1, Relaxed);
            });
        }
        scope.spawn(|| {
            let _guard = guard();
            let seen = (HIGH.load(Relaxed), LOW.load(Relaxed));
            assert!(matches!(seen, (0, 0) | (1, -1)), "saw {seen:?}");
        });
    });
}
