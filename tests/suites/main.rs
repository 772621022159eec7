//! Runs the test suites of well-known crates natively and under recording, verifies every trace,
//! and prints a table.

mod build;
mod catalog;
mod isolate;
mod report;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use reprise_tests::{cargo, reprise_bin};

use catalog::{SUITES, Suite};
use run::Runner;

/// Runs the test suites of well-known crates natively and under `reprise record`.
///
/// Exits with 1 if a trace does not verify, or if a test passes only natively.
#[derive(Parser)]
struct Options {
    /// The crates to run [default: all]
    crates: Vec<String>,
    /// Where sources, builds, logs and the traces of failures go [default: target/suites]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run only the test binaries whose names contain this
    #[arg(long, default_value = "", hide_default_value = true)]
    binary: String,
    /// Download and build, but run nothing
    #[arg(long)]
    build_only: bool,
    /// Run natively, but record nothing
    #[arg(long)]
    native_only: bool,
    /// Record with --chaos
    #[arg(long)]
    chaos: bool,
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
        binaries.retain(|binary| binary.name.contains(&options.binary));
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
        isolate::keep_only_loopback()
            .context("cannot isolate the tests' network; pass --shared-network to do without")?;
    }
    let mut rows = Vec::new();
    for (suite, binaries) in built {
        let runs = binaries.iter().map(|binary| runner.run(suite, binary));
        rows.push(report::Row {
            suite,
            runs: runs.collect::<Result<_>>()?,
        });
    }
    report::print(&rows);
    let faithful = rows
        .iter()
        .flat_map(|row| &row.runs)
        .all(run::Comparison::is_faithful);
    Ok(if faithful {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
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
