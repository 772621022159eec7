//! The files that have been stored in the trace.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use object::elf::{FileHeader64, PF_X, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use reprise_trace::{Backing, FileId, FileKind, Writer};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::model::inode::Inode;
use crate::model::mapped::MappedFiles;

/// A file, as it is until it is next written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    pub inode: Inode,
    len: u64,
    pub changed: (i64, i64),
}

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: Inode::of(metadata),
            len: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether its next change is sure to give it another time, however coarse the clock.
    pub fn is_settled(self) -> bool {
        UNIX_EPOCH
            .elapsed()
            .is_ok_and(|now| now > settles_at(self.changed))
    }
}

/// From when on a file with this time of change is [settled](Version::is_settled).
fn settles_at((seconds, nanos): (i64, i64)) -> Duration {
    // Some file systems count in seconds or in twos of them, and the others by the kernel's tick.
    let margin = Duration::from_millis(if nanos == 0 { 3000 } else { 100 });
    Duration::new(seconds.max(0) as u64, nanos as u32) + margin
}

/// What a file holds. It is read once, by whichever thread first needs it.
type Contents = LazyLock<Option<Arc<[u8]>>, Box<dyn FnOnce() -> Option<Arc<[u8]>> + Send>>;

#[derive(Clone)]
pub struct Binary {
    pub path: PathBuf,
    contents: Arc<Contents>,
    /// The runs of a hunt share the answer, since it takes a pass over the file.
    has_test_harness: Arc<OnceLock<bool>>,
}

#[derive(Clone, Default)]
pub struct Files {
    by_version: FxHashMap<Version, FileId>,
    pub binaries: FxHashMap<FileId, Binary>,
    /// The stored parts of other files, by offset and length.
    pub parts: FxHashMap<(Version, u64, u64), Backing>,
    /// The files that were mapped as code.
    pub executed: BTreeSet<FileId>,
    pub mapped: MappedFiles,
    /// The binaries that were settled when they were read.
    settled: FxHashMap<Version, Arc<Contents>>,
    /// Those of the run before, in a hunt.
    earlier: FxHashMap<Version, Arc<Contents>>,
}

impl Files {
    /// Stores the file that `link` leads to under the name `path`, if it is a readable ELF file.
    pub fn binary(
        &mut self,
        trace: &mut Writer,
        link: &Path,
        path: &Path,
    ) -> Result<Option<FileId>> {
        let Some(metadata) = link.metadata().ok().filter(Metadata::is_file) else {
            return Ok(None);
        };
        let version = Version::of(&metadata);
        let known = self.by_version.get(&version).copied();
        if known.is_some() && version.is_settled() && !self.mapped.needs_reread(version.inode) {
            return Ok(known);
        }
        let is_settled = self.is_settled(version);
        let earlier = self.earlier.get(&version).filter(|_| is_settled);
        let Some(contents) = earlier.cloned().or_else(|| open_elf(link, version.len)) else {
            return Ok(None);
        };
        if is_settled {
            self.settled.insert(version, contents.clone());
        }
        // The command's own binary is the largest, and the kernel lets nobody write to it meanwhile.
        let is_command = self.binaries.is_empty();
        if !is_command && contents.is_none() {
            return Ok(None);
        }
        if known.is_some_and(|known| **self.binaries[&known].contents == **contents) {
            return Ok(known);
        }
        let shared = contents.clone();
        let read = move || Option::clone(&shared).ok_or(io::ErrorKind::UnexpectedEof.into());
        let id = trace.file_later(FileKind::Elf, path, version.len, read)?;
        self.by_version.insert(version, id);
        self.mapped.sources.insert(id, (version.inode, 0));
        let binary = Binary {
            path: path.into(),
            contents,
            has_test_harness: Arc::default(),
        };
        self.binaries.insert(id, binary);
        Ok(Some(id))
    }

    /// Spares the next run of a hunt from reading again what the `last` has, such as a child's binary.
    pub fn remember(&mut self, last: &Self) {
        self.earlier.clone_from(&last.settled);
        self.earlier.retain(|&version, _| last.is_settled(version));
    }

    /// A store to a shared mapping may leave the times as they were.
    pub fn is_settled(&self, version: Version) -> bool {
        version.is_settled() && !self.mapped.has_changed(version.inode)
    }

    pub fn has_test_harness(&self, id: FileId) -> bool {
        let binary = &self.binaries[&id];
        let bytes = || binary.contents.as_deref().unwrap_or_default();
        let search = || memchr::memmem::find(bytes(), b" has been running for over ").is_some();
        *binary.has_test_harness.get_or_init(search)
    }

    /// The path and the contents of a binary.
    pub fn read(&self, id: FileId) -> Option<(PathBuf, Arc<[u8]>)> {
        let binary = self.binaries.get(&id)?;
        Some((binary.path.clone(), Option::clone(&binary.contents)?))
    }

    pub fn binaries(&self) -> Vec<(PathBuf, Arc<[u8]>)> {
        Vec::from_iter(self.executed.iter().filter_map(|&id| self.read(id)))
    }
}

/// The first bytes of a file, up to the one that gives an ELF file's word size.
pub fn magic(file: &File) -> Option<[u8; 5]> {
    let mut magic = [0; 5];
    file.read_exact_at(&mut magic, 0).ok().map(|()| magic)
}

pub fn is_elf(file: &File) -> bool {
    magic(file).is_some_and(|magic| magic.starts_with(&object::elf::ELFMAG))
}

/// Whether an ELF file holds anything to run.
pub fn has_code(file: File) -> bool {
    let data = &ReadCache::new(file);
    let segments = FileHeader64::parse(data).and_then(|it| it.program_headers(LittleEndian, data));
    let is_code = |it: &ProgramHeader64<_>| {
        it.p_flags(LittleEndian).contains(PF_X) && it.p_filesz(LittleEndian) > 0
    };
    segments.is_ok_and(|segments| segments.iter().any(is_code))
}

fn open_elf(path: &Path, len: u64) -> Option<Arc<Contents>> {
    let file = File::open(path).ok().filter(is_elf)?;
    let read = move || {
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, len as usize).collect();
        file.read_exact_at(Arc::get_mut(&mut bytes)?, 0).ok()?;
        Some(bytes)
    };
    Some(Arc::new(Contents::new(Box::new(read))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_whole_seconds_takes_longer_to_settle() {
        assert!(settles_at((10, 0)) > Duration::from_secs(12));
        assert!(settles_at((10, 1)) < Duration::from_secs(11));
    }
}
