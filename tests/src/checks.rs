//! Questions that many tests ask after a command: what it said, and what it left behind.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Outcome, Sandbox};

/// Asserts the exit status, and that stderr has each of the phrases.
#[track_caller]
pub fn assert_says(outcome: &Outcome, status: i32, phrases: &[&str]) {
    let said = outcome.assert_exit(status).stderr_text();
    for phrase in phrases {
        assert!(said.contains(phrase), "expected {phrase:?}\n{outcome}");
    }
}

/// Asserts that stdout has each of the phrases.
#[track_caller]
pub fn assert_prints(outcome: &Outcome, phrases: &[&str]) {
    let printed = outcome.stdout_text();
    for phrase in phrases {
        assert!(printed.contains(phrase), "expected {phrase:?}\n{outcome}");
    }
}

/// Asserts that the sandbox's `TMPDIR` is empty.
#[track_caller]
pub fn assert_no_temporary_file(sandbox: &Sandbox) {
    let folder = fs::read_dir(sandbox.root().join("tmp"));
    let left: Vec<_> = folder.expect("lists the temporary files").collect();
    assert!(left.is_empty(), "left behind: {left:?}");
}

/// Asserts that no process has the sandbox for its working folder.
#[track_caller]
pub fn assert_no_process_left(sandbox: &Sandbox) {
    let folder = sandbox.work_dir().canonicalize().expect("it exists");
    let processes = fs::read_dir("/proc")
        .expect("lists the processes")
        .flatten();
    let left: Vec<_> = processes
        .map(|process| process.path())
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder))
        .collect();
    assert!(left.is_empty(), "still running: {left:?}");
}

/// What `reprise info --json` says of a trace.
#[track_caller]
pub fn info(sandbox: &Sandbox, trace: &Path) -> Value {
    let outcome = sandbox.reprise("info").arg(trace).arg("--json").run();
    outcome.assert_success().json().remove(0)
}

/// The names of the stored traces, oldest first.
#[track_caller]
pub fn stored(sandbox: &Sandbox) -> Vec<String> {
    let listing = sandbox.reprise("ls").arg("--json").run();
    let name = |trace: &Value| trace["name"].as_str().expect("has a name").to_owned();
    listing.assert_success().json().iter().map(name).collect()
}

/// The commands that some output of `--help` lists, but for `help` itself.
pub fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let list = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = list.map_while(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help")
}

/// The items of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    match array.as_array() {
        Some(items) => items,
        None => panic!("{array} is no array"),
    }
}

/// Whether `text` is `pattern`, with any text for each `wildcard`.
pub fn matches(pattern: &str, wildcard: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once(wildcard) else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once(wildcard).unwrap_or(("", rest));
    let inner = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last));
    middle
        .split(wildcard)
        .fold(inner, |text, part| Some(text?.split_once(part)?.1))
        .is_some()
}
