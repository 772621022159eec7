//! Probes, and the records that they leave each time the program passes them.

use reprise_abi::{Address, AddressRange, Gpr, Memory, Registers, Unreadable};

/// Byte offsets in a record. The captures follow the header.
pub(crate) mod field {
    pub const LEN: usize = 0;
    pub const PC: usize = 8;
    pub const BUDGET: usize = 16;
    pub const FRAME: usize = 24;
    pub const STORE: usize = 32;
    pub const STORE_LEN: usize = 40;
    /// Always zero: the base of an absolute address.
    pub const ZERO: usize = 48;
    pub const REGISTERS: usize = 56;
    pub const HEADER_LEN: usize = REGISTERS + 8 * 16;
}

/// A request to write a [`ProbeRecord`] whenever an instruction is about to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The instruction.
    pub address: Address,
    /// The address of the stack frame there, as a register and an offset. Without it, the frame
    /// counts as the highest possible but one.
    pub frame: Option<(Gpr, i32)>,
    /// Memory to copy into the record.
    pub captures: Vec<Capture>,
}

/// What a probe does with a word that it has already recorded: copy the memory behind it, or test it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capture {
    /// The offset of that word in the record.
    base: u32,
    /// What is added to it first.
    displacement: i64,
    action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// Of so many bytes: a multiple of 8, and not zero.
    Copy(u32),
    /// Lets a record through if the sum, shifted left, is at most `most`.
    InRange { shift: u8, most: u64 },
}

impl Capture {
    /// At least `len` bytes at `displacement` from the pointer that [`ProbeRecord::words`] gave as
    /// `base`.
    pub fn new(base: usize, displacement: i64, len: u16) -> Self {
        Self {
            base: base as u32,
            displacement,
            action: Action::Copy(u32::from(len.max(1)).next_multiple_of(8)),
        }
    }

    /// Copies nothing, but says that a record is of no use unless the low `size` bytes of the word at
    /// `base` lie from `first` up to `last`, which may wrap around. Most others are then left out.
    pub fn in_range(base: usize, size: u8, (first, last): (u64, u64)) -> Self {
        let shift = 64 - 8 * size.clamp(1, 8);
        let most = last.wrapping_sub(first) << shift;
        Self {
            base: base as u32,
            displacement: first.wrapping_neg() as i64,
            action: Action::InRange { shift, most },
        }
    }

    /// How many bytes it copies, unless it is a range test.
    fn len(&self) -> Option<usize> {
        match self.action {
            Action::Copy(len) => Some(len as usize),
            Action::InRange { .. } => None,
        }
    }

    /// Two words, and for a range test two more.
    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.base.to_le_bytes());
        bytes.extend((self.len().unwrap_or(0) as u32).to_le_bytes());
        bytes.extend(self.displacement.to_le_bytes());
        if let Action::InRange { shift, most } = self.action {
            bytes.extend([shift.into(), most].map(u64::to_le_bytes).as_flattened());
        }
    }
}

impl Probe {
    /// The most captures that a probe makes.
    pub const MAX_CAPTURES: usize = 15;
    /// The length of the longest record.
    pub const MAX_RECORD: u64 = 1 << 20;
    const NO_FRAME: i32 = -2;
    /// The frame of a record that only a store has asked for.
    const NO_PROBE: i32 = -1;

    /// The description for a store's record, where there is no probe.
    pub(crate) fn encode_absent() -> Vec<u8> {
        let words = [field::ZERO as i32, Self::NO_PROBE];
        words.map(i32::to_le_bytes).concat()
    }

    /// The offset in a record of a constant zero.
    pub const ZERO: usize = field::ZERO;

    /// The offset in a record of a register.
    pub const fn register(register: Gpr) -> usize {
        field::REGISTERS + 8 * register as usize
    }

    /// The offset in this probe's records of the bytes of a capture.
    pub fn start_of(&self, capture: usize) -> usize {
        let before = self.captures.iter().take(capture).filter_map(Capture::len);
        field::HEADER_LEN + 8 + before.map(|len| 8 + len).sum::<usize>()
    }

    /// The address of the stack frame, as a record made with these registers would have it.
    pub fn frame_address(&self, registers: &Registers) -> Address {
        let frame = self.frame.map(|(base, offset)| (registers[base], offset));
        let (base, offset) = frame.unwrap_or((0, Self::NO_FRAME));
        Address(base).offset(offset.into())
    }

    /// The description that the runtime reads.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (base, offset) = match self.frame {
            Some((register, offset)) => (Self::register(register), offset),
            None => (field::ZERO, Self::NO_FRAME),
        };
        let mut captures = Vec::new();
        self.made().iter().for_each(|it| it.encode(&mut captures));
        let mut bytes = Vec::with_capacity(8 + captures.len());
        bytes.extend((base as u16).to_le_bytes());
        bytes.extend((captures.len() as u16).to_le_bytes());
        bytes.extend(offset.to_le_bytes());
        bytes.extend(captures);
        bytes
    }

    fn made(&self) -> &[Capture] {
        &self.captures[..self.captures.len().min(Self::MAX_CAPTURES)]
    }
}

/// What a probe saw on one pass.
#[derive(Clone, Copy, Debug)]
pub struct ProbeRecord<'a>(&'a [u8]);

impl<'a> ProbeRecord<'a> {
    /// The length of a record without captures.
    pub const MIN_LEN: u64 = field::HEADER_LEN as u64;

    /// The records in a filled part of the buffer. A damaged one ends the list.
    pub fn all(mut buffer: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let len = ProbeRecord(buffer.get(..field::HEADER_LEN)?).word(field::LEN) as usize;
            let (record, rest) = buffer.split_at_checked(len.max(field::HEADER_LEN))?;
            buffer = rest;
            Some(ProbeRecord(record))
        })
    }

    fn word(self, offset: usize) -> u64 {
        let bytes = self.0.get(offset..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    /// The probe's address.
    pub fn pc(self) -> Address {
        Address(self.word(field::PC))
    }

    /// What was left of the budget of ticks.
    pub fn budget(self) -> i64 {
        self.word(field::BUDGET) as i64
    }

    /// The address of the stack frame.
    pub fn frame(self) -> Address {
        Address(self.word(field::FRAME))
    }

    /// Whether a probe has asked for it, given the floor of frames. Otherwise only a store has.
    pub fn is_probed(self, frame_floor: Address) -> bool {
        (frame_floor..Address::NULL.offset(Probe::NO_PROBE.into())).contains(&self.frame())
    }

    /// The memory that the instruction is about to write, if some of it is watched.
    pub fn store(self) -> Option<AddressRange> {
        let start = Address(self.word(field::STORE));
        let range = AddressRange::sized(start, self.word(field::STORE_LEN));
        (!range.is_empty()).then_some(range)
    }

    /// The registers, but for the flags and the segment bases.
    pub fn registers(self) -> Registers {
        Registers {
            gprs: std::array::from_fn(|number| self.word(field::REGISTERS + 8 * number)),
            pc: self.pc(),
            ..Registers::default()
        }
    }

    /// What a probe with a single capture has copied. It is empty if that could not be read.
    pub fn sole_capture(self) -> &'a [u8] {
        let bytes = self.0.get(field::HEADER_LEN + 8..);
        (bytes.filter(|_| self.word(field::HEADER_LEN) != 0)).unwrap_or_default()
    }

    /// Each capture that succeeded: its offset in the record, its address and its bytes.
    fn captured(self, probe: &Probe) -> impl Iterator<Item = (usize, Address, &'a [u8])> {
        let mut next = field::HEADER_LEN;
        (probe.made().iter().filter_map(Capture::len)).filter_map(move |len| {
            let (address, start) = (Address(self.word(next)), next + 8);
            next = start + len;
            let bytes = self.0.get(start..next)?;
            (!address.is_null()).then_some((start, address, bytes))
        })
    }

    /// Every recorded word that a further [`Capture`] could start from, with its offset. The first is
    /// a constant zero, and the next sixteen are the registers.
    pub fn words(self, probe: &Probe) -> impl Iterator<Item = (usize, u64)> {
        let captured = self.captured(probe);
        let captured = captured.flat_map(|(start, _, bytes)| start..start + bytes.len());
        let offsets = (field::ZERO..field::HEADER_LEN).chain(captured).step_by(8);
        offsets.map(move |offset| (offset, self.word(offset)))
    }

    /// The memory that `probe`, which wrote this record, captured.
    pub fn memory(self, probe: &'a Probe) -> impl Memory + 'a {
        Captured(self, probe)
    }
}

struct Captured<'a>(ProbeRecord<'a>, &'a Probe);

impl Memory for Captured<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let len = buffer.len();
        let mut captured = self.0.captured(self.1);
        let found = captured
            .find_map(|(_, start, bytes)| bytes.get((address - start) as usize..)?.get(..len));
        buffer.copy_from_slice(found.ok_or(Unreadable(address))?);
        Ok(())
    }
}
