//! The README and `docs` say what reprise does.

mod reference;
mod sessions;

use std::fs;
use std::path::PathBuf;

use reprise_tests::checkout;

/// Each page, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap();
    let paths = docs.map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let read = |path| (fs::read_to_string(&path).unwrap(), path);
    let all = paths.chain([checkout().join("README.md")]).map(read);
    all.map(|(text, path)| (path, text)).collect()
}
