//! Which version of its crate a type is from. Cargo unpacks each into a folder like `tokio-1.47.0`.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;

use reprise_symbols::dwarf::{Entry, Unit};
use reprise_values::types::Type;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version([u64; 3]);

/// The first version and the last. What the last leaves out may be anything: `1.5` takes 1.5.9.
#[derive(Clone, Deserialize)]
#[serde(try_from = "[String; 2]")]
pub(crate) struct VersionRange(Version, Version);

/// The versions of each crate in one module.
#[derive(Default)]
pub(crate) struct Versions(RefCell<HashMap<String, BTreeSet<Version>>>);

impl Version {
    fn parse(text: &str, filler: u64) -> Option<Self> {
        let (mut version, mut numbers) = ([filler; 3], text.split('.'));
        for (slot, number) in version.iter_mut().zip(&mut numbers) {
            *slot = number.parse().ok()?;
        }
        numbers.next().is_none().then_some(Self(version))
    }

    /// A pre-release promises nothing, and so has none.
    fn in_path(path: &Path, library: &str) -> Option<Self> {
        path.iter().rev().find_map(|folder| {
            let folder = folder.to_str()?;
            let (name, version) = folder.split('+').next()?.rsplit_once('-')?;
            let is_ours = name.len() == library.len() && name.replace('-', "_") == library;
            (is_ours && version.split('.').count() == 3).then(|| Self::parse(version, 0))?
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

impl VersionRange {
    pub fn contains(&self, version: Version) -> bool {
        (self.0..=self.1).contains(&version)
    }
}

impl TryFrom<[String; 2]> for VersionRange {
    type Error = &'static str;

    fn try_from([first, last]: [String; 2]) -> Result<Self, Self::Error> {
        let both = Version::parse(&first, 0).zip(Version::parse(&last, u64::MAX));
        let (first, last) = both.ok_or(r#"expected two versions, as in ["1.2.0", "1.5"]"#)?;
        Ok(Self(first, last))
    }
}

impl Versions {
    /// The versions that the type may be from. There is one, unless the program has several of the
    /// crate and nothing tells them apart.
    pub fn of(&self, ty: Type<'_>) -> Vec<Version> {
        let (library, dwarf) = (ty.library(), ty.image.module.dwarf());
        let in_unit = |unit: Unit<'_>| -> BTreeSet<Version> {
            let files = unit.files_named(|_| true);
            files
                .filter_map(|(_, file)| Version::in_path(&file.path, library))
                .collect()
        };
        let mut known = self.0.borrow_mut();
        let all = (known.entry(library.to_owned()))
            .or_insert_with(|| dwarf.units().flat_map(in_unit).collect());
        match (all.len() > 1).then(|| in_methods(ty, library, 0)) {
            Some(Some(only)) => vec![only],
            _ => all.iter().copied().collect(),
        }
    }
}

/// A type's entry has no file, but those of its methods have, where its unit uses any.
fn in_methods(ty: Type<'_>, library: &str, depth: usize) -> Option<Version> {
    const DEEPEST: usize = 3;
    let entry = ty.image.module.dwarf().entry(ty.entry?)?;
    let of_method = |method: Entry<'_>| Version::in_path(&method.declared_file()?.path, library);
    entry.children().find_map(of_method).or_else(|| {
        // A generic argument may be from another version.
        let is_closed = ty.parameters.is_empty() && depth < DEEPEST;
        let parts = ty.fields().iter().map(|field| ty.get(field.member.ty));
        let mut own = parts.filter(|part| is_closed && part.library() == library);
        own.find_map(|part| in_methods(part, library, depth + 1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_names_its_version() {
        for (path, library, expected) in [
            ("/r/tokio-1.47.0/src/lib.rs", "tokio", Some([1, 47, 0])),
            ("/r/tokio-util-0.7.1/src/lib.rs", "tokio", None),
            (
                "/r/tokio-util-0.7.1/src/lib.rs",
                "tokio_util",
                Some([0, 7, 1]),
            ),
            (
                "/r/toml-1.2.3+spec-1.1.0/src/lib.rs",
                "toml",
                Some([1, 2, 3]),
            ),
            ("/r/smallvec-2.0.0-alpha.1/src/lib.rs", "smallvec", None),
            ("/p/vendor/tokio/src/lib.rs", "tokio", None),
        ] {
            let found = Version::in_path(Path::new(path), library);
            assert_eq!(found, expected.map(Version), "{path}");
        }
    }
}
