//! Measures `reprise why` on real bugs of published crates: does it name a line that the fix changed?

mod catalog;
mod package;
mod score;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use reprise_tests::{Ending, Watched, cargo, network, reprise_bin};

use catalog::Bug;
use score::{Answer, Score};

/// More steps than any of these slices has.
const ALL_STEPS: &str = "1000000";
/// libtest's exit status after a failed test.
const TEST_FAILED: Ending = Ending::Exit(101);

/// Records the failing test of each bug, asks `reprise why`, and prints how it ranks the lines that
/// the fix changed. Those lines are model-labelled.
///
/// Exits with 1 if `why` gives no answer for some bug.
#[derive(Parser)]
struct Options {
    /// Run only the bugs whose names contain one of these [default: all]
    names: Vec<String>,
    /// Where sources and builds go, and NAME.trace and NAME.json for each bug [default: target/bugs]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Leave out the bugs that are held out
    #[arg(long)]
    tuning: bool,
    /// Also check that each test passes with the fixed version
    #[arg(long)]
    check_fixed: bool,
    /// Build and record, but do not ask `why`
    #[arg(long)]
    record_only: bool,
    /// Do not put the tests in a network namespace of their own
    #[arg(long)]
    shared_network: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let bugs = select(&options)?;
    let dir = std::path::absolute(
        options
            .dir
            .unwrap_or_else(|| cargo::target_dir().join("bugs")),
    )?;

    let mut built = Vec::new();
    for bug in &bugs {
        eprintln!("building {}", bug.name);
        let build = |version| package::build_test(bug, version, &dir);
        let fixed = options.check_fixed.then(|| build(&bug.fixed));
        built.push((bug, build(&bug.buggy)?, fixed.transpose()?));
    }
    let reprise = reprise_bin();
    // Not before now, since building needs the registry.
    if !options.shared_network {
        network::keep_only_loopback()
            .context("cannot isolate the tests' network; pass --shared-network to do without")?;
    }

    let mut scores = Vec::new();
    for (bug, buggy, fixed) in built {
        eprintln!("running {}: {}", bug.name, bug.summary);
        if let Some(fixed) = fixed {
            let outcome = Watched::new(fixed).run();
            ensure!(
                outcome.ending == Ending::Exit(0),
                "the test fails with {} too\n{outcome}",
                bug.fixed
            );
        }
        let trace = dir.join(format!("{}.trace", bug.name));
        record_failure(reprise, &buggy, &trace)?;
        if !options.record_only {
            scores.push(ask_why(reprise, bug, &trace)?);
        }
    }
    if !options.record_only {
        score::print(&scores);
    }
    Ok(ExitCode::from(u8::from(
        !scores.iter().all(Score::has_answer),
    )))
}

fn select(options: &Options) -> Result<Vec<Bug>> {
    let mut bugs = catalog::all()?;
    bugs.retain(|bug| !(options.tuning && bug.held_out));
    let names = &options.names;
    if let Some(part) = names
        .iter()
        .find(|&part| !bugs.iter().any(|bug| bug.name.contains(part)))
    {
        let known: Vec<_> = bugs.iter().map(|bug| bug.name.as_str()).collect();
        bail!(
            "no bug's name has `{part}`; choose from {}",
            known.join(", ")
        );
    }
    bugs.retain(|bug| names.is_empty() || names.iter().any(|part| bug.name.contains(part)));
    Ok(bugs)
}

fn record_failure(reprise: &Path, test: &Path, trace: &Path) -> Result<()> {
    let outcome = Watched::new(reprise)
        .args(["record", "-o"])
        .arg(trace)
        .arg("--")
        .arg(test)
        .env("RUST_BACKTRACE", "0")
        .run();
    ensure!(
        outcome.ending == TEST_FAILED,
        "the test was meant to fail\n{outcome}"
    );
    Ok(())
}

/// Keeps the answer beside the trace.
fn ask_why<'a>(reprise: &Path, bug: &'a Bug, trace: &Path) -> Result<Score<'a>> {
    let outcome = Watched::new(reprise)
        .arg("why")
        .arg(trace)
        .args(["--json", "--limit", ALL_STEPS])
        .run();
    fs::write(trace.with_extension("json"), &outcome.stdout)?;
    let answer: Option<Answer> = if outcome.ending == Ending::Exit(0) {
        Some(serde_json::from_slice(&outcome.stdout).with_context(|| outcome.to_string())?)
    } else {
        eprintln!("{outcome}");
        None
    };
    Ok(Score::new(bug, answer.as_ref(), outcome.elapsed))
}
