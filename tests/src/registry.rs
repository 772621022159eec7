//! Copies of published crates, which cargo downloads.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo;

/// The crate's source in `sources/NAME-VERSION`, which is copied there on first use. Each of
/// `additions` is a file of the crate, and text to append to it.
pub fn copy(
    name: &str,
    version: &str,
    additions: &[(&str, &str)],
    sources: &Path,
) -> Result<PathBuf> {
    let destination = sources.join(format!("{name}-{version}"));
    if destination.exists() {
        return Ok(destination);
    }
    fs::create_dir_all(sources)?;
    let scratch = tempfile::tempdir_in(sources)?;
    let source = download(name, version, scratch.path())
        .with_context(|| format!("cannot download {name} {version}"))?;

    let copy = scratch.path().join("copy");
    stdout_of(Command::new("cp").arg("-R").arg(source).arg(&copy))?;
    // Under `target`, cargo would otherwise take the copy for a stray member of this workspace.
    let own_workspace = ("Cargo.toml", "\n[workspace]\n");
    for (file, text) in [own_workspace].iter().chain(additions) {
        let path = copy.join(file);
        fs::write(&path, fs::read_to_string(&path)? + text)?;
    }
    fs::rename(copy, &destination)?;
    Ok(destination)
}

/// Asks cargo about a package that depends on the crate, so that the user's registry settings apply.
fn download(name: &str, version: &str, scratch: &Path) -> Result<PathBuf> {
    let manifest = format!(
        "[package]\nname = \"download\"\nedition = \"2024\"\n\
         [lib]\npath = \"lib.rs\"\n[workspace]\n\
         [dependencies]\n{name} = \"={version}\"\n"
    );
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    fs::write(scratch.join("lib.rs"), "")?;

    let mut query = cargo::command();
    query.current_dir(scratch);
    query.args([
        "metadata",
        "--format-version=1",
        "--filter-platform=x86_64-unknown-linux-gnu",
    ]);
    let metadata: Value = serde_json::from_slice(&stdout_of(&mut query)?)?;
    metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|package| package["name"] == name && package["version"] == version)
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .map(Path::to_owned)
        .context("cargo does not list it")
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
