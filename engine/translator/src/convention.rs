//! The three registers that translated code borrows from the program.
//!
//! *Between* units of translation, `r11` holds the budget of ticks, `r10` and `r13` are scratch,
//! and the program's values of all three lie in memory. Calls and returns then need no spills, which
//! would chain each to the last through a store and a load. A unit that mentions one of the three
//! takes it back on the way in and hands it over on the way out. Compilers reach for these last.

use iced_x86::{Instruction, Register};
use reprise_abi::{Address, Gpr};
use serde::{Deserialize, Serialize};

use crate::asm::{Assembler, Operand};
use crate::layout;

/// The ticks left, between units.
pub(crate) const BUDGET: Gpr = Gpr::R11;
/// Scratch. It carries the original return address into a call, and the stack pointer out of one.
pub(crate) const LINK: Gpr = Gpr::R10;
/// Scratch. It carries the original address of a jump or an exit.
pub(crate) const TARGET: Gpr = Gpr::R13;

const BORROWED: [Gpr; 3] = [BUDGET, TARGET, LINK];

/// Which of the borrowed registers hold the program's own values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convention {
    /// A bit for each register, by number.
    returned: u16,
}

impl Convention {
    /// The convention between units.
    pub const BETWEEN: Self = Self { returned: 0 };

    /// The convention that lets these instructions run unchanged.
    pub(crate) fn for_instructions<'a>(
        instructions: impl Iterator<Item = &'a Instruction>,
    ) -> Self {
        let mentioned = instructions.fold(0, |all, instruction| all | mentioned(instruction));
        let borrowed: u16 = BORROWED.map(bit).iter().sum();
        Self {
            returned: mentioned & borrowed,
        }
    }

    /// Whether the program's value of `register` lies in [`layout::REGISTERS`], not in the register.
    pub fn in_memory(self, register: Gpr) -> bool {
        BORROWED.contains(&register) && self.returned & bit(register) == 0
    }

    /// The register that holds the budget. With none to spare, it lies at [`layout::BUDGET`].
    pub fn budget_register(self) -> Option<Gpr> {
        self.spare().next()
    }

    pub(crate) fn budget(self) -> Operand {
        self.budget_register()
            .map_or(layout::BUDGET.into(), Operand::from)
    }

    /// A register that holds nothing.
    pub(crate) fn scratch(self) -> Option<Gpr> {
        self.spare().nth(1)
    }

    fn spare(self) -> impl Iterator<Item = Gpr> {
        BORROWED.into_iter().filter(move |&r| self.in_memory(r))
    }

    fn taken_back(self) -> impl Iterator<Item = Gpr> {
        BORROWED.into_iter().filter(move |&r| !self.in_memory(r))
    }

    /// Switches from [`Self::BETWEEN`] to this convention.
    pub(crate) fn enter(self, asm: &mut Assembler) {
        if !self.in_memory(BUDGET) {
            asm.store(self.budget(), BUDGET);
        }
        for register in self.taken_back() {
            asm.load(register, slot(register));
        }
    }

    /// Switches from this convention to [`Self::BETWEEN`].
    pub(crate) fn leave(self, asm: &mut Assembler) {
        for register in self.taken_back() {
            asm.store(slot(register), register);
        }
        if !self.in_memory(BUDGET) {
            asm.load(BUDGET, self.budget());
        }
    }
}

/// Where the program's value of a borrowed register is kept.
pub(crate) fn slot(register: Gpr) -> Address {
    layout::REGISTERS + 8 * register as u64
}

pub(crate) fn bit(register: Gpr) -> u16 {
    1 << register as u16
}

/// The general-purpose register that `register` is all or part of.
pub(crate) fn gpr(register: Register) -> Option<Gpr> {
    (register.is_gpr()).then(|| Gpr::ALL[register.full_register().number()])
}

/// A bit for each register that the operands name. Only `syscall` uses a borrowed one unnamed.
pub(crate) fn mentioned(instruction: &Instruction) -> u16 {
    let registers = [
        instruction.op0_register(),
        instruction.op1_register(),
        instruction.op2_register(),
        instruction.op3_register(),
        instruction.memory_base(),
        instruction.memory_index(),
    ];
    let bits = registers.into_iter().filter_map(gpr).map(bit);
    bits.fold(0, |all, bit| all | bit)
}
