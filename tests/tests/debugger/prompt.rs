//! The prompt itself: scripts, and bad input.

use reprise_tests::checks::{assert_prints, assert_says};
use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{Case, fixture};

#[test]
fn every_answer_says_where_the_replay_stands() {
    let case = Case::new("calls", Profile::Debug);
    let commands = ["until @leaf", "backtrace", "print nothing", "up", "locals"];
    let answers = case.run_failing(&commands);
    for (answer, command) in answers.iter().zip(&commands) {
        assert_eq!(answer["command"], case.expand(command));
        assert_eq!(answer["ok"], answer.get("error").is_none());
        assert_eq!(answer["moment"], answers[0]["moment"]);
        assert_eq!(answer["thread"], 1);
        assert_eq!(answer["function"], "calls::fibonacci");
        assert_eq!(answer["file"].as_str(), case.fixture.source().to_str());
    }
    let frames = answers[1]["frames"].as_array().unwrap().iter();
    let lines: Vec<_> = frames
        .filter(|it| it["user"] == true)
        .map(|it| &it["line"])
        .collect();
    let markers = ["leaf", "recurse", "recurse", "recurse", "recurse", "first"];
    assert_eq!(
        lines,
        markers
            .map(|marker| case.fixture.line(marker))
            .iter()
            .collect::<Vec<_>>()
    );
    assert_eq!(
        answers[4]["locals"],
        serde_json::json!([{"name": "n", "type": "u64", "value": "2"}])
    );
}

#[test]
fn piped_commands_run_and_list_the_source_as_it_was() {
    let sandbox = Sandbox::new();
    let source = sandbox.copy(fixture("calls").source());
    let trace = sandbox
        .record(Fixture::new(&source).build(Profile::Debug), &[])
        .trace;
    std::fs::write(source, "gone").unwrap();
    let script = "# a comment\nnext\n\nnext\nprint small\n\nlist spin\nquit\nprint never\n";
    let outcome = sandbox.reprise("replay").arg(trace).stdin(script).run();
    let shown = outcome.assert_success().stdout_text();
    assert!(shown.lines().any(|line| line == "5"), "{outcome}");
    assert!(shown.contains("for turn in 0..turns {"), "{outcome}");
    assert!(outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn a_blank_line_in_a_script_does_nothing() {
    let case = Case::new("calls", Profile::Debug);
    let replay = |script| {
        case.sandbox
            .reprise("replay")
            .arg(&case.trace)
            .stdin(script)
            .run()
    };
    replay("next\n\n \nwhen\n")
        .assert_success()
        .assert_same_stdout(&replay("next\nwhen\n"));
}

#[test]
fn the_machine_is_shown_as_the_program_sees_it() {
    let case = Case::new("calls", Profile::Debug);
    let answers = case.run(&[
        "until @third",
        "x/1gu &small",
        "x/i $pc",
        "disassemble",
        "events write",
    ]);
    assert!(answers[1]["text"].as_str().unwrap().ends_with(": 5"));
    let mut instructions = answers[3]["instructions"].as_array().unwrap().iter();
    let present = instructions
        .find(|it| it["address"] == answers[2]["address"])
        .unwrap();
    assert!(
        answers[2]["text"]
            .as_str()
            .unwrap()
            .ends_with(present["text"].as_str().unwrap())
    );
    let last_write = format!("write = {}", case.printed.len());
    assert_eq!(crate::texts(&answers[4]["hits"]).pop(), Some(&*last_write));
}

#[test]
fn a_process_is_chosen_by_its_number_or_its_id() {
    let case = Case::new("family", Profile::Debug);
    let child = case.ask(&["processes"])["processes"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    let enter = format!("process {}", child["process"]);
    case.check(&["break @say", &enter, "continue => say", "print turn == 2"]);
    let log = case.log(
        "@say",
        "{who} {turn}",
        &["--bare", "--pid", &child["pid"].to_string()],
    );
    assert_eq!(log.assert_success().stdout_text(), "child 2\n");
}

#[test]
fn a_shell_is_looked_through() {
    let (sandbox, fixture) = (Sandbox::new(), fixture("family"));
    let program = fixture.build(Profile::Debug);
    let stop = format!("break {}", fixture.location("say"));
    for script in ["exec \"$0\" 5", "\"$0\" 5; true"] {
        let trace = sandbox
            .record("sh", &["-c", script, program.to_str().unwrap()])
            .trace;
        let answers = sandbox.replay(&trace, &[&stop, "continue", "print turn"]);
        assert_eq!(answers[2]["value"], "5");
    }
}

#[test]
fn bad_commands_say_what_to_try_and_move_nothing() {
    let case = Case::new("calls", Profile::Debug);
    let bad = [
        ("contineu", "did you mean `continue`"),
        ("rev", "ambiguous"),
        ("next x", "expected a count"),
        ("break cals.rs:3", "calls.rs"),
        ("break fibonaci", "calls::fibonacci"),
        ("break calls.rs:9999", "try an earlier line"),
        ("break spin if trns > 1", "`turns`"),
        ("print smal", "`small`"),
        ("print", "needs more"),
        ("log spin", "expected a location and a format"),
        ("log spin \"{turns\"", "closing `}`"),
        ("goto soon", "not a moment"),
        ("goto 1.5.1", "no moment"),
        ("goto 9.5.1", "no process"),
        ("thread 9", "`threads`"),
        ("frame 999", "`backtrace`"),
        ("delete 4", "`info breakpoints`"),
        ("hit 1", "`log`"),
        ("x 0", "cannot read memory"),
        ("list calls.rs:4294967295", "has only"),
    ];
    let commands = [
        &["next 2"][..],
        &bad.map(|(command, _)| command),
        &["print small"],
    ]
    .concat();
    let answers = case.run_failing(&commands);
    for (answer, (_, hint)) in answers[1..].iter().zip(bad) {
        assert!(
            answer["error"].as_str().is_some_and(|it| it.contains(hint)),
            "{answer}"
        );
        assert_eq!(answer["moment"], answers[0]["moment"]);
    }
    assert_eq!(answers[commands.len() - 1]["value"], "5");
}

#[test]
fn bad_traces_and_binaries_say_what_to_try() {
    let case = Case::record(
        fixture("calls").flags(["-Cstrip=debuginfo"]),
        Profile::Release,
        &[],
    );
    assert_says(&case.log("@first", "here", &[]), 2, &["debug = true"]);
    let step = case.sandbox.try_replay(&case.trace, &["step"]);
    assert_prints(step.assert_exit(1), &["debug = true"]);

    let replay = case.sandbox.try_replay(case.fixture.source(), &["when"]);
    assert_says(&replay, 2, &["is not a trace"]);
}
