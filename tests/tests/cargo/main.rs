//! Recording through cargo and nextest, on the workspace in `shop`, and `minimize tests`.

mod config;
mod files;
mod hunting;
mod mishaps;
mod nextest;
mod polluters;
mod recording;
mod secrets;
mod sweep;

use std::path::{Path, PathBuf};

use reprise_tests::cargo::target_dir;
use reprise_tests::{Sandbox, Watched, reprise_bin, tests_dir};

const RUNNER: &str = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER";

fn shop() -> PathBuf {
    tests_dir().join("tests/cargo/shop")
}

/// `command`, set up to run in `shop`. All tests share one build of that.
fn in_shop(mut command: Watched) -> Watched {
    let builds = target_dir().join("shop");
    command.current_dir(shop()).env("CARGO_TARGET_DIR", builds);
    command
}

/// `reprise` in `shop`, with words that hold no spaces.
fn reprise(sandbox: &Sandbox, line: &str) -> Watched {
    let mut command = in_shop(sandbox.command(reprise_bin()));
    command.args(line.split(' '));
    command
}

/// The file and line that the debugger's `panic` goes to, the file by its name alone.
#[track_caller]
fn failure_in(sandbox: &Sandbox, trace: &str) -> (String, u64) {
    let answer = sandbox.replay(Path::new(trace), &["panic"]).remove(0);
    let file = answer["file"].as_str().unwrap().rsplit('/').next().unwrap();
    (file.into(), answer["line"].as_u64().unwrap())
}
