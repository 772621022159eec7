//! A worker's answer is given a time limit that only an idle machine is sure to meet.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::Version;

pub fn run(version: Version) {
    let (sender, receiver) = mpsc::channel();
    let worker = thread::spawn(move || sender.send((1..=100).sum::<u32>()));
    let answer = match version {
        Version::Buggy => receiver.recv_timeout(Duration::from_millis(200)).ok(),
        Version::Fixed => receiver.recv().ok(),
    };
    assert_eq!(answer, Some(5050));
    worker.join().unwrap().unwrap();
}
