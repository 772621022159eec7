//! The subcommands around the debugger: their messages, exit statuses and JSON.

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

use std::fs;
use std::path::{Path, PathBuf};

use reprise_tests::checks::{assert_says, info, stored};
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
