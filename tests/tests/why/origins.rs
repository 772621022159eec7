//! `origin`, `history` and `watch`, where a value is converted, written in pieces or moved.

use reprise_tests::checks::items;
use serde_json::Value;

use crate::Case;

#[test]
fn an_origin_is_followed_through_each_question_mark() {
    let case = Case::new("origins", "");
    let expected = [
        ("nested", "short"),
        ("nested.0", "short"),
        ("texted", "text"),
        ("texted.0", "text"),
        ("coded", "code"),
        ("coded.0", "code"),
        ("coded.0.0", "code"),
        ("absent", "nothing"),
        ("boxed", "io"),
        ("boxed.0", "io"),
        ("found", "user"),
        ("adapted", "user"),
        ("parity", "parity"),
    ];
    let follow = expected.map(|(it, _)| format!("origin --follow {it}"));
    let commands = follow.iter().flat_map(|it| [it, "undo"]);
    let answers = case.replay(&Vec::from_iter(["until @end"].into_iter().chain(commands)));
    for (answer, (_, marker)) in answers[1..].iter().step_by(2).zip(expected) {
        assert_eq!(answer["line"], case.fixture.line(marker), "{answer}");
        assert_eq!(answer["caveats"], Value::Null);
    }
    let path = items(&answers[5]["path"]);
    assert!(
        path.iter()
            .any(|it| it["line"] == case.fixture.line("widen")),
        "{path:?}"
    );
}

#[test]
fn a_half_written_string_is_never_shown() {
    let case = Case::new("origins", "");
    let answers = case.replay(&[
        "until @end",
        "origin word",
        "reverse-until @whole",
        "watch word",
        "continue",
        "continue",
    ]);
    for answer in [&answers[1], &answers[4]] {
        assert_eq!(
            [&answer["old"], &answer["new"]],
            [r#""hello world""#, r#""world""#]
        );
        assert_eq!(answer["line"], case.fixture.line("cut"));
    }
    assert_ne!(answers[5]["stop"], "watch");
}

#[test]
fn what_was_in_a_variables_memory_before_its_first_value_is_not_shown() {
    let answer = Case::new("origins", "")
        .replay(&["until @end", "origin parity"])
        .remove(1);
    assert_eq!([&answer["old"], &answer["new"]], ["<uninitialized>", "1"]);
}

#[test]
fn a_history_goes_on_across_reallocations_in_both_directions() {
    let case = Case::new("origins", "");
    for place in ["until @end", "break @push if n == 4"] {
        let go = if place.starts_with("break") {
            "continue"
        } else {
            "when"
        };
        let answer = case.replay(&[place, go, "history tens[2]"]).remove(2);
        let values = items(&answer["hits"])
            .iter()
            .map(|it| (it["text"].clone(), it["line"].clone()));
        let expected = [("30", "push"), ("31", "bump")];
        let expected = expected.map(|(text, at)| (text.into(), case.fixture.line(at).into()));
        assert_eq!(Vec::from_iter(values), expected, "{answer}");
    }
}

#[test]
fn what_was_in_a_block_before_its_first_value_is_not_shown() {
    let fresh = [
        "pushed[4]",
        "listed[3]",
        "collected[5]",
        "boxed[2]",
        "*shared",
        "queue[2]",
        "hashed[1]",
        "sorted[1]",
    ];
    let held = [
        ("zeros[3]", "0"),
        ("changed[3]", "4"),
        ("changed[2]", "3"),
        ("*nested", "[]"),
    ];
    let fresh = fresh.map(|it| (it, "<uninitialized>"));
    let expected = [&fresh[..], &held].concat();
    let origins = Vec::from_iter(expected.iter().map(|(it, _)| format!("origin {it}")));
    let commands = origins.iter().flat_map(|it| [it, "undo"]);
    let commands = Vec::from_iter(["until @end"].into_iter().chain(commands));
    let answers = Case::new("slots", "").replay(&commands);
    for (answer, (_, old)) in answers[1..].iter().step_by(2).zip(expected) {
        assert_eq!(answer["old"], old, "{answer}");
    }
}
