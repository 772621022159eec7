//! The places that an instruction reads and writes: bytes of registers, and memory.

use iced_x86::{Register, UsedMemory};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_replayer::Logged;
use smallvec::SmallVec;

/// Some bytes of one register. Each arithmetic flag counts as a register of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes {
    pub register: u8,
    pub first: u8,
    pub len: u8,
}

const VECTORS: u8 = 16;
const FLAGS: u8 = VECTORS + 32;
/// x87, MMX and mask registers, which compilers hardly use, all count as this one.
const OTHER: u8 = FLAGS + 6;

impl Bytes {
    pub const REGISTERS: usize = OTHER as usize + 1;
    pub const WIDEST: usize = 64;

    /// `None` for the stack pointer and for segments, which are never followed.
    pub fn of(register: Register) -> Option<Self> {
        let (number, len) = (register.full_register().number() as u8, register.size());
        let bytes = |register, first| Self {
            register,
            first,
            len: len as u8,
        };
        match register {
            _ if register.full_register() == Register::RSP => None,
            Register::AH | Register::CH | Register::DH | Register::BH => Some(bytes(number, 1)),
            _ if register.is_gpr() => Some(bytes(number, 0)),
            _ if register.is_vector_register() => Some(bytes(VECTORS + number, 0)),
            _ if register.is_st() || register.is_mm() || register.is_k() => {
                Some(Self::whole(OTHER))
            }
            _ => None,
        }
    }

    pub fn gpr(register: Gpr) -> Self {
        Self::whole(register as u8)
    }

    pub fn whole(register: u8) -> Self {
        let len = match register {
            ..VECTORS => 8,
            VECTORS..FLAGS => Self::WIDEST as u8,
            _ => 1,
        };
        Self {
            register,
            first: 0,
            len,
        }
    }

    /// The arithmetic flags among iced's bits.
    pub fn flags(bits: u32) -> impl Iterator<Item = Self> {
        let all = (FLAGS..OTHER).filter(move |flag| bits & 1 << (flag - FLAGS) != 0);
        all.map(Self::whole)
    }

    pub fn part(self, offset: u64, len: u64) -> Self {
        Self {
            first: self.first + offset as u8,
            len: len as u8,
            ..self
        }
    }

    pub fn bit(self) -> u64 {
        1 << self.register
    }

    pub fn is_vector(self) -> bool {
        (VECTORS..FLAGS).contains(&self.register)
    }

    /// Whether it stands for several registers, so that a write may leave the demanded one alone.
    pub fn is_shared(self) -> bool {
        self.register == OTHER
    }
}

/// A memory operand.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    start: Start,
    pub len: u32,
    /// For a string instruction, the logged word that says how often it repeats.
    repeats: Option<u8>,
    is_thread_local: bool,
    /// The registers that its address is computed from.
    pub pointers: [Option<Bytes>; 2],
}

#[derive(Clone, Copy, Debug)]
enum Start {
    Stack(i32),
    Fixed(Address),
    /// The index of a logged word.
    Logged(u8),
}

/// What the log says of one run of an instruction.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub sp: Address,
    pub fs_base: Address,
    /// The instruction's own come first.
    pub words: &'a [u64],
}

impl Operands<'_> {
    pub fn word(&self, index: u8) -> u64 {
        self.words.get(usize::from(index)).copied().unwrap_or(0)
    }
}

/// The values that the log must hold of an instruction.
#[derive(Debug, Default)]
pub struct Requests(pub SmallVec<[Logged; 1]>);

impl Requests {
    /// Returns the index of its word.
    pub fn add(&mut self, value: Logged) -> u8 {
        self.0.push(value);
        self.0.len() as u8 - 1
    }
}

impl Memory {
    /// An operand of `len` bytes. The log is asked for its address, unless that follows from the code.
    pub fn of(operand: &UsedMemory, len: usize, repeats: Option<u8>, log: &mut Requests) -> Self {
        let (base, index) = (operand.base(), operand.index());
        let start = match (base, index) {
            (Register::RSP, Register::None) => Start::Stack(operand.displacement() as i32),
            (Register::None, Register::None) => Start::Fixed(Address(operand.displacement())),
            _ => Start::Logged(log.add(Logged::Address(*operand))),
        };
        Self {
            start,
            len: len as u32,
            repeats,
            is_thread_local: operand.segment() == Register::FS,
            pointers: [base, index].map(Bytes::of),
        }
    }

    pub fn is_repeated(&self) -> bool {
        self.repeats.is_some()
    }

    pub fn is_on_stack(&self) -> bool {
        matches!(self.start, Start::Stack(_))
    }

    #[inline]
    pub fn range(&self, run: &Operands<'_>) -> AddressRange {
        let start = match self.start {
            Start::Stack(offset) => run.sp.offset(offset.into()),
            Start::Fixed(address) => address,
            Start::Logged(index) => Address(run.word(index)),
        };
        let base = if self.is_thread_local {
            run.fs_base.0
        } else {
            0
        };
        let count = self.repeats.map_or(1, |index| run.word(index));
        AddressRange::sized(start + base, count.saturating_mul(self.len.into()))
    }
}

/// A source or a destination.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Register(Bytes),
    Memory(Memory),
}
