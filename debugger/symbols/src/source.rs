//! Source files, and which of them are the user's own.

use std::hash::{Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// A source file. Each module interns its files, so they compare by pointer.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: Arc<Path>,
    pub is_user: bool,
}

impl SourceFile {
    pub fn new(path: &str) -> Self {
        Self {
            is_user: is_user(path),
            path: normalize(Path::new(path)).into(),
        }
    }
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.path, &other.path)
    }
}

impl Eq for SourceFile {}

impl Hash for SourceFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.path).cast::<u8>().hash(state);
    }
}

/// Whether a folder, given with its final slash, holds only code that the user did not write.
pub fn is_foreign_folder(path: &str) -> bool {
    // Not all of /usr/src: container images build the user's project there.
    const ROOTS: [&str; 9] = [
        reprise_runtimes::stdlib::SOURCES,
        "/rust/deps/",
        "/usr/include/",
        "/usr/lib/",
        "/usr/lib64/",
        "/usr/local/include/",
        "/usr/src/debug/",
        "/usr/src/rustc-",
        "/checkout/src/llvm-project/",
    ];
    const PARTS: [&str; 2] = ["/lib/rustlib/", "/cargo/registry/"];
    ROOTS.iter().any(|root| path.starts_with(root))
        || PARTS.iter().any(|part| path.contains(part))
        || is_in_cargo_home(path)
}

fn is_in_cargo_home(path: &str) -> bool {
    // A workspace may have a member called `registry`. Cargo's own folders end in a hash.
    let index = (path.split_once("/registry/src/")).and_then(|(_, rest)| rest.split_once('/'));
    let hash = index.and_then(|(index, _)| index.rsplit_once('-'));
    hash.is_some_and(|(_, hash)| hash.len() == 16) || path.contains("/git/checkouts/")
}

/// Whether a path leads to a file of a crate that cargo has downloaded, and not out again.
pub fn is_downloaded(path: &Path) -> bool {
    is_in_cargo_home(&path.to_string_lossy())
        && !path.components().any(|it| it == Component::ParentDir)
}

fn is_user(path: &str) -> bool {
    // rustc names a codegen unit `src/main.rs/@/…`, and compilers invent files like `<built-in>`.
    let is_invented = path.contains("/@/") || path.ends_with('>');
    // Distributions build their C libraries with relative paths; Rust users remap theirs.
    let is_distributed =
        !path.starts_with('/') && (!path.ends_with(".rs") || path.starts_with("library/"));
    !is_invented && !is_distributed && !is_foreign_folder(path)
}

/// Removes `.` and `..` without asking the file system, which may be another machine's.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_users_files_from_the_rest() {
        for path in [
            "/p/src/a.rs",
            "/usr/src/app/a.rs",
            "/p/registry/src/db/a.rs",
            "src/a.rs",
            "/p/a.c",
        ] {
            assert!(is_user(path), "{path}");
        }
        for path in [
            "/rustc/0123/library/core/src/option.rs",
            "/c/registry/src/index-0123456789abcdef/rand-0.9.0/src/lib.rs",
            "/c/git/checkouts/rand-01/23/src/lib.rs",
            "/usr/include/stdio.h",
            "./csu/init.c",
            "/p/src/main.rs/@/cgu.0",
        ] {
            assert!(!is_user(path), "{path}");
        }
    }
}
