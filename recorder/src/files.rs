//! Storing the files that a program maps, each once.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use reprise_abi::{AddressRange, StreamId};
use reprise_machine::Region;
use reprise_trace::{Backing, FileId, FileKind, Mapped, Writer};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::mapped::{MappedFile, MappedFiles};
use crate::recorder::Recorder;
use crate::sharing::Object;

/// A file's identity: its device and inode number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
}

impl Inode {
    /// A System V segment, which is a file on a device that nothing names.
    pub fn of_segment(id: i32) -> Self {
        Self {
            device: u64::MAX,
            number: id as u64,
        }
    }

    /// The id of the System V segment, if it is one.
    pub fn segment(self) -> Option<i32> {
        (self.device == u64::MAX).then_some(self.number as i32)
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            number: metadata.ino(),
        }
    }
}

/// A file, as it is until it is next written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Version {
    inode: Inode,
    len: u64,
    changed: (i64, i64),
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: Inode::of(metadata),
            len: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether its next change is sure to give it another time, however coarse the clock.
    fn is_settled(self) -> bool {
        let now = UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_secs() as i64);
        self.changed.0 + 2 < now
    }
}

/// What a file holds. It is read once, by whichever thread first needs it.
type Contents = LazyLock<Option<Arc<[u8]>>, Box<dyn FnOnce() -> Option<Arc<[u8]>> + Send>>;

#[derive(Clone)]
struct Binary {
    path: PathBuf,
    contents: Arc<Contents>,
    has_test_harness: OnceCell<bool>,
}

#[derive(Clone, Default)]
pub struct Files {
    by_version: FxHashMap<Version, FileId>,
    binaries: FxHashMap<FileId, Binary>,
    /// The stored parts of other files, by offset and length.
    parts: FxHashMap<(Version, u64, u64), Backing>,
    /// The files that were mapped as code.
    executed: BTreeSet<FileId>,
    pub mapped: MappedFiles,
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
        if known.is_some() && self.is_settled(version) {
            return Ok(known);
        }
        let Some(contents) = open_elf(link, version.len) else {
            return Ok(None);
        };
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
            has_test_harness: OnceCell::new(),
        };
        self.binaries.insert(id, binary);
        Ok(Some(id))
    }

    /// A store to a shared mapping may leave the times as they were.
    fn is_settled(&self, version: Version) -> bool {
        version.is_settled() && !self.mapped.changed.contains(&version.inode)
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
        self.executed
            .iter()
            .filter_map(|&id| self.read(id))
            .collect()
    }
}

/// The first bytes of a file, up to the one that gives an ELF file's word size.
pub fn magic(file: &File) -> Option<[u8; 5]> {
    let mut magic = [0; 5];
    file.read_exact_at(&mut magic, 0).ok().map(|()| magic)
}

fn is_elf(file: &File) -> bool {
    magic(file).is_some_and(|magic| magic.starts_with(&object::elf::ELFMAG))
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

impl Recorder<'_> {
    /// Stores what is behind a new private mapping of the file that `link` leads to.
    pub fn store_file(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        link: &Path,
        offset: u64,
    ) -> Result<Backing> {
        let path = link.read_link().unwrap_or_default();
        let Ok(metadata) = link.metadata() else {
            return self.store_mapped(stream, range, &path);
        };
        let (version, part) = (Version::of(&metadata), offset..offset + range.len());
        let is_binary = metadata.is_file() && File::open(link).is_ok_and(|file| is_elf(&file));
        let file = MappedFile::new(link, &metadata, is_binary);
        self.track_file(version.inode, file, link, part);
        if let Some(binary) = self.kernel.files.binary(self.log.trace, link, &path)? {
            return Ok(Backing::File(binary, offset));
        }
        let key = (self.kernel.files.is_settled(version)).then_some((version, offset, range.len()));
        if let Some(&known) = key.and_then(|key| self.kernel.files.parts.get(&key)) {
            return Ok(known);
        }
        let backing = self.store_view(stream, range, &path, Some((version.inode, offset)))?;
        self.kernel
            .files
            .parts
            .extend(key.map(|key| (key, backing)));
        Ok(backing)
    }

    /// Stores what `range` shows now. It maps the same part of the same file as `region`.
    pub fn store_again(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        region: &Region,
    ) -> Result<Backing> {
        let source = match self.shown_by(region) {
            Some((Object::File(inode), offset)) => Some((inode, offset)),
            _ => None,
        };
        // The pages that the program has written are stored too, and are not the file's.
        (self.kernel.files.mapped.changed).extend(source.map(|(inode, _)| inode));
        self.store_view(stream, range, Path::new(""), source)
    }

    /// Whether a private region may show other bytes of its file than were stored.
    pub fn is_outdated(&self, region: &Region) -> bool {
        let changed = &self.kernel.files.mapped.changed;
        region.is_private_file()
            && !matches!(self.shown_by(region), Some((Object::File(it), _)) if !changed.contains(&it))
    }

    /// `source` is the file that the range maps, and the offset.
    fn store_view(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        path: &Path,
        source: Option<(Inode, u64)>,
    ) -> Result<Backing> {
        let bytes = self.tree.streams[stream].contents(range);
        let id = self.log.trace.file(FileKind::Data, path, bytes.into())?;
        self.kernel
            .files
            .mapped
            .sources
            .extend(source.map(|it| (id, it)));
        Ok(Backing::File(id, 0))
    }

    /// Stores what a private mapping shows now, as a file of its own.
    pub fn store_mapped(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        path: &Path,
    ) -> Result<Backing> {
        self.store_view(stream, range, path, None)
    }

    /// Lists the code of binaries in `range`, for the debugger to find its debug info by.
    pub fn list_modules(&mut self, id: StreamId, range: AddressRange) -> Result<()> {
        let stream = &mut self.tree.streams[id];
        for region in stream.machine.space().within(range) {
            let Backing::File(file, offset) = region.backing else {
                continue;
            };
            let range = region.range;
            let module = Mapped {
                file,
                range,
                offset,
            };
            if region.protection.executable()
                && self.kernel.files.binaries.contains_key(&file)
                && !stream.inherited.modules.contains(&module)
            {
                stream.inherited.modules.push(module);
                self.kernel.files.executed.insert(file);
                self.log.trace.module(id, module)?;
            }
        }
        Ok(())
    }
}
