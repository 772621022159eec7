//! `calls`, and the value of `finish`: which return belongs to which call.

use reprise_tests::Profile;
use reprise_tests::checks::items;
use serde_json::{Value, json};

use crate::{Case, texts};

#[track_caller]
fn assert_lists(case: &Case, command: &str, expected: &[&str]) {
    let answer = case.ask(&[command]);
    assert_eq!(texts(&answer["hits"]), expected);
    assert_eq!(answer["caveats"], Value::Null);
}

#[test]
fn each_call_has_its_own_result() {
    for profile in Profile::ALL {
        let case = Case::new("results", profile);
        let depths = [
            "depth(n: 2) -> [0, 1, 2]",
            "depth(n: 1) -> [0, 1]",
            "depth(n: 0) -> [0]",
        ];
        assert_lists(&case, "calls depth", &depths);
        assert_lists(&case, "calls depth if n == 1", &depths[1..2]);
        let forwarded = [
            "forward(n: 1) -> 20",
            "forward(n: 0) never returned",
            "forward(n: 2) -> 30",
        ];
        assert_lists(&case, "calls forward", &forwarded);

        let answer = case.ask(&["calls square"]);
        let calls = items(&answer["hits"]);
        assert_eq!(calls.len(), 3000);
        for call in calls {
            let n: u64 = call["arguments"][0]["value"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap();
            assert_eq!(call["value"], format!("{:?}", (n, n * n)), "{call}");
            assert_eq!(call["thread"], 2 + n / 1000);
        }
    }
}

#[test]
fn the_result_of_an_async_fn_is_the_output_of_its_future() {
    let case = Case::new("results", Profile::Debug);
    let expected = [
        r#"slow(id: 1, polls: 3) -> "done 1""#,
        r#"slow(id: 2, polls: 2) -> "done 2""#,
        "slow(id: 3, polls: 2) never returned",
        r#"slow(id: 4, polls: 1) -> "done 4""#,
    ];
    assert_lists(&case, "calls slow", &expected);
    assert_eq!(
        case.ask(&["calls slow", "hit 1", "finish"])["value"],
        r#""done 1""#
    );
    assert_eq!(
        case.ask(&["calls slow", "hit 3", "finish"])["value"],
        Value::Null
    );
}

#[test]
fn arguments_are_named_as_in_the_source() {
    let case = Case::new("results", Profile::Debug);
    let expected = r#"area(_: (1.5, 2.0), type: "ab") -> 6.0"#;
    assert_lists(&case, "calls area", &[expected]);
}

#[test]
fn finish_gives_the_result_of_the_frame_that_it_leaves() {
    let case = Case::new("results", Profile::Debug);
    for (moves, value) in [
        (&["finish"][..], json!("[0]")),
        (&["finish 2"], json!("[0, 1]")),
        (&["up 2", "finish"], json!("[0, 1, 2]")),
        (&["up", "reverse-finish"], json!("[0, 1]")),
        (&["set n = 7", "finish"], json!("[7]")),
        (&["until @assert", "finish"], json!("20")),
        (&["until @assert", "until @assert", "finish"], Value::Null),
        (
            &["until @assert", "until @assert", "reverse-finish"],
            Value::Null,
        ),
    ] {
        let answer = case.ask(&[&["until @push"], moves].concat());
        assert_eq!(answer.get("value"), Some(&value), "{moves:?}: {answer}");
    }
}

#[test]
fn an_inlined_call_has_no_result_and_says_so() {
    let case = Case::new("results", Profile::Debug);
    let answers = case.run(&["calls inlined", "hit 1", "finish"]);
    assert_eq!(answers[0]["hits"][0]["arguments"][0]["value"], "4");
    for (answer, call) in [
        (&answers[0], &answers[0]["hits"][0]),
        (&answers[2], &answers[2]),
    ] {
        assert_eq!(call["value"], "<unknown result of an inlined call>");
        assert_eq!(answer["caveats"][0]["kind"], "lost");
    }
}

#[test]
fn calls_says_what_is_wrong_with_its_arguments() {
    let case = Case::new("results", Profile::Debug);
    let cases = [
        ("calls", "FUNCTION"),
        ("calls depht", "results::depth"),
        ("calls depth if m > 1", "`m`"),
        ("calls results.rs:12", "function"),
    ];
    for (answer, (_, part)) in case.run_failing(&cases.map(|it| it.0)).iter().zip(cases) {
        assert!(answer["error"].as_str().unwrap().contains(part), "{answer}");
    }
}
