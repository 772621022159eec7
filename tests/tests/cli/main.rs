//! The subcommands around the debugger: their messages, exit statuses and JSON.

mod doctor;
mod hangs;
mod inputs;
mod record;
mod refusals;
mod store;
mod tour;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use reprise_tests::{Fixture, Outcome, Profile, Sandbox};
use serde_json::Value;

fn fixture(name: &str) -> Fixture {
    Fixture::new(Path::new("tests/cli/fixtures").join(name))
}

fn built(name: &str) -> PathBuf {
    fixture(name).build(Profile::Debug)
}

/// Runs `reprise` with words that hold no spaces.
#[track_caller]
fn reprise(sandbox: &Sandbox, line: &str) -> Outcome {
    let (subcommand, rest) = line.split_once(' ').unwrap_or((line, ""));
    let arguments = rest.split_whitespace();
    sandbox.reprise(subcommand).args(arguments).run()
}

#[track_caller]
fn info(sandbox: &Sandbox, trace: &Path) -> Value {
    let outcome = sandbox.reprise("info").arg(trace).arg("--json").run();
    outcome.assert_success().json().remove(0)
}

#[track_caller]
fn stored(sandbox: &Sandbox) -> Vec<String> {
    let traces = reprise(sandbox, "ls --json").assert_success().json();
    let name = |trace: &Value| trace["name"].as_str().unwrap().to_owned();
    traces.iter().map(name).collect()
}

/// Asserts the exit status, and that stderr has each of the phrases.
#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, phrases: &[&str]) {
    let said = outcome.assert_exit(status).stderr_text();
    for phrase in phrases {
        assert!(said.contains(phrase), "expected {phrase:?}\n{outcome}");
    }
}

/// Whatever a test starts has the sandbox for its working folder.
#[track_caller]
fn assert_no_process_left(sandbox: &Sandbox) {
    let folder = sandbox.work_dir().canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let left: Vec<_> = processes
        .map(|process| process.path())
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder))
        .collect();
    assert!(left.is_empty(), "still running: {left:?}");
}
