//! The flaky tests, as `catalog.toml` lists them.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalog {
    release: Vec<Release>,
}

/// One published version of a crate.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    #[serde(rename = "crate")]
    pub package: String,
    pub version: String,
    /// Those that its flaky tests need. The others would only make the build longer.
    #[serde(default)]
    pub dev_dependencies: Vec<String>,
    #[serde(default)]
    pub features: String,
    #[serde(rename = "flake")]
    pub flakes: Vec<Flake>,
}

/// A test that fails now and then, or several that do so together.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flake {
    pub name: String,
    pub summary: String,
    /// The maintainers' commit, pull request or issue.
    pub fix: String,
    /// The integration test that it is in, or `None` for a unit test.
    pub target: Option<String>,
    pub tests: Vec<String>,
    /// Whether it was reported to hang, and not to panic.
    #[serde(default)]
    pub hangs: bool,
    /// The kinds of cause that agree with the fix.
    pub kinds: Vec<String>,
    /// Where such a cause has a site: `PATH` or `PATH:FIRST-LAST`, from the crate's root.
    places: Vec<String>,
    #[serde(default)]
    pub held_out: bool,
}

impl Flake {
    /// Whether a line is in one of its places. `file` is from the crate's root.
    pub fn covers(&self, file: &Path, line: u64) -> bool {
        self.places.iter().any(|place| {
            let (path, lines) = place.split_once(':').unwrap_or((place, ""));
            let bounds: Vec<u64> = lines.split('-').flat_map(str::parse).collect();
            let is_within = match bounds[..] {
                [first, last] => (first..=last).contains(&line),
                _ => true,
            };
            is_within && file.starts_with(path)
        })
    }
}

pub fn all() -> Result<Vec<Release>> {
    let catalog: Catalog = toml::from_str(include_str!("catalog.toml"))?;
    Ok(catalog.release)
}
