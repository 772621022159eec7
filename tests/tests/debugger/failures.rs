//! `panic` finds what made the run fail, among panics that did not.

use reprise_tests::checks::{assert_says, items};
use reprise_tests::{Fixture, Profile, cargo};

use crate::{Case, fixture};

#[track_caller]
fn assert_finds_the_fatal_panic(case: &Case) {
    let answers = case.run(&["panic", "print code"]);
    assert_eq!(
        answers[0]["line"],
        case.fixture.line("fatal"),
        "{}",
        answers[0]
    );
    assert_eq!(answers[0]["message"], "fatal 7");
    assert_eq!(answers[1]["value"], "7");
}

#[test]
fn echoes_and_caught_panics_are_passed_over() {
    for how in [
        "main", "join", "scope", "resume", "verdict", "abort", "child",
    ] {
        assert_finds_the_fatal_panic(&Case::record(fixture("failures"), Profile::Debug, &[how]));
    }
}

#[test]
fn tests_that_should_panic_are_passed_over() {
    let tests = fixture("failures").flags(["--test"]);
    for threads in ["--test-threads=1", "--test-threads=3"] {
        let arguments = [threads, "--skip", "more"];
        assert_finds_the_fatal_panic(&Case::record(tests.clone(), Profile::Debug, &arguments));
    }
}

#[test]
fn each_failed_test_can_be_gone_to() {
    let tests = fixture("failures").flags(["--test"]);
    let case = Case::record(tests.clone(), Profile::Debug, &["--test-threads=1"]);
    let answer = case.ask(&["panic"]);
    let names = answer["tests"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(names.map(|it| &it["test"])),
        [
            "b_test_that_fails",
            "more::panics_too",
            "more::returns_an_error"
        ]
    );
    assert_eq!(answer["test"], "b_test_that_fails");
    case.check(&[
        "panic panics_too => fatal",
        "print code == 8",
        "panic 3 => error",
        "panic that_fails => fatal",
        "print code == 7",
    ]);
    Case::record(tests, Profile::Debug, &["error", "should"]).check(&["panic => error"]);
}

#[test]
fn other_failures_are_found_in_the_users_code() {
    for (how, kind) in [
        ("fault", "signal"),
        ("exit", "exit"),
        ("hook", "exit"),
        ("deadlock", "deadlock"),
    ] {
        let case = Case::record(fixture("failures"), Profile::Debug, &[how]);
        let answer = case.ask(&["panic"]);
        assert_eq!(answer["line"], case.fixture.line(how), "{answer}");
        assert_eq!(answer["failure"], kind);
    }
}

#[test]
fn a_deadlock_shows_its_cycle_and_where_each_lock_was_taken() {
    for (how, marker, cycle) in [
        ("deadlock", "held", &[3, 4][..]),
        ("upgrade", "reading", &[1]),
    ] {
        let case = Case::record(fixture("failures"), Profile::Debug, &[how]);
        let answer = case.ask(&["panic"]);
        assert_eq!(answer["cycle"], serde_json::json!(cycle), "{answer}");
        let waits = items(&answer["waits"]);
        assert!(waits.len() >= cycle.len(), "{answer}");
        for (wait, holder) in waits.iter().zip(cycle.iter().rev()) {
            let holders = wait["holders"].as_array().unwrap();
            assert_eq!(holders.len(), 1, "{answer}");
            assert_eq!(holders[0]["thread"], *holder);
            assert_eq!(holders[0]["line"], case.fixture.line(marker));
        }
    }
}

#[test]
fn the_harness_is_not_the_users_code() {
    let tests = fixture("failures").flags(["--test"]);
    let case = Case::record(tests, Profile::Debug, &["--ignored", "--test-threads=1"]);
    case.check(&["panic => twice", "start", "next 2 => twice"]);
}

#[test]
fn a_run_that_passed_has_no_failure() {
    let case = Case::record(fixture("failures"), Profile::Debug, &["pass"]);
    let answers = case.run_failing(&["panic"]);
    assert!(
        answers[0]["error"]
            .as_str()
            .unwrap()
            .starts_with("nothing failed")
    );
}

#[test]
fn a_message_survives_lto_with_panic_abort() {
    let aborting = fixture("aborts").flags(["-Clto", "-Cpanic=abort"]);
    let case = Case::record(aborting, Profile::Release, &[]);
    let answer = case.ask(&["panic"]);
    assert_eq!(answer["line"], case.fixture.line("fatal"), "{answer}");
    assert_eq!(answer["message"], "too few: 1");
}

#[test]
fn a_deadlock_through_a_join_is_a_cycle() {
    let case = Case::record(fixture("failures"), Profile::Debug, &["joined"]);
    assert_eq!(case.ask(&["panic"])["cycle"], serde_json::json!([1, 3]));
    let binary = case.fixture.build(Profile::Debug);
    let outcome = case.sandbox.record(binary, &["joined"]).outcome;
    assert_says(&outcome, 124, &["thread 1 waits for thread 3 to end"]);
}

#[test]
#[ignore = "builds libtest-mimic and proptest"]
fn trials_and_properties_fail_where_their_assertions_do() {
    let folder = "tests/debugger/fixtures/harnesses";
    let source = Fixture::new(format!("{folder}/src/main.rs"));
    for threads in ["--test-threads=1", "--test-threads=3"] {
        let binary = cargo::built(folder, Profile::Debug);
        let case = Case::of(binary, source.clone(), &[threads]);
        assert_eq!(items(&case.ask(&["panic"])["tests"]).len(), 5);
        case.check(&[
            "panic 700.txt => assert",
            "print n == 700",
            "panic 600.txt => assert",
            "print n == 600",
            "panic refused => refuse",
            "panic panics => assert",
            "print n == 500",
            "panic returns => prop_assert",
            "print n == 500",
        ]);
    }
}
