//! Reading the program's code, its constants and the bounds of its functions.

use std::collections::BTreeMap;
use std::rc::Rc;

use iced_x86::Instruction;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, PT_GNU_EH_FRAME, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE};
use reprise_cache::{Digest, digest};
use reprise_trace::Backing;
use reprise_translator::{Access, Callees, Stability};
use rustc_hash::FxHashMap;

use crate::{AddressSpace, ProcessMemory, Region};

/// The program that is being translated, with a copy of what has been read from its mappings that
/// cannot change.
pub struct Program {
    pub space: AddressSpace,
    pub memory: ProcessMemory,
    pages: BTreeMap<Address, Option<Box<[u8]>>>,
    digests: BTreeMap<Address, Option<Digest>>,
    /// For each region of code that was asked about, by its start.
    functions: BTreeMap<Address, Option<Rc<FunctionIndex>>>,
    pub callees: Callees,
    /// The instructions in those pages that the program has stopped at, each with its access.
    pub decoded: FxHashMap<Address, (Instruction, Option<Access>)>,
}

/// The sorted table in `.eh_frame_hdr`. Both halves of a row count from the section's start.
struct FunctionIndex {
    base: Address,
    /// A function's start and its frame description.
    rows: Vec<[i32; 2]>,
}

impl Program {
    pub fn new(space: AddressSpace, memory: ProcessMemory) -> Self {
        let (pages, digests, functions, callees, decoded) = Default::default();
        Self {
            space,
            memory,
            pages,
            digests,
            functions,
            callees,
            decoded,
        }
    }

    pub fn forget(&mut self, range: AddressRange) {
        let range = range.pages();
        let range = range.start..range.end;
        if self.pages.extract_if(range.clone(), |_, _| true).count() > 0 {
            self.callees = Callees::default();
            self.decoded.clear();
        }
        (self.digests.extract_if(range.clone(), |_, _| true)).for_each(drop);
        self.functions.extract_if(range, |_, _| true).for_each(drop);
    }

    /// Reads from one region, and says how much there was.
    fn read(&mut self, region: Region, address: Address, buffer: &mut [u8]) -> usize {
        let len = buffer.len().min((region.range.end - address) as usize);
        if !region.is_fixed() {
            return self.memory.read_some(address, &mut buffer[..len]);
        }
        let mut done = 0;
        while done < len {
            let from = address + done as u64;
            let start = from.page_floor();
            let load = || self.memory.read_vec(start, PAGE_SIZE).ok().map(Vec::into);
            let Some(page) = self.pages.entry(start).or_insert_with(load) else {
                break;
            };
            let rest = &page[(from - start) as usize..];
            let piece = rest.len().min(len - done);
            buffer[done..][..piece].copy_from_slice(&rest[..piece]);
            done += piece;
        }
        done
    }

    pub fn fetch(&mut self, address: Address, buffer: &mut [u8]) -> Option<(usize, Stability)> {
        let is_fixed = self.space.at(address)?.is_fixed();
        let mut done = 0;
        while done < buffer.len()
            && let Some(&region) = self.space.at(address + done as u64)
            && region.protection.executable()
            && region.is_fixed() == is_fixed
            && let more @ 1.. = self.read(region, address + done as u64, &mut buffer[done..])
        {
            done += more;
        }
        let stability = match is_fixed {
            true => Stability::Fixed,
            false => Stability::Volatile,
        };
        (done > 0).then_some((done, stability))
    }

    /// The digest of a page that cannot change.
    pub fn digest(&mut self, page: Address) -> Option<Digest> {
        *self.digests.entry(page).or_insert_with(|| {
            self.space.at(page).filter(|region| region.is_fixed())?;
            let mut bytes = [0; PAGE_SIZE as usize];
            self.memory.read(page, &mut bytes).ok()?;
            Some(digest(&bytes))
        })
    }

    pub fn pointer(&mut self, slot: Address) -> Option<Address> {
        self.constant(slot).map(u64::from_le_bytes).map(Address)
    }

    fn constant<const N: usize>(&mut self, address: Address) -> Option<[u8; N]> {
        let region = *self.space.at(address)?;
        let mut bytes = [0; N];
        let is_constant = region.is_fixed() && region.protection.readable();
        (is_constant && self.read(region, address, &mut bytes) == N).then_some(bytes)
    }

    pub fn function(&mut self, address: Address) -> Option<AddressRange> {
        let region = self.space.at(address)?;
        let load = || FunctionIndex::load(&self.space, &self.memory, region).map(Rc::new);
        let index = self.functions.entry(region.range.start);
        let index = index.or_insert_with(load).clone()?;
        let at = |offset: i32| index.base.offset(offset.into());
        let after = index.rows.partition_point(|row| at(row[0]) <= address);
        let [start, description] = index.rows[after.checked_sub(1)?];
        // Past the length, the pointer to the common entry, and the start.
        let len = u32::from_le_bytes(self.constant(at(description) + 12)?);
        Some(AddressRange::sized(at(start), len.into())).filter(|range| range.contains(address))
    }
}

impl FunctionIndex {
    fn load(space: &AddressSpace, memory: &ProcessMemory, code: &Region) -> Option<Self> {
        let Backing::File(file, _) = code.backing else {
            return None;
        };
        let mut below = space.below(code.range.end);
        let first = below.find(|region| region.backing == Backing::File(file, 0))?;
        let start = first.range.start;
        let page = memory.read_vec(start, PAGE_SIZE).ok()?;
        let header = FileHeader64::<LE>::parse(&*page).ok()?;
        let headers = header.program_headers(LE, &*page).ok()?;
        let address_of = |kind| Some(headers.iter().find(|h| h.p_type(LE) == kind)?.p_vaddr(LE));
        let base =
            start + address_of(PT_GNU_EH_FRAME)? - Address(address_of(PT_LOAD)?).page_floor().0;

        // Version 1, and the encodings that every linker uses.
        const USUAL: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        if memory.read_u32(base).ok()? != u32::from_le_bytes(USUAL) {
            return None;
        }
        let count = u64::from(memory.read_u32(base + 8).ok()?);
        let table = memory.read_vec(base + 12, 8 * count).ok()?;
        let rows = table.as_chunks::<4>().0.as_chunks::<2>().0.iter();
        let rows = rows.map(|row| row.map(i32::from_le_bytes)).collect();
        Some(Self { base, rows })
    }
}
