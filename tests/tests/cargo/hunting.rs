//! `reprise test --until-failure`.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;
use reprise_tests::checks::{assert_no_temporary_file, assert_says, stored};
use reprise_tests::{Aim, Sandbox};

use crate::mishaps::assert_gave_up;
use crate::{failure_in, reprise};

#[test]
fn a_race_in_one_of_several_binaries_is_caught() {
    let sandbox = Sandbox::new();
    let list = sandbox.work_dir().join("list");
    // `own_harness` ignores the filter, never fails, and checks that it is run as cargo would.
    let line =
        "test --test own_harness --test faults two_tills --until-failure --seed 1 --runs 500";
    let outcome = reprise(&sandbox, line).arg("--trace-list").arg(&list).run();
    let pair = ["faults-two_tills-fail", "faults-two_tills-pass"];
    assert_says(
        &outcome,
        101,
        &["own_harness-two_tills", "a sale was lost", pair[0], pair[1]],
    );

    assert_eq!(stored(&sandbox), pair);
    assert_eq!(failure_in(&sandbox, pair[0]).0, "faults.rs");
    sandbox.verify(Path::new(pair[1])).assert_success();
    let paths = pair.map(|name| format!("{}/{name}.trace\n", sandbox.store().display()));
    assert_eq!(fs::read_to_string(list).unwrap(), paths.concat());
    assert_no_temporary_file(&sandbox);
}

#[test]
fn sound_tests_and_doctests_raise_no_alarm() {
    for (words, hunted) in [("--tests", "stock, own_harness"), ("--doc", "doctest")] {
        let sandbox = Sandbox::new();
        let outcome = reprise(&sandbox, &format!("test --runs 3 {words}")).run();
        assert_gave_up(&sandbox, &outcome, 0, &[&format!("hunting {hunted}\n")]);
    }
}

#[test]
fn what_always_fails_is_kept_alone() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "test --until-failure --test faults refund_twice").run();
    assert_says(&outcome, 101, &["refunded twice"]);
    let outcome = reprise(&sandbox, "run --until-failure one two").run();
    assert_says(&outcome, 2, &["till-fail"]);
    assert_eq!(stored(&sandbox), ["faults-refund_twice-fail", "till-fail"]);
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::new();
    let outcome = reprise(&sandbox, "test --until-failure -p stock no_such_test").run();
    assert_gave_up(&sandbox, &outcome, 2, &["the filter matches none"]);
}

#[test]
fn ctrl_c_ends_a_hunt() {
    let sandbox = Sandbox::new();
    let mut command = reprise(&sandbox, "test --time 600 -p stock --lib");
    let outcome = command
        .signal_on("hunting", Signal::SIGINT, Aim::Group)
        .run();
    assert_eq!(outcome.ending.status(), Some(130), "{outcome}");
    assert_eq!(stored(&sandbox), [""; 0]);
    assert_no_temporary_file(&sandbox);
}

#[test]
fn a_recheck_builds_and_runs_the_test_that_failed() {
    let sandbox = Sandbox::new();
    let line = "test --test own_harness --test faults two_tills --until-failure --seed 1";
    assert_says(&reprise(&sandbox, line).run(), 101, &["It fails if thread"]);
    let outcome = reprise(&sandbox, "recheck --json --time 60").run();
    assert_says(&outcome, 1, &["Finished", "has not changed"]);
    assert_eq!(outcome.json()[0]["cause"]["kind"], "order");
}
