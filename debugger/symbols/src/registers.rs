//! The registers of a frame, of which only some are known, by their DWARF numbers.

use reprise_abi::{Address, Gpr, Registers, VectorState};

/// The general-purpose register with this DWARF number.
pub fn gpr(register: gimli::Register) -> Option<Gpr> {
    use Gpr::*;
    const ORDER: [Gpr; 16] = [
        Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15,
    ];
    ORDER.get(usize::from(register.0)).copied()
}

/// The `n` of `xmm<n>`, if that is what this DWARF number stands for.
pub fn xmm(register: gimli::Register) -> Option<usize> {
    let index = register.0.checked_sub(gimli::X86_64::XMM0.0)?;
    (index < 16).then_some(index.into())
}

/// A set of general-purpose registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GprSet(u16);

impl GprSet {
    pub const ALL: Self = Self(u16::MAX);
    pub const NONE: Self = Self(0);
    /// Those that a call leaves as they were, and the stack pointer.
    pub const PRESERVED: Self = Self::of(&[
        Gpr::Rbx,
        Gpr::Rsp,
        Gpr::Rbp,
        Gpr::R12,
        Gpr::R13,
        Gpr::R14,
        Gpr::R15,
    ]);

    pub const fn of(mut registers: &[Gpr]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = registers {
            bits |= 1 << *first as u16;
            registers = rest;
        }
        Self(bits)
    }

    pub fn contains(self, register: Gpr) -> bool {
        self.0 & 1 << register as u16 != 0
    }

    pub fn set(&mut self, register: Gpr, present: bool) {
        self.0 = self.0 & !(1 << register as u16) | u16::from(present) << register as u16;
    }

    pub fn intersect(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A view of a frame's registers.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub values: &'a Registers,
    pub valid: GprSet,
    pub vectors: Option<&'a VectorState>,
}

impl<'a> Known<'a> {
    /// For values that are all in memory.
    pub const NONE: Self = Self {
        values: &Registers {
            gprs: [0; 16],
            pc: Address::NULL,
            flags: 0,
            fs_base: Address::NULL,
            gs_base: Address::NULL,
        },
        valid: GprSet::NONE,
        vectors: None,
    };

    /// The registers of a thread that stands in this frame.
    #[inline]
    pub fn all(values: &'a Registers, vectors: Option<&'a VectorState>) -> Self {
        Self {
            values,
            valid: GprSet::ALL,
            vectors,
        }
    }

    pub fn gpr(&self, register: Gpr) -> Option<u64> {
        self.valid.contains(register).then(|| self.values[register])
    }

    pub fn get(&self, register: gimli::Register) -> Option<u128> {
        match gpr(register) {
            Some(register) => self.gpr(register).map(u128::from),
            None if register == gimli::X86_64::RA => Some(self.values.pc.0.into()),
            None => self.vectors?.xmm(xmm(register)?).map(u128::from_le_bytes),
        }
    }
}
