//! A thread's registers, as the program sees them.

use std::ops::{Index, IndexMut};

use libc::user_regs_struct;
use serde::{Deserialize, Serialize};

use crate::Address;

/// A general-purpose register, numbered as instructions encode it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are the architecture's")]
#[rustfmt::skip]
pub enum Gpr {
    Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15,
}

impl Gpr {
    /// All sixteen, in the order of their numbers.
    #[rustfmt::skip]
    pub const ALL: [Self; 16] = [
        Self::Rax, Self::Rcx, Self::Rdx, Self::Rbx, Self::Rsp, Self::Rbp, Self::Rsi, Self::Rdi,
        Self::R8, Self::R9, Self::R10, Self::R11, Self::R12, Self::R13, Self::R14, Self::R15,
    ];

    /// Where a system call takes its arguments.
    pub const SYSCALL_ARGUMENTS: [Self; 6] = [
        Self::Rdi,
        Self::Rsi,
        Self::Rdx,
        Self::R10,
        Self::R8,
        Self::R9,
    ];
}

/// The general-purpose registers among those that ptrace reports, indexed by [`Gpr`].
#[rustfmt::skip]
pub fn host_registers(real: &mut user_regs_struct) -> [&mut u64; 16] {
    let user_regs_struct {
        rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, ..
    } = real;
    [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15]
}

/// The integer registers of one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers {
    /// Indexed by [`Gpr`].
    pub gprs: [u64; 16],
    /// The next instruction, in the program's original code.
    pub pc: Address,
    /// `rflags`. Where the arithmetic flags are dead, they may hold anything.
    pub flags: u64,
    /// The base of `fs`: the thread pointer.
    pub fs_base: Address,
    /// The base of `gs`.
    pub gs_base: Address,
}

impl Registers {
    /// The flag that makes string instructions go down.
    pub const DIRECTION: u64 = 1 << 10;

    /// The stack pointer.
    pub fn sp(&self) -> Address {
        Address(self[Gpr::Rsp])
    }

    /// The lowest byte of the stack that may be in use. A function has 128 below its stack pointer.
    pub fn red_zone(&self) -> Address {
        self.sp() - 128
    }

    /// The registers after the `syscall` instruction at `pc` has returned `result`.
    pub fn after_syscall(mut self, result: i64) -> Self {
        // The processor leaves the flags in r11, but ours may differ where they are dead.
        const USUAL_FLAGS: u64 = 0x246;
        self.pc = self.pc + 2;
        self[Gpr::Rax] = result as u64;
        self[Gpr::Rcx] = self.pc.0;
        self[Gpr::R11] = USUAL_FLAGS;
        self
    }

    /// A digest of the general-purpose registers. Traces store it, so it may never change.
    pub fn digest(&self) -> u32 {
        let mix = |state: u64, &word: &u64| state.rotate_left(23).wrapping_add(word);
        let mixed = self.gprs.iter().fold(0, mix);
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

impl Index<Gpr> for Registers {
    type Output = u64;

    fn index(&self, register: Gpr) -> &u64 {
        &self.gprs[register as usize]
    }
}

impl IndexMut<Gpr> for Registers {
    fn index_mut(&mut self, register: Gpr) -> &mut u64 {
        &mut self.gprs[register as usize]
    }
}

/// The x87 and vector registers of one thread, laid out as `xsave` writes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VectorState(pub Vec<u8>);

impl VectorState {
    /// Register `xmm<index>`.
    pub fn xmm(&self, index: usize) -> Option<[u8; 16]> {
        let rest = self.0.get(Self::xmm_start(index)?..)?;
        rest.first_chunk().copied()
    }

    /// Likewise, to be changed.
    pub fn xmm_mut(&mut self, index: usize) -> Option<&mut [u8; 16]> {
        self.0.get_mut(Self::xmm_start(index)?..)?.first_chunk_mut()
    }

    fn xmm_start(index: usize) -> Option<usize> {
        (index < 16).then(|| 160 + 16 * index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_that_of_released_traces() {
        let registers = Registers {
            gprs: std::array::from_fn(|index| index as u64 + 1),
            ..Registers::default()
        };
        assert_eq!(registers.digest(), 0xb492_b47e);
    }
}
