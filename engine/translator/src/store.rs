//! What an instruction writes.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Register, UsedMemory};
use reprise_abi::{Address, AddressRange, Registers};

use crate::body;
use crate::convention::gpr;

/// What the runtime is told of a store, beside its length.
pub(crate) mod trait_bit {
    pub const REPEATED: u32 = 1;
    pub const IN_FS: u32 = 2;
    pub const IN_GS: u32 = 4;
    /// A probe follows, and will write the record.
    pub const PROBED: u32 = 8;
}

/// Which stores translated code checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watching {
    /// None.
    #[default]
    Nothing,
    /// Those that do not go through the stack pointer. In a debug build, that is a small part.
    OffStack,
    /// All.
    Everything,
}

impl Watching {
    /// The store of an instruction, if it is checked.
    pub fn checked(self, instruction: &Instruction) -> Option<Store> {
        let store = (self != Self::Nothing).then(|| Store::of(instruction))??;
        (self == Self::Everything || !store.is_on_stack()).then_some(store)
    }
}

/// The memory operand that an instruction may write. A call's return address does not count.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    pub(crate) operand: UsedMemory,
    pub(crate) len: u32,
    pub(crate) is_repeated: bool,
}

impl Store {
    /// The longest store that the filter of watches can rule out.
    pub const FILTERED: u32 = 64;

    /// The store of an instruction.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        if instruction.flow_control() != FlowControl::Next {
            return None;
        }
        let operand = *body::stores(&mut InstructionInfoFactory::new(), instruction).next()?;
        let has_prefix = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        let is_repeated = has_prefix && instruction.is_string_instruction();
        let size = match is_repeated {
            true => instruction.memory_size(),
            false => operand.memory_size(),
        };
        let len = size.size() as u32;
        (len > 0 && operand.vsib_size() == 0).then_some(Self {
            operand,
            len,
            is_repeated,
        })
    }

    /// Whether the filter of watches can rule it out.
    pub(crate) fn is_filtered(&self) -> bool {
        let has_base = matches!(self.operand.segment(), Register::FS | Register::GS);
        !self.is_repeated && !has_base && self.len <= Self::FILTERED
    }

    /// Whether it goes through the stack pointer.
    pub fn is_on_stack(&self) -> bool {
        self.operand.base() == Register::RSP
    }

    /// The bytes that it writes, given the registers before it.
    pub fn range(&self, registers: &Registers) -> AddressRange {
        let (start, len) = (address_of(&self.operand, registers), self.len.into());
        if !self.is_repeated {
            return AddressRange::sized(start, len);
        }
        let all = registers[reprise_abi::Gpr::Rcx].wrapping_mul(len);
        let goes_down = registers.flags & Registers::DIRECTION != 0;
        AddressRange::sized(if goes_down { start + len - all } else { start }, all)
    }
}

/// Where an operand lies, given the registers before its instruction.
pub(crate) fn address_of(operand: &UsedMemory, registers: &Registers) -> Address {
    let value = |register, _, _| match register {
        Register::FS => Some(registers.fs_base.0),
        Register::GS => Some(registers.gs_base.0),
        _ => Some(gpr(register).map_or(0, |register| registers[register])),
    };
    Address(operand.virtual_address(0, value).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    fn store(code: &[u8]) -> Option<Store> {
        Store::of(&Decoder::new(64, code, DecoderOptions::NONE).decode())
    }

    #[test]
    fn a_load_is_no_store_and_a_push_is_one_on_the_stack() {
        // mov rax, [rdi]
        assert!(store(&[0x48, 0x8b, 0x07]).is_none());
        // push rax
        assert!(store(&[0x50]).unwrap().is_on_stack());
    }

    #[test]
    fn a_repeated_store_covers_its_count_in_either_direction() {
        // rep stosq
        let store = store(&[0xf3, 0x48, 0xab]).unwrap();
        let mut registers = Registers::default();
        registers[reprise_abi::Gpr::Rdi] = 0x1000;
        registers[reprise_abi::Gpr::Rcx] = 4;
        assert_eq!(
            store.range(&registers),
            AddressRange::sized(Address(0x1000), 32)
        );
        registers.flags |= Registers::DIRECTION;
        assert_eq!(
            store.range(&registers),
            AddressRange::sized(Address(0xfe8), 32)
        );
    }
}
