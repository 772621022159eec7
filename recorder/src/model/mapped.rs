//! Which real files the recorded processes have mapped.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::statfs::statfs;
use reprise_trace::FileId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::inode::Inode;
use crate::procfs;

/// Nearly every program maps files from here, and next to nobody writes them in place.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr", "/etc", "/lib", "/lib64", "/nix", "/gnu"];

/// The magic numbers of the file systems that another machine or a FUSE server can change: NFS, SMB,
/// CIFS, SMB2, FUSE, 9P, Ceph, two of AFS, Coda, Lustre, GFS2 and OCFS2.
#[rustfmt::skip]
const REMOTE: [u32; 13] = [
    0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x5346_414f,
    0x6b41_4653, 0x7375_7245, 0x0bd0_0bd0, 0x0116_1970, 0x7461_636f,
];

/// The metadata that a write to a file changes, unless the writer hides it.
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
    /// Whether it is on a [remote](REMOTE) file system.
    pub is_remote: bool,
    /// Our handle on a memfd, which has no name to look it up by and sends inotify no event.
    pub handle: Option<Arc<File>>,
}

impl MappedFile {
    /// A System V segment, which has neither a name nor times.
    pub const SEGMENT: Self = Self {
        path: PathBuf::new(),
        stamp: None,
        is_data: true,
        is_remote: false,
        handle: None,
    };

    /// `link` leads to the file.
    pub fn new(link: &Path, metadata: &Metadata, is_binary: bool) -> Self {
        let path = link.read_link().unwrap_or_default();
        let is_memfd = path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
        let hold = || procfs::open(link, libc::O_PATH).ok();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        Self {
            stamp: Some(Stamp::of(metadata)),
            is_data: !is_binary && (!is_system || path.starts_with("/usr/src")),
            is_remote: statfs(link)
                .is_ok_and(|it| REMOTE.contains(&(it.filesystem_type().0 as u32))),
            handle: is_memfd.then(hold).flatten().map(Arc::new),
            path,
        }
    }

    /// Whether a write to it may send inotify no event.
    pub fn is_silent(&self) -> bool {
        self.is_remote || self.handle.is_some()
    }

    /// What the kernel says of it now, if we can still find it.
    pub fn metadata(&self, inode: Inode) -> Option<Metadata> {
        let found = (self.handle.as_ref()).map_or_else(|| self.path.metadata(), |it| it.metadata());
        found.ok().filter(|found| Inode::of(found) == inode)
    }
}

#[derive(Clone, Default)]
pub struct MappedFiles {
    /// Some may have been unmapped since.
    pub by_inode: FxHashMap<Inode, MappedFile>,
    /// The file that each stored one was read from, and from which offset.
    pub sources: FxHashMap<FileId, (Inode, u64)>,
    /// The files that may no longer hold what was stored of them.
    changed: FxHashSet<Inode>,
    /// Those of them that have been read again since, while nothing could store to them.
    reread: FxHashSet<Inode>,
}

impl MappedFiles {
    pub fn note_change(&mut self, inode: Inode) {
        self.changed.insert(inode);
        self.reread.remove(&inode);
    }

    pub fn note_reread(&mut self, inode: Inode) {
        self.reread.insert(inode);
    }

    /// Whether a file may no longer hold what was first stored of it.
    pub fn has_changed(&self, inode: Inode) -> bool {
        self.changed.contains(&inode)
    }

    /// Whether it may no longer hold what was last read of it as a whole.
    pub fn needs_reread(&self, inode: Inode) -> bool {
        self.has_changed(inode) && !self.reread.contains(&inode)
    }
}
