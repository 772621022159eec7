//! The first run's memory as it is being changed, and copying into it from the second's.

use std::collections::BTreeMap;

use reprise_abi::{Address, AddressRange, Memory, PAGE_SIZE};
use reprise_runtimes::glibc::{BLOCK_HEADER, IS_MAPPED, PREVIOUS_IN_USE};
use reprise_symbols::registers;
use reprise_values::variables::Home;

use super::node::Ownership;
use super::pages::{Pages, Scattered};
use super::{Differences, Side, Write};

/// How far into its pages an allocation starts: enough for any usual alignment.
const LEAD: u64 = 128;
/// No more blocks than this are copied by guessing.
const MOST_GUESSES: usize = 1 << 12;
/// And no block that is larger than this.
const LARGEST_GUESS: u64 = 1 << 20;

pub(super) struct Draft<'a> {
    sides: &'a [Side; 2],
    pages: [Pages<'a>; 2],
    /// The part of the arena that is taken.
    arena: AddressRange,
    writes: Vec<(Address, Vec<u8>)>,
    /// Buffers of the first run, with where they go.
    moves: Vec<(AddressRange, AddressRange)>,
    /// Blocks of the second run by their starts, with their ends and their copies.
    copies: BTreeMap<Address, (Address, Address)>,
    /// Those that are yet to be filled, and whether they can hold pointers.
    unfilled: Vec<(AddressRange, Address, bool)>,
}

impl<'a> Draft<'a> {
    pub fn new(sides: &'a [Side; 2], memories: [&'a dyn Memory; 2], arena: Address) -> Self {
        Self {
            sides,
            pages: [0, 1].map(|side| Pages::new(memories[side], &sides[side].scattered)),
            arena: AddressRange::sized(arena, 0),
            writes: Vec::new(),
            moves: Vec::new(),
            copies: BTreeMap::new(),
            unfilled: Vec::new(),
        }
    }

    /// A pointer as one of the runs has it.
    pub fn original(&self, side: usize, slot: Address) -> Option<Address> {
        self.pages[side].read_u64(slot).ok().map(Address)
    }

    /// Bytes of the second run, as they are.
    pub fn shallow_copy(&self, range: AddressRange) -> Option<Vec<u8>> {
        self.pages[1].lenient(range.start, range.len())
    }

    pub fn read(&self, range: AddressRange) -> Option<Vec<u8>> {
        let mut bytes = match range.is_empty() || self.arena.covers(range) {
            true => vec![0; range.len() as usize],
            false => self.pages[0].lenient(range.start, range.len())?,
        };
        for (start, written) in &self.writes {
            if let Some(both) = AddressRange::sized(*start, written.len() as u64).intersect(range) {
                let (from, len) = ((both.start - *start) as usize, both.len() as usize);
                bytes[(both.start - range.start) as usize..][..len]
                    .copy_from_slice(&written[from..][..len]);
            }
        }
        Some(bytes)
    }

    pub fn word(&self, slot: Address) -> Option<u64> {
        let bytes = self.read(AddressRange::sized(slot, 8))?;
        Some(u64::from_le_bytes(bytes.try_into().ok()?))
    }

    pub fn write(&mut self, address: Address, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.writes.push((address, bytes));
        }
    }

    pub fn write_word(&mut self, slot: Address, word: u64) {
        self.write(slot, word.to_le_bytes().into());
    }

    pub fn write_u16(&mut self, slot: Address, number: usize) {
        self.write(slot, (number as u16).to_le_bytes().into());
    }

    /// Zeros that pass for an allocation with a mapping of its own. glibc frees such a one by
    /// unmapping it, so the state of its heap does not come into it.
    pub fn allocate(&mut self, len: u64) -> Option<Address> {
        let start = self.arena.end;
        let size = len
            .checked_add(LEAD + BLOCK_HEADER)?
            .checked_next_multiple_of(PAGE_SIZE)?;
        (size <= Differences::ARENA - self.arena.len()).then_some(())?;
        self.arena.end = start + size;
        let before = LEAD - BLOCK_HEADER;
        let header = [before, (size - before) | IS_MAPPED];
        self.write(start + before, header.map(u64::to_le_bytes).concat());
        Some(start + LEAD)
    }

    /// Has all pointers into `old` lead to the `len` bytes at `new`.
    pub fn relocate(&mut self, old: AddressRange, new: Address, len: u64) {
        self.moves.push((old, AddressRange::sized(new, len)));
        for (&slot, &(_, target)) in &self.sides[0].layout.pointers {
            if old.contains(target) {
                self.write_word(slot, (new + (target - old.start)).0);
            }
        }
    }

    /// Bytes of the second run, with copies of all that they own, and pointers that work here.
    pub fn deep_copy(&mut self, range: AddressRange) -> Option<Vec<u8>> {
        let bytes = self.translated(range)?;
        while let Some((block, copy, is_plain)) = self.unfilled.pop() {
            let bytes = if is_plain {
                self.shallow_copy(block)
            } else {
                self.translated(block)
            };
            self.write(copy, bytes.unwrap_or_default());
        }
        Some(bytes)
    }

    /// Unions and erased types hide pointers, so any word that could be one is taken for one.
    fn translated(&mut self, range: AddressRange) -> Option<Vec<u8>> {
        let mut bytes = self.shallow_copy(range)?;
        let skipped = range.start.0.wrapping_neg() % 8;
        let words = bytes
            .get_mut(skipped as usize..)
            .unwrap_or_default()
            .as_chunks_mut()
            .0;
        for (index, word) in (0..).zip(words) {
            let target = Address(u64::from_le_bytes(*word));
            if let Some(here) = self.translate(range.start + skipped + 8 * index, target) {
                *word = here.0.to_le_bytes();
            }
        }
        Some(bytes)
    }

    fn translate(&mut self, slot: Address, target: Address) -> Option<Address> {
        let [first, second] = self.sides;
        (target.0 >= PAGE_SIZE && !Scattered::holds(target)).then_some(())?;
        if let Some((&start, &(end, copy))) = self.copies.range(..=target).next_back()
            && target <= end
        {
            return Some(copy + (target - start));
        }
        if let Some((index, linked)) = second.program.in_image(target) {
            return Some(first.program.images.get(index)?.loaded(linked));
        }
        let Some(block) = second.layout.find(target) else {
            let chunk = self.guess_allocation(target)?;
            return Some(self.copy(chunk, false)? + (target - chunk.start));
        };
        let offset = target - block.range.start;
        let ownership = match second.layout.pointers.get(&slot) {
            _ if block.is_variable => Ownership::Borrows,
            Some(&(ownership, _)) => ownership,
            None if offset == 0 => Ownership::Owns,
            None => Ownership::Borrows,
        };
        let counterpart = first
            .layout
            .counterpart(block)
            .filter(|_| ownership != Ownership::Owns);
        let counterpart = counterpart.map(|it| self.after_moves(it.range));
        let Some(counterpart) = counterpart.filter(|it| offset <= it.len()) else {
            return Some(self.copy(block.range, block.is_plain)? + offset);
        };
        if let Ownership::Counts(count) = ownership {
            let slot = counterpart.start + offset + count;
            self.write_word(slot, self.word(slot)?.wrapping_add(1));
        }
        Some(counterpart.start + offset)
    }

    /// Where a block of the first run is now.
    fn after_moves(&self, block: AddressRange) -> AddressRange {
        let moved = self.moves.iter().find(|(old, _)| old.start == block.start);
        moved.map_or(block, |&(_, new)| new)
    }

    fn copy(&mut self, block: AddressRange, is_plain: bool) -> Option<Address> {
        let copy = self.allocate(block.len())?;
        self.copies.insert(block.start, (block.end, copy));
        self.unfilled.push((block, copy, is_plain));
        Some(copy)
    }

    /// The live allocation that `target` is the start of, but for a tag in its low bits.
    fn guess_allocation(&self, target: Address) -> Option<AddressRange> {
        let start = Address(target.0 & !7);
        (start.0.is_multiple_of(BLOCK_HEADER) && self.copies.len() < MOST_GUESSES).then_some(())?;
        let header = |chunk: Address| self.pages[1].read_u64(chunk - 8).ok();
        let size = header(start)? & !7;
        let is_sane =
            size.is_multiple_of(BLOCK_HEADER) && (2 * BLOCK_HEADER..=LARGEST_GUESS).contains(&size);
        (is_sane && header(start + size)? & PREVIOUS_IN_USE != 0)
            .then(|| AddressRange::sized(start, size - 8))
    }

    pub fn finish(self) -> Vec<Write> {
        let mut writes = Vec::new();
        for (start, bytes) in self.writes {
            if !Scattered::holds(start) {
                writes.push(Write::Memory(start, bytes));
                continue;
            }
            writes.extend((0..).zip(bytes).filter_map(|(offset, byte)| {
                match self.sides[0].scattered.byte(start + offset)?.1 {
                    Home::Memory(address) => Some(Write::Memory(address, vec![byte])),
                    Home::Register(register, index) => match registers::gpr(register) {
                        Some(gpr) => Some(Write::Register(gpr, index.into(), byte)),
                        None => Some(Write::Vector(registers::xmm(register)?, index.into(), byte)),
                    },
                    Home::Nowhere => None,
                }
            }));
        }
        writes
    }
}
