//! The accesses to memory by which one thread can affect another.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    UsedMemory,
};
use reprise_abi::{Address, Registers};

use crate::body;
use crate::layout::{SKIPS, Table};
use crate::store::address_of;

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// A plain load.
    Read,
    /// A plain store.
    Write,
    /// A load and then a store of this many bytes, in one instruction that is not locked.
    Modify(u8),
    /// A locked instruction.
    Locked,
}

/// An access that has happened, or is about to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    /// The instruction.
    pub pc: Address,
    /// The first byte.
    pub address: Address,
    /// What it does there.
    pub mode: Mode,
}

impl MemoryAccess {
    const MODE_SHIFT: u32 = 56;

    /// What the log holds beside the address.
    pub(crate) fn label(pc: Address, mode: Mode) -> Address {
        let code = match mode {
            Mode::Read => 0,
            Mode::Write => 1,
            Mode::Locked => 2,
            Mode::Modify(len) => 2 + u64::from(len),
        };
        pc + (code << Self::MODE_SHIFT)
    }

    /// The access that the log describes with these two words.
    #[inline]
    pub fn logged(address: u64, label: u64) -> Self {
        Self {
            pc: Address(label % (1 << Self::MODE_SHIFT)),
            address: Address(address),
            mode: match label >> Self::MODE_SHIFT {
                0 => Mode::Read,
                1 => Mode::Write,
                2 => Mode::Locked,
                code => Mode::Modify(code as u8 - 2),
            },
        }
    }
}

/// The memory operand of an instruction, unless it is surely the thread's own.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub(crate) operand: UsedMemory,
    pub(crate) mode: Mode,
}

impl Access {
    /// The access of an instruction.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        if !names_memory(instruction)
            || instruction.flow_control() != FlowControl::Next
            || instruction.is_stack_instruction()
            || matches!(instruction.memory_segment(), Register::FS | Register::GS)
        {
            return None;
        }
        let mut factory = InstructionInfoFactory::new();
        let mut used = factory.info(instruction).used_memory().iter();
        let operand = *used.find(|operand| operand.vsib_size() == 0)?;
        let len = operand.memory_size().size();
        let mode = match operand.access() {
            _ if Self::is_locked(instruction) => Mode::Locked,
            OpAccess::ReadWrite if (1..=8).contains(&len) => Mode::Modify(len as u8),
            access if body::writes(access) => Mode::Write,
            _ => Mode::Read,
        };
        Some(Self { operand, mode })
    }

    /// Whether an instruction updates memory atomically. A fence, as compilers write it, does not.
    pub fn is_locked(instruction: &Instruction) -> bool {
        match instruction.mnemonic() {
            Mnemonic::Xchg => names_memory(instruction),
            Mnemonic::Or if instruction.try_immediate(1).is_ok_and(|bits| bits == 0) => false,
            _ => instruction.has_lock_prefix(),
        }
    }

    /// What it touches, given the registers before it.
    pub fn touch(&self, registers: &Registers) -> MemoryAccess {
        MemoryAccess {
            pc: registers.pc,
            address: address_of(&self.operand, registers),
            mode: self.mode,
        }
    }
}

fn names_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// The counter of the passes to skip at a switch point. The stack pointer tells the threads apart,
/// and also the callers of a small function such as `atomic_load`.
pub fn skip_counter(registers: &Registers) -> Address {
    let key = registers.sp().0.rotate_left(24) ^ registers.pc.0;
    SKIPS.start + 4 * (key.wrapping_mul(Table::MULTIPLIER) >> 48)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_keeps_the_instruction_and_the_mode() {
        let (pc, address) = (Address(0x7fff_1234_5678), Address(0x1000));
        for mode in [
            Mode::Read,
            Mode::Write,
            Mode::Locked,
            Mode::Modify(1),
            Mode::Modify(8),
        ] {
            let logged = MemoryAccess::logged(address.0, MemoryAccess::label(pc, mode).0);
            assert_eq!(logged, MemoryAccess { pc, address, mode });
        }
    }
}
