//! The ways that a value can take to a failure, and the inputs at which they begin.

use reprise_tests::checks::items;
use serde_json::json;

use crate::Case;

#[test]
fn a_value_is_followed_within_a_process() {
    for route in ["channel", "await", "text", "growth", "unwinding", "signal"] {
        let case = Case::new("routes", route);
        case.assert_slice(&case.why(&[]), &["fault"], &[]);
    }
}

#[test]
fn a_value_is_followed_through_a_pipe_and_a_fork() {
    for route in ["pipe", "fork"] {
        let case = Case::new("routes", route);
        let answer = case.why(&[]);
        case.assert_slice(&answer, &["fault"], &[]);
        let is_pipe = |step: &serde_json::Value| step["input"]["name"] == "a pipe";
        assert!(items(&answer["steps"]).iter().any(is_pipe), "{answer:#}");
    }
}

#[test]
fn a_value_is_followed_through_a_file_or_a_socket_to_the_write_of_its_bytes() {
    for (route, present, absent) in [
        ("saved", &["fault", "opens", "writes"][..], "other_line"),
        ("redirected", &["fault"], "first_line"),
        ("socket", &["fault"], "other_client"),
        ("overwritten", &[], "fault"),
    ] {
        let case = Case::new("routes", route);
        let answer = case.why(&[]);
        case.assert_slice(&answer, present, &[absent]);
        assert_eq!(answer["steps"][0]["count"], 1, "{answer:#}");
    }
}

#[test]
fn an_input_names_its_source_and_its_offset() {
    for (route, name, offset) in [
        ("file", "numbers", 7),
        ("variable", "$NUMBER", 2),
        ("xyz", "argument 1", 1),
    ] {
        let answer = Case::new("routes", route).why(&[]);
        let first = items(&answer["steps"])
            .iter()
            .find(|it| it["kind"] == "input");
        let source = first.map(|it| &it["input"]);
        assert_eq!(
            source,
            Some(&json!({"name": name, "offset": offset})),
            "{answer:#}"
        );
    }
}

#[test]
fn a_long_stretch_with_no_bearing_is_passed_over_and_nothing_is_lost() {
    let case = Case::new("routes", "long");
    case.assert_slice(&case.why(&[]), &["fault"], &["noise"]);
}

#[test]
fn a_long_loop_keeps_its_start_and_its_rare_round_and_has_a_caveat() {
    let case = Case::new("routes", "loop");
    let answer = case.why(&[]);
    for marker in ["fault", "round", "rare"] {
        case.step(&answer, marker);
    }
    assert_eq!(
        (&answer["complete"], &answer["caveats"][0]["kind"]),
        (&json!(false), &json!("limit"))
    );
}
