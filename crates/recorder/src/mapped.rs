//! Which real files the recorded processes have mapped.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reprise_trace::FileId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::files::Inode;

/// Nearly every program maps files from here, and next to nobody writes them in place.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr", "/etc", "/lib", "/lib64", "/nix", "/gnu"];

/// What a write to a file changes, unless the writer hides it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    len: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

#[derive(Clone)]
pub struct MappedFile {
    /// The name that it was mapped by.
    pub path: PathBuf,
    /// As we last saw it. `None` if that tells nothing, since a store to a mapping changes it too.
    pub stamp: Option<Stamp>,
    /// Whether it is neither a library nor part of the system.
    pub is_data: bool,
}

impl MappedFile {
    /// A System V segment, which has neither a name nor times.
    pub const SEGMENT: Self = Self {
        path: PathBuf::new(),
        stamp: None,
        is_data: true,
    };

    pub fn new(path: &Path, metadata: &Metadata, is_binary: bool) -> Self {
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        Self {
            path: path.into(),
            stamp: Some(Stamp::of(metadata)),
            is_data: !is_binary && (!is_system || path.starts_with("/usr/src")),
        }
    }

    /// What the kernel says of it now, if it still has its name.
    pub fn metadata(&self, inode: Inode) -> Option<Metadata> {
        let found = self.path.metadata().ok();
        found.filter(|found| Inode::of(found) == inode)
    }
}

#[derive(Clone, Default)]
pub struct MappedFiles {
    /// Some may have been unmapped since.
    pub by_inode: FxHashMap<Inode, MappedFile>,
    /// The file that each stored one was read from, and from which offset.
    pub sources: FxHashMap<FileId, (Inode, u64)>,
    /// The files that may no longer hold what was stored of them.
    pub changed: FxHashSet<Inode>,
}
