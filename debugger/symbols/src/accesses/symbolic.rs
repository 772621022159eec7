//! Follows addresses through registers and spill slots, to tell which cell each access is to.
//!
//! Unoptimised code keeps nothing in a register from one block to the next, and gives each spilled
//! value a slot of its own. So a slot with one store holds the same value wherever it is read.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use reprise_runtimes::{glibc, stdlib};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Access, AccessKind, Base, Cell, Step, is_call};
use crate::points::code::Targets;

const ARGUMENTS: [Register; 6] = [
    Register::RDI,
    Register::RSI,
    Register::RDX,
    Register::RCX,
    Register::R8,
    Register::R9,
];

#[derive(Clone, Copy)]
enum Known {
    Address(Cell),
    Constant(u64),
}

pub(super) struct Interpreter<'a> {
    instructions: &'a [Instruction],
    predecessors: &'a [Targets],
    /// The address and the name of the function that each call goes to, by the call's position.
    callees: &'a FxHashMap<usize, (u64, String)>,
    /// The end of the prologue.
    body: u64,
    has_frame_pointer: bool,
    stores: FxHashMap<Cell, usize>,
    /// The address in each slot that has one store, and the position of that store.
    slots: FxHashMap<Cell, (usize, Cell)>,
    registers: FxHashMap<Register, Known>,
    found: SmallVec<[Access; 1]>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        instructions: &'a [Instruction],
        predecessors: &'a [Targets],
        callees: &'a FxHashMap<usize, (u64, String)>,
        body: u64,
    ) -> Option<Self> {
        let grows_stack = |it: &Instruction| {
            it.mnemonic() == Mnemonic::Push
                || it.mnemonic() == Mnemonic::Sub && it.op0_register() == Register::RSP
        };
        let sets_frame_pointer = |it: &Instruction| {
            it.ip() < body
                && (it.op0_register(), it.op1_register()) == (Register::RBP, Register::RSP)
        };
        if instructions
            .iter()
            .any(|it| it.ip() >= body && grows_stack(it))
        {
            return None;
        }
        let mut interpreter = Self {
            instructions,
            predecessors,
            callees,
            body,
            has_frame_pointer: instructions.iter().any(sets_frame_pointer),
            stores: FxHashMap::default(),
            slots: FxHashMap::default(),
            registers: FxHashMap::default(),
            found: SmallVec::new(),
        };
        for instruction in instructions {
            let is_store = instruction.op0_kind() == OpKind::Memory
                && !is_call(instruction)
                && !is_comparison(instruction);
            if let Some(cell) = interpreter.operand(instruction).filter(|_| is_store) {
                *interpreter.stores.entry(cell).or_default() += 1;
            }
        }
        Some(interpreter)
    }

    /// Fills in the accesses. Returns the slots that hold an address, in the order of their stores.
    pub fn run(mut self, steps: &mut [Step]) -> Vec<(Cell, Cell)> {
        let mut factory = InstructionInfoFactory::new();
        // A block may be placed before the one that fills its slots.
        let mut known = None;
        while known.replace(self.slots.len()) != Some(self.slots.len()) {
            let argument = |it| {
                (
                    it,
                    Known::Address(Cell {
                        base: Base::Argument(it),
                        offset: 0,
                    }),
                )
            };
            self.registers = ARGUMENTS.map(argument).into_iter().collect();
            for (at, step) in steps.iter_mut().enumerate() {
                let is_entered = at > 0 && self.predecessors[at][..] != [at - 1];
                if is_entered && step.address > self.body {
                    self.registers.clear();
                }
                match self.callees.get(&at) {
                    Some(callee) => self.call(callee),
                    None => self.execute(at, &mut factory),
                }
                step.accesses = std::mem::take(&mut self.found);
            }
        }
        let mut slots: Vec<_> = self.slots.into_iter().collect();
        slots.sort_by_key(|&(_, (store, _))| store);
        slots
            .into_iter()
            .map(|(slot, (_, target))| (slot, target))
            .collect()
    }

    fn address_in(&self, register: Register) -> Option<Cell> {
        let frame = |register| {
            Some(Cell {
                base: Base::Frame(register),
                offset: 0,
            })
        };
        match (register, self.registers.get(&register)) {
            (Register::RSP, _) => frame(gimli::X86_64::RSP),
            (Register::RBP, _) if self.has_frame_pointer => frame(gimli::X86_64::RBP),
            (_, Some(&Known::Address(cell))) => Some(cell),
            _ => None,
        }
    }

    /// The memory operand, but for its index.
    fn operand(&self, instruction: &Instruction) -> Option<Cell> {
        instruction
            .op_kinds()
            .find(|&kind| kind == OpKind::Memory)?;
        let base = self.address_in(instruction.memory_base())?;
        Some(base.plus(instruction.memory_displacement64() as i64))
    }

    fn note(&mut self, cell: Option<Cell>, size: Option<u64>, kind: AccessKind) {
        self.found
            .extend(cell.map(|cell| Access { cell, size, kind }));
    }

    fn call(&mut self, (address, name): &(u64, String)) {
        let [first, second, ..] = ARGUMENTS.map(|it| self.address_in(it));
        match self.registers.get(&Register::RDX) {
            Some(&Known::Constant(size)) if glibc::COPIES.contains(&name.as_str()) => {
                self.note(second, Some(size), AccessKind::Use);
                self.note(first, Some(size), AccessKind::Store(None));
            }
            _ if stdlib::is_drop_glue(name) => self.note(first, None, AccessKind::Drop(*address)),
            _ => {
                for &register in &ARGUMENTS[1..] {
                    self.note(self.address_in(register), None, AccessKind::Use);
                }
                self.note(first, None, AccessKind::FirstArgument);
            }
        }
        // The prologue's only call is the stack probe, which keeps the arguments.
        if name != stdlib::STACK_PROBE {
            self.registers.clear();
        }
    }

    fn execute(&mut self, at: usize, factory: &mut InstructionInfoFactory) {
        let instruction = &self.instructions[at];
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        let operand = self.operand(instruction);
        let is_indexed = instruction.memory_index() != Register::None;
        let exact = operand.filter(|_| !is_indexed);
        let size = Some(instruction.memory_size().size() as u64).filter(|_| !is_indexed);
        let immediate = instruction.try_immediate(1).ok();

        let mut result = None;
        match (instruction.mnemonic(), instruction.op0_kind()) {
            (Mnemonic::Lea, _) if !is_indexed => result = operand.map(Known::Address),
            (mnemonic @ (Mnemonic::Add | Mnemonic::Sub), OpKind::Register)
                if immediate.is_some() =>
            {
                let sign = if mnemonic == Mnemonic::Add { 1 } else { -1 };
                let sum = self.address_in(target).zip(immediate);
                result =
                    sum.map(|(cell, it)| Known::Address(cell.plus((it as i64).wrapping_mul(sign))));
            }
            (Mnemonic::Mov, OpKind::Register) if instruction.op1_kind() != OpKind::Memory => {
                result = self
                    .address_in(source)
                    .map(Known::Address)
                    .or(immediate.map(Known::Constant));
            }
            _ if is_comparison(instruction) => self.note(operand, size, AccessKind::Compare),
            (_, OpKind::Memory) => {
                let byte = immediate
                    .filter(|_| instruction.mnemonic() == Mnemonic::Mov && size == Some(1));
                self.note(operand, size, AccessKind::Store(byte.map(|it| it as u8)));
                let stored = self.address_in(source);
                if instruction.ip() >= self.body {
                    self.note(stored, None, AccessKind::Use);
                }
                if let Some((slot, stored)) = exact
                    .zip(stored)
                    .filter(|(it, _)| self.stores.get(it) == Some(&1))
                {
                    self.slots.insert(slot, (at, stored));
                }
            }
            (mnemonic, _) => {
                let kind = match self.is_only_compared(at) {
                    true => AccessKind::Compare,
                    false => AccessKind::Use,
                };
                self.note(operand, size, kind);
                if mnemonic == Mnemonic::Mov {
                    result = exact
                        .filter(|_| target.is_gpr64())
                        .and_then(|it| self.load(at, it))
                        .map(Known::Address);
                } else if instruction.ip() >= self.body {
                    // Arithmetic on an address may lead to any later part of its variable. A pointer
                    // that was passed in may be to a future or a closure, which holds many.
                    for cell in [target, source].map(|it| self.address_in(it)) {
                        let is_passed = cell.is_some_and(|it| !matches!(it.base, Base::Frame(_)));
                        self.note(cell, is_passed.then_some(u32::MAX.into()), AccessKind::Use);
                    }
                }
            }
        }
        for used in factory.info(instruction).used_registers() {
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                self.registers.remove(&used.register().full_register());
            }
        }
        self.registers
            .extend(result.map(|it| (target.full_register(), it)));
    }

    /// The address that a slot holds. One that the function never fills is an argument.
    fn load(&mut self, at: usize, slot: Cell) -> Option<Cell> {
        if matches!(slot.base, Base::Frame(_))
            && !self.stores.contains_key(&slot)
            && self.instructions[at].ip() < self.body
        {
            return Some(Cell {
                base: Base::StackArgument(slot.offset),
                offset: 0,
            });
        }
        Some(self.slots.get(&slot)?.1)
    }

    /// Whether what the instruction loads goes into a comparison next, and is not copied.
    fn is_only_compared(&self, at: usize) -> bool {
        const LOOK_AHEAD: usize = 6;
        let loaded = self.instructions[at].op0_register().full_register();
        let names_it = |it: &&Instruction| {
            [it.op0_register(), it.op1_register()]
                .iter()
                .any(|it| it.full_register() == loaded)
        };
        let next = self.instructions[at + 1..].iter().take(LOOK_AHEAD);
        (next.take_while(|it| !is_call(it)).find(names_it)).is_some_and(|it| {
            is_comparison(it)
                || matches!(it.mnemonic(), Mnemonic::Sub | Mnemonic::Add | Mnemonic::Xor)
                    && it.op0_register() != it.op1_register()
        })
    }
}

fn is_comparison(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
}
