//! Two threads take two locks in opposite orders.

use std::sync::Mutex;
use std::thread;

use crate::Version;

static LEFT: Mutex<i32> = Mutex::new(0);
static RIGHT: Mutex<i32> = Mutex::new(0);

fn count_under(first: &Mutex<i32>, second: &Mutex<i32>) {
    let mut first = first.lock().unwrap();
    let mut second = second.lock().unwrap();
    *first += 1;
    *second += 1;
}

pub fn run(version: Version) {
    thread::scope(|scope| {
        scope.spawn(|| count_under(&LEFT, &RIGHT));
        scope.spawn(|| match version {
            Version::Buggy => count_under(&RIGHT, &LEFT),
            Version::Fixed => count_under(&LEFT, &RIGHT),
        });
    });
}
