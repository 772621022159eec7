//! Hunting a binary that has the standard test harness.

use std::path::PathBuf;

use reprise_tests::checks::{assert_says, stored};
use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{hunt, verdict};

fn tests() -> PathBuf {
    let fixture = Fixture::new("tests/hunt/fixtures/harness.rs");
    fixture.flags(["--test"]).build(Profile::Debug)
}

#[test]
fn no_test_to_run_is_an_error() {
    let sandbox = Sandbox::new();
    for (options, arguments, phrase) in [
        ("", "absent", "no test ran"),
        ("--jobs 2", "left_out --quiet", "no test ran"),
        ("", "--list", "runs no test"),
    ] {
        assert_says(
            &hunt(&sandbox, options, tests(), arguments).run(),
            2,
            &[phrase],
        );
    }
    let mut script = hunt(&sandbox, "", "sh", "-c");
    assert_says(
        &script.arg("$0 absent").arg(tests()).run(),
        2,
        &["no test ran"],
    );
    assert_eq!(stored(&sandbox), [""; 0]);
}

#[test]
fn what_the_harness_varies_is_the_same_output() {
    for option in ["", "--nocapture", "--show-output", "--quiet"] {
        let options = "--seed 1 --runs 25 --same-output";
        let found = verdict(
            &Sandbox::new(),
            options,
            tests(),
            &format!("steady left_out {option}"),
        );
        assert_eq!(found["failed"], false, "{option}: {found}");
    }
}

#[test]
fn what_a_test_varies_is_not() {
    for option in ["--nocapture", "--show-output"] {
        let options = "--seed 1 --runs 200 --same-output";
        let found = verdict(&Sandbox::new(), options, tests(), option);
        assert_eq!(found["kind"], "output", "{option}: {found}");
    }
}

/// The harness takes some before the runs part, and they decide how its heap is laid out.
#[test]
fn a_seed_gives_the_same_random_bytes_from_the_start() {
    let drawn = || {
        let sandbox = Sandbox::new();
        let options = "--seed 1 --runs 200 --same-output";
        let found = verdict(&sandbox, options, tests(), "--nocapture");
        let mut dump = sandbox.reprise("dump");
        let events = dump.args(["events", found["fail"].as_str().unwrap()]).run();
        let lines = Vec::from_iter(events.stdout_text().lines().map(String::from));
        let calls = lines
            .windows(2)
            .filter(|it| it[0].contains(" getrandom = "));
        Vec::from_iter(calls.filter_map(|it| Some(it[1].split_once("bytes: ")?.1.to_owned())))
    };
    let first = drawn();
    assert!(!first.is_empty());
    assert_eq!(first, drawn());
}
