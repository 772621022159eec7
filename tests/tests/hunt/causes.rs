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
        "store-buffer",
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
fn addresses_are_blamed_whichever_order_the_first_run_has() {
    for name in ["rising", "falling"] {
        let sandbox = Sandbox::new();
        let found = flake(&sandbox, "--runs 100", name);
        let cause = &found["cause"];
        assert_eq!(
            json!([cause["kind"], cause["proven"]]),
            json!(["random", true]),
            "{found}"
        );
        assert!(
            cause["summary"].to_string().contains("addresses"),
            "{found}"
        );
        assert_caught(&sandbox, &found);
    }
    assert_eq!(
        flake(&Sandbox::new(), "--runs 16", "rising fixed")["failed"],
        false
    );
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
fn the_time_of_a_file_lags_by_a_tick_and_no_more() {
    let sandbox = Sandbox::new();
    assert_cause(
        &flake(&sandbox, "--runs 30", "file_time"),
        "clock",
        "file_time",
    );
    let twin = flake(&sandbox, "--runs 16", "file_time fixed");
    assert_eq!(twin["failed"], false, "{twin}");
}

#[test]
fn two_readings_of_the_clock_can_be_equal() {
    for name in ["same_micro", "same_second"] {
        assert_cause(&flake(&Sandbox::new(), "--runs 60", name), "clock", "now");
    }
}

#[test]
fn the_times_of_files_go_by_the_clock_that_skips() {
    let found = flake(&Sandbox::new(), "--runs 1", "aging");
    assert_eq!(
        json!([found["failed"], found["executions"]]),
        json!([false, 1]),
        "{found}"
    );
}

#[test]
fn a_timer_in_the_kernel_raises_no_alarm() {
    let found = flake(&Sandbox::new(), "--runs 4", "kernel_timer");
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn no_load_passes_a_fence() {
    for profile in [Profile::Debug, Profile::Release] {
        let (sandbox, program) = (Sandbox::new(), flakes().build(profile));
        let hunt = |name| verdict(&sandbox, "--seed 1 --runs 30", &program, name);
        assert_eq!(hunt("store-buffer")["cause"]["kind"], "store-buffer");
        assert_eq!(hunt("fenced")["failed"], false);
    }
}

#[test]
fn a_race_with_a_fork_names_the_fork() {
    let found = flake(&Sandbox::new(), "--runs 500", "busy_script");
    let (cause, sites) = (&found["cause"], &found["cause"]["sites"]);
    let mut lines = [0, 1].map(|side| sites[side]["line"].as_u64());
    lines.sort_unstable();
    let expected = ["fork", "script"].map(|it| flakes().line(it));
    assert_eq!(
        json!([cause["proven"], lines]),
        json!([true, expected]),
        "{found}"
    );
}

#[test]
fn a_panic_prints_no_backtrace_but_the_program_gets_its_own() {
    let sandbox = Sandbox::new();
    let mut command = hunt(&sandbox, "", flakes().build(Profile::Debug), "backtraces");
    command.env("RUST_BACKTRACE", "1");
    assert_says(&command.run(), 1, &[r#"Ok("0") Captured"#]);
}

#[test]
fn a_seed_gives_the_same_hunt_however_slow_the_machine_is() {
    let result = || {
        let found = flake(&Sandbox::new(), "--runs 300", "late");
        json!([
            found["runs"],
            found["executions"],
            found["delay"],
            found["cause"]["summary"]
        ])
    };
    // Those that run at once slow each other down.
    let alone = result();
    thread::scope(|scope| {
        for other in [(); 3].map(|()| scope.spawn(result)) {
            assert_eq!(other.join().unwrap(), alone);
        }
    });
}

#[test]
fn a_wrapper_of_a_lock_gives_way_to_its_caller() {
    let fixture = Fixture::new("tests/hunt/fixtures/wrapped_lock.rs");
    let found = verdict(
        &Sandbox::new(),
        "--seed 1",
        fixture.build(Profile::Debug),
        "",
    );
    let sites = [0, 1].map(|side| &found["cause"]["sites"][side]["line"]);
    let lines = ["load", "store"].map(|it| fixture.line(it));
    assert_eq!(json!(sites), json!(lines), "{found}");
}

/// Asserts that hunts with several seeds all prove that the line with the first marker comes too early
/// for the one with the second, and say so in these words.
#[track_caller]
fn assert_order(name: &str, markers: [&str; 2], words: &[&str]) {
    let fixture = Fixture::new("tests/hunt/fixtures/pools.rs");
    for seed in 1..=4 {
        let options = format!("--seed {seed} --steady late");
        let program = fixture.build(Profile::Debug);
        let cause = &verdict(&Sandbox::new(), &options, program, name)["cause"];
        let sites = [0, 1].map(|side| &cause["sites"][side]["line"]);
        let lines = markers.map(|it| fixture.line(it));
        assert_eq!(
            json!([cause["proven"], sites]),
            json!([true, lines]),
            "{cause}"
        );
        assert!(cause["sites"][0]["moment"].is_string(), "{cause}");
        let summary = cause["summary"].as_str().unwrap();
        assert!(words.iter().all(|it| summary.contains(it)), "{cause}");
    }
}

#[test]
fn a_run_that_fails_before_its_load_is_known_to_race_has_a_moment_for_it() {
    let program = Fixture::new("tests/browser/fixtures/counter.rs").build(Profile::Debug);
    for seed in 0..12 {
        let cause = &verdict(
            &Sandbox::new(),
            &format!("--seed {seed}"),
            program.clone(),
            "0",
        )["cause"];
        let has_moment = |side: usize| cause["sites"][side]["moment"].is_string();
        assert!(has_moment(0) && has_moment(1), "{cause}");
    }
}

#[test]
fn workers_that_are_alike_do_not_hide_the_race() {
    let words = ["reads `done`", "updates `done`"];
    assert_order("counts_after_reply", ["check", "count"], &words);
    assert_order("results_in_order", ["push", "push"], &["`results`"]);
}

#[test]
fn a_retry_of_a_lock_is_shown_where_the_failing_run_takes_it() {
    assert_order("checks_then_takes", ["have", "take"], &["read-locks"]);
}

#[test]
fn steps_in_an_arc_have_their_verbs() {
    let words = ["tries to unwrap `shared`", "drops `own`"];
    assert_order("unwraps_after_reply", ["unwrap", "drop"], &words);
}

#[test]
fn a_lost_notification_names_its_condition_variable() {
    assert_order("waits_without_a_flag", ["notify", "wait"], &["on `ready`"]);
}

#[test]
fn a_once_lock_is_not_taken_for_a_mutex() {
    let words = ["updates `winner`"];
    assert_order("first_to_initialize", ["worker", "main"], &words);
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

#[test]
fn a_recheck_passes_only_after_enough_runs_and_with_no_failure_dismissed() {
    let sandbox = Sandbox::new();
    let found = flake(&sandbox, "--runs 300", "late");
    let recheck = || {
        let mut command = sandbox.reprise("recheck");
        command.args(["--json", "--time", "0.001", found["fail"].as_str().unwrap()]);
        command.run()
    };
    sandbox.write("fixed", "");
    assert_eq!(recheck().assert_exit(0).json()[0]["runs"], 20);
    sandbox.write("fails_once", "");
    assert_says(&recheck(), 2, &["the recheck shows nothing"]);
}

#[test]
fn a_step_of_a_child_is_told_with_its_program() {
    let program = Fixture::new("tests/hunt/fixtures/pools.rs").build(Profile::Debug);
    let cause = &verdict(&Sandbox::new(), "--seed 1", program, "writes_to_a_child")["cause"];
    let summary = cause["summary"].as_str().unwrap();
    assert!(summary.contains("thread 2 of `true` exits"), "{cause}");
}
