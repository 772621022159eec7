//! Moving by single instructions, of whichever thread runs.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};
use reprise_abi::{Address, AddressRange, Gpr, Moment, Registers};

use crate::process::{Filter, Process};
use crate::{Direction, Result};

pub(crate) const LONGEST_INSTRUCTION: u64 = 15;

/// How many ticks are walked at once in going back. An ordinary line has a few, outside its calls.
const WINDOW: u64 = 4;

/// What makes a run of single steps in one process cheap.
#[derive(Default)]
pub(crate) struct Stepper {
    /// Single-step breakpoints: the instructions that may run next. None is ever removed, since
    /// each change means translating again.
    breakpoints: BTreeSet<Address>,
    /// Probes on those.
    filter: Option<Filter>,
    /// Some moments that follow one another. The one before a moment is found only by walking up to
    /// it, so the others that were met on the way are kept.
    pub walked: Vec<Moment>,
}

impl Stepper {
    fn before(&self, moment: Moment) -> Option<Moment> {
        let index = self.walked.binary_search(&moment).ok()?;
        Some(self.walked[index.checked_sub(1)?])
    }
}

impl Process {
    /// Goes to the next moment or to the one before, if there is one.
    pub(crate) fn step_instruction(
        &mut self,
        direction: Direction,
        stepper: &mut Stepper,
    ) -> Result<Option<Moment>> {
        let origin = self.replay.moment();
        if direction == Direction::Forward {
            let has_next = origin < self.replay.last_moment();
            return has_next.then(|| self.execute_one(stepper)).transpose();
        }
        if stepper.before(origin).is_none() {
            self.watch(&[]);
            self.back_off(origin, WINDOW)?;
            let mut walked = vec![self.replay.moment()];
            while self.replay.moment() < origin {
                walked.push(self.execute_one(stepper)?);
            }
            stepper.walked = walked;
        }
        let before = stepper.before(origin);
        self.jump(before.unwrap_or(origin)).map(|()| before)
    }

    /// Goes to some moment about `ticks` before `goal`, if there is any earlier moment.
    fn back_off(&mut self, goal: Moment, mut ticks: u64) -> Result<()> {
        let Some(checkpoint) = self.replay.checkpoint_before(goal) else {
            return Ok(());
        };
        // A run may overshoot by a few ticks.
        while self.replay.moment() >= goal {
            self.seek(checkpoint)?;
            self.skip(goal.ticks.since(checkpoint.ticks).saturating_sub(ticks))?;
            ticks *= 4;
        }
        Ok(())
    }

    fn execute_one(&mut self, stepper: &mut Stepper) -> Result<Moment> {
        let (next, breakpoints) = (self.next_instruction(), &mut stepper.breakpoints);
        let successors = [Some(Address(next.next_ip())), self.target(&next)];
        if (successors.iter().flatten()).any(|it| !breakpoints.contains(it)) {
            let function = self.program().function_range(Address(next.ip()));
            let neighbours = function.map(|code| self.decode(code)).unwrap_or_default();
            breakpoints.extend(neighbours.iter().map(|it| Address(it.ip())));
            breakpoints.extend(successors.into_iter().flatten());
            stepper.filter = None;
        }
        let addresses = breakpoints.iter().copied();
        let filter = stepper.filter.get_or_insert_with(|| Filter::at(addresses));
        // An event goes where no instruction says, but it ticks.
        self.run(filter, Some(self.after(1)), 1)?;
        Ok(self.replay.moment())
    }

    /// The instruction that the running thread is at. It is invalid if there is none.
    pub(crate) fn next_instruction(&self) -> Instruction {
        let pc = self.replay.moment().pc;
        let mut decoded = self.decode(AddressRange::sized(pc, 1));
        decoded.pop().unwrap_or_default()
    }

    /// The instructions that begin in `code`.
    pub(crate) fn decode(&self, code: AddressRange) -> Vec<Instruction> {
        let read = |end: Address| self.replay.memory().read_vec(code.start, end - code.start);
        let bytes = read(code.end + LONGEST_INSTRUCTION).or_else(|_| read(code.end.page_ceil()));
        let bytes = bytes.unwrap_or_default();
        let decoded = Decoder::with_ip(64, &bytes, code.start.0, DecoderOptions::NONE).into_iter();
        decoded.take_while(|it| it.ip() < code.end.0).collect()
    }

    /// Where the next instruction branches to, if it does.
    fn target(&self, next: &Instruction) -> Option<Address> {
        let registers = self.replay.registers();
        let load = |address| self.replay.memory().read_u64(address).ok();
        let target = match next.op0_kind() {
            _ if next.flow_control() == FlowControl::Return => load(registers.sp()),
            _ if next.flow_control() == FlowControl::Next => None,
            OpKind::NearBranch64 => Some(next.near_branch_target()),
            OpKind::Register => value(registers, next.op0_register()),
            _ => load(operand_address(registers, next, 0)?),
        };
        target.map(Address)
    }
}

/// The address of an instruction's memory operand, given the registers before it.
fn operand_address(
    registers: &Registers,
    instruction: &Instruction,
    operand: u32,
) -> Option<Address> {
    let address =
        instruction.virtual_address(operand, 0, |register, _, _| value(registers, register));
    address.map(Address)
}

/// What a register adds to an address.
fn value(registers: &Registers, register: Register) -> Option<u64> {
    match register {
        Register::FS => Some(registers.fs_base.0),
        Register::GS => Some(registers.gs_base.0),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr() => Some(registers[Gpr::ALL[register.full_register().number()]]),
        _ => None,
    }
}
