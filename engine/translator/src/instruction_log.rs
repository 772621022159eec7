//! The instruction log: which instructions ran, and where their operands lay.
//!
//! Translated code makes an entry for each block that it enters. Between two entries the program runs
//! straight on, with one stack pointer, so only the [`Logged`] values need a word of their own.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register, UsedMemory};
use reprise_abi::{Address, Gpr, Ticks};

/// A value that goes in the log just before an instruction runs.
#[derive(Clone, Copy, Debug)]
pub enum Logged {
    /// The address of a memory operand, without the base of its segment.
    Address(UsedMemory),
    /// The value of a register.
    Register(Gpr),
    /// The word at this offset from the stack pointer.
    StackWord(i32),
    /// Whether the instruction's condition holds, in the low byte.
    Condition,
}

/// A moment at which the program entered a block, or was stopped or resumed.
#[derive(Clone, Copy, Debug)]
pub struct LogEntry {
    /// The stream's ticks.
    pub ticks: Ticks,
    /// The next instruction.
    pub pc: Address,
    /// The stack pointer.
    pub sp: Address,
    /// The index of the first word that was logged after it.
    pub first_word: u32,
    /// Whether the program stopped here, so that nothing ran before the next entry.
    pub is_stop: bool,
}

impl LogEntry {
    /// The words that translated code writes for one: `pc`, `sp`, the budget and `first_word`.
    pub const WORDS: u64 = 4;
    /// The most words that are logged between two entries.
    pub const MOST_LOGGED: usize = 24;

    /// Whether an entry always follows this instruction: it may jump, or it moves the stack pointer.
    pub fn follows(instruction: &Instruction) -> bool {
        instruction.flow_control() != FlowControl::Next
            || instruction.is_stack_instruction()
            || instruction.mnemonic() == Mnemonic::Leave
            || instruction.op0_register() == Register::RSP
    }
}
