//! The subcommands around the debugger: their messages, exit statuses and JSON.

mod agents;
mod cache;
mod doctor;
mod dump;
mod hangs;
mod inputs;
mod install;
mod outside;
mod record;
mod refusals;
mod shapes;
mod sources;
mod store;
mod survival;
mod tour;
mod typing;
mod verify;

use std::path::{Path, PathBuf};

use reprise_tests::checks::{assert_no_process_left, assert_says, info, stored};
use reprise_tests::{Fixture, Outcome, Profile, Sandbox};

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
