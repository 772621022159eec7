//! `record`, for programs that start.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use reprise_tests::{Outcome, Profile, Sandbox, reprise_bin, rustc};
use serde_json::{Value, json};

use crate::{assert_no_process_left, assert_says, built, fixture, info, reprise, stored};

fn held(info: &Value, kind: &str) -> Vec<String> {
    let files = info["files"].as_array().unwrap().iter();
    let files = files.filter(|file| file["kind"] == kind);
    files.map(|f| f["path"].as_str().unwrap().into()).collect()
}

/// Compiles a copy of `greet.rs` in the sandbox, where a test may change it.
fn compile_greet(sandbox: &Sandbox, flags: &[&str]) {
    let source = sandbox.copy(fixture("greet.rs").source());
    let mut rustc = sandbox.command(rustc());
    rustc.arg("-g").args(flags).arg(source);
    rustc.run().assert_success();
}

fn record_on_terminal(sandbox: &Sandbox, keys: &str) -> Outcome {
    let mut typist = sandbox.command(built("typist.c"));
    typist.arg(keys).arg(reprise_bin());
    typist.args(["record", "--"]).arg(built("greet.rs")).run()
}

#[test]
fn the_program_keeps_its_input_and_output() {
    let sandbox = Sandbox::new();
    let greet = built("greet.rs");
    let outcome = sandbox.reprise("record").arg(greet).stdin("you\n").run();
    assert_says(&outcome, 0, &["from ", "`reprise replay greet-1`"]);
    assert_eq!(outcome.stdout, b"terminal: false; name?\nhello, you\n");
    assert_no_process_left(&sandbox);
}

#[test]
fn the_program_keeps_its_terminal() {
    let sandbox = Sandbox::new();
    let outcome = record_on_terminal(&sandbox, "you\n");
    let screen = outcome.assert_success().stdout_text();
    let expected = "terminal: true; name?";
    assert!(
        screen.contains(expected) && screen.contains("hello, you"),
        "{outcome}"
    );
    reprise(&sandbox, "verify").assert_success();
}

#[test]
fn arguments_and_environment_arrive_untouched() {
    let sandbox = Sandbox::new();
    let script = r#"printf '%s|' "$0" "$@"; env"#;
    let words = ["-c", script, "--timeout", "--", "", "-o", "a b"];
    let native = sandbox.command("sh").args(words).run();
    let recorded = sandbox.reprise("record").arg("sh").args(words).run();
    recorded.assert_success().assert_same_stdout(&native);
}

#[test]
fn the_status_is_the_programs() {
    let sandbox = Sandbox::new();
    for (script, status, ending) in [
        ("exit 0", 0, json!({"kind": "exit", "status": 0})),
        ("exit 255", 255, json!({"kind": "exit", "status": 255})),
        ("exec false", 1, json!({"kind": "exit", "status": 1})),
        (
            "kill -USR1 $$",
            138,
            json!({"kind": "signal", "signal": 10}),
        ),
        ("kill -KILL $$", 137, json!({"kind": "signal", "signal": 9})),
    ] {
        let recording = sandbox.record("sh", &["-c", script]);
        recording.outcome.assert_exit(status);
        assert_eq!(info(&sandbox, &recording.trace)["ending"], ending);
        sandbox.assert_replays(&recording);
    }
}

#[test]
fn ctrl_c_leaves_a_complete_trace() {
    let sandbox = Sandbox::new();
    record_on_terminal(&sandbox, "\x03").assert_exit(130);
    let ending = &info(&sandbox, Path::new("greet-1"))["ending"];
    assert_eq!(ending["signal"], 2, "{ending}");
    reprise(&sandbox, "verify").assert_success();
    assert_no_process_left(&sandbox);
}

#[test]
fn sigterm_leaves_a_complete_trace() {
    // To the recorder alone, and to its whole group, as nextest sends it.
    for target in ["$PPID", "-$PPID"] {
        for rest in ["wait", "while :; do :; done"] {
            let sandbox = Sandbox::new();
            let script = format!("sleep 1000 & echo before; kill -TERM {target}; {rest}");
            let recording = sandbox.record("sh", &["-c", &script]);
            recording.outcome.assert_exit(143);
            assert_eq!(info(&sandbox, &recording.trace)["ending"]["signal"], 15);
            assert_eq!(sandbox.assert_replays(&recording).stdout, b"before\n");
            assert_no_process_left(&sandbox);
        }
    }
}

#[test]
fn a_program_that_ignores_sigterm_is_stopped_all_the_same() {
    let sandbox = Sandbox::new();
    let script = "trap '' TERM; kill -TERM $PPID; sleep 1000";
    let recording = sandbox.record("sh", &["-c", script]);
    assert_says(&recording.outcome, 143, &["interrupted by SIGTERM"]);
    sandbox.assert_replays(&recording);
    assert_no_process_left(&sandbox);
}

#[test]
fn a_child_that_outlives_the_program_is_ended() {
    let sandbox = Sandbox::new();
    let recording = sandbox.record("sh", &["-c", "sleep 1000 & exit 3"]);
    recording.outcome.assert_exit(3);
    let child = &info(&sandbox, &recording.trace)["processes"][1];
    assert_eq!(child["ending"]["kind"], "outlived");
    sandbox.assert_replays(&recording);
    assert_no_process_left(&sandbox);
}

#[test]
fn a_killed_recorder_takes_the_program_with_it() {
    let sandbox = Sandbox::new();
    let script = "sleep 1000 & kill -KILL $PPID; wait";
    let outcome = sandbox.record("sh", &["-c", script]).outcome;
    // A survivor would hold the output open, and that counts as a hang.
    assert_eq!(outcome.ending.status(), Some(137), "{outcome}");
}

#[test]
fn keep_failed_drops_only_a_run_that_passed() {
    let sandbox = Sandbox::new();
    reprise(&sandbox, "record --keep failed -- true").assert_success();
    reprise(&sandbox, "record --keep failed -- false").assert_exit(1);
    reprise(&sandbox, "record --keep all -- true").assert_success();
    assert_eq!(stored(&sandbox), ["false-1", "true-1"]);
}

#[test]
fn an_old_file_is_replaced_only_by_a_trace_that_is_kept() {
    let sandbox = Sandbox::new();
    let out = sandbox.write("out", "old");
    reprise(&sandbox, "record -o out --keep failed -- true").assert_success();
    assert_eq!(fs::read(&out).unwrap(), b"old");
    reprise(&sandbox, "record -o out --keep failed -- false").assert_exit(1);
    assert_eq!(info(&sandbox, &out)["command"], json!(["false"]));
    assert_eq!(fs::read_dir(sandbox.work_dir()).unwrap().count(), 1);
}

#[test]
fn the_seed_is_told_and_stored() {
    let sandbox = Sandbox::new();
    let seed_of = |options| {
        let recording = sandbox.record_with(options, |command| command.arg("true"));
        let seed = info(&sandbox, &recording.trace)["seed"].as_u64();
        let told = seed.map_or(String::new(), |seed| format!("--seed {seed}"));
        assert_says(&recording.outcome, 0, &[&told]);
        seed
    };
    assert_eq!(seed_of(&[]), None);
    assert_eq!(seed_of(&["--seed", "7"]), Some(7));
    assert_ne!(seed_of(&["--chaos"]), seed_of(&["--chaos"]));
}

#[test]
fn the_users_sources_are_stored_even_for_a_child() {
    let sandbox = Sandbox::new();
    let greet = fixture("greet.rs");
    let binary = greet.build(Profile::Debug);
    let recording = sandbox.record("env", &[binary.to_str().unwrap()]);
    let sources = held(&info(&sandbox, &recording.trace), "source");
    assert_eq!(sources, [greet.source().to_str().unwrap()]);
    assert!(!recording.outcome.stderr_text().contains("no debug info"));
}

#[test]
fn split_debug_info_is_stored() {
    for (split, extension) in [("packed", ".dwp"), ("unpacked", ".dwo")] {
        let sandbox = Sandbox::new();
        compile_greet(&sandbox, &[&format!("-Csplit-debuginfo={split}")]);
        let info = info(&sandbox, &sandbox.record("./greet", &[]).trace);
        let files = held(&info, "debuginfo");
        assert!(files.iter().any(|file| file.ends_with(extension)), "{info}");
        assert_eq!(held(&info, "source").len(), 1, "{info}");
    }
}

#[test]
fn a_source_that_changed_after_the_build_is_pointed_out() {
    let sandbox = Sandbox::new();
    compile_greet(&sandbox, &[]);
    let fresh = sandbox.record("./greet", &[]).outcome;
    assert!(!fresh.stderr_text().contains("warning"), "{fresh}");

    let source = File::open(sandbox.work_dir().join("greet.rs")).unwrap();
    let later = SystemTime::now() + Duration::from_secs(5);
    source.set_modified(later).unwrap();
    let stale = sandbox.record("./greet", &[]).outcome;
    assert_says(&stale, 0, &["greet.rs is newer than the program"]);
}

#[test]
fn a_program_without_debug_info_is_recorded_with_a_hint() {
    let sandbox = Sandbox::new();
    // The first still has the standard library's.
    for flag in ["-Cstrip=none", "-Cstrip=symbols"] {
        let greet = fixture("greet.rs").flags(["-Cdebuginfo=0", flag]);
        let recording = sandbox.record(greet.build(Profile::Debug), &[]);
        assert_says(&recording.outcome, 0, &["has no debug info", "help: build"]);
        sandbox.assert_replays(&recording);
    }
}

#[test]
fn a_refused_call_is_named_unless_every_program_tries_it() {
    let outcome = Sandbox::new()
        .record(built("asks_for_io_uring.c"), &[])
        .outcome;
    assert_says(&outcome, 0, &["warning: io_uring_setup cannot be recorded"]);
    assert_eq!(outcome.stdout, b"absent\n");
    assert_eq!(
        outcome.stderr_text().matches("cannot be recorded").count(),
        1
    );
}
