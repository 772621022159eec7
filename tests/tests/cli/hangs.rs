//! Runs that never end: `record` ends them, and says where each thread is.

use reprise_tests::{Outcome, Profile, Sandbox};

use crate::{assert_no_process_left, assert_says, fixture, info};

#[track_caller]
fn hang(how: &str, profile: Profile, options: &[&str], kind: &str) -> Outcome {
    let sandbox = Sandbox::new();
    let program = fixture("hangs.rs").build(profile);
    let recording = sandbox.record_with(options, |command| command.arg(program).arg(how));
    recording.outcome.assert_exit(124);
    assert_eq!(info(&sandbox, &recording.trace)["ending"]["kind"], kind);
    sandbox.assert_replays(&recording);
    assert_no_process_left(&sandbox);
    recording.outcome
}

/// Asserts that the report has this heading, then the marked line's place, then its text.
#[track_caller]
fn assert_reports(outcome: &Outcome, heading: &str, marker: &str) {
    let report = outcome.stderr_text();
    let lines: Vec<_> = report.lines().collect();
    let found = lines.windows(3).any(|lines| {
        lines[0].starts_with(heading)
            && lines[1].ends_with(&fixture("hangs.rs").location(marker))
            && lines[2].ends_with(&format!("// @{marker}"))
    });
    assert!(found, "expected {heading:?} at @{marker}\n{outcome}");
}

#[test]
fn locks_taken_in_opposite_orders() {
    for profile in Profile::ALL {
        let outcome = hang("locks", profile, &[], "deadlock");
        assert_reports(&outcome, "thread 1 waits for thread 2 to end", "join");
        assert_reports(&outcome, "thread 2 waits to lock a mutex", "right");
        assert_reports(&outcome, "thread 3 waits to lock a mutex", "left");
        let report = outcome.stderr_text();
        let taken = fixture("hangs.rs").location("taken");
        let holder = report
            .lines()
            .find(|line| line.contains("thread 2 took that lock"));
        assert!(
            holder.is_some_and(|line| line.ends_with(&taken)),
            "{report}"
        );
    }
}

#[test]
fn waits_on_its_own_pipes_and_sockets_are_a_deadlock() {
    let outcome = hang("pipes", Profile::Debug, &[], "deadlock");
    assert_reports(&outcome, "thread 1 waits to write to descriptor", "full");
    let outcome = hang("polls", Profile::Debug, &[], "deadlock");
    assert_reports(&outcome, "thread 1 waits for a descriptor", "poll");
}

#[test]
fn a_wait_that_the_world_could_end_is_none() {
    for how in ["polls_stdout", "polls_tcp", "polls_after_bind"] {
        hang(how, Profile::Debug, &["--timeout", "0.7"], "timeout");
    }
}

#[test]
fn each_kind_of_wait_is_named() {
    for profile in Profile::ALL {
        let outcome = hang("waits", profile, &[], "deadlock");
        for (heading, marker) in [
            ("thread 1 waits to receive from a channel", "recv"),
            ("thread 2 waits to write an RwLock", "write"),
            ("thread 3 waits on a condition variable", "condvar"),
            ("each of threads 4, 5, 6 waits at a barrier", "barrier"),
        ] {
            assert_reports(&outcome, heading, marker);
        }
    }
}

#[test]
fn a_timeout_finds_one_thread_running_and_one_in_the_kernel() {
    // A busy machine may need longer to get that far.
    let outcome = ["1", "4", "16"]
        .into_iter()
        .map(|seconds| hang("spins", Profile::Debug, &["--timeout", seconds], "timeout"))
        .find(|outcome| outcome.stderr_text().contains("@pipe"));
    let outcome = outcome.expect("the second thread gets to its read");
    assert_reports(&outcome, "thread 1 is running", "spin");
    assert_reports(&outcome, "thread 2 waits to read descriptor", "pipe");
}

#[test]
fn the_test_harness_is_not_taken_for_the_users_code() {
    let sandbox = Sandbox::new();
    let tests = fixture("tests.rs").flags(["--test"]);
    let recording = sandbox.record(tests.build(Profile::Debug), &["--test-threads=2"]);
    let place = tests.location("stuck");
    assert_says(&recording.outcome, 124, &["waits to lock a mutex", &place]);
    assert_says(&recording.outcome, 124, &["thread 1 is the test harness"]);
    // The harness has a timer, only to say this.
    let printed = recording.outcome.stdout_text();
    assert!(!printed.contains("over 60 seconds"), "{printed}");
}

#[test]
fn a_timeout_ends_every_process() {
    let sandbox = Sandbox::new();
    let script = ["sh", "-c", "sleep 1000 | sleep 1000"];
    let recording = sandbox.record_with(&["--timeout", "0.5"], |command| command.args(script));
    assert_says(&recording.outcome, 124, &["timed out"]);
    sandbox.assert_replays(&recording);
    assert_no_process_left(&sandbox);
}

#[test]
fn a_timeout_that_is_not_reached_changes_nothing() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record_with(&["--timeout", "1e18"], |command| command.arg("true"));
    recording.outcome.assert_success();
}
