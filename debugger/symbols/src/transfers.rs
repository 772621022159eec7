//! How an optimised function moves values among its registers and its spill slots.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::Module;
use crate::demanded_bits::{self, Widths};
use crate::dwarf::{Function, Unit};
use crate::points::code::{Listing, Targets};
use crate::registers;

/// A set of registers and spill slots, a bit for each.
pub type Homes = u128;

const FIRST_VECTOR: u32 = 16;
const FIRST_SLOT: u32 = 32;

/// One instruction.
pub struct Transfer {
    pub address: u64,
    pub successors: Targets,
    pub predecessors: Targets,
    pub writes: Homes,
    /// Where the value that it writes comes from, if it only copies.
    pub copies: Option<Homes>,
    /// Whether it only aligns the next basic block.
    pub is_padding: bool,
}

/// A function's instructions, sorted by address.
pub struct Transfers {
    pub all: Vec<Transfer>,
    slots: FxHashMap<(Register, i64), u32>,
    trusted: Vec<Widths>,
}

impl Transfers {
    pub fn of(module: &Module, unit: Unit<'_>, function: &Function) -> Self {
        let listing = Listing::new(module, &function.root().ranges);
        let has_frame_pointer = (unit.entry(function.root().offset))
            .and_then(|it| it.value(gimli::DW_AT_frame_base)?.exprloc_value())
            .is_some_and(|it| it.0.first() == Some(&gimli::DW_OP_reg6.0));
        let mut this = Self {
            all: Vec::new(),
            slots: FxHashMap::default(),
            trusted: Vec::new(),
        };
        let mut factory = InstructionInfoFactory::new();
        for (at, instruction) in listing.instructions.iter().enumerate() {
            let base = instruction.memory_base();
            let is_slot = (base == Register::RSP || base == Register::RBP && has_frame_pointer)
                && instruction.memory_index() == Register::None;
            let slot =
                is_slot.then(|| this.add_slot(base, instruction.memory_displacement64() as i64));
            let operand = |operand| match instruction.op_kind(operand) {
                OpKind::Register => Some(home(instruction.op_register(operand))),
                OpKind::Memory => slot,
                _ => None,
            };
            let info = factory.info(instruction);
            let is_write = |access| {
                !matches!(
                    access,
                    OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess
                )
            };
            let written = info
                .used_registers()
                .iter()
                .filter(|it| is_write(it.access()) && it.register() != Register::RSP);
            let stored = (instruction.op0_kind() == OpKind::Memory && is_write(info.op0_access()))
                .then_some(slot);
            let clobbered = instruction.is_call_near() || instruction.is_call_near_indirect();
            this.all.push(Transfer {
                address: instruction.ip(),
                successors: listing.successors(at),
                predecessors: Targets::new(),
                writes: written.fold(stored.flatten().unwrap_or(0), |all, it| {
                    all | home(it.register())
                }) | if clobbered { caller_saved() } else { 0 },
                copies: is_copy(instruction).then(|| operand(1)).flatten(),
                is_padding: instruction.mnemonic() == Mnemonic::Nop,
            });
        }
        for from in 0..this.all.len() {
            for to in this.all[from].successors.clone() {
                this.all[to].predecessors.push(from);
            }
        }
        this.trusted = demanded_bits::trusted(&listing.instructions, &this.all);
        this
    }

    /// Whether one of some registers may have fewer than `bits` bits right, before the instruction `at`.
    pub fn is_partial(&self, at: usize, homes: Homes, bits: u64) -> bool {
        let mut registers = (0..FIRST_VECTOR).zip(self.trusted[at]);
        registers.any(|(it, trusted)| homes >> it & 1 != 0 && u64::from(trusted) < bits.min(64))
    }

    /// Slots beyond the number of bits share the last.
    fn add_slot(&mut self, base: Register, offset: i64) -> Homes {
        let next = (FIRST_SLOT + self.slots.len() as u32).min(Homes::BITS - 1);
        1 << *self.slots.entry((base, offset)).or_insert(next)
    }

    /// The position of the instruction that holds `address`.
    pub fn position(&self, address: u64) -> Option<usize> {
        self.all
            .partition_point(|it| it.address <= address)
            .checked_sub(1)
    }

    pub fn register(register: gimli::Register) -> Homes {
        let gpr = registers::gpr(register).map(|it| it as u32);
        let vector = || Some(FIRST_VECTOR + registers::xmm(register)? as u32);
        gpr.or_else(vector).map_or(0, |bit| 1 << bit)
    }

    pub fn slot(&self, base: gimli::Register, offset: i64) -> Homes {
        let base = registers::gpr(base).map_or(Register::None, |it| Register::RAX + it as u32);
        self.slots.get(&(base, offset)).map_or(0, |bit| 1 << bit)
    }
}

fn home(register: Register) -> Homes {
    let number = register.full_register().number() as u32;
    match register {
        _ if register.is_gpr() => 1 << number,
        _ if register.is_vector_register() && number < 16 => 1 << (FIRST_VECTOR + number),
        _ => 0,
    }
}

/// The registers that a call may overwrite.
pub fn caller_saved() -> Homes {
    use Register::*;
    let vectors = (1 << FIRST_SLOT) - (1 << FIRST_VECTOR);
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
        .into_iter()
        .fold(vectors, |all, it| all | home(it))
}

fn is_copy(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Mov | Movzx
            | Movsx
            | Movsxd
            | Movd
            | Movq
            | Movss
            | Movsd
            | Movaps
            | Movapd
            | Movups
            | Movdqa
    )
}
