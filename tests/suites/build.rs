//! Has cargo download a crate, and builds its test binaries from a copy of the source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Error, Result, ensure};
use reprise_tests::cargo;
use serde_json::Value;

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
    let package = dir.join(format!("src/{}-{}", suite.name, suite.version));
    if !package.exists() {
        download(suite, &package).with_context(|| format!("cannot download {}", suite.name))?;
    }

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

/// Asks cargo about a package that depends on the crate, so that the user's registry settings apply.
fn download(suite: &Suite, destination: &Path) -> Result<()> {
    let sources = destination
        .parent()
        .context("a package has a parent folder")?;
    fs::create_dir_all(sources)?;
    let scratch = tempfile::tempdir_in(sources)?;
    let Suite { name, version, .. } = suite;
    let manifest = format!(
        "[package]\nname = \"download\"\nedition = \"2024\"\n\
         [lib]\npath = \"lib.rs\"\n[workspace]\n\
         [dependencies]\n{name} = \"={version}\"\n"
    );
    fs::write(scratch.path().join("Cargo.toml"), manifest)?;
    fs::write(scratch.path().join("lib.rs"), "")?;

    let mut query = cargo::command();
    query.current_dir(scratch.path());
    query.args([
        "metadata",
        "--format-version=1",
        "--filter-platform=x86_64-unknown-linux-gnu",
    ]);
    let metadata: Value = serde_json::from_slice(&stdout_of(&mut query)?)?;
    let source = metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|package| package["name"] == *name && package["version"] == *version)
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .context("cargo does not list it")?;

    let copy = scratch.path().join("copy");
    stdout_of(Command::new("cp").arg("-R").arg(source).arg(&copy))?;
    // Under `target`, cargo would otherwise take the copy for a stray member of this workspace.
    let own_workspace = ("Cargo.toml", "\n[workspace]\n");
    for (file, text) in [own_workspace].iter().chain(suite.additions) {
        let path = copy.join(file);
        fs::write(&path, fs::read_to_string(&path)? + text)?;
    }
    Ok(fs::rename(copy, destination)?)
}

fn stdout_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
