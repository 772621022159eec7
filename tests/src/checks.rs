//! Questions that many tests ask after a command: what it said, and what it left in the store.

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
