//! `tasks` and `locks`, on the real tokio and parking_lot.

use std::path::Path;

use reprise_tests::checks::assert_says;
use reprise_tests::{Fixture, Profile, Sandbox, cargo};
use serde_json::{Value, json};

use crate::Case;

fn source() -> Fixture {
    Fixture::new("tests/debugger/fixtures/waiting/src/main.rs")
}

fn record(profile: Profile, how: &str) -> Case {
    Case::of(binary(profile), source(), &[how])
}

fn binary(profile: Profile) -> &'static Path {
    cargo::built("tests/debugger/fixtures/waiting", profile)
}

/// Each task is its kind, its state, and the marked lines of its stack.
#[track_caller]
fn assert_tasks(case: &Case, expected: &[(&str, &str, &[&str])]) {
    let answer = case.ask(&["until @look", "tasks"]);
    let found = answer["tasks"].as_array().unwrap().iter().map(|task| {
        let frames = task["frames"].as_array().unwrap().iter();
        let lines: Value = frames.map(|frame| frame["line"].clone()).collect();
        json!([task["kind"], task["state"], lines])
    });
    let expected = expected.iter().map(|(kind, state, markers)| {
        let lines: Value = markers.iter().map(|it| case.fixture.line(it)).collect();
        json!([kind, state, lines])
    });
    assert_eq!(Value::from_iter(found), Value::from_iter(expected));
}

fn check_tasks(profile: Profile) {
    let root = ("block_on", "waiting", &["join", "root"][..]);
    let server = ("spawned", "waiting", &["hang", "serve"][..]);
    let inspector = ("spawned", "running", &["look", "inspector"][..]);
    let newborn = ("new", "ready", &["spawn"][..]);
    assert_tasks(
        &record(profile, "single"),
        &[root, server, inspector, newborn],
    );
    assert_tasks(
        &record(profile, "local"),
        &[
            ("block_on", "running", &["look", "running"]),
            ("new", "ready", &["local"]),
        ],
    );
    // Where the root has got to depends on the schedule.
    let answer = record(profile, "pool").ask(&["until @look", "tasks"]);
    let tasks = answer["tasks"].as_array().unwrap().iter();
    let kinds: Value = tasks.map(|it| json!([it["kind"], it["thread"]])).collect();
    assert_eq!(
        kinds,
        json!([["block_on", 1], ["spawned", 2], ["spawned", 2]])
    );
}

fn check_locks(profile: Profile) {
    for (how, marker, cycle) in [
        ("cycle", "held", &[2, 3][..]),
        ("upgrade", "reading", &[1]),
        ("fair", "handed", &[2]),
    ] {
        let case = record(profile, how);
        let answer = case.ask(&["panic"]);
        assert_eq!(answer["cycle"], json!(cycle), "{how}: {answer}");
        let waits = answer["waits"].as_array().unwrap().iter();
        let holders = waits
            .filter_map(|wait| wait["holders"].as_array())
            .flatten();
        let holders: Value = holders
            .map(|it| json!([it["thread"], it["line"]]))
            .collect();
        let expected = cycle
            .iter()
            .rev()
            .map(|it| json!([it, case.fixture.line(marker)]));
        assert_eq!(holders, Value::from_iter(expected), "{how}: {answer}");
    }
}

#[test]
fn tasks_are_listed_with_their_await_stacks() {
    check_tasks(Profile::Debug);
}

#[test]
fn an_idle_runtime_is_a_deadlock_that_names_its_tasks() {
    let outcome = Sandbox::new()
        .record(binary(Profile::Debug), &["stuck"])
        .outcome;
    let phrases = ["deadlock", "for a task to run", "// @stuck", "// @never"];
    assert_says(&outcome, 124, &phrases);
}

#[test]
fn the_holders_of_parking_lots_locks_are_found() {
    check_locks(Profile::Debug);
}

#[test]
#[ignore = "builds tokio with optimisation"]
fn likewise_in_a_release_build() {
    check_tasks(Profile::Release);
    check_locks(Profile::Release);
}

#[test]
fn why_shows_the_waits_of_a_hang_that_a_ticking_thread_makes_a_timeout() {
    for (how, marker, summary) in [
        ("stuck", "never", "timed out"),
        ("cycle", "held", "deadlock"),
    ] {
        let sandbox = Sandbox::new();
        let recording = sandbox.record_with(&["--timeout", "4"], |command| {
            command.arg(binary(Profile::Debug)).args([how, "ticking"])
        });
        let answer = sandbox.replay(&recording.trace, &["why"]).remove(0);
        assert!(answer["summary"].to_string().contains(summary), "{answer}");
        let mut steps = answer["steps"].as_array().unwrap().iter();
        assert!(
            steps.any(|it| it["line"] == source().line(marker)),
            "{answer}"
        );
    }
}
