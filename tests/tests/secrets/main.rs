//! A trace holds only the environment values that its run used, and names those that look secret.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use reprise_tests::checks::{assert_says, info, items, stored};
use reprise_tests::secrets::{TOKEN, assert_withheld, has_piece_of_token, with_token};
use reprise_tests::{Aim, Fixture, Profile, Recording, Sandbox};
use reprise_trace::Trace;
use serde_json::json;

fn fixture() -> Fixture {
    Fixture::new("tests/secrets/environment.rs")
}

fn record(sandbox: &Sandbox, options: &[&str], profile: Profile, mode: &str) -> Recording {
    let program = fixture().build(profile);
    sandbox.record_with(options, |command| {
        with_token(command).arg(program).arg(mode)
    })
}

fn printed(sandbox: &Sandbox, trace: &Path, marker: &str, format: &str) -> String {
    let hits = sandbox.log(trace, &fixture().location(marker), format, &["--json"]);
    hits.json()[0]["text"].as_str().unwrap().into()
}

#[track_caller]
fn assert_named(sandbox: &Sandbox, recording: &Recording) {
    assert_says(&recording.outcome, 0, &["holds the value of UPLOAD_TOKEN"]);
    let info = info(sandbox, &recording.trace);
    assert_eq!(info["secrets"], json!(["UPLOAD_TOKEN"]));
    assert!(!items(&info["withheld"]).contains(&json!("UPLOAD_TOKEN")));
    assert!(items(&info["withheld"]).contains(&json!("UPLOAD_NOTE")));
    sandbox.assert_replays(recording);
}

#[test]
fn a_value_that_is_only_copied_is_withheld() {
    let sandbox = Sandbox::new();
    #[rustfmt::skip]
    let modes = [
        "nothing", "walk", "hand_down", "hand_down_more", "read_proc", "signal_and_fork", "replace",
    ];
    for profile in [Profile::Debug, Profile::Release] {
        for mode in modes {
            let recording = record(&sandbox, &[], profile, mode);
            recording.outcome.assert_success();
            assert_withheld(&sandbox, &recording.trace);
            let kept = Trace::open(&recording.trace)
                .unwrap()
                .header()
                .environment
                .clone();
            assert!(kept.contains(&("REGION".into(), "eu".into())), "{mode}");
        }
    }
}

#[test]
fn a_value_that_is_used_stays_and_is_named() {
    let sandbox = Sandbox::new();
    for mode in ["look_up", "send", "send_encoded", "branch"] {
        assert_named(&sandbox, &record(&sandbox, &[], Profile::Debug, mode));
    }
}

#[test]
fn a_number_that_is_computed_from_a_value_is_the_true_one() {
    let sandbox = Sandbox::new();
    let recording = record(&sandbox, &[], Profile::Debug, "sum");
    assert_named(&sandbox, &recording);
    let sum: u32 = TOKEN.bytes().map(u32::from).sum();
    assert_eq!(
        printed(&sandbox, &recording.trace, "summed", "{sum}"),
        sum.to_string()
    );
}

#[test]
fn a_secret_that_gets_in_by_another_way_is_named() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let recording = sandbox.record_with(&[], |it| {
        with_token(it).arg(program).args(["nothing", TOKEN])
    });
    assert_named(&sandbox, &recording);
}

#[test]
fn a_stand_in_is_shown_as_one() {
    let sandbox = Sandbox::new();
    let trace = record(&sandbox, &[], Profile::Debug, "walk").trace;
    assert_eq!(
        printed(&sandbox, &trace, "walked", "{ours:?}"),
        r#"[("UPLOAD_NOTE", <withheld>), ("UPLOAD_TOKEN", <withheld>)]"#
    );
    assert_eq!(printed(&sandbox, &trace, "ended", "{region}"), "eu");
    assert_says(
        &sandbox.try_replay(&trace, &["when"]),
        0,
        &["<withheld>", "--keep-env"],
    );
}

#[test]
fn lookups_and_plain_children_need_no_second_pass() {
    let sandbox = Sandbox::new();
    for mode in ["look_up", "hand_down"] {
        let trace = Trace::open(&record(&sandbox, &[], Profile::Debug, mode).trace).unwrap();
        assert!(trace.environment().walks().is_empty(), "{mode}");
    }
}

#[test]
fn the_program_sees_its_true_environment() {
    let sandbox = Sandbox::new();
    let recording = record(&sandbox, &[], Profile::Debug, "print_proc");
    let seen = recording.outcome.stdout_text();
    assert!(seen.contains(&format!("UPLOAD_TOKEN={TOKEN}\0")), "{seen}");
    sandbox.assert_replays(&recording);
}

#[test]
fn a_shell_hands_values_down_without_using_them() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    for shell in ["sh", "bash"] {
        let script = r#""$0" walk | cat; echo "$REGION""#;
        let recording = sandbox.record_with(&[], |it| {
            with_token(it).args([shell, "-c", script]).arg(&program)
        });
        assert_eq!(recording.outcome.assert_success().stdout_text(), "eu\n");
        assert_withheld(&sandbox, &recording.trace);
    }
}

/// They are checked in parallel.
#[test]
fn a_value_stays_if_any_one_of_many_programs_uses_it() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let script = r#"for mode in walk walk send walk walk; do "$0" $mode; done"#;
    let recording = sandbox.record_with(&[], |it| {
        with_token(it).args(["sh", "-c", script]).arg(&program)
    });
    assert_named(&sandbox, &recording);
}

/// The C library scans the last argument with vectors, which reach into the first variable.
#[test]
fn the_first_value_does_not_steer_code_that_scans_the_arguments() {
    let sandbox = Sandbox::new();
    for len in 0..32 {
        let mut command = sandbox.command("env");
        let (trace, name) = (
            sandbox.root().join("run.trace"),
            format!("./{}", "n".repeat(len + 1)),
        );
        std::os::unix::fs::symlink("/bin/true", sandbox.work_dir().join(&name)).unwrap();
        command.args([
            "-i",
            &format!("A={}", "/".repeat(64)),
            "B=1",
            "C=1",
            "REPRISE_CACHE_DIR=/dev/null",
        ]);
        command
            .arg(reprise_tests::reprise_bin())
            .args(["record", "-o"])
            .arg(&trace)
            .arg(name);
        command.run().assert_success();
        sandbox.verify(&trace).assert_success();
    }
}

#[test]
fn keep_env_stores_every_value() {
    let sandbox = Sandbox::new();
    let recording = record(&sandbox, &["--keep-env"], Profile::Debug, "walk");
    assert_says(&recording.outcome, 0, &["UPLOAD_TOKEN"]);
    assert_eq!(info(&sandbox, &recording.trace)["withheld"], json!([]));
    assert!(has_piece_of_token(&recording.trace));
    assert!(printed(&sandbox, &recording.trace, "walked", "{ours:?}").contains(TOKEN));
}

#[test]
fn a_recorder_that_is_killed_leaves_no_value_behind() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let recording = sandbox.record_with(&[], |command| {
        with_token(command).arg(program).arg("walk_and_wait");
        command.signal_on("round 100", Signal::SIGKILL, Aim::Process)
    });
    assert_withheld(&sandbox, &recording.trace);
}

#[test]
fn a_hunt_and_its_minimized_schedule_withhold_too() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let mut hunt = sandbox.reprise("hunt");
    with_token(&mut hunt)
        .args(["--seed", "1", "--"])
        .arg(&program)
        .arg("race");
    hunt.run().assert_exit(1);
    // The region comes from the trace, and the token from here.
    let mut minimize = sandbox.reprise("minimize");
    with_token(&mut minimize)
        .env("REGION", "us")
        .args(["schedule", "environment-fail"]);
    minimize.run().assert_success();
    assert_eq!(stored(&sandbox).len(), 4);
    let path = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().path();
    let traces: Vec<PathBuf> = fs::read_dir(sandbox.store()).unwrap().map(path).collect();
    traces
        .iter()
        .for_each(|trace| assert_withheld(&sandbox, trace));

    let mut hunt = sandbox.reprise("hunt");
    with_token(&mut hunt)
        .args(["--keep-env", "--"])
        .arg(program)
        .arg("race");
    assert_says(&hunt.run(), 1, &["holds the value", "UPLOAD_TOKEN"]);
}

#[test]
fn a_what_if_ends_where_it_reads_a_withheld_value() {
    let sandbox = Sandbox::new();
    let recording = record(&sandbox, &[], Profile::Debug, "maybe");
    let until = format!("until {}", fixture().location("maybe"));
    let commands = [&until, "set is_wanted[0] = true", "continue"];
    assert_eq!(
        sandbox.replay(&recording.trace, &commands)[2]["fate"],
        "it read the withheld value of UPLOAD_TOKEN, which the recording cannot answer"
    );
}

#[test]
fn a_number_that_lives_between_two_calls_is_the_true_one() {
    let (sandbox, mut hasher) = (Sandbox::new(), DefaultHasher::new());
    hasher.write(TOKEN.as_bytes());
    let first = TOKEN.as_bytes()[0];
    for (mode, marker, format, expected) in [
        ("derive", "hashed", "{hash}", hasher.finish()),
        ("first", "first", "{first}", first.into()),
        ("fold", "folded", "{folded[0]}", first.reverse_bits().into()),
    ] {
        let recording = record(&sandbox, &[], Profile::Debug, mode);
        assert_named(&sandbox, &recording);
        let shown = printed(&sandbox, &recording.trace, marker, format);
        assert_eq!(shown, expected.to_string());
    }
}

#[test]
fn only_an_answer_that_may_come_from_a_stand_in_has_a_caveat() {
    let sandbox = Sandbox::new();
    let trace = record(&sandbox, &[], Profile::Debug, "count").trace;
    assert_withheld(&sandbox, &trace);
    let until = format!("until {}", fixture().location("counted"));
    #[rustfmt::skip]
    let commands = [&until, "print len", "print token[0]", "when", "set len = 1", "next"];
    let answers = sandbox.replay(&trace, &commands);
    assert_eq!(answers[1]["value"], TOKEN.len().to_string());
    let is_doubtful = |it: &serde_json::Value| it["caveats"][0]["kind"] == "withheld";
    let doubts: Vec<_> = answers.iter().map(is_doubtful).collect();
    assert_eq!(doubts, [false, false, true, false, true, true]);
}

#[test]
fn a_call_ends_where_it_reads_a_withheld_value() {
    let sandbox = Sandbox::new();
    let trace = record(&sandbox, &[], Profile::Debug, "maybe").trace;
    let until = format!("until {}", fixture().location("maybe"));
    let outcome = sandbox.try_replay(&trace, &[&until, "call token_len()"]);
    let said = outcome.stdout_text().to_string() + &outcome.stderr_text();
    assert!(said.contains("withheld value of UPLOAD_TOKEN"), "{outcome}");
}

#[test]
fn a_trace_that_goes_to_a_pipe_keeps_what_it_needs() {
    let (sandbox, program) = (Sandbox::new(), fixture().build(Profile::Debug));
    let script = r#"mkfifo pipe; cat pipe >copy & "$0" record -o pipe "$1" branch && wait $!"#;
    let mut shell = sandbox.command("sh");
    with_token(&mut shell).args(["-c", script]);
    let outcome = shell.arg(reprise_tests::reprise_bin()).arg(program).run();
    assert_says(&outcome, 0, &["holds the value of UPLOAD_TOKEN"]);
    sandbox.verify(Path::new("./copy")).assert_success();
}
