//! Learns what a probe should copy, from what an evaluation is seen to read.
//!
//! Debug info says where a variable is, but not which pointers a format will follow. So the first
//! hit is evaluated in the stopped process, and each read is explained as an offset from a register
//! or from a word that was read before it. A wrong guess is slow but never wrong: a note holds
//! the addresses that were really copied, and a hit that needs any other is evaluated live.

use std::cell::{Cell, RefCell};

use reprise_abi::{Address, AddressRange, Gpr, Memory, Registers, Unreadable};
use reprise_expr::Requirement;
use reprise_replayer::{Capture, Probe};

use crate::process::LARGE_BATCH;

/// The longest capture. Copying more takes about as long as a stop.
const LONGEST: i64 = 16 << 10;
/// How far from a pointer its fields or first elements are taken to lie.
const NEAR: u64 = 4096;

/// How many hits to note at a time, when their notes have served so many in a row.
///
/// A hit that its note does not serve is cheap if the process has stopped there, and costly if it
/// must be gone back to. So at first it stops at every hit.
pub(crate) fn batch_after(streak: u32) -> u32 {
    const WARM_UP: u32 = 64;
    match streak {
        ..WARM_UP => 1,
        _ => streak.saturating_mul(4).min(LARGE_BATCH),
    }
}

/// A probe that learns what to copy.
pub(crate) struct PlannedProbe {
    pub probe: Probe,
    /// How many of its captures come before those of the plan.
    fixed_captures: usize,
    plan: Plan,
    misses: u64,
}

impl PlannedProbe {
    pub fn new(probe: Probe) -> Self {
        Self {
            probe,
            fixed_captures: 0,
            plan: Plan::default(),
            misses: 0,
        }
    }

    /// Has it leave out the hits that fail a requirement. It must have learnt nothing yet.
    pub fn require(&mut self, requirement: &Requirement) {
        let probe = &mut self.probe;
        let mut word = requirement.register.map_or(Probe::ZERO, Probe::register);
        for (index, &displacement) in requirement.loads.iter().enumerate() {
            probe.captures.push(Capture::new(word, displacement, 8));
            word = probe.start_of(index);
        }
        let test = Capture::in_range(word, requirement.size, requirement.bounds);
        probe.captures.push(test);
        self.fixed_captures = probe.captures.len();
    }

    /// Has it also copy a number from `offset` past where `base` points. It must have learnt nothing yet.
    pub fn copy_number(&mut self, base: Gpr, offset: i64) {
        let capture = Capture::new(Probe::register(base), offset, size_of::<u128>() as u16);
        if !self.probe.captures.contains(&capture) {
            self.probe.captures.push(capture);
            self.fixed_captures += 1;
        }
    }

    /// Takes in the reads of a hit that its record did not serve. Returns whether the probe has changed.
    ///
    /// A new probe means translating its function again, so after many misses the plan is
    /// updated ever less often.
    pub fn learn(
        &mut self,
        registers: &Registers,
        reads: &[AddressRange],
        memory: &dyn Memory,
    ) -> bool {
        const EAGER: u64 = 16;
        self.misses += 1;
        if self.misses > EAGER && !self.misses.is_power_of_two() {
            return false;
        }
        let old = self.plan.clone();
        if old.is_full() {
            self.plan = Plan::default();
        }
        let cfa = (self.probe.frame).map(|_| self.probe.frame_address(registers));
        (self.plan).learn(registers, cfa.unwrap_or(registers.sp()), reads, memory);
        self.plan.apply(&mut self.probe, self.fixed_captures);
        self.plan != old
    }
}

/// Memory that remembers what was read from it.
pub(crate) struct Watched<'a> {
    memory: &'a dyn Memory,
    reads: RefCell<Vec<AddressRange>>,
}

impl<'a> Watched<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self {
            memory,
            reads: RefCell::default(),
        }
    }

    pub fn reads(self) -> Vec<AddressRange> {
        self.reads.into_inner()
    }
}

impl Memory for Watched<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        self.memory.read(address, buffer)?;
        let range = AddressRange::sized(address, buffer.len() as u64);
        self.reads.borrow_mut().push(range);
        Ok(())
    }
}

/// The memory in a note. It remembers whether anything else was asked for.
pub(crate) struct Partial<M> {
    captured: M,
    missed: Cell<bool>,
}

impl<M> Partial<M> {
    pub fn new(captured: M) -> Self {
        Self {
            captured,
            missed: Cell::new(false),
        }
    }

    pub fn sufficed(&self) -> bool {
        !self.missed.get()
    }
}

impl<M: Memory> Memory for Partial<M> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        if buffer.is_empty() {
            return Ok(());
        }
        (self.captured.read(address, buffer)).inspect_err(|_| self.missed.set(true))
    }
}

/// Where a pointer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    Absolute,
    Register(Gpr),
    /// The word at this displacement in an earlier piece.
    Word(usize, i64),
}

/// The bytes from `start` up to `end`, counted from a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Piece {
    base: Base,
    start: i64,
    end: i64,
}

/// What one probe copies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Plan {
    pieces: Vec<Piece>,
}

impl Plan {
    pub fn is_full(&self) -> bool {
        self.pieces.len() == Probe::MAX_CAPTURES
    }

    /// Takes in the reads of one evaluation, made in a frame that ends at `cfa`.
    pub fn learn(
        &mut self,
        registers: &Registers,
        cfa: Address,
        reads: &[AddressRange],
        memory: &dyn Memory,
    ) {
        // No plan holds a value that is spread more widely than this.
        const MOST_READS: usize = 512;
        let frame = AddressRange::new(registers.red_zone(), cfa);
        let mut words: Vec<(Base, Address)> = Vec::new();
        for &read in reads.iter().take(MOST_READS) {
            let pointers = self.pointers(registers, memory);
            let holds = |(piece, pointer): (&Piece, &Option<Address>)| {
                let range =
                    |at: Address| AddressRange::new(at.offset(piece.start), at.offset(piece.end));
                pointer.filter(|&pointer| range(pointer).covers(read))
            };
            let mut held = self.pieces.iter().zip(&pointers).map(holds).enumerate();
            let held = held.find_map(|(index, pointer)| Some((index, pointer?)));
            let Some((index, pointer)) = held.or_else(|| {
                let (base, pointer) = match frame.contains(read.start) {
                    true => (Base::Register(Gpr::Rsp), registers.sp()),
                    false => explain(read.start, &words, registers),
                };
                Some((
                    self.extend(base, (read.start - pointer) as i64, read.len())?,
                    pointer,
                ))
            }) else {
                continue;
            };
            for offset in (0..read.len().min(NEAR) / 8).map(|word| 8 * word) {
                let base = Base::Word(index, (read.start + offset - pointer) as i64);
                let value = memory.read_u64(read.start + offset);
                words.extend(value.map(|value| (base, Address(value))));
            }
        }
    }

    /// The pointer that each piece would start from.
    fn pointers(&self, registers: &Registers, memory: &dyn Memory) -> Vec<Option<Address>> {
        let mut pointers: Vec<Option<Address>> = Vec::new();
        for piece in &self.pieces {
            let pointer = match piece.base {
                Base::Absolute => Some(0),
                Base::Register(register) => Some(registers[register]),
                Base::Word(index, displacement) => pointers[index]
                    .and_then(|pointer| memory.read_u64(pointer.offset(displacement)).ok()),
            };
            pointers.push(pointer.map(Address));
        }
        pointers
    }

    /// Makes some piece cover `len` bytes at `start` from `base`, and returns its index.
    fn extend(&mut self, base: Base, start: i64, len: u64) -> Option<usize> {
        /// Copying a gap costs less than another capture, and there are few of those.
        const GAP: i64 = 512;
        let len = i64::try_from(len).ok().filter(|&len| len <= LONGEST)?;
        let end = start.checked_add(len)?;
        let is_close = |piece: &Piece| {
            piece.base == base
                && start <= piece.end.saturating_add(GAP)
                && piece.start <= end.saturating_add(GAP)
                && end.max(piece.end) - start.min(piece.start) <= LONGEST
        };
        let index = match self.pieces.iter().position(is_close) {
            Some(index) => index,
            None if self.is_full() => return None,
            None => {
                self.pieces.push(Piece { base, start, end });
                self.pieces.len() - 1
            }
        };
        let piece = &mut self.pieces[index];
        piece.start = piece.start.min(start);
        piece.end = piece.end.max(end);
        // What a pointer leads to may be a string or a vector, and longer next time.
        if base != Base::Register(Gpr::Rsp) {
            let len = ((piece.end - piece.start) as u64).next_power_of_two();
            piece.end = piece.start.saturating_add(len.max(32) as i64);
        }
        Some(index)
    }

    /// Makes `probe` copy what has been learnt, in place of all but its first `kept` captures.
    pub fn apply(&self, probe: &mut Probe, kept: usize) {
        probe.captures.truncate(kept);
        for piece in &self.pieces {
            let base = match piece.base {
                Base::Absolute => Probe::ZERO,
                Base::Register(register) => Probe::register(register),
                Base::Word(index, displacement) => {
                    let within = displacement - self.pieces[index].start;
                    probe.start_of(kept + index) + within as usize
                }
            };
            let len = (piece.end - piece.start) as u16;
            probe.captures.push(Capture::new(base, piece.start, len));
        }
    }
}

/// The pointer through which `address` was most likely reached. A register may well hold a stale
/// copy of it, so a word that the evaluation has read comes first.
fn explain(address: Address, words: &[(Base, Address)], registers: &Registers) -> (Base, Address) {
    let in_registers = Gpr::ALL.map(|gpr| (Base::Register(gpr), Address(registers[gpr])));
    let nearest = |pointers: &[(Base, Address)]| {
        // A hash table's entries lie below its pointer.
        let distance =
            |pointer: Address| (address - pointer).min((pointer - address).saturating_mul(4));
        let near = pointers
            .iter()
            .filter(|&&(_, pointer)| distance(pointer) < NEAR);
        near.rev()
            .min_by_key(|&&(_, pointer)| distance(pointer))
            .copied()
    };
    (nearest(words).or_else(|| nearest(&in_registers))).unwrap_or((Base::Absolute, Address::NULL))
}
