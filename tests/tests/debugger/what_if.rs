//! `set` and `call` run the program differently, and leave the recording as it is.

use reprise_tests::Profile;

use crate::{Case, texts};

#[test]
fn a_changed_value_changes_what_follows_until_the_recording_is_rejoined() {
    let case = Case::new("choices", Profile::Debug);
    let what_if = [
        "set purse.0 = 507",
        "output",
        "continue",
        "reverse-step",
        "start",
        "print purse.0",
    ];
    let answers = case.run(
        &[
            &["until @spend"],
            &what_if[..],
            &["rejoin", "print purse.0", "output left"],
        ]
        .concat(),
    );
    assert_eq!(
        texts(&answers[2]["hits"]),
        ["left €   3.57 357 cents", "left €   1.32 132 cents"]
    );
    assert_eq!(answers[3]["fate"], "it exited with status 32");
    assert_eq!(answers[4]["line"], case.fixture.line("exit"));
    assert_eq!(answers[6]["value"], "507");
    for (index, answer) in answers.iter().enumerate() {
        assert_eq!(
            answer["what_if"] == true,
            (1..=6).contains(&index),
            "{answer}"
        );
    }
    assert_eq!(answers[7]["moment"], answers[0]["moment"]);
    assert_eq!(answers[8]["value"], "1000");
    assert_eq!(
        texts(&answers[9]["hits"]),
        case.printed.lines().collect::<Vec<_>>()
    );
}

#[test]
fn a_what_if_is_debugged_like_a_recording() {
    Case::new("choices", Profile::Debug).check(&[
        "until @spend",
        "set purse.0 = 200",
        "panic => dear",
        "print cents == 225",
        "origin purse.0",
        "print cents == 150",
        "undo",
        "undo",
        "undo => spend",
        "print purse.0 == 1000",
    ]);
}

#[test]
fn a_change_reaches_the_copies_that_the_code_works_from() {
    let case = Case::new("choices", Profile::Debug);
    let changes = [
        "set count = 4",
        "set ratio = 0.25",
        "set is_on = false",
        "set pair.1 = 9",
    ];
    for (start, expected) in [
        ("until @mix", "1.25 true 10 10 10"),
        ("until @mixing", "3.25 true 10 10 5"),
    ] {
        let answer = case.ask(&[&[start], &changes[..], &["output"]].concat());
        assert_eq!(texts(&answer["hits"])[0], expected);
    }
    let constant = case.ask(&["until @mixed", "set limit = 0"]);
    assert!(
        constant["notes"][0]
            .as_str()
            .unwrap()
            .contains("does not read")
    );
}

#[test]
fn a_call_leaves_no_trace() {
    let case = Case::new("choices", Profile::Debug);
    let commands = [
        "until @spend",
        "call spend(&mut purse, 1)",
        "call spend(&mut purse, 5000)",
        "call purse",
    ];
    let answers = case.run_failing(&commands);
    assert_eq!(answers[1]["value"], "999");
    assert_eq!(answers[1]["output"], "left €   9.99 999 cents\n");
    assert!(
        answers[2]["error"].as_str().unwrap().contains("too dear"),
        "{}",
        answers[2]
    );
    assert_eq!(answers[3]["value"], "1000 cents");
    assert!(
        answers
            .iter()
            .all(|it| it["moment"] == answers[0]["moment"])
    );
}

#[test]
fn a_log_runs_a_types_own_display() {
    let case = Case::new("choices", Profile::Debug);
    let log = case.log("@left", "left {purse:>7} {purse.0} cents", &["--bare"]);
    assert_eq!(log.assert_success().stdout_text(), case.printed);

    let without = Case::new("values", Profile::Debug);
    let [plain, debug] = ["{order}", "{order:?}"].map(|it| without.log("@ship", it, &[]));
    plain.assert_success().assert_same_stdout(&debug);
}

#[test]
fn a_large_result_is_read_where_the_call_has_put_it() {
    let case = Case::new("large_result", Profile::Release);
    let answer = case.ask(&["until @print", "call squares(2)"]);
    assert_eq!(answer["value"], "[2, 4, 8, 16]");
}
