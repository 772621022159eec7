//! The clock in a hunt: waits cost nothing, and yet fail no sound program.

use std::io::Write;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{assert_catches, quirk, verdict};

#[test]
fn an_hour_of_sleep_is_skipped() {
    assert_eq!(quirk(&Sandbox::new(), "--runs 10", "sleep")["runs"], 10);
}

#[test]
fn skipped_time_counts_toward_the_timeout() {
    let (sandbox, options) = (Sandbox::new(), "--runs 1 --timeout 0.2");
    assert_eq!(quirk(&sandbox, options, "sleep")["kind"], "timeout");
}

#[test]
fn a_generous_timeout_never_fires() {
    let verdict = quirk(
        &Sandbox::new(),
        "--strategy delay --runs 50",
        "generous_timeout",
    );
    assert_eq!(verdict["failed"], false, "{verdict}");
}

#[test]
fn a_program_that_times_itself_is_slowed_down() {
    assert_catches("--strategy delay --seed 1 --runs 500", "stopwatch");
}

#[test]
fn work_that_reads_the_clock_does_not_end_anothers_hold() {
    assert_catches("--seed 1 --runs 50", "stamped_work");
}

#[test]
fn two_timestamps_that_are_equal_by_chance_are_the_cause() {
    let found = quirk(&Sandbox::new(), "--seed 1 --runs 300", "timestamps");
    let summary = found["cause"]["summary"].as_str().unwrap();
    assert!(summary.contains("within the same millisecond"), "{found}");
}

#[track_caller]
fn assert_meets_its_deadline(runs: u32, name: &str) {
    let program = Fixture::new("tests/hunt/fixtures/deadlines.rs").build(Profile::Debug);
    let found = verdict(
        &Sandbox::new(),
        &format!("--seed 1 --runs {runs}"),
        program,
        name,
    );
    assert_eq!(found["failed"], false, "{name}: {found}");
}

#[test]
fn a_spin_with_a_deadline_starves_no_sleeper() {
    for name in ["flag", "lock", "many_naps", "wall_clock", "long_rounds"] {
        assert_meets_its_deadline(12, name);
    }
}

#[test]
fn the_cost_of_a_hunt_misses_no_deadline() {
    assert_meets_its_deadline(1, "many_calls");
}

#[test]
fn a_long_run_whose_failure_does_not_recur_is_a_caveat() {
    let program = Fixture::new("tests/hunt/fixtures/fails_once.rs").build(Profile::Debug);
    let found = verdict(&Sandbox::new(), "--runs 2", program, "");
    assert_eq!(found["failed"], false, "{found}");
    let caveat = found["caveats"][0]["text"].as_str().unwrap_or_default();
    assert!(caveat.contains("fails_once.rs:7"), "{found}");
}

#[test]
fn the_times_of_files_raise_no_alarm() {
    let verdict = quirk(&Sandbox::new(), "--runs 3", "file_times");
    assert_eq!(verdict["failed"], false, "{verdict}");
}

#[test]
fn a_server_outside_is_waited_for() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let arguments = format!("client {}", server.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            thread::sleep(Duration::from_millis(50));
            let _ = client.write_all(b"x");
        }
    });
    let verdict = quirk(&Sandbox::new(), "--runs 4", &arguments);
    assert_eq!(verdict["failed"], false, "{verdict}");
}
