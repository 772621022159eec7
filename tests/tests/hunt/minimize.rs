//! `reprise minimize schedule`.

use std::fs;
use std::path::Path;

use reprise_tests::checks::{assert_prints, assert_says};
use reprise_tests::{Outcome, Profile, Sandbox};
use serde_json::{Value, json};

use crate::{assert_caught, quirk, quirks, races, verdict};

fn minimize(sandbox: &Sandbox, options: &[&str], trace: impl AsRef<Path>) -> Outcome {
    let mut command = sandbox.reprise("minimize");
    command
        .arg("schedule")
        .args(options)
        .arg(trace.as_ref())
        .run()
}

/// The answer for the failure that a hunt has found.
pub fn answer(sandbox: &Sandbox, found: &Value) -> Value {
    let outcome = minimize(sandbox, &["--json"], found["fail"].as_str().unwrap());
    outcome.assert_success().json().remove(0)
}

/// The innermost line of a side of the race that is in a file with this name.
fn line(side: &Value, file: &str) -> Value {
    let mut frames = side["frames"].as_array().unwrap().iter();
    let is_in = |frame: &&Value| frame["file"].as_str().is_some_and(|it| it.ends_with(file));
    frames
        .find(is_in)
        .map_or(Value::Null, |frame| frame["line"].clone())
}

#[test]
fn a_lost_update_is_a_load_before_a_store() {
    let sandbox = Sandbox::new();
    let answer = answer(
        &sandbox,
        &quirk(&sandbox, "--strategy random --seed 2", "lost_update"),
    );
    assert_caught(&sandbox, &answer);
    assert_eq!(
        json!([answer["preemptions"], answer["fewest"]]),
        json!([1, true])
    );
    let [first, second] = [0, 1].map(|side| &answer["race"][side]);
    assert_ne!(first["thread"], second["thread"]);
    for (side, marker) in [(first, "load"), (second, "store")] {
        assert_eq!(
            json!([line(side, "quirks.rs"), side["variable"]]),
            json!([quirks().line(marker), "COUNT"])
        );
        let goto = format!("goto {}", side["moment"].as_str().unwrap());
        let there = sandbox.replay(answer["fail"].as_str().unwrap().as_ref(), &[goto]);
        assert_eq!(there[0]["thread"], side["thread"]);
    }
}

#[test]
fn a_lock_inside_the_library_is_named_by_its_symbol() {
    let sandbox = Sandbox::new();
    let answer = answer(&sandbox, &quirk(&sandbox, "--seed 1", "environment"));
    let race = answer["race"].to_string();
    assert!(
        race.contains("::ENV_LOCK") && race.contains("read-locks"),
        "{race}"
    );
}

#[test]
fn two_preemptions_stay_two() {
    let sandbox = Sandbox::new();
    let found = verdict(
        &sandbox,
        "--seed 1",
        races(Profile::Debug),
        "two_preemptions",
    );
    let answer = answer(&sandbox, &found);
    assert_eq!(
        json!([answer["preemptions"], answer["fewest"]]),
        json!([2, true])
    );
}

#[test]
fn a_trace_without_its_schedule_is_hunted_afresh() {
    let (sandbox, program) = (Sandbox::new(), races(Profile::Debug));
    let record = |seed: u32| {
        sandbox.record_with(&["--seed", &seed.to_string()], |it| {
            it.arg(program).arg("account")
        })
    };
    let failing = (0..200)
        .map(record)
        .find(|it| it.outcome.ending.status() != Some(0));
    let outcome = minimize(&sandbox, &[], failing.unwrap().trace);
    let phrases = ["0 preemptions", "account.lock()", "`account`"];
    assert_prints(outcome.assert_success(), &phrases);
}

#[test]
fn what_cannot_be_minimized_is_told() {
    let sandbox = Sandbox::new();
    let passing = sandbox.record("true", &[]);
    assert_says(
        &minimize(&sandbox, &[], passing.trace),
        2,
        &["has not failed"],
    );

    let program = sandbox.copy(Path::new("/bin/test"));
    let failing = sandbox.record(&program, &["-e", "flag"]);
    sandbox.write("flag", "");
    assert_says(
        &minimize(&sandbox, &["--time", "0.5"], &failing.trace),
        1,
        &["failed in the same way"],
    );
    fs::remove_file(program).unwrap();
    assert_says(&minimize(&sandbox, &[], failing.trace), 2, &["is gone"]);
}
