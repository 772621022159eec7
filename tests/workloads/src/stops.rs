//! Work that a recorder is apt to stop for, or to run on one core.

use std::process::{Command, Stdio};
use std::sync::{Condvar, Mutex};
use std::{env, thread};

/// Two players return a ball, and sleep on a condition variable in between.
pub fn handoff(scale: u64) -> u64 {
    let (strokes, ball) = (Mutex::new(0), Condvar::new());
    let play = |side| {
        for _ in 0..scale * 10_000 {
            let mut count = strokes.lock().expect("is not poisoned");
            while *count % 2 != side {
                count = ball.wait(count).expect("is not poisoned");
            }
            *count += 1;
            drop(count);
            ball.notify_one();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
    strokes.into_inner().expect("is not poisoned")
}

/// Four threads add to one sum, and yield after each term.
pub fn yields(scale: u64) -> u64 {
    let sum = Mutex::new(0);
    let add = || {
        for term in 0..scale * 10_000 {
            *sum.lock().expect("is not poisoned") += term;
            thread::yield_now();
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
    sum.into_inner().expect("is not poisoned")
}

/// Prints short lines, each with a call of its own.
pub fn lines(scale: u64) -> u64 {
    let numbers = 0..scale * 20_000;
    numbers.inspect(|it| println!("step {it}")).count() as u64
}

/// Two children compute at the same time.
pub fn processes(scale: u64) -> u64 {
    let mut command = Command::new(env::current_exe().expect("knows its path"));
    command.args(["calls", &scale.to_string()]);
    let children = [(); 2].map(|()| command.stdout(Stdio::piped()).spawn().expect("starts"));
    let outputs = children.map(|child| child.wait_with_output().expect("ends").stdout);
    outputs.concat().into_iter().map(u64::from).sum()
}
