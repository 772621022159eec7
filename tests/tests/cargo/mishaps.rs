//! `reprise test`, when it cannot do its job. It says why, and leaves nothing behind.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;
use reprise_tests::checks::{assert_no_temporary_file, assert_says, stored};
use reprise_tests::{Aim, Outcome, Sandbox};

use crate::{in_shop, reprise};

#[track_caller]
pub fn assert_gave_up(sandbox: &Sandbox, outcome: &Outcome, status: i32, phrases: &[&str]) {
    assert_says(outcome, status, phrases);
    assert_eq!(stored(sandbox), [""; 0]);
    assert_no_temporary_file(sandbox);
}

/// Asserts that the test `waits` and its runner are gone.
#[track_caller]
fn assert_none_waits(outcome: &Outcome) {
    let stdout = outcome.stdout_text();
    let pids = stdout.lines().find_map(|line| line.strip_prefix("pids "));
    for pid in pids.unwrap().split(' ').take(2) {
        // One that has ended has no folder, even before it is reaped.
        let folder = fs::read_link(Path::new("/proc").join(pid).join("cwd"));
        assert!(folder.is_err(), "pid {pid} lives on\n{outcome}");
    }
}

#[test]
fn a_build_error() {
    let sandbox = Sandbox::new();
    let manifest = "package = { name = 'broken', edition = '2024' }\nlib.path = 'lib.rs'";
    sandbox.write("Cargo.toml", manifest);
    sandbox.write("lib.rs", "const ONE: u8 = \"one\";");
    let outcome = sandbox.reprise("test").run();
    let phrases = ["mismatched types", "nothing was recorded"];
    assert_gave_up(&sandbox, &outcome, 101, &phrases);
}

#[test]
fn no_package_no_cargo_or_a_foreign_target() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.reprise("run").run();
    assert_gave_up(&sandbox, &outcome, 101, &["could not find `Cargo.toml`"]);
    let outcome = reprise(&sandbox, "test")
        .env("CARGO", "/nowhere")
        .env("PATH", "")
        .run();
    assert_gave_up(&sandbox, &outcome, 2, &["cargo", "help:"]);
    let outcome = reprise(&sandbox, "test --target wasm32-wasip1").run();
    assert_gave_up(&sandbox, &outcome, 2, &["only x86-64 Linux"]);
}

#[test]
fn a_filter_that_matches_nothing() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "test -p stock --keep all no_such_test").run();
    assert_gave_up(&sandbox, &outcome, 0, &["no test ran", "--list"]);
}

#[test]
fn ctrl_c_keeps_the_test_that_was_running() {
    for aim in [Aim::Group, Aim::Process] {
        let sandbox = Sandbox::new();
        let mut command = reprise(&sandbox, "test --test faults waits");
        let outcome = command.signal_on("are waiting", Signal::SIGINT, aim).run();
        assert_says(&outcome, 130, &["interrupted by SIGINT; kept faults-1"]);
        assert_eq!(stored(&sandbox), ["faults-1"]);
        sandbox.verify(Path::new("faults-1")).assert_success();
        assert_no_temporary_file(&sandbox);
        assert_none_waits(&outcome);
    }
}

#[test]
fn a_job_that_is_terminated_keeps_the_test_that_hung() {
    let sandbox = Sandbox::new();
    let mut command = reprise(&sandbox, "test --test faults waits");
    let outcome = command
        .signal_on("are waiting", Signal::SIGTERM, Aim::Process)
        .run();
    assert_says(&outcome, 143, &["kept faults-waits-fail"]);
    assert_none_waits(&outcome);
    sandbox
        .verify(Path::new("faults-waits-fail"))
        .assert_success();
}

#[test]
fn a_full_disk() {
    let sandbox = Sandbox::new();
    let script = r#""$0" test --test faults refund_twice; status=$?
        [ -z "$(ls -A "$REPRISE_DIR")" ] && exit $status"#;
    let Some(command) = sandbox.on_small_disk(200, script) else {
        return;
    };
    assert_says(&in_shop(command).run(), 125, &["No space left on device"]);
    assert_no_temporary_file(&sandbox);
}
