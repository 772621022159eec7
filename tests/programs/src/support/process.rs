//! Child processes and threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use super::*;

/// Forks a child that runs `body` and exits: with 0, unless it panics.
pub unsafe fn forked(body: impl FnOnce()) -> pid_t {
    match ok(fork()) {
        0 => _exit(catch_unwind(AssertUnwindSafe(body)).map_or(101, |()| 0)),
        child => child,
    }
}

/// The next wait status of `child`.
#[track_caller]
pub unsafe fn status_of(child: pid_t, options: c_int) -> c_int {
    filled(|status| waitpid(child, status, options))
}

/// Waits for `child`, which must exit with 0.
#[track_caller]
pub unsafe fn reap(child: pid_t) {
    assert_eq!(status_of(child, 0), 0);
}

/// A command that runs this same program again, with `argument` as its [`second_stage`].
pub fn again(argument: impl ToString) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(std::env::args().nth(1).unwrap()).arg(argument.to_string());
    command
}

/// The argument, if this process was started by [`again`].
pub fn second_stage() -> Option<u64> {
    std::env::args().nth(2).map(|argument| argument.parse().unwrap())
}

/// Sets a soft limit.
pub unsafe fn set_limit(resource: __rlimit_resource_t, value: u64) {
    let limit = filled(|limit| getrlimit(resource, limit));
    ok(setrlimit(resource, &rlimit { rlim_cur: value, ..limit }));
}

/// Runs `body` on `count` threads, and returns their results.
pub fn in_parallel<T: Send>(count: u64, body: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let body = &body;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || body(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
