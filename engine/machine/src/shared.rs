//! The engine's memory, which the tracer and the traced process both map.

use std::fs::File;

use memmap2::{MmapMut, MmapOptions};
use reprise_abi::{Address, AddressRange};
use reprise_translator::layout::REGION;

use crate::{Doing, Error, Result, segments};

/// The fixed region and the code cache, one after the other, by their addresses in the tracee.
///
/// The program could write anything here, so nothing that is read may be trusted.
pub struct Shared {
    bytes: MmapMut,
    cache: AddressRange,
    /// `None` if it is made of segments.
    pub file: Option<File>,
}

impl Shared {
    pub fn new(file: File, cache: AddressRange) -> Result<Self> {
        (file.set_len(REGION.len() + cache.len())).doing("size the code cache")?;
        // SAFETY: the tracee writes here only while it runs, and we only look while it is held.
        // The exception is scratch memory, which is reached through `/proc` instead.
        let bytes = unsafe { MmapOptions::new().map_mut(&file) }.map_err(Error::NoRoom)?;
        let file = Some(file);
        Ok(Self { bytes, cache, file })
    }

    /// Makes it of a System V segment for each of these parts, and gives their ids.
    pub fn in_segments(cache: AddressRange, parts: &[AddressRange]) -> Result<(Self, Vec<i32>)> {
        let len = (REGION.len() + cache.len()) as usize;
        let bytes = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        let bytes = bytes.map_err(Error::NoRoom)?;
        let mut shared = Self {
            bytes,
            cache,
            file: None,
        };
        let create = |part: &AddressRange| {
            segments::create_at(shared.bytes_mut(part.start, part.len() as usize))
        };
        let ids = parts.iter().map(create).collect::<Result<_>>()?;
        Ok((shared, ids))
    }

    pub fn cache(&self) -> AddressRange {
        self.cache
    }

    /// Where in the file an address of the tracee lies.
    pub fn offset(&self, address: Address) -> usize {
        match self.cache.contains(address) {
            true => (REGION.len() + (address - self.cache.start)) as usize,
            false => (address - REGION.start) as usize,
        }
    }

    pub fn bytes(&self, range: AddressRange) -> &[u8] {
        &self.bytes[self.offset(range.start)..][..range.len() as usize]
    }

    pub fn bytes_mut(&mut self, address: Address, len: usize) -> &mut [u8] {
        let offset = self.offset(address);
        &mut self.bytes[offset..][..len]
    }

    /// Fills a range with zeros, and gives its bytes.
    pub fn clear(&mut self, range: AddressRange) -> &mut [u8] {
        let bytes = self.bytes_mut(range.start, range.len() as usize);
        bytes.fill(0);
        bytes
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) {
        self.bytes_mut(address, bytes.len()).copy_from_slice(bytes);
    }

    pub fn word(&self, address: Address) -> u64 {
        u64::from_le_bytes(self.bytes(AddressRange::sized(address, 8)).as_chunks().0[0])
    }

    pub fn set_words<const N: usize>(&mut self, address: Address, values: [u64; N]) {
        self.write(address, values.map(u64::to_le_bytes).as_flattened());
    }

    pub fn set_word(&mut self, address: Address, value: u64) {
        self.write(address, &value.to_le_bytes());
    }
}
