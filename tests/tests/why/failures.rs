//! What `why` starts from, what it says of each step, and the runs in which there is nothing to slice.

use reprise_tests::checks::{assert_says, items};
use reprise_tests::{Outcome, Profile};
use serde_json::{Value, json};

use crate::{Case, fixture};

fn has_caveat(answer: &Value, kind: &str) -> bool {
    (answer["caveats"].as_array().into_iter().flatten()).any(|it| it["kind"] == kind)
}

#[track_caller]
fn assert_prints(outcome: &Outcome, status: i32, texts: &[&str]) {
    let printed = outcome.assert_exit(status).stdout_text();
    assert!(texts.iter().all(|it| printed.contains(it)), "{outcome}");
}

#[test]
fn each_kind_of_failure_leads_to_its_operands() {
    for (kind, lines) in [
        ("unwrap", &["none", "skip"][..]),
        ("expect", &["relay", "refusal", "long"]),
        ("returned", &["relay", "refusal", "long"]),
        ("index", &["index", "length", "limit"]),
        ("missing", &["path"]),
        ("overflow", &["level"]),
        ("fault", &["offset"]),
        ("status", &["status"]),
        ("field", &["small", "even"]),
    ] {
        let case = Case::new("failures", kind);
        case.assert_slice(&case.why(&[]), lines, &["unrelated"]);
    }
}

#[test]
fn steps_have_kinds_values_and_sources_and_name_the_write_that_was_skipped() {
    let case = Case::new("failures", "skipped");
    let answer = case.why(&[]);
    case.assert_slice(&answer, &[], &["skipped", "unrelated"]);
    assert_eq!(case.rank(&answer, "skipped_check"), Some(0));
    for (marker, kind, variable, value) in [
        ("fee", "constant", "fee", "5"),
        ("test", "branch", "is_heavy", "false"),
        ("heavy", "value", "is_heavy", "false"),
    ] {
        let step = case.step(&answer, marker);
        let found = [
            &step["kind"],
            &step["variable"],
            &step["value"],
            &step["function"],
        ];
        assert_eq!(found, [kind, variable, value, "failures::shipping"]);
    }
    let test = case.step(&answer, "test");
    let skipped = format!("skips line {}", case.fixture.line("skipped"));
    assert!(
        test["remark"].as_str().unwrap().contains(&skipped),
        "{test}"
    );
    assert!(items(&test["from"]).contains(&json!(case.rank(&answer, "heavy"))));
    assert_prints(
        &case.run(&[]),
        0,
        &["left: 5", "weight was 20", "let mut fee = 5;"],
    );
}

#[test]
fn the_part_of_a_large_value_that_differs_comes_first() {
    let case = Case::new("failures", "large");
    let answer = case.why(&[]);
    let rank = |marker| case.rank(&answer, marker).expect(marker);
    assert!(
        ["id", "note", "cheap"]
            .into_iter()
            .all(|it| rank("dear") < rank(it)),
        "{answer:#}"
    );
}

#[test]
fn a_loop_is_folded_but_for_the_round_that_is_unlike_the_others() {
    let case = Case::new("failures", "round");
    let answer = case.why(&[]);
    assert_eq!(case.step(&answer, "hours")["count"], 364);
    let odd = case.step(&answer, "leap");
    assert_eq!((&odd["count"], &odd["value"]), (&json!(1), &json!("false")));
    let answers = case.replay(&[
        &format!("goto {}", odd["moment"].as_str().unwrap()),
        "print day",
    ]);
    assert_eq!(answers[1]["value"], "59");
}

#[test]
fn lines_that_only_the_failing_test_runs_come_first() {
    let case = Case::record(
        fixture("harness").flags(["--test"]),
        Profile::Debug,
        "--test-threads=1",
    );
    let answer = case.why(&["--test", "a_member_pays_less"]);
    assert!(case.rank(&answer, "fault").unwrap() < case.rank(&answer, "shared").unwrap());
    case.assert_slice(
        &case.why(&["--test", "an_error"]),
        &["error", "shared"],
        &["fault"],
    );
}

#[test]
fn a_test_that_should_have_panicked_is_explained_from_its_last_statement() {
    let case = Case::record(
        fixture("harness").flags(["--test"]),
        Profile::Debug,
        "nothing_is_free",
    );
    case.assert_slice(&case.why(&[]), &["due", "fault"], &[]);
}

#[test]
fn hit_goes_to_a_step_and_why_opens_it() {
    let case = Case::new("failures", "skipped");
    let number = case.rank(&case.why(&[]), "test").unwrap() + 1;
    let answers = case.replay(&[
        "why",
        &format!("hit {number}"),
        "why fee",
        "why",
        &format!("why {number}"),
    ]);
    assert_eq!(answers[1]["line"], case.fixture.line("test"));
    case.assert_slice(&answers[2], &["fee"], &["heavy"]);
    case.assert_slice(&answers[4], &["test", "heavy"], &["fee"]);
    assert_eq!(
        case.why(&["--step", &number.to_string()])["steps"],
        answers[4]["steps"]
    );
}

#[test]
fn a_limit_that_hides_steps_is_a_caveat() {
    let answer = Case::new("failures", "skipped").why(&["--limit", "2"]);
    assert_eq!(items(&answer["steps"]).len(), 2);
    assert!(
        answer["complete"] == false && has_caveat(&answer, "limit"),
        "{answer}"
    );
    assert_eq!(answer["steps"][0]["from"], json!([1]));
}

#[test]
fn a_run_that_passed_says_so_and_still_explains_a_value() {
    let case = Case::new("failures", "passed");
    assert_prints(&case.run(&[]), 1, &["nothing failed"]);
    assert_eq!(
        case.run(&["--json"]).assert_exit(1).json()[0]["steps"],
        json!([])
    );
    let answer = case.why(&["--at", "@passed", "--of", "fee"]);
    case.assert_slice(
        &answer,
        &["skipped", "test", "heavy"],
        &["fee", "unrelated"],
    );
    assert_eq!(answer["steps"][0]["value"], "15");
    case.assert_slice(
        &case.why(&["--at", "@skipped"]),
        &["test", "heavy"],
        &["unrelated"],
    );
    assert_says(&case.run(&["--at", "@level"]), 2, &["never ran"]);
    assert_says(
        &case.run(&["--at", "@passed", "--of", "fees"]),
        2,
        &["`fee`"],
    );
}

#[test]
fn a_deadlock_lists_who_waits_and_who_holds() {
    let case = Case::new("failures", "deadlock");
    let answer = case.why(&[]);
    assert!(
        answer["summary"]
            .as_str()
            .unwrap()
            .contains("wait for each other"),
        "{answer}"
    );
    for (waiter, holder) in [
        ("wants_first", "took_first"),
        ("wants_second", "took_second"),
    ] {
        assert_eq!(
            case.step(&answer, waiter)["from"],
            json!([case.rank(&answer, holder)])
        );
    }
}

#[test]
fn a_stripped_binary_gets_its_failure_and_what_to_change() {
    let stripped = fixture("failures").flags(["-Cstrip=symbols"]);
    let case = Case::record(stripped, Profile::Debug, "skipped");
    assert_says(&case.run(&[]), 2, &["no debug info", "debug = true"]);
}

#[test]
fn an_optimised_build_has_a_caveat() {
    let case = Case::record(fixture("failures"), Profile::Release, "index");
    let answer = case.why(&[]);
    case.step(&answer, "index");
    assert!(has_caveat(&answer, "optimised"), "{answer}");
}

#[test]
fn a_step_never_shows_the_variable_that_its_own_has_shadowed() {
    let case = Case::new("failures", "shadowed");
    let answer = case.why(&[]);
    let value = &case.step(&answer, "shadowed")["value"];
    assert!(value.is_null() || value == "2", "{value}");
}

#[test]
fn a_stack_overflow_is_called_that() {
    let case = Case::new("failures", "endless");
    let answer = case.why(&[]);
    assert_eq!(answer["summary"], "the stack of thread 1 overflowed");
    case.step(&answer, "recursion");
}
