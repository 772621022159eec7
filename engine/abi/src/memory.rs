//! Reading a program's memory, wherever it is kept.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, AddressRange, PAGE_SIZE};

/// Memory at this address could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read memory at {0}")]
pub struct Unreadable(pub Address);

/// A program's memory: a live process, or a copy of parts of one.
pub trait Memory {
    /// Fills all of `buffer` from `address`.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable>;

    /// Whether the byte at `address` can be read.
    fn is_readable(&self, address: Address) -> bool {
        self.read(address, &mut [0]).is_ok()
    }

    /// Reads a 32-bit word.
    fn read_u32(&self, address: Address) -> Result<u32, Unreadable> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    /// Reads a 64-bit word.
    fn read_u64(&self, address: Address) -> Result<u64, Unreadable> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Reads `len` bytes. It goes piece by piece, so a wild length fails before it fills our heap.
    fn read_vec(&self, address: Address, len: u64) -> Result<Vec<u8>, Unreadable> {
        const FIRST_PIECE: u64 = 1 << 16;
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < len {
            let done = bytes.len();
            let piece = FIRST_PIECE.max(done as u64).min(len - done as u64);
            bytes.resize(done + piece as usize, 0);
            self.read(address + done as u64, &mut bytes[done..])?;
        }
        Ok(bytes)
    }

    /// Reads several ranges, one after the other.
    fn read_ranges(&self, ranges: &[AddressRange]) -> Result<Vec<u8>, Unreadable> {
        let parts = ranges.iter().map(|it| self.read_vec(it.start, it.len()));
        Ok(parts.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Reads a list of pointers such as `argv`, up to the null that ends it.
    fn read_pointers(&self, address: Address) -> Result<Vec<Address>, Unreadable> {
        let mut pointers = Vec::new();
        loop {
            let from = address + 8 * pointers.len() as u64;
            let piece = self.read_vec(from, from.rest_of_page().next_multiple_of(8))?;
            for &word in piece.as_chunks().0 {
                match u64::from_le_bytes(word) {
                    0 => return Ok(pointers),
                    pointer => pointers.push(Address(pointer)),
                }
            }
        }
    }

    /// Reads up to a NUL byte, which is left out, or up to `limit` bytes.
    fn read_c_string(&self, address: Address, limit: usize) -> Result<Vec<u8>, Unreadable> {
        let mut text = Vec::new();
        while text.len() < limit {
            let from = address + text.len() as u64;
            let piece =
                self.read_vec(from, from.rest_of_page().min((limit - text.len()) as u64))?;
            let nul = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..nul.unwrap_or(piece.len())]);
            if nul.is_some() {
                break;
            }
        }
        Ok(text)
    }
}

/// What a program may do with a page: the `PROT_*` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection(u8);

impl Protection {
    /// Nothing.
    pub const NONE: Self = Self(0);
    /// Ordinary data.
    pub const READ_WRITE: Self = Self::from_bits((libc::PROT_READ | libc::PROT_WRITE) as u64);

    /// From the `prot` argument of `mmap`.
    pub const fn from_bits(bits: u64) -> Self {
        Self((bits & 7) as u8)
    }

    /// As the `prot` argument of `mmap`.
    pub const fn bits(self) -> u64 {
        (self.0 & 7) as u64
    }

    /// Whether loads succeed. On x86 every other right brings this one with it.
    pub const fn readable(self) -> bool {
        self.bits() != 0
    }

    /// Whether stores succeed.
    pub const fn writable(self) -> bool {
        self.bits() & libc::PROT_WRITE as u64 != 0
    }

    /// Whether the page may run as code.
    pub const fn executable(self) -> bool {
        self.bits() & libc::PROT_EXEC as u64 != 0
    }
}

/// Memory that is fetched a page at a time, and each page only once. It suits many small reads of a
/// process that stands still.
pub struct Paged<'a> {
    memory: &'a dyn Memory,
    pages: RefCell<BTreeMap<Address, Option<Vec<u8>>>>,
}

impl<'a> Paged<'a> {
    /// Begins with no page fetched.
    pub fn new(memory: &'a dyn Memory) -> Self {
        let pages = RefCell::default();
        Self { memory, pages }
    }
}

impl Memory for Paged<'_> {
    fn read(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), Unreadable> {
        if buffer.len() as u64 > PAGE_SIZE {
            return self.memory.read(address, buffer);
        }
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let start = address.page_floor();
            let fetch = || self.memory.read_vec(start, PAGE_SIZE).ok();
            let page = pages.entry(start).or_insert_with(fetch).as_ref();
            let rest = &page.ok_or(Unreadable(address))?[(address - start) as usize..];
            let (part, later) = buffer.split_at_mut(rest.len().min(buffer.len()));
            part.copy_from_slice(&rest[..part.len()]);
            (address, buffer) = (start + PAGE_SIZE, later);
        }
        Ok(())
    }
}
