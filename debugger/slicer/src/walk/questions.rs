//! The first demands of a walk: what is asked.

use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, Register};
use reprise_abi::{Address, AddressRange, Registers};
use reprise_symbols::Frame;

use super::Walk;
use crate::Demand;
use crate::code::Bytes;
use crate::demand::cost;

impl Walk {
    /// The question's own demand, for something that counts as so many lines away from it.
    pub fn question(&self, lines_away: u8) -> Demand {
        Demand::new(self.slice.steps[0].own, 0, lines_away * cost::LINE)
    }

    /// Asks where the bytes in `range` came from.
    pub fn ask_memory(&mut self, range: AddressRange, demand: Demand) {
        self.memory.add(range, demand, &mut self.slice.sets);
    }

    /// Asks the same of a byte in a register of the question's thread.
    pub fn ask_register(&mut self, register: Register, byte: u8, demand: Demand) {
        if let Some(bytes) = Bytes::of(register) {
            (self.thread.registers).add(bytes.part(byte.into(), 1), demand, &mut self.slice.sets);
        }
    }

    /// Asks about the registers that the question's thread is about to read, its addresses included,
    /// and returns the memory that it is about to read.
    pub fn ask_operands(
        &mut self,
        instruction: &Instruction,
        registers: &Registers,
        demand: Demand,
    ) -> Vec<AddressRange> {
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        let is_read = |access| !matches!(access, OpAccess::Write | OpAccess::CondWrite);
        let read = info
            .used_registers()
            .iter()
            .filter(|it| is_read(it.access()));
        let flags = Bytes::flags(instruction.rflags_read());
        for bytes in read.filter_map(|it| Bytes::of(it.register())).chain(flags) {
            (self.thread.registers).add(bytes, demand, &mut self.slice.sets);
        }
        let value = |register: Register, _, _| match register {
            Register::FS => Some(registers.fs_base.0),
            _ if register.is_gpr() => Some(registers.gprs[register.full_register().number()]),
            _ => Some(0),
        };
        let loads = info.used_memory().iter().filter(|it| is_read(it.access()));
        let range = |load: &iced_x86::UsedMemory| {
            let start = Address(load.virtual_address(0, value)?);
            Some(AddressRange::sized(start, load.memory_size().size() as u64))
        };
        loads.filter_map(range).collect()
    }

    /// Asks why the question's thread has come to where it is in one frame of its stack.
    pub fn ask_control(&mut self, stack: &[Frame], index: usize, demand: Demand) {
        self.thread.unwind(&self.code, stack);
        let outer = stack[index..].iter().filter(|it| !it.is_inlined).count();
        if let Some(index) = outer.checked_sub(1) {
            let frame = &self.thread.frames[index];
            self.wait_in(index, frame.function.flow().region_at(frame.pc), demand);
        }
    }
}
