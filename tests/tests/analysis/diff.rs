//! `reprise diff`.

use reprise_tests::checks::{assert_says, items};
use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::{Value, json};

use crate::{Pair, change, of_kind, quirks, text};

#[test]
fn addresses_ids_times_and_hash_seeds_are_no_differences() {
    let (pair, at) = (
        Pair::of_quirks(["noisy", "noisy"]),
        quirks().location("noisy"),
    );
    let objects = pair.diff(
        &["--state", &at, "--at", &at, "{address:?} {pid} {now:?}"],
        0,
    );
    let hit = of_kind(&objects, "hit")[0];
    assert_ne!(hit["pass"]["text"], hit["fail"]["text"]);
    assert_eq!(of_kind(&objects, "state")[0]["variables"], json!([]));
    assert!(pair.run("diff", &[]).stdout_text().starts_with("same:"));
}

#[test]
fn prints_are_aligned_by_iteration_and_findings_have_their_moments() {
    let pair = Pair::of_quirks(["skip-odd 2122", "skip-odd 2212"]);
    let objects = pair.diff(&["--at", &quirks().location("even"), "{index}"], 1);
    let row = |hit: &&Value| json!([hit["pass"]["text"], hit["fail"]["text"]]);
    let rows: Vec<_> = of_kind(&objects, "hit").iter().map(row).collect();
    assert_eq!(
        json!(rows),
        json!([["0", "0"], ["2", null], [null, "1"], ["3", "3"]])
    );

    let branch = of_kind(&objects, "branch")[0];
    assert_eq!(branch["line"], quirks().line("odd"));
    assert_eq!(change(&branch["values"][0]), "digit: 49 -> 50");
    for (trace, side) in pair.traces.iter().zip(["pass", "fail"]) {
        let there = format!("goto {}", text(&branch["moments"][side]));
        let answers = pair.sandbox.replay(trace, &[&there, "print digit"]);
        assert_eq!(answers[1]["value"], branch["values"][0][side]);
    }
}

#[test]
fn a_line_that_only_hands_a_value_to_a_thread_is_no_part_of_a_race() {
    let objects = Pair::of_quirks(["clerks 1", "clerks 2"]).diff(&[], 1);
    let swap = of_kind(&objects, "order")[0];
    assert_eq!(swap["first"]["line"], quirks().line("book"), "{swap}");
    assert_eq!(swap["second"]["line"], quirks().line("look"), "{swap}");
}

#[test]
fn calls_that_a_library_makes_are_the_iterations_of_its_caller() {
    let objects = Pair::of_quirks(["collect abc", "collect ab"]).diff(&[], 1);
    assert_eq!(
        of_kind(&objects, "branch")[0]["line"],
        quirks().line("collect")
    );
}

#[test]
fn a_branch_is_found_in_a_loop_too_long_to_keep() {
    let objects = Pair::of_quirks(["marathon 1150000", "marathon 1100000"]).diff(&[], 1);
    let branch = of_kind(&objects, "branch")[0];
    assert_eq!(branch["line"], quirks().line("lap"));
    assert!(
        items(&branch["values"])
            .iter()
            .any(|it| change(it) == "lap: 1100000 -> 1100000"),
        "{branch}"
    );
}

#[test]
fn variables_and_files_are_inputs_but_temporary_folders_are_not() {
    let (sandbox, program) = (Sandbox::new(), quirks().build(Profile::Debug));
    let traces = ["1", "2"].map(|run| {
        let folder = sandbox.root().join(format!("tmp/{run}"));
        std::fs::create_dir(&folder).unwrap();
        sandbox.write(
            "settings",
            format!("cache = {}\nsize = {run}\n", folder.display()),
        );
        let recording = sandbox.record_with(&[], |it| {
            it.arg(&program)
                .arg("settings")
                .env("LIMIT", run)
                .env("UNREAD", run)
                .env("TMPDIR", &folder)
        });
        recording.trace
    });
    let objects = Pair { sandbox, traces }.diff(&[], 1);
    let input = |it: &&Value| json!([it["subject"], it["pass"], it["fail"]]);
    assert_eq!(
        of_kind(&objects, "input")
            .iter()
            .map(input)
            .collect::<Vec<_>>(),
        [
            json!(["$LIMIT", "\"1\"", "\"2\""]),
            json!(["line 2 of settings", "\"size = 1\"", "\"size = 2\""])
        ]
    );
}

#[test]
fn a_variable_may_differ_only_at_a_later_read() {
    let objects = Pair::of_quirks(["meddle xa", "meddle aa"]).diff(&[], 1);
    let input = of_kind(&objects, "input")[1];
    assert_eq!(
        json!([input["subject"], input["pass"], input["fail"]]),
        json!(["$LEVEL", null, "\"debug\""])
    );
}

#[test]
fn stretches_compare_the_retries_of_one_run() {
    let sandbox = Sandbox::new();
    let trace = sandbox
        .record(quirks().build(Profile::Debug), &["retries"])
        .trace;
    let [starts, ends] = ["attempt", "retry"].map(|marker| {
        sandbox
            .log(&trace, &quirks().location(marker), "", &["--json"])
            .json()
    });
    let stretch = |from: &Value, to: &Value| {
        format!(
            "{}@{}..{}",
            trace.display(),
            text(&from["moment"]),
            to["moment"].as_str().unwrap_or_default()
        )
        .into()
    };
    let [first, second] = [0, 1].map(|index| stretch(&starts[index], &ends[index + 1]));
    let mut pair = Pair {
        traces: [first, second],
        sandbox,
    };
    pair.diff(&[], 0);
    let objects = pair.diff(&["--state", "attempt"], 1);
    assert_eq!(
        change(&of_kind(&objects, "state")[0]["variables"][0]),
        "budget: 1 -> 2"
    );

    pair.traces[0] = stretch(&starts[2], &Value::Null);
    let objects = pair.diff(&[], 1);
    let branch = of_kind(&objects, "branch")[0];
    assert_eq!(branch["line"], quirks().line("afford"));
    assert_eq!(change(&branch["values"][0]), "budget: 5 -> 2");

    pair.traces[0] = stretch(&starts[2], &starts[1]);
    assert_says(&pair.run("diff", &[]), 2, &["must go forward"]);
}

#[test]
fn what_cannot_be_compared_is_said_plainly() {
    let mut pair = Pair::of_quirks(["skip-odd 2", "skip-odd 1"]);
    let even = quirks().location("even");
    let only = format!("only the passing run reaches {even}");
    assert_says(&pair.run("diff", &["--state", &even]), 2, &[&only]);
    assert_says(&pair.run("diff", &["--at", &even, "{index}"]), 1, &[&only]);
    assert_says(
        &pair.run("diff", &["--state", "attempt"]),
        2,
        &["neither run reaches"],
    );
    assert_says(&pair.run("diff", &["--at", &even, "{indx}"]), 2, &["index"]);

    let other = Fixture::new("../examples/middle/src/main.rs").build(Profile::Debug);
    pair.traces[1] = pair.sandbox.record(other, &["2", "1", "3"]).trace;
    for subcommand in ["diff", "explain"] {
        assert_says(
            &pair.run(subcommand, &[]),
            2,
            &["different binaries", "one build"],
        );
    }
}

/// What the inputs are that differ.
fn subjects(lines: [&str; 2]) -> Vec<String> {
    let objects = Pair::of_quirks(lines).diff(&[], 1);
    let inputs = of_kind(&objects, "input");
    inputs
        .iter()
        .map(|it| text(&it["subject"]).into())
        .collect()
}

#[test]
fn what_a_program_sends_itself_is_no_input() {
    assert_eq!(subjects(["echo one", "echo two"]), ["the arguments"]);
}

#[test]
fn a_short_write_and_a_signal_are_inputs() {
    let found = subjects(["disrupted a", "disrupted abcdef"]);
    assert_eq!(found, ["the arguments", "a write", "SIGUSR1"]);
}
