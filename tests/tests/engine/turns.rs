//! Threads that wait, yield and print in quick turns, so that most of that needs no stop.

use std::sync::{Condvar, Mutex};
use std::thread;

fn main() {
    let (turn, changed) = (&Mutex::new((0_u64, 1.0_f64)), &Condvar::new());
    thread::scope(|scope| {
        for index in 0..3 {
            scope.spawn(move || {
                for round in 0..150 {
                    let mut turn = changed.wait_while(turn.lock().unwrap(), |it| it.0 % 3 != index).unwrap();
                    *turn = (turn.0 + 1, (turn.1 + round as f64).sqrt());
                    if round % 30 == 0 {
                        println!("{index} {turn:?}");
                    }
                    drop(turn);
                    changed.notify_all();
                    (0..round % 3).for_each(|_| thread::yield_now());
                }
            });
        }
    });
}
