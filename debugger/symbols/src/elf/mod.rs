//! An ELF file: its sections, its segments and the bytes at an address.
//!
//! Addresses here, and in all that is read from one file, are link-time addresses: plain `u64`.
//! They become an [`Address`](reprise_abi::Address) when a program adds the file's bias.

mod cfi;
mod lsda;
mod symbols;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::LittleEndian;
use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{CompressedFileRange, CompressionFormat, Object, ObjectSection};
use reprise_abi::PAGE_SIZE;

pub use self::cfi::CallFrames;
pub use self::symbols::{Slot, Symbols};
use crate::{Error, Result};

/// A window on a file's bytes that keeps them alive.
pub type Reader = gimli::EndianArcSlice<LittleEndian>;

type Parsed<'a> = ElfFile64<'a, object::LittleEndian>;
const ENDIAN: object::LittleEndian = object::LittleEndian;

pub struct Elf {
    pub path: PathBuf,
    bytes: Arc<[u8]>,
    sections: Vec<Section>,
    segments: Vec<Segment>,
    /// How far below the thread pointer the file's thread-locals lie, if it is the executable.
    pub static_tls_offset: Option<u64>,
    symbols: OnceCell<Symbols>,
    call_frames: OnceCell<CallFrames>,
}

struct Section {
    name: String,
    address: u64,
    contents: CompressedFileRange,
}

/// The part of a loadable segment that comes from the file.
struct Segment {
    address: u64,
    file: Range<u64>,
    executable: bool,
}

impl Elf {
    pub fn parse(path: &Path, bytes: Arc<[u8]>) -> Result<Self> {
        let bad = |reason: String| Error::BadFile {
            path: path.to_owned(),
            reason,
        };
        let file = Parsed::parse(&bytes)
            .map_err(|error| bad(format!("it is not a 64-bit ELF file ({error})")))?;
        if file.architecture() != object::Architecture::X86_64 {
            return Err(bad("it is not built for x86-64".to_owned()));
        }
        let sections = file.sections().filter_map(|section| {
            Some(Section {
                name: section.name().ok()?.replace(".zdebug_", ".debug_"),
                address: section.address(),
                contents: section.compressed_file_range().ok()?,
            })
        });
        let headers = |kind| {
            file.elf_program_headers()
                .iter()
                .filter(move |h| h.p_type(ENDIAN) == kind)
        };
        let segments = headers(elf::PT_LOAD).map(|header| {
            let (offset, size) = header.file_range(ENDIAN);
            Segment {
                address: header.p_vaddr(ENDIAN),
                file: offset..offset.saturating_add(size),
                executable: header.p_flags(ENDIAN).contains(elf::PF_X),
            }
        });
        // A static PIE has no interpreter, but unlike a library it has an entry point.
        let is_executable = file.elf_header().e_type(ENDIAN) == elf::ET_EXEC || file.entry() != 0;
        let static_tls_offset = headers(elf::PT_TLS)
            .find(|_| is_executable)
            .and_then(|tls| {
                let start = tls.p_vaddr(ENDIAN);
                let end = start.checked_add(tls.p_memsz(ENDIAN))?;
                Some(end.checked_next_multiple_of(tls.p_align(ENDIAN).max(1))? - start)
            });
        Ok(Self {
            path: path.to_owned(),
            sections: sections.collect(),
            segments: segments.collect(),
            static_tls_offset,
            symbols: OnceCell::new(),
            call_frames: OnceCell::new(),
            bytes,
        })
    }

    fn parsed(&self) -> Option<Parsed<'_>> {
        Parsed::parse(&self.bytes).ok()
    }

    fn find_section(&self, name: &str) -> Option<&Section> {
        (self.sections.iter()).find(|s| s.name == name && s.contents.uncompressed_size > 0)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.find_section(name).is_some()
    }

    fn section_address(&self, name: &str) -> u64 {
        self.find_section(name).map_or(0, |section| section.address)
    }

    /// The contents of a section, decompressed. Empty if it is missing or damaged.
    pub fn section(&self, name: &str) -> Reader {
        /// Beyond this ratio, the size in a compression header is taken for damage.
        const MOST_COMPRESSED: u64 = 1024;
        let read = |contents: CompressedFileRange| {
            let data = contents.data(&*self.bytes).ok()?;
            if contents.format == CompressionFormat::None {
                let start = contents.offset as usize;
                let whole = Reader::new(self.bytes.clone(), LittleEndian);
                return Some(whole.range(start..start + data.data.len()));
            }
            (contents.uncompressed_size / MOST_COMPRESSED <= contents.compressed_size)
                .then_some(())?;
            Some(Reader::new(data.decompress().ok()?.into(), LittleEndian))
        };
        self.find_section(name)
            .and_then(|section| read(section.contents))
            .unwrap_or_else(empty)
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        let within = |segment: &Segment| {
            let start = segment
                .file
                .start
                .checked_add(address.checked_sub(segment.address)?)?;
            self.bytes
                .get(start as usize..segment.file.end as usize)
                .filter(|rest| !rest.is_empty())
        };
        self.segments.iter().find_map(within).unwrap_or_default()
    }

    /// From the first byte of code to the last. Linkers move what they discard outside of this.
    pub fn code(&self) -> Range<u64> {
        let code = self.segments.iter().filter(|segment| segment.executable);
        let end = |s: &Segment| s.address.saturating_add(s.file.end - s.file.start);
        // Address 0 is never code, even where the headers share a segment with it.
        let start = code.clone().map(|segment| segment.address.max(64)).min();
        start.unwrap_or(0)..code.map(end).max().unwrap_or(0)
    }

    /// The link-time address at which a mapping of code from `file_offset` starts.
    pub fn code_address(&self, file_offset: u64) -> Option<u64> {
        let pages = |it: &Segment| it.file.start & !(PAGE_SIZE - 1)..it.file.end;
        let mut code = self.segments.iter().filter(|it| it.executable);
        let segment = code.find(|it| pages(it).contains(&file_offset))?;
        Some(
            segment
                .address
                .wrapping_add(file_offset.wrapping_sub(segment.file.start)),
        )
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parsed()?.build_id().ok()?
    }

    /// The name and CRC-32 of the file that holds this one's debug info.
    pub fn debug_link(&self) -> Option<(&str, u32)> {
        let (name, checksum) = self.parsed()?.gnu_debuglink().ok()??;
        Some((str::from_utf8(name).ok()?, checksum))
    }

    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.bytes)
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(self))
    }

    pub fn call_frames(&self) -> &CallFrames {
        self.call_frames.get_or_init(|| CallFrames::read(self))
    }
}

pub fn empty() -> Reader {
    Reader::new(Arc::default(), LittleEndian)
}
