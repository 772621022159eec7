//! Threads, a signal, unwinding, the heap and the clock, to be linked in every way.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;
use std::{panic, thread};

unsafe extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    safe fn ualarm(micros: u32, interval: u32) -> u32;
}

static RANG: AtomicBool = AtomicBool::new(false);

extern "C" fn ring(_: i32) {
    RANG.store(true, SeqCst);
}

fn main() {
    const SIGALRM: i32 = 14;
    // SAFETY: the handler only stores to an atomic.
    unsafe { signal(SIGALRM, ring) };
    ualarm(2000, 0);
    let spinner = thread::spawn(|| (0_u64..).find(|_| RANG.load(SeqCst)));
    let heap: Vec<_> = (0..5000).map(|_| vec![1_u8; 1000]).collect();
    assert!(panic::catch_unwind(|| panic!("on purpose")).is_err());
    println!("{:?} {:?}", spinner.join().unwrap(), Instant::now());
    println!("{:?} {:p}", HashSet::<u8>::from_iter(0..9), heap[4999].as_ptr());
}
