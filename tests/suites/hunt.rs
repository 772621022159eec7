//! Hunts each test binary that passes natively. These tests are sound, so an alarm needs a look.

use std::fs;

use anyhow::Result;
use reprise_tests::{Ending, reprise_bin};
use serde_json::Value;

use crate::build::TestBinary;
use crate::catalog::Suite;
use crate::run::{Runner, TestRun};

/// A binary counts as stable if it passes natively this many times in a row.
const NATIVE_RUNS: usize = 3;

/// Prints a Markdown table with a line for each hunt. Says whether none has raised an alarm.
pub fn all(runner: &Runner, built: &[(&Suite, Vec<TestBinary>)], seconds: u64) -> Result<bool> {
    println!("| Crate | Binary | Tests | Runs | Result |\n|---|---|---|---|---|");
    let (mut hunts, mut alarms) = (0, 0);
    for (suite, binaries) in built {
        for binary in binaries {
            let Some(tests) = stable_tests(runner, suite, binary) else {
                eprintln!(
                    "{} {} has no tests, or fails natively",
                    suite.name, binary.name
                );
                continue;
            };
            let (runs, alarm) = hunt(runner, suite, binary, seconds)?;
            let result = alarm.as_deref().unwrap_or("no alarm");
            println!(
                "| {} | {} | {tests} | {runs} | {result} |",
                suite.name, binary.name
            );
            hunts += 1;
            alarms += usize::from(alarm.is_some());
        }
    }
    println!("\n{alarms} of {hunts} hunts raised an alarm or ended with an error");
    Ok(alarms == 0)
}

/// How many tests it has, if it has any and is stable.
fn stable_tests(runner: &Runner, suite: &Suite, binary: &TestBinary) -> Option<usize> {
    let mut tests = 0;
    for _ in 0..NATIVE_RUNS {
        let mut command = runner.command(&binary.path, binary);
        let run = TestRun::new(&command.args(suite.arguments()).run());
        tests = run.passed.len();
        if run.ending != Ending::Exit(0) || tests == 0 {
            return None;
        }
    }
    Some(tests)
}

/// How many runs the hunt has made, and its alarm if any.
fn hunt(
    runner: &Runner,
    suite: &Suite,
    binary: &TestBinary,
    seconds: u64,
) -> Result<(u64, Option<String>)> {
    let logs = runner.fresh_logs(suite, binary)?;
    let mut command = runner.command(reprise_bin(), binary);
    command.args(["hunt", "--json", "--time", &seconds.to_string(), "-o"]);
    command.arg(&logs).arg("--").arg(&binary.path);
    let outcome = command.args(suite.arguments()).run();
    fs::write(
        logs.join("hunt.log"),
        [&outcome.stdout[..], &outcome.stderr].concat(),
    )?;

    let verdict: Value = serde_json::from_slice(&outcome.stdout).unwrap_or_default();
    let what = match verdict["kind"].as_str() {
        Some(kind) => format!(
            "{kind}, with a delay of {:.3} s",
            verdict["delay"].as_f64().unwrap_or(0.0)
        ),
        None => format!("reprise ended with {:?}", outcome.ending),
    };
    let alarm =
        (outcome.ending != Ending::Exit(0)).then(|| format!("{what}; see {}", logs.display()));
    Ok((verdict["runs"].as_u64().unwrap_or(0), alarm))
}
