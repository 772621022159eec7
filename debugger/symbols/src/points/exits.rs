//! What machine code shows of a function's result: where it leaves, and in which registers.

use std::ops::{BitAnd, BitOr, Sub};

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use reprise_abi::{Address, Gpr};
use rustc_hash::FxHashSet;

use super::code::Listing;
use crate::Program;

/// A set of the registers that can hold a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResultRegisters(u8);

impl ResultRegisters {
    pub const NONE: Self = Self(0);
    /// The integer registers, in the order in which they are used.
    pub const INTEGERS: [Gpr; 3] = [Gpr::Rax, Gpr::Rdx, Gpr::Rcx];
    const ALL: [Register; 5] = [
        Register::RAX,
        Register::RDX,
        Register::RCX,
        Register::ZMM0,
        Register::ZMM1,
    ];

    /// Those that hold a result of so many integers, up to three, and floats, up to two.
    pub fn holding(integers: usize, floats: usize) -> Self {
        let first = |count: usize, most| (1 << count.min(most)) - 1;
        Self(first(integers, 3) | first(floats, 2) << 3)
    }

    fn of(register: Register) -> Self {
        let index = Self::ALL
            .iter()
            .position(|&it| it == register.full_register());
        Self(index.map_or(0, |index| 1 << index))
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }
}

impl BitOr for ResultRegisters {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for ResultRegisters {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ResultRegisters {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The ways out of a function, unwinding aside.
#[derive(Clone, Debug, Default)]
pub struct Exits {
    /// Its `ret` instructions.
    pub returns: Vec<Address>,
    /// Whether it may end in a tail call.
    pub jumps_out: bool,
    /// Whether a loop passes its first instruction, so that not every pass is a call.
    pub loops_to_entry: bool,
    /// The registers that it sets just before a `ret`, and has no use for itself.
    pub left: ResultRegisters,
}

impl Program {
    /// The exits of the function that starts at `entry`.
    pub fn exits(&self, entry: Address) -> Option<Exits> {
        let image = self.image_at(entry)?;
        let (_, function) = image.module.dwarf().function_at(image.linked(entry))?;
        let listing = Listing::new(&image.module, &function.root().ranges);
        let mut exits = Exits::default();
        for (at, instruction) in listing.instructions.iter().enumerate() {
            match instruction.flow_control() {
                FlowControl::Return => {
                    exits.returns.push(image.loaded(instruction.ip()));
                    exits.left = exits.left | left_after(&listing.instructions[..at]);
                }
                FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                    let target = instruction.near_branch_target();
                    exits.jumps_out |= !function.root().contains(target);
                    exits.loops_to_entry |= target == function.entry;
                }
                // With a frame still on the stack, it is a jump through a table.
                FlowControl::IndirectBranch => {
                    let cfa = image.cfa_rule(instruction.ip());
                    exits.jumps_out |= cfa.is_none_or(|cfa| cfa == (Gpr::Rsp, 8));
                }
                _ => {}
            }
        }
        Some(exits)
    }

    /// The registers that a caller reads before it sets them. A call may change them all, so these
    /// hold its result.
    pub fn read_after_call(&self, return_address: Address) -> ResultRegisters {
        const MOST_INSTRUCTIONS: usize = 256;
        let find = || {
            let image = self.image_at(return_address)?;
            let start = image.linked(return_address);
            let range = image.module.function_range(start.wrapping_sub(1))?;
            let listing = Listing::new(&image.module, &[range]);
            let (mut found, mut seen) = (ResultRegisters::NONE, FxHashSet::default());
            let mut pending = vec![(listing.position(start)?, ResultRegisters::holding(3, 2))];
            while let Some((at, intact)) = pending.pop() {
                if seen.len() == MOST_INSTRUCTIONS || !seen.insert(at) {
                    continue;
                }
                let instruction = &listing.instructions[at];
                let (read, written) = accesses(instruction);
                found = found | read & intact;
                let goes_on = !matches!(
                    instruction.flow_control(),
                    FlowControl::Call | FlowControl::IndirectCall | FlowControl::IndirectBranch
                );
                if goes_on && !(intact - written).is_empty() {
                    let next = listing.successors(at).into_iter();
                    pending.extend(next.map(|next| (next, intact - written)));
                }
            }
            Some(found)
        };
        find().unwrap_or_default()
    }
}

/// The registers whose values an instruction surely uses, and those that it may change.
fn accesses(instruction: &Instruction) -> (ResultRegisters, ResultRegisters) {
    use Mnemonic::*;
    // These name a register only to align the stack, or to keep a part of it that nothing uses.
    let ignores = |register: Register| match instruction.mnemonic() {
        Push => true,
        Sbb | Pcmpeqd | Vpcmpeqd => instruction.op0_register() == instruction.op1_register(),
        Addss | Addsd | Subss | Subsd | Mulss | Mulsd | Divss | Divsd | Minss | Minsd | Maxss
        | Maxsd => false,
        _ => register.is_vector_register() && instruction.op0_register() == register,
    };
    let is_comparison = matches!(
        instruction.mnemonic(),
        Ucomiss | Ucomisd | Vucomiss | Vucomisd
    );
    let (mut read, mut written) = (ResultRegisters::NONE, ResultRegisters::NONE);
    for used in InstructionInfoFactory::new()
        .info(instruction)
        .used_registers()
    {
        let register = ResultRegisters::of(used.register());
        let is_read = matches!(used.access(), OpAccess::Read | OpAccess::ReadWrite);
        if is_read && (is_comparison || !ignores(used.register())) {
            read = read | register;
        }
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            written = written | register;
        }
    }
    (read, written)
}

/// The registers that the last straight piece of `code` sets, and then does not use.
fn left_after(code: &[Instruction]) -> ResultRegisters {
    let straight = (code.iter().rev()).take_while(|it| it.flow_control() == FlowControl::Next);
    let (mut left, mut used) = (ResultRegisters::NONE, ResultRegisters::NONE);
    let (mut factory, mut flags_read) = (InstructionInfoFactory::new(), 0);
    for instruction in straight {
        let info = factory.info(instruction);
        let is_set = instruction.op0_kind() == OpKind::Register
            && matches!(info.op0_access(), OpAccess::Write | OpAccess::ReadWrite);
        // It may be there to move the stack pointer, to set flags, or for a `black_box`.
        let is_local_address = info.used_memory().is_empty()
            && (info.used_registers().iter())
                .any(|it| matches!(it.register(), Register::RSP | Register::RBP));
        let has_other_purpose = instruction.mnemonic() == Mnemonic::Pop
            || instruction.rflags_modified() & flags_read != 0
            || is_local_address;
        if is_set && !has_other_purpose {
            left = left | (ResultRegisters::of(instruction.op0_register()) - used);
        }
        let named = info.used_registers().iter();
        used = named.fold(used, |used, it| used | ResultRegisters::of(it.register()));
        flags_read |= instruction.rflags_read();
    }
    left
}
