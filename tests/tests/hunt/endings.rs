//! The ways that a hunt ends, and what it then says and leaves.

use std::fs;

use reprise_tests::checks::{assert_says, stored};
use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{hunt, quirk, quirks, races, verdict};

#[test]
fn a_failure_is_shown_and_kept_with_a_pass() {
    let sandbox = Sandbox::new();
    let outcome = hunt(
        &sandbox,
        "--seed 1",
        quirks().build(Profile::Debug),
        "lost_update",
    )
    .run();
    assert_says(
        &outcome,
        1,
        &[
            "failed, with --seed 1",
            "left: 1",
            "reprise diff quirks-pass quirks-fail",
        ],
    );
    let mut names = stored(&sandbox);
    names.sort();
    assert_eq!(names, ["quirks-fail", "quirks-pass"]);
}

#[test]
fn a_deadlock_says_where_each_thread_waits() {
    let sandbox = Sandbox::new();
    let outcome = hunt(&sandbox, "--seed 1", races(Profile::Debug), "deadlock01").run();
    assert_says(&outcome, 1, &["deadlock", "second.lock()"]);
}

#[test]
fn a_program_that_always_fails_leaves_no_old_pass() {
    let sandbox = Sandbox::new();
    quirk(&sandbox, "-o out --seed 1", "lost_update");
    let outcome = hunt(&sandbox, "-o out", quirks().build(Profile::Debug), "always").run();
    assert_says(
        &outcome,
        1,
        &["run 1 failed", "it always fails", "no run passed"],
    );
    let files = fs::read_dir(sandbox.work_dir().join("out")).unwrap();
    assert_eq!(
        files
            .map(|file| file.unwrap().file_name())
            .collect::<Vec<_>>(),
        ["fail.trace"]
    );
}

#[test]
fn each_kind_of_failure_has_its_name() {
    assert_eq!(
        quirk(&Sandbox::new(), "--strategy native", "abort")["kind"],
        "signal"
    );
    assert_eq!(
        quirk(&Sandbox::new(), "--timeout 0.3", "endless")["kind"],
        "timeout"
    );
}

#[test]
fn the_budget_ends_a_run_that_would_not() {
    let sandbox = Sandbox::new();
    let outcome = hunt(
        &sandbox,
        "--time 0.5",
        quirks().build(Profile::Debug),
        "endless",
    )
    .run();
    assert_says(&outcome, 1, &["no run came to its end", "--time"]);
    assert_eq!(stored(&sandbox), ["quirks-fail"]);
}

#[test]
fn ctrl_c_leaves_no_process_and_no_trace() {
    let sandbox = Sandbox::new();
    let script = "echo $$ > pid; kill -INT $PPID; while :; do :; done";
    let outcome = hunt(&sandbox, "", "sh", "-c").arg(script).run();
    assert_says(&outcome, 130, &["interrupted"]);
    let pid = fs::read_to_string(sandbox.work_dir().join("pid")).unwrap();
    assert!(!fs::exists(format!("/proc/{}", pid.trim())).unwrap());
    assert_eq!(stored(&sandbox), [""; 0]);
}

#[test]
fn a_program_may_kill_its_whole_group() {
    let sandbox = Sandbox::new();
    let outcome = hunt(&sandbox, "", "sh", "-c").arg("kill -KILL 0").run();
    assert_says(&outcome, 1, &["SIGKILL"]);
}

#[test]
fn a_full_disk_gives_the_seed_and_leaves_nothing() {
    let script = r#""$0" hunt --seed 7 -- "$1" always; status=$?
        [ -z "$(ls -A "$REPRISE_DIR")" ] && exit $status"#;
    let sandbox = Sandbox::new();
    if let Some(mut command) = sandbox.on_small_disk(200, script) {
        let outcome = command.arg(quirks().build(Profile::Debug)).run();
        assert_says(&outcome, 2, &["--seed 7", "No space left on device"]);
    }
}

#[test]
fn bad_arguments_are_refused_before_any_run() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for (options, program, phrase) in [
        ("--shard 3/2", "true", "such as 2/8"),
        ("--strategy best", "true", "bounded"),
        ("--runs 0", "true", "--runs"),
        ("-o file", "true", "cannot write in"),
        ("", "./absent", "absent"),
    ] {
        assert_says(&hunt(&sandbox, options, program, "").run(), 2, &[phrase]);
    }
}

#[test]
fn each_run_has_its_own_ids_from_its_first_call() {
    let program = Fixture::new("tests/hunt/fixtures/own_ids.c").build(Profile::Debug);
    assert_eq!(
        verdict(&Sandbox::new(), "--runs 3", program, "")["failed"],
        false
    );
}
