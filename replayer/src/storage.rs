//! The files in memory that a replay's mappings show.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{Whence, lseek};
use reprise_abi::PAGE_SIZE;
use reprise_machine::{Doing, limits};
use reprise_trace::{FileId, Parts, SharedId, Trace};

use crate::Result;

const FILL: &str = "fill a file in memory";
/// A shared object is all holes, so it costs nothing to make it larger than any mapping.
const OBJECT_LEN: u64 = 1 << 46;

/// The start of a stored file. The rest of a binary is debug info, which no program maps.
struct Unpacked {
    file: File,
    pieces: usize,
    len: u64,
}

/// What the shared objects held at some moment: `fork` keeps no copy of those.
#[derive(Default)]
pub struct Contents(Vec<(SharedId, u64, Vec<u8>)>);

impl Contents {
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(_, _, bytes)| bytes.len() as u64).sum()
    }
}

#[derive(Default)]
pub struct Storage {
    files: BTreeMap<FileId, Unpacked>,
    objects: BTreeMap<SharedId, File>,
}

fn create() -> Result<File> {
    let create = || memfd_create("reprise", MFdFlags::MFD_CLOEXEC);
    // A program can map far more files than it ever has open.
    let descriptor = create().or_else(|_| {
        limits::raise_descriptors();
        create()
    });
    Ok(descriptor.doing("make a file in memory")?.into())
}

/// Puts the parts of a partial file in their places.
fn write_parts(file: &File, trace: &Trace, id: FileId) -> Result<()> {
    for (offset, index) in trace.parts(id).into_iter().flat_map(Parts::pieces) {
        let piece = trace.piece(id, index)?.unwrap_or_default();
        file.write_all_at(&piece, offset).doing(FILL)?;
    }
    Ok(())
}

impl Storage {
    /// A stored file, with at least its first `len` bytes.
    pub fn file(&mut self, trace: &Trace, id: FileId, len: u64) -> Result<&File> {
        trace.file(id)?;
        let unpacked = match self.files.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => {
                let file = create()?;
                write_parts(&file, trace, id)?;
                free.insert(Unpacked {
                    pieces: trace.parts(id).map_or(0, Parts::count),
                    len: file.metadata().doing(FILL)?.len(),
                    file,
                })
            }
        };
        while unpacked.len < len
            && let Some(piece) = trace.piece(id, unpacked.pieces)?
        {
            unpacked.file.write_all(&piece).doing(FILL)?;
            unpacked.pieces += 1;
            unpacked.len += piece.len() as u64;
        }
        Ok(&unpacked.file)
    }

    /// Makes a mapped file at least `len` bytes long, as the real one has become.
    pub fn grow(&mut self, id: FileId, len: u64) -> Result<()> {
        // Whatever is mapped has been unpacked, so there is no more of it to come.
        if let Some(unpacked) = self.files.get_mut(&id)
            && unpacked.len.next_multiple_of(PAGE_SIZE) < len
        {
            unpacked.file.set_len(len).doing(FILL)?;
            unpacked.len = len;
        }
        Ok(())
    }

    /// A shared object, with room for at least `len` bytes.
    pub fn object(&mut self, id: SharedId, len: u64) -> Result<&File> {
        let room = || OBJECT_LEN.min(limits::file_size());
        if len > 0 && len > room() {
            return Ok(Err(Errno::EFBIG).doing(FILL)?);
        }
        Ok(match self.objects.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => {
                let file = create()?;
                file.set_len(room()).doing(FILL)?;
                free.insert(file)
            }
        })
    }

    pub fn write(&mut self, id: SharedId, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.object(id, 0)?.write_all_at(bytes, offset);
        Ok(written.doing(FILL)?)
    }

    /// Writes the parts of a partial file to the shared object that stands for it.
    pub fn fill(&mut self, id: SharedId, trace: &Trace, file: FileId) -> Result<()> {
        write_parts(self.object(id, 0)?, trace, file)
    }

    pub fn save(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        for (&id, file) in &self.objects {
            let mut end = 0;
            while let Ok(start) = lseek(file, end, Whence::SeekData) {
                end = lseek(file, start, Whence::SeekHole).doing("copy shared memory")?;
                let mut bytes = vec![0; (end - start) as usize];
                file.read_exact_at(&mut bytes, start as u64)
                    .doing("copy shared memory")?;
                contents.0.push((id, start as u64, bytes));
            }
        }
        Ok(contents)
    }

    pub fn restore(&mut self, contents: &Contents) -> Result<()> {
        // To truncate would also take the written pages of every checkpoint's private views.
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        for file in self.objects.values() {
            fallocate(file, punch, 0, OBJECT_LEN as i64).doing(FILL)?;
        }
        let mut pieces = contents.0.iter();
        pieces.try_for_each(|(id, offset, bytes)| self.write(*id, *offset, bytes))
    }
}
