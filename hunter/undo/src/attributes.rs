//! All of a file but its name and contents: owner, mode, time and extended attributes.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, XattrFlags, utimensat};
use rustix::fs::{lgetxattr, llistxattr, lremovexattr, lsetxattr};

/// Tells a file from all others. The time of birth is there since inode numbers are used again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64, u32, Option<SystemTime>);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        let kind = file.mode() & libc::S_IFMT;
        Self(file.dev(), file.ino(), kind, file.created().ok())
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }
}

pub struct Attributes {
    pub metadata: Metadata,
    extended: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Attributes {
    pub fn new(path: &Path, metadata: Metadata) -> Self {
        let extended = extended(path);
        Self { metadata, extended }
    }

    /// Gives them to `path`. Only the mode is sure to be ours to set, so only that can fail.
    pub fn apply(&self, path: &Path) -> io::Result<()> {
        let (old, now) = (&self.metadata, path.symlink_metadata()?);
        if (now.uid(), now.gid()) != (old.uid(), old.gid()) {
            let _ = lchown(path, Some(old.uid()), Some(old.gid()));
        }
        // Reading and writing extended attributes takes permission, which the mode may give back.
        self.apply_mode(path)?;
        let present = extended(path);
        if present != self.extended {
            for name in present.keys().filter(|it| !self.extended.contains_key(*it)) {
                let _ = lremovexattr(path, &name[..]);
            }
            for (name, value) in &self.extended {
                let _ = lsetxattr(path, &name[..], value, XattrFlags::empty());
            }
            // An access control list sets the mode too.
            self.apply_mode(path)?;
        }
        if now.modified()? != old.modified()? {
            let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
            let times = Timestamps {
                last_access: time(old.atime(), old.atime_nsec()),
                last_modification: time(old.mtime(), old.mtime_nsec()),
            };
            let _ = utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW);
        }
        Ok(())
    }

    fn apply_mode(&self, path: &Path) -> io::Result<()> {
        let now = path.symlink_metadata()?;
        match now.is_symlink() || now.mode() == self.metadata.mode() {
            true => Ok(()),
            false => fs::set_permissions(path, self.metadata.permissions()),
        }
    }
}

/// Does `action`, and if the mode of `path` forbids that, once more with the owner let in.
pub fn as_owner<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match action() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let before = path.metadata()?.permissions();
            let open = Permissions::from_mode(before.mode() | 0o700);
            fs::set_permissions(path, open).map_err(|_| error)?;
            let result = action();
            fs::set_permissions(path, before).and(result)
        }
        result => result,
    }
}

fn extended(path: &Path) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let names = read_sized(|buffer| llistxattr(path, buffer));
    let value = |name: &[u8]| read_sized(|buffer| lgetxattr(path, name, buffer));
    let names = names.split(|&byte| byte == 0).filter(|it| !it.is_empty());
    names.map(|name| (name.into(), value(name))).collect()
}

/// The result of a call that says what room it needs when it is given none.
fn read_sized(read: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Vec<u8> {
    let mut bytes = vec![0; read(&mut []).unwrap_or(0)];
    let len = read(&mut bytes).unwrap_or(0);
    bytes.truncate(len);
    bytes
}
