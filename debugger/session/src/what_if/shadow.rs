//! Finds the copies of a variable that the code really uses.
//!
//! In a debug build, a variable that is assigned once and never borrowed is stored in the frame for
//! the debugger alone. The code works from a register, or from a slot that has no name. Changing
//! only this shadow would change nothing. So the function's moves are read through, to see what
//! else was given the same value.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_symbols::Frame;
use rustc_hash::FxHashMap;

/// Somewhere that a function keeps a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cell {
    Slot(Address),
    /// A whole register.
    Register(Register),
}

/// A function's code, as it applies to one of its frames.
pub(crate) struct Code<'a> {
    pub instructions: Vec<Instruction>,
    pub frame: &'a Frame,
}

impl Code<'_> {
    /// Whether the code never reads a variable, nor takes its address.
    pub fn ignores(&self, variable: AddressRange) -> bool {
        let touches = |it: &&Instruction| self.slot(it).is_some_and(|slot| slot.overlaps(variable));
        let is_store = |it: &Instruction| is_move(it) && it.op0_kind() == OpKind::Memory;
        let mut uses = self.instructions.iter().filter(touches).peekable();
        uses.peek().is_some() && uses.all(is_store)
    }

    /// Each store into `range`, with the other cells that get the same value. This takes no heed of
    /// branches, so the caller must see that they hold it still.
    pub fn stores_with_copies(&self, range: AddressRange) -> Vec<(AddressRange, Vec<Cell>)> {
        // Cells with the same number have the same value.
        let mut numbers = FxHashMap::<Cell, usize>::default();
        let (mut registers, mut stores) = (Vec::new(), Vec::new());
        let mut factory = InstructionInfoFactory::new();
        for (index, instruction) in self.instructions.iter().enumerate() {
            if instruction.ip() == self.frame.pc.0 {
                registers = numbers.clone().into_iter().collect();
                registers.retain(|(cell, _)| matches!(cell, Cell::Register(_)));
            }
            let cell = |operand| match instruction.op_kind(operand) {
                OpKind::Register => Some(Cell::Register(
                    instruction.op_register(operand).full_register(),
                )),
                OpKind::Memory => Some(Cell::Slot(self.slot(instruction)?.start)),
                _ => None,
            };
            if is_move(instruction) {
                let number = cell(1).map_or(index, |from| *numbers.entry(from).or_insert(index));
                numbers.extend(cell(0).map(|to| (to, number)));
                if instruction.op0_kind() == OpKind::Memory
                    && let Some(slot) = self.slot(instruction).filter(|&slot| range.covers(slot))
                {
                    stores.push((slot, number));
                }
            } else if matches!(
                instruction.flow_control(),
                FlowControl::Call | FlowControl::IndirectCall
            ) {
                numbers.retain(|cell, _| matches!(cell, Cell::Slot(_)));
            } else if !cleans_bool(instruction) {
                for used in factory.info(instruction).used_registers() {
                    if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                        numbers.remove(&Cell::Register(used.register().full_register()));
                    }
                }
            }
        }
        numbers.retain(|cell, _| matches!(cell, Cell::Slot(slot) if !range.contains(*slot)));
        numbers.extend(registers);
        let with = |number| {
            let alike = numbers.iter().filter(|(_, other)| **other == number);
            alike.map(|(&cell, _)| cell).collect()
        };
        stores
            .into_iter()
            .map(|(slot, number)| (slot, with(number)))
            .collect()
    }

    /// The part of the frame that an instruction names.
    pub fn slot(&self, instruction: &Instruction) -> Option<AddressRange> {
        let base = match (instruction.memory_base(), instruction.memory_index()) {
            (Register::RSP, Register::None) => Gpr::Rsp,
            (Register::RBP, Register::None) => Gpr::Rbp,
            _ => return None,
        };
        let start = Address(self.frame.register(base)?) + instruction.memory_displacement64();
        Some(AddressRange::sized(
            start,
            instruction.memory_size().size().max(1) as u64,
        ))
    }
}

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Mov | Movzx | Movss | Movsd | Movaps | Movups
    )
}

/// `and al, 1`, which leaves a `bool` as it is.
fn cleans_bool(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::And
        && instruction.op0_register().is_gpr8()
        && instruction.try_immediate(1).is_ok_and(|mask| mask == 1)
}
