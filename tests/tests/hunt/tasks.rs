//! Async tasks in a hunt: those that are late, and the order in which they are polled.

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile, Sandbox, cargo};
use serde_json::{Value, json};

use crate::{assert_caught, verdict};

fn source() -> Fixture {
    Fixture::new("tests/debugger/fixtures/waiting/src/flakes.rs")
}

#[track_caller]
fn flake(sandbox: &Sandbox, options: &str, name: &str) -> Value {
    let program = cargo::built("tests/debugger/fixtures/waiting", Profile::Debug);
    let (options, args) = (format!("--seed 1 {options}"), format!("flake {name}"));
    verdict(sandbox, &options, program, &args)
}

/// Asserts that a cause is proven, and first names these lines, each in the task that the trace has there.
#[track_caller]
fn assert_cause(sandbox: &Sandbox, found: &Value, kind: &str, markers: [&str; 2]) {
    let (cause, sites) = (&found["cause"], &items(&found["cause"]["sites"])[..2]);
    assert_eq!(
        json!([
            cause["kind"],
            cause["proven"],
            [sites[0]["line"], sites[1]["line"]]
        ]),
        json!([kind, true, markers.map(|it| source().line(it))]),
        "{found}"
    );
    for site in sites {
        let goto = format!("goto {}", site["moment"].as_str().unwrap());
        let trace = found["fail"].as_str().unwrap().as_ref();
        let there = sandbox.replay(trace, &[&goto, "tasks"]).remove(1);
        let mut tasks = items(&there["tasks"]).iter();
        let is_it = |it: &Value| it["state"] == "running" && it["task"] == site["task"];
        assert!(tasks.any(is_it), "{site} {there}");
    }
    assert_caught(sandbox, found);
}

#[test]
fn another_order_of_tasks_must_be_asked_for() {
    let sandbox = Sandbox::new();
    let miss = flake(&sandbox, "--runs 12", "task-order");
    assert_eq!(miss["failed"], false, "{miss}");
    assert!(miss["hints"].to_string().contains("--vary tasks"), "{miss}");
    let found = flake(&sandbox, "--runs 30 --vary tasks", "task-order");
    assert_cause(
        &sandbox,
        &found,
        "task-order",
        ["slow-check", "quick-check"],
    );
    let twin = flake(&sandbox, "--runs 16 --vary tasks", "task-order fixed");
    assert_eq!(twin["failed"], false, "{twin}");
}

#[test]
fn a_task_is_late_between_its_check_and_its_act() {
    let sandbox = Sandbox::new();
    let found = flake(&sandbox, "--runs 200", "late-input");
    assert_cause(&sandbox, &found, "late", ["slow-debit", "quick-check"]);
}

#[test]
fn by_default_no_ready_task_is_passed_over() {
    let found = flake(&Sandbox::new(), "--runs 45", "in-order");
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn a_runtime_stalls_until_two_timers_are_due() {
    let found = flake(&Sandbox::new(), "--runs 300", "both-ready");
    let (cause, line) = (&found["cause"], source().line("select"));
    let said = json!([cause["kind"], cause["proven"], cause["sites"][0]["line"]]);
    assert_eq!(said, json!(["late", true, line]), "{found}");
}

#[test]
fn a_select_is_told_from_a_hash_table_though_one_seed_decides_both() {
    let sandbox = Sandbox::new();
    let found = flake(&sandbox, "--runs 60", "any-branch");
    let (cause, line) = (&found["cause"], source().line("any-branch"));
    let said = json!([cause["kind"], cause["proven"], cause["sites"][0]["line"]]);
    assert_eq!(said, json!(["random", true, line]), "{found}");
    assert!(cause["summary"].to_string().contains("select!"), "{found}");
    assert_caught(&sandbox, &found);

    let found = flake(&sandbox, "--runs 60", "any-key");
    assert!(
        found["cause"].to_string().contains("hash tables"),
        "{found}"
    );
}
