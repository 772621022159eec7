//! A little of all that the translator treats specially, on threads that are preempted and signalled.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{panic, thread};

static SIGNALS: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    fn ualarm(first: u32, then: u32) -> u32;
}

extern "C" fn count(_: i32) {
    SIGNALS.fetch_add(1, Relaxed);
}

fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { fibonacci(black_box(n - 1)) + fibonacci(n - 2) }
}

fn work(seed: u64, total: &Mutex<f64>) -> usize {
    let mut shapes: BTreeMap<u64, Box<dyn Debug>> = BTreeMap::new();
    for round in 0..black_box(60_u64) {
        let key = (round ^ seed).wrapping_mul(0x9e37_79b9) % 31;
        let shape: Box<dyn Debug> = match key % 4 {
            0 => Box::new(fibonacci(key % 12)),
            1 => Box::new((key as f64).sqrt()),
            2 => Box::new(vec![key as u8; 40]),
            _ => Box::new(key.to_string()),
        };
        *total.lock().unwrap() += format!("{shape:?}").len() as f64 / 3.0;
        shapes.insert(key, shape);
    }
    assert!(panic::catch_unwind(|| panic::resume_unwind(Box::new(seed))).is_err());
    shapes.len()
}

fn main() {
    const SIGALRM: i32 = 14;
    // SAFETY: the handler only touches an atomic.
    unsafe {
        signal(SIGALRM, count);
        ualarm(500, 3000);
    }
    let total = &Mutex::new(0.0);
    let sizes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..3).map(|seed| scope.spawn(move || work(seed, total))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    println!("{sizes:?} {total:?} {SIGNALS:?}");
}
