//! The cause that a hunt names, what it varies besides the schedule, and `reprise recheck`.

use std::thread;

use reprise_tests::checks::assert_says;
use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::{Value, json};

use crate::{assert_caught, hunt, minimize, quirk, quirks, verdict};

fn flakes() -> Fixture {
    Fixture::new("tests/hunt/fixtures/flakes.rs")
}

#[track_caller]
fn flake(sandbox: &Sandbox, options: &str, args: &str) -> Value {
    verdict(
        sandbox,
        &format!("--seed 1 {options}"),
        flakes().build(Profile::Debug),
        args,
    )
}

/// Asserts that a cause is proven, of this kind, and first names the line with this marker.
#[track_caller]
fn assert_cause(found: &Value, kind: &str, marker: &str) {
    let (cause, line) = (&found["cause"], flakes().line(marker));
    let said = json!([cause["kind"], cause["proven"], cause["sites"][0]["line"]]);
    assert_eq!(said, json!([kind, true, line]), "{found}");
    assert!(
        cause["summary"]
            .as_str()
            .unwrap()
            .contains(&format!("flakes.rs:{line}")),
        "{found}"
    );
}

#[test]
fn each_kind_is_found_at_its_line_and_its_twin_passes() {
    let has_cpus = thread::available_parallelism().unwrap().get() > 1;
    let kinds = [
        "late",
        "signal",
        "short-io",
        "port",
        "directory-order",
        "clock",
    ];
    for kind in kinds.into_iter().chain(has_cpus.then_some("cpus")) {
        let sandbox = Sandbox::new();
        let found = flake(&sandbox, "--runs 300", kind);
        assert_cause(&found, kind, kind);
        assert_caught(&sandbox, &found);
        assert!(found["executions"].as_u64() > found["runs"].as_u64());
        let twin = flake(&sandbox, "--runs 16", &format!("{kind} fixed"));
        assert_eq!(twin["failed"], false, "{kind}: {twin}");
    }
}

#[test]
fn a_folder_is_blamed_whichever_order_this_disk_has() {
    let found = flake(&Sandbox::new(), "--runs 30", "backward");
    assert_cause(&found, "directory-order", "directory-order");
}

#[test]
fn a_thread_outlasts_a_sleep_but_no_guard() {
    let sandbox = Sandbox::new();
    assert_cause(&flake(&sandbox, "--runs 300", "very_late"), "late", "late");
    for (options, name) in [("", "watchdog"), ("--max-delay 0.5", "very_late")] {
        let found = flake(&sandbox, &format!("--runs 40 {options}"), name);
        assert_eq!(found["failed"], false, "{found}");
        assert!(
            found["hints"].to_string().contains("--max-delay"),
            "{found}"
        );
    }
}

#[test]
fn a_clock_that_leaves_the_files_behind_raises_no_alarm() {
    let found = flake(&Sandbox::new(), "--runs 16", "fresh_file");
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn an_order_names_both_steps() {
    let found = quirk(&Sandbox::new(), "--seed 1", "lost_update");
    let (cause, lines) = (
        &found["cause"],
        ["load", "store"].map(|it| quirks().line(it)),
    );
    let sites = [0, 1].map(|side| &cause["sites"][side]["line"]);
    assert_eq!(
        json!([cause["kind"], cause["proven"], sites]),
        json!(["order", true, lines])
    );
}

#[test]
fn a_hash_seed_and_a_sure_failure_are_told_apart() {
    let sandbox = Sandbox::new();
    let said = |found: Value| json!([found["cause"]["kind"], found["cause"]["proven"]]);
    assert_eq!(
        said(flake(&sandbox, "--runs 100", "random")),
        json!(["random", true])
    );
    let always = quirk(&sandbox, "", "always");
    assert!(
        always["cause"]["summary"]
            .to_string()
            .contains("reprise why")
    );
    assert_eq!(said(always), json!(["always", false]));
}

#[test]
fn what_linux_does_not_do_by_itself_must_be_asked_for() {
    let sandbox = Sandbox::new();
    let miss = flake(&sandbox, "--runs 12", "one_write");
    assert_eq!(miss["failed"], false);
    assert!(miss["hints"].to_string().contains("--vary io"), "{miss}");
    for (extra, kind) in [("io", "short-io"), ("errors", "io-error")] {
        let options = format!(
            "--runs 30 --vary {extra} --match flakes.rs:{}",
            flakes().line("write")
        );
        let found = flake(&sandbox, &options, "one_write");
        assert_cause(&found, kind, "write");
        assert_caught(&sandbox, &found);
    }
}

#[test]
fn a_steady_kind_is_left_alone() {
    for kind in ["late", "port"] {
        let found = flake(&Sandbox::new(), &format!("--runs 24 --steady {kind}"), kind);
        assert_eq!(found["failed"], false, "{found}");
    }
    let found = quirk(&Sandbox::new(), "--runs 24 --steady order", "lost_update");
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn only_the_failure_that_matches_counts() {
    let (sandbox, program) = (Sandbox::new(), flakes().build(Profile::Debug));
    let outcome = hunt(
        &sandbox,
        "--seed 1 --runs 500 --match worker",
        &program,
        "two_faults",
    )
    .run();
    assert_says(
        &outcome,
        1,
        &["the worker is not done", "is late by 100 ms"],
    );
    let miss = flake(&sandbox, "--runs 20 --match absent", "two_faults");
    assert!(
        miss["failed"] == false && miss["unmatched"][0]["runs"].as_u64() > Some(0),
        "{miss}"
    );
}

#[test]
fn minimizing_names_the_same_cause() {
    let sandbox = Sandbox::new();
    for kind in ["late", "port"] {
        let found = flake(&sandbox, "--runs 300", kind);
        assert_cause(&minimize::answer(&sandbox, &found), kind, kind);
    }
}

#[test]
fn a_recheck_fails_at_once_until_the_fault_is_fixed() {
    for kind in ["late", "clock"] {
        let sandbox = Sandbox::new();
        let found = flake(&sandbox, "--runs 300", kind);
        let recheck = |time: &str, status| {
            let mut command = sandbox.reprise("recheck");
            command.args(["--json", "--time", time, found["fail"].as_str().unwrap()]);
            command.run().assert_exit(status).json().remove(0)
        };
        let before = recheck("60", 1);
        assert!(before["runs"].as_u64() <= Some(5), "{before}");
        assert_cause(&before, kind, kind);
        sandbox.write("fixed", "");
        assert_eq!(recheck("1", 0)["reached"], true);
    }
}
