//! Two customers see that a seat is free, and then take it under a second hold of the lock.

use std::sync::Mutex;
use std::thread;

use crate::Version;

fn book(seat: &Mutex<Option<u32>>, customer: u32, version: Version) -> bool {
    let mut holder = seat.lock().unwrap();
    if holder.is_some() {
        return false;
    }
    if version == Version::Buggy {
        drop(holder);
        holder = seat.lock().unwrap();
    }
    *holder = Some(customer);
    true
}

pub fn run(version: Version) {
    let seat = Mutex::new(None);
    thread::scope(|scope| {
        let first = scope.spawn(|| book(&seat, 1, version));
        let second = scope.spawn(|| book(&seat, 2, version));
        assert_ne!(first.join().unwrap(), second.join().unwrap());
    });
}
