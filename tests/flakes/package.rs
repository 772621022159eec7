//! Builds the tests of a release from a copy of it. Only the copy's manifest is changed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use reprise_tests::{cargo, registry};
use toml::Table;

use crate::catalog::{Flake, Release};

/// Old crates deny today's warnings, and some of tokio's tests need its unstable interface.
const FLAGS: &str = "--cap-lints=allow\x1f--cfg=tokio_unstable";

/// Copies the release under `dir`, and returns its root.
pub fn prepare(release: &Release, dir: &Path) -> Result<PathBuf> {
    let root = registry::copy(&release.package, &release.version, &[], &dir.join("src"))?;
    let path = root.join("Cargo.toml");
    let published: Table = toml::from_str(&fs::read_to_string(&path)?)?;
    let mut manifest = published.clone();
    keep_dev_dependencies(&mut manifest, &release.dev_dependencies);
    if manifest != published {
        fs::write(path, toml::to_string(&manifest)?)?;
    }
    Ok(root)
}

/// Removes all others, also those for a single platform.
fn keep_dev_dependencies(table: &mut Table, names: &[String]) {
    for (key, value) in table {
        match value.as_table_mut() {
            Some(inner) if key == "dev-dependencies" => {
                inner.retain(|name, _| names.iter().any(|it| it == name));
            }
            Some(inner) => keep_dev_dependencies(inner, names),
            None => {}
        }
    }
}

/// Returns the executable that has the test.
pub fn build_test(release: &Release, flake: &Flake, root: &Path, dir: &Path) -> Result<PathBuf> {
    let mut build = cargo::command();
    build.current_dir(root);
    build.args(["test", "--no-run", "--quiet", "--features"]);
    build.arg(&release.features);
    match &flake.target {
        Some(target) => build.args(["--test", target]),
        None => build.arg("--lib"),
    };
    build.arg("--target-dir").arg(dir.join("target"));
    build.env("CARGO_INCREMENTAL", "0");
    build.env("CARGO_ENCODED_RUSTFLAGS", FLAGS);
    let artifacts = cargo::artifacts(&mut build).map_err(Error::msg)?;
    artifacts
        .iter()
        .filter(|artifact| artifact["profile"]["test"] == true)
        .find_map(|artifact| artifact["executable"].as_str())
        .map(PathBuf::from)
        .context("cargo built no test")
}
