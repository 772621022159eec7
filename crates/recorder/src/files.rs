//! Storing the files that a program maps, each once.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reprise_abi::{AddressRange, StreamId};
use reprise_trace::{Backing, FileId, FileKind, Mapped, Writer};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::recorder::Recorder;

/// Which file, whatever its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    device: u64,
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

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            number: metadata.ino(),
        }
    }
}

/// A file, as it is until it is next written: with its length and its time of change.
type Version = (Inode, u64, i64, i64);

struct Binary {
    path: PathBuf,
    bytes: Arc<[u8]>,
    has_test_harness: OnceCell<bool>,
}

#[derive(Default)]
pub struct Files {
    by_version: FxHashMap<Version, FileId>,
    binaries: FxHashMap<FileId, Binary>,
    /// Those that were mapped as code.
    executed: BTreeSet<FileId>,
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
        let version = (
            Inode::of(&metadata),
            metadata.len(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        );
        if let Some(&known) = self.by_version.get(&version) {
            return Ok(Some(known));
        }
        let Some(bytes) = read_elf(link, metadata.len()) else {
            return Ok(None);
        };
        let id = trace.file(FileKind::Elf, path, bytes.clone())?;
        self.by_version.insert(version, id);
        let path = path.into();
        self.binaries.insert(
            id,
            Binary {
                path,
                bytes,
                has_test_harness: OnceCell::new(),
            },
        );
        Ok(Some(id))
    }

    /// The contents of a stored binary.
    pub fn bytes(&self, id: FileId) -> &[u8] {
        self.binaries.get(&id).map_or(&[], |binary| &binary.bytes)
    }

    pub fn has_test_harness(&self, id: FileId) -> bool {
        let binary = &self.binaries[&id];
        let search =
            || memchr::memmem::find(&binary.bytes, b" has been running for over ").is_some();
        *binary.has_test_harness.get_or_init(search)
    }

    pub fn binaries(&self) -> Vec<(PathBuf, Arc<[u8]>)> {
        let executed = self.executed.iter().map(|id| &self.binaries[id]);
        executed
            .map(|binary| (binary.path.clone(), binary.bytes.clone()))
            .collect()
    }
}

fn read_elf(path: &Path, len: u64) -> Option<Arc<[u8]>> {
    let file = File::open(path).ok()?;
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).ok()?;
    if magic != object::elf::ELFMAG {
        return None;
    }
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, len as usize).collect();
    file.read_exact_at(Arc::get_mut(&mut bytes)?, 0).ok()?;
    Some(bytes)
}

impl Recorder<'_> {
    /// Stores what a private mapping shows now, as a file of its own.
    pub fn store_mapped(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        path: &Path,
    ) -> Result<Backing> {
        let bytes = self.streams[stream].contents(range);
        Ok(Backing::File(
            self.trace.file(FileKind::Data, path, bytes.into())?,
            0,
        ))
    }

    /// Lists the code of binaries in `range`, for the debugger to find its debug info by.
    pub fn list_modules(&mut self, id: StreamId, range: AddressRange) -> Result<()> {
        let stream = &mut self.streams[id];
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
                && self.files.binaries.contains_key(&file)
                && !stream.heritage.modules.contains(&module)
            {
                stream.heritage.modules.push(module);
                self.files.executed.insert(file);
                self.trace.module(id, module)?;
            }
        }
        Ok(())
    }
}
