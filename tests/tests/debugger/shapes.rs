//! Each answer of `replay --json` keeps the fields that were released, with their types.

use std::collections::BTreeMap;

use reprise_tests::{Fixture, Profile, cargo};
use serde_json::Value;

use crate::{Case, fixture};

const SNAPSHOT: &str = include_str!("shapes.txt");
const IN_EVERY_ANSWER: &str =
    "command:string ok:bool moment:string thread:number function:string file:string line:number";

/// Adds the path and the type of each leaf of `value`. An empty list counts as holding a null.
fn describe(value: &Value, path: String, leaves: &mut BTreeMap<String, &str>) {
    let kind = match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            let each = |(name, field)| describe(field, format!("{path}{dot}{name}"), leaves);
            return fields.iter().for_each(each);
        }
        Value::Array(items) if items.is_empty() => {
            return describe(&Value::Null, path + "[]", leaves);
        }
        Value::Array(items) => {
            return (items.iter()).for_each(|it| describe(it, format!("{path}[]"), leaves));
        }
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    let known = leaves.entry(path).or_insert(kind);
    if *known == "null" {
        *known = kind;
    }
}

#[track_caller]
fn assert_shapes(heading: &str, case: &Case) {
    let lines = SNAPSHOT.lines().skip_while(|line| *line != heading).skip(1);
    let lines = lines.map_while(|line| line.split_once(" =>"));
    let (commands, shapes): (Vec<_>, Vec<_>) = lines.map(|(it, to)| (case.expand(it), to)).unzip();
    let answers = case.sandbox.try_replay(&case.trace, &commands).json();
    assert!(!answers.is_empty() && answers.len() == commands.len());
    for (answer, shape) in answers.iter().zip(shapes) {
        let mut leaves = BTreeMap::new();
        describe(answer, String::new(), &mut leaves);
        for field in shape.split_whitespace().chain(IN_EVERY_ANSWER.split(' ')) {
            let (path, kind) = field.split_once(':').unwrap();
            // Only a place or a register can be unknown.
            let may_be_null =
                path.starts_with("registers.") || ["function", "file", "line"].contains(&path);
            let fits =
                |found: &&str| *found == kind || kind == "null" || may_be_null && *found == "null";
            assert!(leaves.get(path).is_some_and(fits), "{field}: {answer}");
        }
    }
}

#[test]
fn the_answers_about_a_program_keep_their_fields() {
    let ledger = Fixture::new("tests/editors/fixtures/ledger.rs");
    assert_shapes("[ledger]", &Case::record(ledger, Profile::Debug, &["fail"]));
}

#[test]
fn the_answers_about_failures_keep_their_fields() {
    let deadlock = Case::record(fixture("failures"), Profile::Debug, &["deadlock"]);
    assert_shapes("[deadlock]", &deadlock);
    let tests = fixture("failures").flags(["--test"]);
    let tests = Case::record(tests, Profile::Debug, &["--test-threads=1"]);
    assert_shapes("[tests]", &tests);
}

#[test]
fn the_list_of_tasks_keeps_its_fields() {
    let source = Fixture::new("tests/debugger/fixtures/waiting/src/main.rs");
    let program = cargo::built("tests/debugger/fixtures/waiting", Profile::Debug);
    assert_shapes("[tasks]", &Case::of(program, source, &["single"]));
}
