//! All works in a default container, which has no `CAP_SYS_PTRACE`, `kcmp` or fixed addresses.

use nix::unistd::geteuid;
use reprise_tests::checks::{assert_prints, assert_says};
use reprise_tests::{Outcome, Sandbox, reprise_bin, skip};

use crate::built;

/// Runs a script in the container, with `reprise` for `$0` and a fixture for `$1`.
fn contained(sandbox: &Sandbox, script: &str, fixture: &str) -> Outcome {
    let mut command = sandbox.command(built("container.c"));
    command
        .args(["sh", "-c", script])
        .arg(reprise_bin())
        .arg(built(fixture))
        .run()
}

/// Records the program that changes its user, and gives that outcome and `verify`'s.
fn as_other_user(arguments: &str) -> Option<[Outcome; 2]> {
    if !geteuid().is_root() {
        skip("only root can become another user");
        return None;
    }
    let sandbox = Sandbox::new();
    let run = |script: &str| contained(&sandbox, script, "other_user.c");
    let native = run(&format!(r#""$1" {arguments}"#));
    let recorded = run(&format!(r#""$0" record -- "$1" {arguments}"#));
    assert_prints(&native, &["child: 0"]);
    recorded.assert_success().assert_same_stdout(&native);
    let replayed = run(r#""$0" verify --output"#);
    replayed.assert_success();
    Some([recorded, replayed])
}

#[test]
fn a_child_that_becomes_another_user_is_recorded() {
    for arguments in ["real sh -c 'id -u | cat'", "effective"] {
        if let Some([recorded, replayed]) = as_other_user(arguments) {
            assert!(
                !recorded.stderr_text().contains("without being"),
                "{recorded}"
            );
            replayed.assert_same_stdout(&recorded);
        }
    }
}

#[test]
fn a_program_that_cannot_be_looked_into_runs_unrecorded() {
    // It outlasts the time after which its waiting parent would pass for deadlocked.
    if let Some([recorded, _]) = as_other_user("effective sleep 0.5") {
        assert_says(
            &recorded,
            0,
            &["sleep ran without being recorded", "SYS_PTRACE"],
        );
    }
}

#[test]
fn output_is_told_from_another_open_of_the_null_device() {
    let script = r#""$0" record -- sh -c 'exec 5>&1 >/dev/null; echo dropped; echo kept >&5
        exec 6>/dev/null; exec >&5; echo too; echo dropped >&6' >/dev/null && "$0" verify --output"#;
    let outcome = contained(&Sandbox::new(), script, "container.c");
    assert_eq!(outcome.assert_success().stdout_text(), "kept\ntoo\n");
}

#[test]
fn doctor_passes() {
    contained(&Sandbox::new(), r#""$0" doctor"#, "container.c").assert_success();
}

#[test]
fn a_hunt_keeps_a_failure_that_replays() {
    let sandbox = Sandbox::new();
    let run = |script| contained(&sandbox, script, "../../hunt/fixtures/counter.c");
    run(r#""$0" hunt -- "$1""#).assert_exit(1);
    run(r#""$0" verify && "$0" replay -x continue -x reverse-step"#).assert_success();
}
