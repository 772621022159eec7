//! Failures that come of the panic of another thread.

use reprise_tests::Profile;
use serde_json::{Value, json};

use crate::{Case, fixture};

fn why(filter: &str, threads: u32) -> (Case, Value) {
    let arguments = format!("{filter} --test-threads={threads}");
    let case = Case::record(
        fixture("workers").flags(["--test"]),
        Profile::Debug,
        &arguments,
    );
    let answer = case.why(&[]);
    (case, answer)
}

#[test]
fn a_panic_that_left_others_waiting_comes_first_with_its_own_causes() {
    for test in ["a_reply", "a_barrier", "a_channel", "a_pointer"] {
        let (case, answer) = why(test, 1);
        assert_eq!(case.rank(&answer, "share"), Some(1), "{answer:#}");
        let step = &answer["steps"][1];
        assert_eq!(step["remark"], "panicked: attempt to divide by zero");
        assert_eq!(step["from"][0], json!(case.rank(&answer, "people")));
    }
}

#[test]
fn the_report_of_a_hang_has_the_panic_that_the_harness_held_back() {
    let (case, answer) = why("a_reply", 1);
    let said = format!(
        "workers.rs:{}\n  attempt to divide by zero",
        case.fixture.line("share")
    );
    assert!(
        case.recording.stderr_text().contains(&said),
        "{}",
        case.recording
    );
    assert!(
        answer["summary"]
            .as_str()
            .unwrap()
            .ends_with("thread 3 had panicked")
    );
}

#[test]
fn the_panic_of_another_test_is_not_blamed() {
    let (case, answer) = why("alone", 1);
    assert_eq!(case.rank(&answer, "share"), None, "{answer:#}");
    assert!(!case.recording.stderr_text().contains("panicked"));

    let (case, answer) = why("beside", 2);
    assert_eq!(case.rank(&answer, "share"), Some(0), "{answer:#}");
}
