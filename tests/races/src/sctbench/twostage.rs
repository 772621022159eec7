//! Writers set one value under one lock, then a second under another. A reader, started last,
//! expects both or neither.

use std::sync::Mutex;
use std::thread;

use crate::Version;

static FIRST: Mutex<u32> = Mutex::new(0);
static SECOND: Mutex<u32> = Mutex::new(0);

fn write(version: Version) {
    let mut first = FIRST.lock().unwrap();
    *first = 1;
    if version == Version::Buggy {
        drop(first);
    }
    *SECOND.lock().unwrap() = 2;
}

fn read() {
    let first = *FIRST.lock().unwrap();
    if first != 0 {
        let second = *SECOND.lock().unwrap();
        assert_eq!(second, first + 1);
    }
}

pub fn run(writers: usize, version: Version) {
    thread::scope(|scope| {
        for _ in 0..writers {
            scope.spawn(|| write(version));
        }
        scope.spawn(read);
    });
}
