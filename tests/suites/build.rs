//! Builds a crate's test binaries from a copy of its source.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Error, Result, ensure};
use reprise_tests::{cargo, registry};

use crate::catalog::Suite;

/// One test executable.
pub struct TestBinary {
    pub name: String,
    pub path: PathBuf,
    /// The root of its package, where cargo would run it.
    pub package: PathBuf,
}

/// Builds the suite under `dir`, downloading it first if it is not there yet.
pub fn test_binaries(suite: &Suite, dir: &Path) -> Result<Vec<TestBinary>> {
    let package = registry::copy(suite.name, suite.version, suite.additions, &dir.join("src"))?;

    let mut build = cargo::command();
    build.current_dir(&package).stderr(Stdio::inherit());
    build.args([
        "test",
        "--no-run",
        "--locked",
        "--quiet",
        "--features",
        suite.features,
    ]);
    build.arg("--target-dir").arg(dir.join("target"));
    build.env("CARGO_INCREMENTAL", "0");
    if suite.targets.is_empty() {
        build.arg("--tests");
    }
    build.args(suite.targets.iter().flat_map(|target| ["--test", target]));

    let artifacts = cargo::artifacts(&mut build).map_err(Error::msg)?;
    let mut binaries: Vec<_> = artifacts
        .iter()
        .filter(|artifact| artifact["profile"]["test"] == true)
        .filter_map(|artifact| {
            Some(TestBinary {
                name: artifact["target"]["name"].as_str()?.to_owned(),
                path: artifact["executable"].as_str()?.into(),
                package: package.clone(),
            })
        })
        .collect();
    ensure!(!binaries.is_empty(), "{} has no tests", suite.name);
    binaries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(binaries)
}
