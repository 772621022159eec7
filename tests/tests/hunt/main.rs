//! `reprise hunt` and `reprise minimize schedule`, on real programs.

mod catches;
mod causes;
mod endings;
mod hangs;
mod harness;
mod minimize;
mod randomness;
mod search;
mod stops;
mod table;
mod tasks;
mod temporary;
mod time;

use std::ffi::OsStr;
use std::path::Path;

use reprise_tests::{Fixture, Profile, Sandbox, Watched, cargo};
use serde_json::Value;

/// The binary of `tests/races`.
fn races(profile: Profile) -> &'static Path {
    cargo::built("races", profile)
}

fn race_names() -> Vec<String> {
    let list = Sandbox::new()
        .command(races(Profile::Debug))
        .arg("--list")
        .run();
    list.stdout_text().lines().map(String::from).collect()
}

/// One small program for each of the arguments that it takes.
fn quirks() -> Fixture {
    Fixture::new("tests/hunt/fixtures/quirks.rs")
}

/// `reprise hunt OPTIONS -- PROGRAM ARGS`. Options and arguments are split at spaces.
fn hunt(sandbox: &Sandbox, options: &str, program: impl AsRef<OsStr>, args: &str) -> Watched {
    let mut command = sandbox.reprise("hunt");
    command
        .args(options.split_whitespace())
        .arg("--")
        .arg(program);
    command.args(args.split_whitespace());
    command
}

/// What a hunt with `--json` says, once its exit status is seen to agree.
#[track_caller]
fn verdict(sandbox: &Sandbox, options: &str, program: impl AsRef<OsStr>, args: &str) -> Value {
    let outcome = hunt(sandbox, &format!("--json {options}"), program, args).run();
    let verdict = outcome
        .json()
        .pop()
        .unwrap_or_else(|| panic!("no verdict\n{outcome}"));
    outcome.assert_exit((verdict["failed"] == true).into());
    verdict
}

/// The verdict of a hunt of one of the [`quirks`].
#[track_caller]
fn quirk(sandbox: &Sandbox, options: &str, name: &str) -> Value {
    verdict(sandbox, options, quirks().build(Profile::Debug), name)
}

/// Asserts that a hunt has kept a failure and a passing run, and that both replay.
#[track_caller]
fn assert_caught(sandbox: &Sandbox, verdict: &Value) {
    for side in ["fail", "pass"] {
        let trace = verdict[side]
            .as_str()
            .unwrap_or_else(|| panic!("no {side} in {verdict}"));
        sandbox.verify(trace.as_ref()).assert_success();
    }
}

/// Asserts that a hunt catches one of the [`quirks`].
#[track_caller]
fn assert_catches(options: &str, name: &str) {
    let sandbox = Sandbox::new();
    assert_caught(&sandbox, &quirk(&sandbox, options, name));
}
