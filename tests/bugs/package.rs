//! Builds a bug's test as its finder would: in a package that has the crate as a path dependency.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Error, Result};
use reprise_tests::{cargo, registry};

use crate::catalog::Bug;

/// Builds the test against `version` of the crate, under `dir`, and returns the executable.
pub fn build_test(bug: &Bug, version: &str, dir: &Path) -> Result<PathBuf> {
    let source = registry::copy(&bug.package, version, &[], &dir.join("src"))?;
    let package = dir.join(format!("packages/{}-{version}", bug.name));
    fs::create_dir_all(package.join("tests"))?;
    write_if_changed(
        &package.join("Cargo.toml"),
        &manifest(bug, version, &source),
    )?;
    let test = package.join(format!("tests/{}.rs", bug.name));
    write_if_changed(&test, &fs::read_to_string(bug.case())?)?;

    let mut build = cargo::command();
    build.current_dir(&package);
    build.args(["test", "--no-run", "--quiet", "--target-dir"]);
    build.arg(dir.join("target"));
    build.env("CARGO_INCREMENTAL", "0");
    // Cargo does this only for crates from a registry, and old ones deny today's warnings.
    build.env("CARGO_ENCODED_RUSTFLAGS", "--cap-lints=allow");
    let artifacts = cargo::artifacts(&mut build).map_err(Error::msg)?;
    artifacts
        .iter()
        .find_map(|artifact| artifact["executable"].as_str())
        .map(PathBuf::from)
        .context("cargo built no test")
}

fn manifest(bug: &Bug, version: &str, source: &Path) -> String {
    let Bug { name, package, .. } = bug;
    let mut text = format!(
        "[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2024\"\n\
         [workspace]\n[dependencies]\n"
    );
    for (companion, version) in &bug.companions {
        text += &format!("{companion} = \"{version}\"\n");
    }
    text += &format!("[dependencies.{package}]\npath = {source:?}\n");
    if let Some(features) = &bug.features {
        text += &format!("default-features = false\nfeatures = {features:?}\n");
    }
    text
}

/// Cargo builds again whatever has a newer date.
fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    match fs::read_to_string(path) {
        Ok(old) if old == text => Ok(()),
        _ => fs::write(path, text),
    }
}
