//! Follows a value back through the instructions that only moved it.
//!
//! One byte is followed. In memory, a watch finds who put it there. In a register it seldom stays
//! for long, so there the search goes back an instruction at a time.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use reprise_abi::{Address, AddressRange, Gpr, Moment, Registers};
use reprise_replayer::Write;

use crate::motion::{Stepper, operand_address};
use crate::process::Process;
use crate::{CaveatKind, Direction, Result, limits};

/// Where the byte is.
#[derive(Clone, Copy)]
enum ByteLocation {
    Memory(Address),
    /// This many bytes up a whole register.
    Register(Register, u64),
}

impl Process {
    /// From a process that stands at `write`: the first write of the value that it copies into
    /// `range`, and the moments of the copies since.
    pub(super) fn follow_copies(
        &mut self,
        mut write: Write,
        range: AddressRange,
    ) -> Result<(Write, Vec<Moment>)> {
        let mut byte = write.range.start.max(range.start);
        let (mut copies, mut stepper) = (Vec::new(), Stepper::default());
        while !write.is_from_outside {
            let Some(source) = self.loaded_from(byte - write.range.start, &mut stepper)? else {
                break;
            };
            let Some(earlier) = self.last_write(AddressRange::sized(source, 1))? else {
                break;
            };
            if copies.len() == limits::COPIES {
                let text = format!("the search stops after {} moves", limits::COPIES);
                self.add_caveat(CaveatKind::Limit, text);
                break;
            }
            copies.push(write.moment);
            (write, byte) = (earlier, source);
        }
        Ok((write, copies))
    }

    /// Goes to the load that fetched the byte which the next instruction stores at `offset`, and
    /// says from where. `None` if the byte was computed.
    fn loaded_from(&mut self, offset: u64, stepper: &mut Stepper) -> Result<Option<Address>> {
        let thread = self.replay.thread();
        let mut location = source(&self.next_instruction(), self.replay.registers(), offset);
        for steps in 0.. {
            let Some(ByteLocation::Register(register, offset)) = location else {
                break;
            };
            if steps == limits::REGISTER_STEPS {
                let text = format!(
                    "the value was in a register for over {steps} instructions before this"
                );
                self.add_caveat(CaveatKind::Limit, text);
                break;
            }
            if self
                .step_instruction(Direction::Backward, stepper)?
                .is_none()
                || self.replay.thread() != thread
            {
                let text = "the value was in a register when its thread last took over";
                self.add_caveat(CaveatKind::Lost, text);
                return Ok(None);
            }
            let instruction = self.next_instruction();
            if writes(&instruction, register) {
                let is_destination = instruction.op0_register().full_register() == register;
                location = source(&instruction, self.replay.registers(), offset)
                    .filter(|_| is_destination);
            }
        }
        Ok(match location {
            Some(ByteLocation::Memory(address)) => Some(address),
            _ => None,
        })
    }
}

fn writes(instruction: &Instruction, whole: Register) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut used = factory.info(instruction).used_registers().iter();
    let is_result = instruction.mnemonic() == Mnemonic::Syscall && whole == Register::RAX;
    is_result
        || used.any(|it| {
            it.register().full_register() == whole
                && !matches!(it.access(), OpAccess::Read | OpAccess::CondRead)
        })
}

/// Where a move takes byte `offset` of its destination from. `None` for any other instruction.
fn source(instruction: &Instruction, registers: &Registers, offset: u64) -> Option<ByteLocation> {
    use Mnemonic::*;
    let operand = match instruction.mnemonic() {
        _ if instruction.op1_kind() == OpKind::MemorySegRSI
            && instruction.op0_kind() == OpKind::MemoryESRDI =>
        {
            let goes_up = registers.flags & Registers::DIRECTION == 0;
            return goes_up.then(|| ByteLocation::Memory(Address(registers[Gpr::Rsi]) + offset));
        }
        Pop => return Some(ByteLocation::Memory(registers.sp() + offset)),
        Push => 0,
        Mov | Movzx | Movsx | Movsxd | Movd | Movq | Movss | Movsd | Movups | Movaps | Movupd
        | Movapd | Movdqu | Movdqa | Movntdq | Vmovd | Vmovq | Vmovups | Vmovaps | Vmovdqu
        | Vmovdqa | Vmovntdq => 1,
        _ => return None,
    };
    let (location, len) = match instruction.op_kind(operand) {
        OpKind::Register => {
            let register = instruction.op_register(operand);
            let is_high = (Register::AH..=Register::BH).contains(&register);
            let location =
                ByteLocation::Register(register.full_register(), offset + u64::from(is_high));
            (location, register.size())
        }
        OpKind::Memory => {
            let address = operand_address(registers, instruction, operand)?;
            (
                ByteLocation::Memory(address + offset),
                instruction.memory_size().size(),
            )
        }
        _ => return None,
    };
    (offset < len as u64).then_some(location)
}
