//! Tests that go wrong, each in its own way.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, process, thread};

#[test]
#[should_panic]
fn refund_as_expected() {
    panic!("this one is meant");
}

#[test]
fn refund_of_too_much() {
    println!("about to refund");
    stock::left(1, 2);
}

#[test]
fn refund_twice() {
    assert_eq!(stock::left(2, 1), 0, "refunded twice");
}

#[test]
fn aborts() {
    process::abort();
}

#[test]
fn deadlocks() {
    let drawer = Mutex::new(0);
    let _open = drawer.lock();
    let _again = drawer.lock();
}

#[test]
fn waits() {
    let runner = std::os::unix::process::parent_id();
    println!("\npids {} {runner} are waiting", process::id());
    thread::sleep(Duration::from_secs(600));
}

#[test]
fn passes_on_the_third_try() {
    let tries = env::temp_dir().join("tries");
    let count = fs::read_to_string(&tries).unwrap_or_default() + "x";
    fs::write(&tries, &count).unwrap();
    assert_eq!(count, "xxx");
}

#[test]
fn sells_at_two_tills() {
    let sold = AtomicU32::new(0);
    let sell = || sold.store(sold.load(SeqCst) + 1, SeqCst);
    thread::scope(|scope| {
        scope.spawn(sell);
        scope.spawn(sell);
    });
    assert_eq!(sold.into_inner(), 2, "a sale was lost");
}

#[test]
fn runs_cargo_itself() {
    let mut cargo = process::Command::new("sh");
    let script = "$CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER echo from within";
    assert!(cargo.args(["-c", script]).status().unwrap().success());
}
