//! Runs the test suites of well-known crates natively and under recording, verifies every trace,
//! and prints a table. It can also hunt them, to see that sound tests raise no alarm.

mod build;
mod catalog;
mod hunt;
mod report;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use reprise_tests::{cargo, network, reprise_bin};

use build::TestBinary;
use catalog::{SUITES, Suite};
use run::Runner;

/// Runs the test suites of well-known crates natively and under `reprise record`.
///
/// Exits with 1 if a trace does not verify, or if a test passes only natively. With --hunt, it
/// exits with 1 if a hunt of a binary that passes natively finds a failure.
#[derive(Parser)]
struct Options {
    /// The crates to run [default: all]
    crates: Vec<String>,
    /// Where sources, builds, logs and the traces of failures go [default: target/suites]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run only the test binaries whose names contain this, or one of these
    #[arg(long, value_delimiter = ',')]
    binary: Vec<String>,
    /// Download and build, but run nothing
    #[arg(long)]
    build_only: bool,
    /// Run natively, but record nothing
    #[arg(long)]
    native_only: bool,
    /// Record with --chaos
    #[arg(long)]
    chaos: bool,
    /// Hunt each test binary for this many seconds, and do not record it
    #[arg(long, value_name = "SECS", conflicts_with_all = ["native_only", "chaos"])]
    hunt: Option<u64>,
    /// Do not put the tests in a network namespace of their own
    #[arg(long)]
    shared_network: bool,
    /// Seconds that one run of one test binary may take
    #[arg(long, default_value_t = 900)]
    timeout: u64,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let dir = std::path::absolute(
        options
            .dir
            .unwrap_or_else(|| cargo::target_dir().join("suites")),
    )?;

    let mut built = Vec::new();
    for suite in select(&options.crates)? {
        eprintln!("building {} {}", suite.name, suite.version);
        let mut binaries = build::test_binaries(suite, &dir)?;
        let parts = &options.binary;
        binaries.retain(|it| parts.is_empty() || parts.iter().any(|part| it.name.contains(part)));
        built.push((suite, binaries));
    }
    if options.build_only {
        return Ok(ExitCode::SUCCESS);
    }

    let runner = Runner {
        reprise: (!options.native_only).then(reprise_bin),
        chaos: options.chaos,
        limit: Duration::from_secs(options.timeout),
        results: dir.join("results"),
    };
    // Not before now, since building needs the registry.
    if !options.shared_network {
        network::keep_only_loopback()
            .context("cannot isolate the tests' network; pass --shared-network to do without")?;
    }
    let is_sound = match options.hunt {
        Some(seconds) => hunt::all(&runner, &built, seconds)?,
        None => compare(&runner, &built)?,
    };
    Ok(ExitCode::from(u8::from(!is_sound)))
}

/// Prints how the recorded runs compare with the native ones. Says whether all are faithful.
fn compare(runner: &Runner, built: &[(&'static Suite, Vec<TestBinary>)]) -> Result<bool> {
    let mut rows = Vec::new();
    for (suite, binaries) in built {
        let runs = binaries.iter().map(|binary| runner.run(suite, binary));
        rows.push(report::Row {
            suite,
            runs: runs.collect::<Result<_>>()?,
        });
    }
    report::print(&rows);
    let mut runs = rows.iter().flat_map(|row| &row.runs);
    Ok(runs.all(run::Comparison::is_faithful))
}

fn select(names: &[String]) -> Result<Vec<&'static Suite>> {
    let known: Vec<_> = SUITES.iter().map(|suite| suite.name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(
            "there is no suite `{name}`; choose from {}",
            known.join(", ")
        );
    }
    let wanted = |suite: &&Suite| names.is_empty() || names.iter().any(|name| name == suite.name);
    Ok(SUITES.iter().filter(wanted).collect())
}
