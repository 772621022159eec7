//! One piece of the program's memory that a call may write, and how much of it the call did write.

use std::ops::Range;

use crate::{Address, AddressRange, Memory};

/// Bytes that a call leaves in the program's memory.
#[derive(Clone, Debug)]
pub enum Written {
    /// These.
    Bytes(Vec<u8>),
    /// Those that are now in this range, as far as it can be read. They may be gigabytes.
    Span(AddressRange),
}

impl Written {
    /// The bytes themselves.
    pub fn into_bytes(self, memory: &dyn Memory) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Span(span) => read_prefix(memory, span.start, span.len()),
        }
    }
}

/// The results for which the kernel writes a buffer.
#[derive(Clone, Copy, Debug)]
pub(super) enum When {
    /// For none. The buffer matters only for the pointers in it.
    Never,
    Always,
    AtLeast(i64),
    Error(i32),
    Interrupted,
    SuccessOrInterrupted,
}

impl When {
    pub const SUCCESS: Self = Self::AtLeast(0);
    pub const POSITIVE: Self = Self::AtLeast(1);

    fn holds(self, result: i64) -> bool {
        // A tracer also sees the codes with which the kernel asks itself to restart a call.
        let interrupted = result == -i64::from(libc::EINTR) || super::is_restart(result);
        match self {
            Self::Never => false,
            Self::Always => true,
            Self::AtLeast(least) => result >= least,
            Self::Error(errno) => result == -i64::from(errno),
            Self::Interrupted => interrupted,
            Self::SuccessOrInterrupted => result >= 0 || interrupted,
        }
    }
}

/// A place inside another buffer of the same plan.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub buffer: usize,
    pub offset: u64,
}

impl Field {
    /// The place this many bytes further on.
    pub fn at(self, offset: u64) -> Self {
        let offset = self.offset + offset;
        Self { offset, ..self }
    }
}

/// Where the kernel finds a pointer or a length.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    Argument(usize),
    Field(Field),
}

/// Where the kernel says how much it wrote.
#[derive(Clone, Copy, Debug)]
pub(super) enum Count {
    Result,
    /// A 32-bit word.
    Field(Field),
}

/// Which bytes of a buffer the kernel writes.
#[derive(Clone, Debug)]
pub(super) enum Extent {
    Whole,
    /// The first `count * unit + bias` bytes. In a vector, the bias takes off the earlier parts.
    Prefix {
        count: Count,
        unit: u64,
        bias: i64,
    },
    /// These fields of each element of this size.
    Fields(u64, &'static [Range<u64>]),
    /// Likewise, of as many elements as the result counts.
    CountedFields(u64, &'static [Range<u64>]),
    /// Those that differ from this earlier copy. It suits only a call that writes the buffer once:
    /// a restarted call could change a byte and then change it back.
    Changed(Vec<u8>),
}

impl Extent {
    pub const fn prefix(count: Count, unit: u64, bias: i64) -> Self {
        Self::Prefix { count, unit, bias }
    }

    /// As many bytes as `count` says.
    pub const fn bytes(count: Count) -> Self {
        Self::prefix(count, 1, 0)
    }
}

/// Memory that a call may write.
#[derive(Clone, Debug)]
pub(super) struct Buffer {
    /// Where the program has it.
    pub address: Address,
    pub len: u64,
    pub when: When,
    pub extent: Extent,
    /// What points at it. Without this it cannot move: its address means something to the kernel.
    pub pointer: Option<Slot>,
    /// What holds its length in elements, if the call may be given less room.
    pub room: Option<Slot>,
    /// Whether the kernel reads none of it and writes every byte of the extent. Any other buffer
    /// takes its contents along when it moves.
    pub overwritten: bool,
    /// Where it is in scratch memory, if it has moved.
    pub moved: Option<Address>,
}

impl Buffer {
    /// A buffer that cannot move and that a call writes whole if it succeeds.
    pub fn pinned(address: Address, len: u64) -> Self {
        Self {
            address,
            len,
            when: When::SUCCESS,
            extent: Extent::Whole,
            pointer: None,
            room: None,
            overwritten: false,
            moved: None,
        }
    }

    /// The same, but it moves if `pointer` is changed.
    pub fn behind(pointer: Slot, address: Address, len: u64) -> Self {
        Self {
            pointer: Some(pointer),
            ..Self::pinned(address, len)
        }
    }

    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    pub fn extent(self, extent: Extent) -> Self {
        Self { extent, ..self }
    }

    /// Where the kernel sees it.
    fn location(&self) -> Address {
        self.moved.unwrap_or(self.address)
    }

    /// Adds what a call with this result wrote here. `all` holds the buffers of its plan.
    pub fn collect(
        &self,
        all: &[Self],
        result: i64,
        memory: &dyn Memory,
        writes: &mut Vec<(Address, Written)>,
    ) {
        let Some(len) = self.reach(all, result, memory) else {
            return;
        };
        let read = || read_prefix(memory, self.location(), len);
        let mut add = |offset: usize, part: Vec<u8>| {
            writes.push((self.address + offset as u64, Written::Bytes(part)))
        };
        match &self.extent {
            Extent::Whole | Extent::Prefix { .. } => {
                let span = AddressRange::sized(self.location(), len);
                writes.push((self.address, Written::Span(span)));
            }
            Extent::Fields(stride, fields) | Extent::CountedFields(stride, fields) => {
                let bytes = read();
                for element in (0..bytes.len()).step_by(*stride as usize) {
                    for field in *fields {
                        let part = element + field.start as usize..element + field.end as usize;
                        add(part.start, bytes.get(part).unwrap_or_default().to_vec());
                    }
                }
            }
            Extent::Changed(before) => {
                let bytes = read();
                let changed: Vec<bool> = bytes.iter().zip(before).map(|(a, b)| a != b).collect();
                let mut offset = 0;
                for run in changed.chunk_by(bool::eq) {
                    if run[0] {
                        add(offset, bytes[offset..offset + run.len()].to_vec());
                    }
                    offset += run.len();
                }
            }
        }
    }

    /// How far into the buffer the kernel may have written, if it wrote at all.
    fn reach(&self, all: &[Self], result: i64, memory: &dyn Memory) -> Option<u64> {
        if self.address.is_null() || matches!(self.when, When::Never) {
            return None;
        }
        if result == -i64::from(libc::EFAULT) {
            // The kernel does not undo what it wrote before the fault, nor say how much that was.
            let holds_leftovers = self.overwritten && self.moved.is_some();
            return (!holds_leftovers).then_some(self.len);
        }
        if !self.when.holds(result) {
            return None;
        }
        let reach = match self.extent {
            Extent::Prefix { count, unit, bias } => {
                let count = match count {
                    Count::Result => result as u64,
                    Count::Field(Field { buffer, offset }) => {
                        u64::from(memory.read_u32(all[buffer].location() + offset).ok()?)
                    }
                };
                count.saturating_mul(unit).saturating_add_signed(bias)
            }
            Extent::CountedFields(stride, _) => stride.saturating_mul(result as u64),
            _ => self.len,
        };
        Some(reach.min(self.len))
    }
}

/// Reads `len` bytes, or those that come before the first unreadable page.
pub(super) fn read_prefix(memory: &dyn Memory, address: Address, len: u64) -> Vec<u8> {
    memory.read_vec(address, len).unwrap_or_else(|_| {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < len {
            let from = address + bytes.len() as u64;
            match memory.read_vec(from, from.rest_of_page().min(len - bytes.len() as u64)) {
                Ok(page) => bytes.extend(page),
                Err(_) => break,
            }
        }
        bytes
    })
}
