//! The originals of the files that a run changes, kept on disk until they are put back.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, linkat, mknodat};

use crate::attributes::{Attributes, FileId, as_owner};

const PREFIX: &str = "backup-";
/// Has a line for each file of a backup: its number, and the path that it came from.
const INDEX: &str = "originals.txt";

/// The backups in `parent` whose process was killed before it could put them back.
pub fn abandoned_backups(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let is_abandoned = |folder: &PathBuf| {
        File::open(folder.join(INDEX)).is_ok_and(|index| index.try_lock_shared().is_ok())
    };
    entries
        .filter(|entry| entry.file_name().as_bytes().starts_with(PREFIX.as_bytes()))
        .map(|entry| entry.path())
        .filter(is_abandoned)
        .collect()
}

/// A folder of numbered files, which is made when it is first needed.
pub struct Backup {
    parent: PathBuf,
    /// With its index, which is locked while this process lives.
    folder: Option<(PathBuf, File)>,
    count: usize,
}

impl Backup {
    pub fn new(parent: PathBuf) -> Self {
        Self {
            parent,
            folder: None,
            count: 0,
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(|(folder, _)| &**folder)
    }

    /// A new path in the folder, for the file that is at `original`.
    fn slot(&mut self, original: &Path) -> io::Result<PathBuf> {
        let (folder, index) = match &mut self.folder {
            Some(made) => made,
            none => {
                (DirBuilder::new().recursive(true).mode(0o700)).create(&self.parent)?;
                let mut builder = tempfile::Builder::new();
                builder.permissions(fs::Permissions::from_mode(0o700));
                let folder = builder.prefix(PREFIX).tempdir_in(&self.parent)?;
                let index = File::create_new(folder.path().join(INDEX))?;
                index.lock()?;
                none.insert((folder.keep().canonicalize()?, index))
            }
        };
        self.count += 1;
        let name = self.count.to_string();
        index.write_all(
            &[
                name.as_bytes(),
                b" ",
                original.as_os_str().as_bytes(),
                b"\n",
            ]
            .concat(),
        )?;
        Ok(folder.join(name))
    }

    /// Removes the folder, once all is put back.
    pub fn discard(&mut self) {
        if let Some((folder, _index)) = self.folder.take() {
            let _ = fs::remove_dir_all(folder);
        }
    }

    /// Leaves the folder for good, and says where it is.
    pub fn abandon(&mut self) -> Option<PathBuf> {
        self.folder.take().map(|(folder, _)| folder)
    }
}

/// Anything but a folder, as it was before the run first touched it under any of its names.
pub struct Original {
    /// The file that stands for it now. That is a new one if it had to be made from a copy.
    id: FileId,
    attributes: Attributes,
    /// Where it leads, if it is a symbolic link.
    target: Option<PathBuf>,
    /// A hard link in the backup, which keeps the very file alive.
    link: Option<PathBuf>,
    /// Without that, a way to the file for as long as it has another name.
    handle: Option<OwnedFd>,
    copy: Option<PathBuf>,
}

impl Original {
    pub fn new(path: &Path, metadata: Metadata) -> Self {
        Self {
            id: FileId::of(&metadata),
            attributes: Attributes::new(path, metadata),
            target: fs::read_link(path).ok(),
            link: None,
            handle: None,
            copy: None,
        }
    }

    /// Saves the contents, which are about to be written through `path`.
    pub fn save_contents(&mut self, path: &Path, backup: &mut Backup) -> io::Result<()> {
        if self.copy.is_none() && self.attributes.metadata.is_file() {
            let mut file = as_owner(path, || File::open(path))?;
            let copy = backup.slot(path)?;
            io::copy(&mut file, &mut File::create_new(&copy)?)?;
            self.copy = Some(copy);
        }
        Ok(())
    }

    /// Saves the file, which is about to lose the name `path`.
    pub fn save_file(&mut self, path: &Path, backup: &mut Backup) -> io::Result<()> {
        if self.link.is_some() {
            return Ok(());
        }
        let link = backup.slot(path)?;
        if fs::hard_link(path, &link).is_ok() {
            self.link = Some(link);
            return Ok(());
        }
        // The backup is on another file system, or the file is another user's.
        self.hold(path)?;
        self.save_contents(path, backup)
    }

    /// Makes `path`, which is free, a name of the file again.
    pub fn relink(&mut self, path: &Path) -> io::Result<()> {
        if let Some(link) = &self.link {
            return fs::hard_link(link, path);
        }
        let held = (self.handle.as_ref()).map(|it| format!("/proc/self/fd/{}", it.as_raw_fd()));
        if held.is_some_and(|it| linkat(CWD, it, CWD, path, AtFlags::SYMLINK_FOLLOW).is_ok()) {
            return Ok(());
        }
        let old = &self.attributes.metadata;
        match &self.target {
            Some(target) => symlink(target, path)?,
            None => {
                let kind = FileType::from_raw_mode(old.mode());
                mknodat(CWD, path, kind, Mode::RUSR | Mode::WUSR, old.rdev())?;
            }
        }
        self.id = FileId::of(&path.symlink_metadata()?);
        self.hold(path)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        FileId::at(path) == Some(self.id)
    }

    /// Gives the file, which is at `path`, its contents and attributes back.
    pub fn restore(&self, path: &Path) -> io::Result<()> {
        if let Some(copy) = &self.copy
            && !are_equal(as_owner(path, || File::open(path))?, File::open(copy)?)?
        {
            // It is written in place, for the sake of its other names.
            let mut file = as_owner(path, || File::options().write(true).open(path))?;
            let len = io::copy(&mut File::open(copy)?, &mut file)?;
            file.set_len(len)?;
        }
        self.attributes.apply(path)
    }

    /// Descriptors are few, so only a file that has had several names gets one.
    fn hold(&mut self, path: &Path) -> io::Result<()> {
        if self.handle.is_some() || path.symlink_metadata()?.nlink() > 1 {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            self.handle = Some(rustix::fs::open(path, flags, Mode::empty())?);
        }
        Ok(())
    }
}

fn are_equal(first: File, mut second: File) -> io::Result<bool> {
    if first.metadata()?.len() != second.metadata()?.len() {
        return Ok(false);
    }
    let (mut first, mut theirs) = (BufReader::with_capacity(1 << 16, first), Vec::new());
    loop {
        let ours = first.fill_buf()?;
        theirs.resize(ours.len(), 0);
        second.read_exact(&mut theirs)?;
        if ours.is_empty() || ours != theirs {
            return Ok(ours.is_empty());
        }
        first.consume(theirs.len());
    }
}
