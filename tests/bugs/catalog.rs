//! The bugs, as `catalog.toml` lists them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use reprise_tests::tests_dir;
use serde::Deserialize;

/// A bug in one version of a crate, and where a later version fixed it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bug {
    /// Its key in the catalog.
    #[serde(skip)]
    pub name: String,
    pub summary: String,
    #[serde(rename = "crate")]
    pub package: String,
    pub buggy: String,
    pub fixed: String,
    /// The features to use in place of the default ones.
    pub features: Option<Vec<String>>,
    /// Other crates that the test needs, with their versions.
    #[serde(default)]
    pub companions: BTreeMap<String, String>,
    /// The file that the fix changed, from the crate's root.
    pub file: PathBuf,
    /// The lines that it changed, as the buggy version numbers them.
    pub lines: Vec<u64>,
    #[serde(default)]
    pub held_out: bool,
}

impl Bug {
    /// The source of its failing test.
    pub fn case(&self) -> PathBuf {
        tests_dir().join(format!("bugs/cases/{}.rs", self.name))
    }

    /// Whether the fix changed this line. The crate's folder counts, since all have a `src/lib.rs`.
    pub fn fix_changed(&self, file: &Path, line: u64) -> bool {
        let folder = PathBuf::from(format!("{}-{}", self.package, self.buggy));
        file.ends_with(folder.join(&self.file)) && self.lines.contains(&line)
    }
}

/// Every bug, in the order of their names.
pub fn all() -> Result<Vec<Bug>> {
    let bugs: BTreeMap<String, Bug> = toml::from_str(include_str!("catalog.toml"))?;
    Ok(bugs
        .into_iter()
        .map(|(name, bug)| Bug { name, ..bug })
        .collect())
}
