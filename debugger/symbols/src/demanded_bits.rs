//! Which bits of its registers an optimised function can be trusted to get right.
//!
//! If the code uses only the low bits of a number, LLVM drops the work that only the others need. The
//! debug info still names that register for the whole number. So this repeats LLVM's analysis of
//! demanded bits, on the machine code.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use crate::transfers::Transfer;

/// A number of low bits for each general register, and then for the flags.
pub type Widths = [u8; FLAGS + 1];

const FLAGS: usize = 16;
const ALL: u8 = 64;
/// The bits of a shift's count that the processor looks at.
const COUNT_BITS: u8 = 6;

/// For each instruction, how many low bits of each register are sure to be right before it runs.
pub fn trusted(instructions: &[Instruction], steps: &[Transfer]) -> Vec<Widths> {
    let mut factory = InstructionInfoFactory::new();
    let mut uses = Vec::from_iter(instructions.iter().map(|it| Uses::of(it, &mut factory)));
    add_arguments(&mut uses, instructions, steps);
    let demanded = demanded_after(&uses, steps);
    let mut trusted = vec![[ALL; FLAGS + 1]; steps.len()];
    let mut pending = Vec::from_iter((0..steps.len()).rev());
    while let Some(at) = pending.pop() {
        let (before, uses) = (trusted[at], &uses[at]);
        let is_written = |register: usize| steps[at].writes >> register & 1 != 0;
        let mut after = std::array::from_fn(|it| if is_written(it) { ALL } else { before[it] });
        match uses.operation {
            Operation::Copy { from, to } => after[to] = before[from],
            // A result with no demand at all is an argument that was set up earlier.
            Operation::Arithmetic { to } if demanded[at][to] > 0 => after[to] = demanded[at][to],
            _ => {}
        }
        for &next in &steps[at].successors {
            if merge(&mut trusted[next], &after, u8::min) {
                pending.push(next);
            }
        }
    }
    trusted
}

/// A call is taken to need the registers for arguments that its basic block has written since the last.
fn add_arguments(uses: &mut [Uses], instructions: &[Instruction], steps: &[Transfer]) {
    use Register::*;
    let mut written = 0;
    for (at, (instruction, step)) in instructions.iter().zip(steps).enumerate() {
        if step.predecessors.len() > 1 {
            written = 0;
        }
        if !instruction.is_call_near() && !instruction.is_call_near_indirect() {
            written |= step.writes;
            continue;
        }
        let arguments = [RDI, RSI, RDX, RCX, R8, R9].map(Register::number);
        for register in arguments.into_iter().filter(|it| written >> it & 1 != 0) {
            uses[at].others[register] = ALL;
        }
        written = 0;
    }
}

/// For each instruction, how many low bits of each register later ones depend on.
fn demanded_after(uses: &[Uses], steps: &[Transfer]) -> Vec<Widths> {
    let mut demanded = vec![[0; FLAGS + 1]; steps.len()];
    let mut pending = Vec::from_iter(0..steps.len());
    while let Some(at) = pending.pop() {
        let (after, uses) = (demanded[at], &uses[at]);
        let is_tested = uses.sets_flags && after[FLAGS] > 0;
        let most = match uses.operation {
            Operation::Copy { to, .. } | Operation::Arithmetic { to } if !is_tested => after[to],
            _ => ALL,
        };
        let before = std::array::from_fn(|it| {
            let is_written = match it {
                FLAGS => uses.sets_flags,
                _ => steps[at].writes >> it & 1 != 0,
            };
            let later = if is_written { 0 } else { after[it] };
            later.max(uses.operands[it].min(most)).max(uses.others[it])
        });
        for &earlier in &steps[at].predecessors {
            if merge(&mut demanded[earlier], &before, u8::max) {
                pending.push(earlier);
            }
        }
    }
    demanded
}

/// Gives whether that has changed anything.
fn merge(into: &mut Widths, other: &Widths, choose: fn(u8, u8) -> u8) -> bool {
    let merged = std::array::from_fn(|it| choose(into[it], other[it]));
    std::mem::replace(into, merged) != merged
}

#[derive(Clone, Copy)]
enum Operation {
    /// A move between registers that widens nothing.
    Copy {
        from: usize,
        to: usize,
    },
    /// Each bit of the result depends on no higher bit of an operand.
    Arithmetic {
        to: usize,
    },
    Other,
}

/// What an instruction reads.
struct Uses {
    operation: Operation,
    /// The bits that its result is made of.
    operands: Widths,
    /// The bits that it needs whatever becomes of the result: addresses, counts and flags.
    others: Widths,
    sets_flags: bool,
}

impl Uses {
    fn of(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        use Mnemonic::*;
        let mnemonic = instruction.mnemonic();
        let operand = |it| match instruction.op_kind(it) {
            OpKind::Register => index(instruction.op_register(it)),
            _ => None,
        };
        let operation = match (mnemonic, operand(0), operand(1)) {
            (Mov, Some(to), Some(from)) => Operation::Copy { from, to },
            (Xor, to, from) if to == from => Operation::Other,
            (Imul, ..) if instruction.op_count() == 1 => Operation::Other,
            (
                Add | Sub | Neg | Not | Inc | Dec | And | Or | Xor | Lea | Imul | Shl,
                Some(to),
                _,
            ) => Operation::Arithmetic { to },
            _ => Operation::Other,
        };
        let (mut operands, mut others) = ([0; FLAGS + 1], [0; FLAGS + 1]);
        let mask = instruction
            .try_immediate(1)
            .ok()
            .filter(|_| mnemonic == And);
        let most = mask.map_or(ALL, |it| ALL - it.leading_zeros() as u8);
        let addresses = [instruction.memory_base(), instruction.memory_index()];
        for used in factory.info(instruction).used_registers() {
            let (register, access) = (used.register(), used.access());
            let Some(at) = index(register).filter(|_| access != OpAccess::Write) else {
                continue;
            };
            let bits = match register {
                Register::AH | Register::BH | Register::CH | Register::DH => 16,
                _ => 8 * register.size() as u8,
            };
            match mnemonic {
                Shl | Shr | Sar | Rol | Ror if register == Register::CL => others[at] = COUNT_BITS,
                _ if mnemonic != Lea && addresses.contains(&register) => others[at] = bits,
                _ => operands[at] = operands[at].max(bits.min(most)),
            }
        }
        others[FLAGS] = u8::from(instruction.rflags_read() != 0);
        if instruction.flow_control() == FlowControl::Return {
            others[Register::RAX.number()] = ALL;
        }
        Self {
            operation,
            operands,
            others,
            sets_flags: instruction.rflags_modified() != 0,
        }
    }
}

fn index(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}
