//! The JSON of the shell commands keeps the fields and types that `shapes.txt` lists. It may gain more.

use std::collections::BTreeSet;

use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::Value;

/// Adds a line `PATH: TYPE` for each value within `value`.
fn describe(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "fraction",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            (items.iter()).for_each(|item| describe(&format!("{path}[]"), item, lines));
            "array"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                describe(&format!("{path}.{name}"), field, lines);
            }
            return;
        }
    };
    lines.insert(format!("{path}: {kind}"));
}

/// Runs each `reprise` command line, and checks its output against the lines that begin with `name`.
#[track_caller]
fn assert_shape(sandbox: &Sandbox, name: &str, commands: &[&str]) {
    let mut found = BTreeSet::new();
    for command in commands {
        for object in crate::reprise(sandbox, command).json() {
            // Each kind of finding has fields of its own.
            let kind = object["kind"].as_str().filter(|_| name == "diff");
            let root = kind.map_or(name.into(), |kind| format!("{name}.{kind}"));
            describe(&root, &object, &mut found);
        }
    }
    let pinned = include_str!("shapes.txt").lines();
    let pinned: Vec<_> = (pinned.filter(|it| it.split('.').next() == Some(name))).collect();
    let lost: Vec<_> = pinned.iter().filter(|it| !found.contains(**it)).collect();
    assert!(
        !pinned.is_empty() && lost.is_empty(),
        "{name} has lost {lost:#?}, and has\n{}",
        Vec::from_iter(found).join("\n")
    );
}

/// A sandbox in which a fixture of another suite is `./program`.
fn sandbox_with(fixture: Fixture) -> Sandbox {
    let sandbox = Sandbox::new();
    let link = sandbox.work_dir().join("program");
    std::os::unix::fs::symlink(fixture.build(Profile::Debug), link).unwrap();
    sandbox
}

#[test]
fn of_one_trace() {
    let sandbox = sandbox_with(Fixture::new("tests/analysis/fixtures/quirks.rs"));
    crate::reprise(&sandbox, "record --seed 1 ./program meddle x").assert_success();
    crate::reprise(&sandbox, "record ./program crash xx");
    crate::reprise(&sandbox, "record ./program settings").assert_exit(101);
    std::fs::write(sandbox.store().join("damaged.trace"), "no trace").unwrap();
    assert_shape(&sandbox, "ls", &["ls --json"]);
    assert_shape(
        &sandbox,
        "info",
        &["info program-1 --json", "info program-2 --json"],
    );
    assert_shape(
        &sandbox,
        "inputs",
        &["inputs program-1 --json", "inputs program-3 --all --json"],
    );
    assert_shape(
        &sandbox,
        "log",
        &["log program-1 meddle {word} --backtrace --json"],
    );
    assert_shape(&sandbox, "doctor", &["doctor --json"]);
}

#[test]
fn of_two_traces() {
    let sandbox = sandbox_with(Fixture::new("tests/analysis/fixtures/quirks.rs"));
    crate::reprise(&sandbox, "record -o pass ./program worker x").assert_success();
    crate::reprise(&sandbox, "record -o fail ./program worker xxx").assert_exit(101);
    crate::reprise(&sandbox, "record -o even ./program skip-odd 24").assert_success();
    crate::reprise(&sandbox, "record -o odd ./program skip-odd 23").assert_success();
    let race = Fixture::new("tests/hunt/fixtures/quirks.rs").build(Profile::Debug);
    let mut hunt = sandbox.reprise("hunt");
    hunt.args(["--seed", "1", "-o", "race"]).arg(race);
    hunt.arg("lost_update").run().assert_exit(1);
    let diffs = [
        "diff pass fail --json --at worker {word} --state worker",
        "diff even odd --json",
        "diff race/pass.trace race/fail.trace --json",
    ];
    assert_shape(&sandbox, "diff", &diffs);
    assert_shape(&sandbox, "explain", &["explain pass fail --json"]);
}

#[test]
fn of_a_hunt() {
    let sandbox = sandbox_with(Fixture::new("tests/hunt/fixtures/quirks.rs"));
    let hunts = [
        "hunt --json --strategy bounded --preemptions 0 ./program two_adds",
        "hunt --json --strategy feedback --seed 1 -o out ./program lost_update",
    ];
    assert_shape(&sandbox, "hunt", &hunts);
    assert_shape(
        &sandbox,
        "minimize-schedule",
        &["minimize schedule --json out/fail.trace"],
    );
}

#[test]
fn of_a_search_for_polluters() {
    let sandbox = sandbox_with(Fixture::new("tests/cargo/fixtures/company.rs").flags(["--test"]));
    let search = "minimize tests --json variable::victim -- ./program variable::";
    assert_shape(&sandbox, "minimize-tests", &[search]);
}
