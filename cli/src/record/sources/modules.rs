//! Finds the files of the user's crates by their `mod` lines. Parsing them would slow a recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reprise_symbols::Module;

/// Each crate's root, and the files that it leads to.
pub fn files(
    binary: &Module,
    read: impl Fn(&Path) -> Option<Arc<[u8]>>,
) -> BTreeMap<PathBuf, Arc<[u8]>> {
    /// Only a link to a folder's parent makes a longer path.
    const DEEPEST: usize = 40;
    let mut found = BTreeMap::new();
    let roots = binary.user_crates().into_keys();
    // Each file, with the folder of its children.
    let mut pending: Vec<_> = roots.map(|it| (it.with_file_name(""), it)).collect();
    while let Some((folder, path)) = pending.pop() {
        let is_new = !found.contains_key(&path) && path.iter().count() < DEEPEST;
        let Some(text) = is_new.then(|| read(&path)).flatten() else {
            continue;
        };
        for name in String::from_utf8_lossy(&text).lines().filter_map(declared) {
            let files = [format!("{name}.rs"), format!("{name}/mod.rs")];
            pending.extend(files.map(|file| (folder.join(name), folder.join(file))));
        }
        found.insert(path, text);
    }
    found
}

/// `name` for a line like `pub mod name;`.
fn declared(line: &str) -> Option<&str> {
    let (before, name) = line.split_once(';')?.0.rsplit_once("mod ")?;
    let before = before.rsplit(']').next()?.trim();
    let is_name = name.chars().all(|it| it.is_alphanumeric() || it == '_');
    (is_name && (before.is_empty() || before.starts_with("pub"))).then_some(name)
}
