//! Shadow state: the [`Demand`] on each byte of memory and of a thread's registers.

use reprise_abi::{Address, AddressRange};
use rustc_hash::FxHashMap;

use crate::Demand;
use crate::code::Bytes;
use crate::demand::ReaderSets;

/// Bytes side by side that have the same demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// From the start of what was looked at.
    pub offset: u64,
    pub len: u64,
    pub demand: Demand,
}

/// The demand that all these have, if they do.
#[inline]
fn uniform(cells: &[Demand]) -> Option<Demand> {
    let first = cells.first().copied().unwrap_or_default();
    let differences = cells
        .iter()
        .fold(0, |all, it| all | it.bits() ^ first.bits());
    (differences == 0).then_some(first)
}

/// Lists the demands among `cells`, which begin at `offset`. With `takes`, they are removed.
fn collect(cells: &mut [Demand], offset: u64, takes: bool, found: &mut Vec<Span>) -> usize {
    // Most values are wanted whole and for one reason, or not at all.
    if let Some(demand) = uniform(cells) {
        if !demand.is_some() {
            return 0;
        }
        found.push(Span {
            offset,
            len: cells.len() as u64,
            demand,
        });
        if takes {
            cells.fill(Demand::NONE);
        }
        return if takes { cells.len() } else { 0 };
    }
    let (first, mut count) = (found.len(), 0);
    for (offset, cell) in (offset..).zip(cells).filter(|(_, it)| it.is_some()) {
        match found[first..].last_mut() {
            Some(last) if last.demand == *cell && last.offset + last.len == offset => last.len += 1,
            _ => found.push(Span {
                offset,
                len: 1,
                demand: *cell,
            }),
        }
        if takes {
            *cell = Demand::NONE;
            count += 1;
        }
    }
    count
}

/// Returns how many of the cells had no demand before.
fn add(cells: &mut [Demand], demand: Demand, sets: &mut ReaderSets) -> usize {
    if let Some(old) = uniform(cells) {
        cells.fill(sets.merge(old, demand));
        return if old.is_some() { 0 } else { cells.len() };
    }
    let (mut last, mut count) = ((Demand::NONE, demand), 0);
    for cell in cells {
        if *cell != last.0 {
            last = (*cell, sets.merge(*cell, demand));
        }
        count += usize::from(!cell.is_some());
        *cell = last.1;
    }
    count
}

/// The demands on one thread's registers.
pub struct Registers {
    cells: Box<[[Demand; Bytes::WIDEST]; Bytes::REGISTERS]>,
    counts: [u8; Bytes::REGISTERS],
    /// A bit for each register that has any.
    pub live: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            cells: Box::new([[Demand::NONE; _]; _]),
            counts: [0; _],
            live: 0,
        }
    }
}

impl Registers {
    fn cells(&mut self, bytes: Bytes) -> &mut [Demand] {
        &mut self.cells[usize::from(bytes.register)][bytes.first.into()..][..bytes.len.into()]
    }

    pub fn find(&mut self, bytes: Bytes, takes: bool, found: &mut Vec<Span>) {
        if self.live & bytes.bit() == 0 {
            return;
        }
        let taken = collect(self.cells(bytes), 0, takes, found);
        let count = &mut self.counts[usize::from(bytes.register)];
        *count -= taken as u8;
        if *count == 0 {
            self.live &= !bytes.bit();
        }
    }

    pub fn add(&mut self, bytes: Bytes, demand: Demand, sets: &mut ReaderSets) {
        let added = add(self.cells(bytes), demand, sets);
        self.counts[usize::from(bytes.register)] += added as u8;
        self.live |= bytes.bit();
    }

    /// Moves all the demands of `other` here.
    pub fn absorb(&mut self, mut other: Self, sets: &mut ReaderSets) {
        for register in 0..Bytes::REGISTERS as u8 {
            let (whole, mut found) = (Bytes::whole(register), Vec::new());
            other.find(whole, true, &mut found);
            for span in found {
                self.add(whole.part(span.offset, span.len), span.demand, sets);
            }
        }
    }
}

/// Small, since most demands are on a few scattered words.
const CHUNK: u64 = 256;

struct Chunk {
    cells: [Demand; CHUNK as usize],
    count: usize,
}

/// The demands on an address space.
#[derive(Default)]
pub struct Memory {
    /// By their number. Empty ones stay for a while, since the stack's are soon needed again.
    chunks: FxHashMap<u64, Box<Chunk>>,
    count: usize,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// About how much of the debugger's memory it takes.
    pub fn size(&self) -> usize {
        self.chunks.len() * size_of::<Chunk>()
    }

    pub fn find(&mut self, range: AddressRange, takes: bool, found: &mut Vec<Span>) {
        if range.is_empty() {
            return;
        }
        let numbers = range.start.0 / CHUNK..=(range.end.0 - 1) / CHUNK;
        // A mapping may be far larger than all that is demanded.
        if (numbers.end() - numbers.start()) as usize > self.chunks.len() {
            let mut held = Vec::from_iter(self.chunks.keys().copied());
            held.retain(|it| numbers.contains(it));
            held.sort_unstable();
            (held.into_iter()).for_each(|it| self.find_in(it, range, takes, found));
        } else {
            numbers.for_each(|it| self.find_in(it, range, takes, found));
        }
    }

    fn find_in(&mut self, number: u64, range: AddressRange, takes: bool, found: &mut Vec<Span>) {
        if let Some(chunk) = self.chunks.get_mut(&number).filter(|it| it.count > 0) {
            let (start, cells) = within(number, range);
            let taken = collect(&mut chunk.cells[cells], start - range.start, takes, found);
            chunk.count -= taken;
            self.count -= taken;
        }
    }

    pub fn add(&mut self, range: AddressRange, demand: Demand, sets: &mut ReaderSets) {
        for number in range.start.0 / CHUNK..range.end.0.div_ceil(CHUNK) {
            let chunk = self.chunks.entry(number).or_insert_with(|| {
                let cells = [Demand::NONE; _];
                Box::new(Chunk { cells, count: 0 })
            });
            let added = add(&mut chunk.cells[within(number, range).1], demand, sets);
            chunk.count += added;
            self.count += added;
        }
    }

    /// Gives back the room of the chunks that are empty.
    pub fn shrink(&mut self) {
        self.chunks.retain(|_, chunk| chunk.count > 0);
    }

    /// Every demand, in order, with its address for an offset.
    pub fn spans(&mut self, takes: bool) -> Vec<Span> {
        let (all, mut found) = (
            AddressRange::new(Address::NULL, Address(u64::MAX)),
            Vec::new(),
        );
        self.find(all, takes, &mut found);
        found
    }
}

/// Where the part of `range` that lies in a chunk starts, and its cells.
fn within(number: u64, range: AddressRange) -> (Address, std::ops::Range<usize>) {
    let base = number * CHUNK;
    let start = range.start.0.max(base);
    let end = (range.end.0 - base).min(CHUNK);
    (Address(start), (start - base) as usize..end as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StepId;

    #[test]
    fn memory_gives_back_what_was_added_across_chunks_and_only_once() {
        let (mut sets, mut memory) = (ReaderSets::default(), Memory::default());
        let demand = Demand::new(sets.only(StepId(0)), 0, 0);
        memory.add(
            AddressRange::sized(Address(CHUNK - 4), 12),
            demand,
            &mut sets,
        );
        let mut found = Vec::new();
        memory.find(AddressRange::sized(Address(CHUNK - 2), 4), true, &mut found);
        let places = |spans: Vec<Span>| Vec::from_iter(spans.iter().map(|it| (it.offset, it.len)));
        assert_eq!(places(found), [(0, 2), (2, 2)]);
        assert_eq!(places(memory.spans(true)), [(CHUNK - 4, 2), (CHUNK + 2, 6)]);
        assert!(memory.is_empty());
    }
}
