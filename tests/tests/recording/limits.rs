//! Under a resource limit, a command works or says what to raise. The program sees the limit as it is.

use std::fs;
use std::path::Path;

use reprise_tests::checks::{assert_says, stored};
use reprise_tests::{Outcome, Sandbox, reprise_bin};

/// Runs a script, with `reprise` for `$0`.
fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    sandbox
        .command("sh")
        .args(["-c", script])
        .arg(reprise_bin())
        .run()
}

#[track_caller]
fn assert_works_or_advises(option: &str, values: &[u64]) {
    let sandbox = Sandbox::new();
    shell(&sandbox, r#""$0" record -o whole -- sh -c 'echo a | cat'"#).assert_success();
    let mut refusals = 0;
    for value in values {
        for (command, failure) in [
            ("record -- sh -c 'echo a | cat'", 125),
            ("verify ./whole", 2),
            ("replay ./whole -x continue", 2),
            ("hunt --runs 3 -- sh -c :", 2),
        ] {
            let outcome = shell(
                &sandbox,
                &format!(r#"ulimit {option} {value}; exec "$0" {command}"#),
            );
            if outcome.ending.status() != Some(0) {
                // The prompt has a status of its own for a command that fails.
                let is_at_prompt =
                    command.starts_with("replay") && outcome.ending.status() == Some(1);
                let status = if is_at_prompt { 1 } else { failure };
                assert_says(&outcome, status, &["error:", &format!("ulimit {option}")]);
                refusals += 1;
            }
        }
    }
    assert!(refusals > 0, "no limit was low enough");
    for name in stored(&sandbox) {
        sandbox.verify(Path::new(&name)).assert_success();
    }
    let folder = sandbox.work_dir().canonicalize().unwrap();
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    assert!(!processes.any(|it| fs::read_link(it.path().join("cwd")).is_ok_and(|it| it == folder)));
}

#[test]
fn a_limit_on_file_size() {
    assert_works_or_advises("-f", &[0, 1, 100, 3000, 100_000]);
}

#[test]
fn a_limit_on_address_space() {
    assert_works_or_advises("-v", &[100_000, 300_000, 450_000, 600_000, 900_000]);
}

#[test]
fn a_limit_on_descriptors() {
    assert_works_or_advises("-n", &[4, 6, 8, 11, 20]);
}

#[test]
fn a_trace_that_outgrows_the_limit_is_kept_up_to_there() {
    let sandbox = Sandbox::new();
    let script =
        r#"ulimit -f 16000; "$0" record sh -c 'echo early; sleep 1; cat /dev/urandom >/dev/null'"#;
    assert_says(
        &shell(&sandbox, script),
        125,
        &["ulimit -f", "the trace is incomplete"],
    );
    let replay = sandbox.verify(Path::new("sh-1"));
    assert_eq!(replay.assert_success().stdout, b"early\n");
}

#[test]
fn the_program_has_the_limits_and_ignored_signals_that_it_would_natively() {
    let sandbox = Sandbox::new();
    let program = "sh -c 'cat /proc/self/limits; grep SigIgn /proc/self/status'";
    for setup in ["ulimit -f 100000; ulimit -Sn 100", "trap '' PIPE XFSZ ABRT"] {
        let [native, recorded] = ["", r#""$0" record"#]
            .map(|recorder| shell(&sandbox, &format!("{setup}; exec {recorder} {program}")));
        recorded.assert_success().assert_same_stdout(&native);
    }
}

#[test]
fn a_child_with_no_room_for_the_engine_runs_unrecorded() {
    let script = r#""$0" record sh -c '(ulimit -v 100000; exec /bin/echo ran); echo $?'"#;
    let outcome = shell(&Sandbox::new(), script);
    assert_says(
        &outcome,
        0,
        &["/bin/echo ran without being recorded", "ulimit -v"],
    );
    assert_eq!(outcome.stdout, b"ran\n0\n");
}
