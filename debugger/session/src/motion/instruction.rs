//! Moving by single instructions, of whichever thread runs.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};
use reprise_abi::{Address, AddressRange, Gpr, Moment, Registers};

use crate::process::{Filter, Process};
use crate::{Direction, Result, lines};

const LONGEST_INSTRUCTION: u64 = 15;

/// Single-step breakpoints: probes on the instructions that may run next. None is ever removed,
/// since each change means translating again.
pub(crate) struct StepBreakpoints {
    addresses: BTreeSet<Address>,
    filter: Filter,
}

impl StepBreakpoints {
    pub fn new() -> Self {
        Self {
            addresses: BTreeSet::new(),
            filter: Filter::new(lines::fixed([])),
        }
    }
}

impl Process {
    /// Goes to the next moment or to the one before, if there is one.
    pub(crate) fn step_instruction(
        &mut self,
        direction: Direction,
        step_breakpoints: &mut StepBreakpoints,
    ) -> Result<Option<Moment>> {
        let origin = self.replay.moment();
        if direction == Direction::Forward {
            let has_next = origin < self.replay.last_moment();
            return has_next
                .then(|| self.execute_one(step_breakpoints))
                .transpose();
        }
        // The moment before is in this tick or the last.
        if !self.back_off(origin, 2)? {
            return Ok(None);
        }
        let mut before = self.replay.moment();
        while self.execute_one(step_breakpoints)? < origin {
            before = self.replay.moment();
        }
        self.seek(before).map(|()| Some(before))
    }

    /// Goes to some moment about `ticks` before `goal`, unless it stands before that already. Says
    /// whether there is any earlier moment.
    pub(crate) fn back_off(&mut self, goal: Moment, mut ticks: u64) -> Result<bool> {
        let Some(checkpoint) = self.replay.checkpoint_before(goal) else {
            return Ok(false);
        };
        // A run may overshoot by a few ticks.
        while self.replay.moment() >= goal {
            self.seek(checkpoint)?;
            self.skip(goal.ticks.since(checkpoint.ticks).saturating_sub(ticks))?;
            ticks *= 4;
        }
        Ok(true)
    }

    fn execute_one(&mut self, step_breakpoints: &mut StepBreakpoints) -> Result<Moment> {
        let next = self.next_instruction();
        let successors = [Some(Address(next.next_ip())), self.target(&next)];
        if !successors
            .iter()
            .flatten()
            .all(|it| step_breakpoints.addresses.contains(it))
        {
            let function = self.program().function_range(Address(next.ip()));
            let neighbours = function.map(|code| self.decode(code)).unwrap_or_default();
            step_breakpoints
                .addresses
                .extend(neighbours.iter().map(|it| Address(it.ip())));
            step_breakpoints
                .addresses
                .extend(successors.into_iter().flatten());
            let probes = step_breakpoints
                .addresses
                .iter()
                .map(|&at| lines::probe(at, None));
            step_breakpoints.filter = Filter::new(lines::fixed(probes));
        }
        // An event goes where no instruction says, but it ticks.
        self.run(&step_breakpoints.filter, Some(self.after(1)), 1)?;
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
pub(crate) fn operand_address(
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
