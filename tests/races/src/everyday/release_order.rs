//! Two release stores are in the wrong order: the length is published before the item.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::thread;

use crate::Version;

static ITEM: AtomicU32 = AtomicU32::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);

pub fn run(version: Version) {
    thread::scope(|scope| {
        scope.spawn(|| match version {
            Version::Buggy => {
                LENGTH.store(1, Release);
                ITEM.store(42, Release);
            }
            Version::Fixed => {
                ITEM.store(42, Release);
                LENGTH.store(1, Release);
            }
        });
        scope.spawn(|| {
            if LENGTH.load(Acquire) == 1 {
                assert_eq!(ITEM.load(Acquire), 42);
            }
        });
    });
}
