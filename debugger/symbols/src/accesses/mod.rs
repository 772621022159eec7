//! What each instruction of an unoptimised function does to the memory of its variables, and where
//! control goes from there, on a panic too.

mod symbolic;

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use reprise_runtimes::{glibc, stdlib};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::symbolic::Interpreter;
use crate::dwarf::{Function, Unit};
use crate::elf::Slot;
use crate::machine::{Bytecode, Op};
use crate::points::code::{Listing, Targets};
use crate::{Module, names};

/// An address, as an offset from something that does not change while the function runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub base: Base,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The stack pointer or the frame pointer, after the prologue.
    Frame(gimli::Register),
    /// A pointer that is passed in this register.
    Argument(Register),
    /// A pointer that is passed on the stack, at this offset in the frame.
    StackArgument(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub cell: Cell,
    /// `None` where only an address is taken.
    pub size: Option<u64>,
    pub kind: AccessKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// A read, or an address that is handed on.
    Use,
    /// A read that only serves to compare, as that of an enum's tag does.
    Compare,
    /// With the value, if it is a constant byte.
    Store(Option<u8>),
    /// The address is a call's first argument, which may be the place for its result.
    FirstArgument,
    /// It is given to the drop glue at this address.
    Drop(u64),
}

/// Where a panic goes that leaves an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwind {
    /// None can, or that is not known.
    Never,
    /// To the landing pad at this position.
    Pad(usize),
    /// To the caller, with nothing to clean up.
    Out,
}

/// One instruction.
pub struct Step {
    pub address: u64,
    /// A branch's target comes first.
    pub successors: Targets,
    pub unwind: Unwind,
    pub accesses: SmallVec<[Access; 1]>,
    /// The `bool` that it branches on, and the successor that is taken if that is true.
    pub condition: Option<(Cell, usize)>,
    pub is_return: bool,
    /// Whether it calls anything but a function that copies memory.
    pub is_call: bool,
    /// Whether it calls `mem::drop`.
    pub is_drop: bool,
}

/// A function's instructions, sorted by address.
pub struct Accesses {
    pub steps: Vec<Step>,
    /// The inverse of `successors` and of [`Unwind::Pad`].
    pub predecessors: Vec<Targets>,
    /// The cells of the frame that hold a known address throughout, in the order of their stores.
    pointers: Vec<(Cell, Cell)>,
}

impl Accesses {
    /// `None` if the stack pointer moves within the function, so that offsets from it mean nothing.
    pub fn of(module: &Module, unit: Unit<'_>, function: &Function) -> Option<Self> {
        let listing = Listing::new(module, &function.root().ranges);
        let call_sites = module.elf.call_sites(function.entry)?;
        let mut known = FxHashMap::default();
        let mut callees = FxHashMap::default();
        let mut steps = Vec::new();
        for (at, instruction) in listing.instructions.iter().enumerate() {
            let mut step = Step {
                address: instruction.ip(),
                successors: listing.successors(at),
                unwind: Unwind::Never,
                accesses: SmallVec::new(),
                condition: None,
                is_return: instruction.flow_control() == FlowControl::Return,
                is_call: false,
                is_drop: false,
            };
            if is_call(instruction) {
                let (address, name, may_unwind) = match listing.callee(at) {
                    Some(Slot::Local(address)) => known
                        .entry(address)
                        .or_insert_with(|| {
                            let name = module.symbol_at(address).unwrap_or_default();
                            let may_unwind =
                                stdlib::may_unwind(&name) && !aborts_on_panic(module, address);
                            (address, name, may_unwind)
                        })
                        .clone(),
                    Some(Slot::Imported(symbol)) => (0, names::demangle(&symbol), false),
                    _ => (0, String::new(), false),
                };
                // Code that is inlined from std calls functions that cannot unwind, and are not marked.
                let source = function
                    .row_at(unit, step.address)
                    .and_then(|row| row.source(unit));
                let is_inlined_std = source.is_none_or(|it| stdlib::is_source(&it.file.path));
                step.is_call = !glibc::COPIES.contains(&name.as_str());
                let site = call_sites.iter().find(|it| it.code.contains(&step.address));
                step.unwind = match site {
                    _ if name == glibc::RESUME_UNWINDING => Unwind::Out,
                    // One site may span several calls, and others between them that cannot unwind.
                    Some(site) if may_unwind || site.code.end == instruction.next_ip() => {
                        Unwind::Pad(listing.position(site.landing_pad)?)
                    }
                    None if may_unwind && !is_inlined_std && module.unwinds() => Unwind::Out,
                    _ => Unwind::Never,
                };
                step.is_drop = stdlib::is_mem_drop(&name);
                callees.insert(at, (address, name));
            }
            steps.push(step);
        }

        let mut predecessors = vec![Targets::new(); steps.len()];
        for (from, step) in steps.iter().enumerate() {
            let pad = match step.unwind {
                Unwind::Pad(pad) => Some(pad),
                _ => None,
            };
            (step.successors.iter().chain(&pad)).for_each(|&to| predecessors[to].push(from));
        }
        let body = function.prologue_end(unit);
        let interpreter = Interpreter::new(&listing.instructions, &predecessors, &callees, body)?;
        let pointers = interpreter.run(&mut steps);
        for (at, pair) in listing.instructions.windows(2).enumerate() {
            steps[at + 1].condition = condition(pair, &steps[at], &steps[at + 1]);
        }
        Some(Self {
            steps,
            predecessors,
            pointers,
        })
    }

    /// The position of the instruction that holds `address`.
    pub fn position(&self, address: u64) -> Option<usize> {
        self.steps
            .partition_point(|it| it.address <= address)
            .checked_sub(1)
    }

    /// The address that a variable's location comes to.
    pub fn cell(&self, location: &Bytecode) -> Option<Cell> {
        let [
            Op::Register(register @ (gimli::X86_64::RSP | gimli::X86_64::RBP), offset),
            ref rest @ ..,
        ] = location.0[..]
        else {
            return None;
        };
        let start = Cell {
            base: Base::Frame(register),
            offset,
        };
        rest.iter().try_fold(start, |cell, op| match *op {
            Op::Add(distance) => Some(cell.plus(distance as i64)),
            Op::Load(8) => Some(self.pointers.iter().find(|(slot, _)| *slot == cell)?.1),
            _ => None,
        })
    }

    /// The inverse of [`Self::cell`].
    pub fn location(&self, cell: Cell) -> Option<Bytecode> {
        if let Base::Frame(register) = cell.base {
            return Some(Bytecode(vec![Op::Register(register, cell.offset)]));
        }
        let &(slot, target) = self.pointers.iter().find(|(_, it)| it.base == cell.base)?;
        let mut code = self.location(slot)?;
        code.0.extend([
            Op::Load(8),
            Op::Add(cell.offset.wrapping_sub(target.offset) as u64),
        ]);
        Some(code)
    }
}

impl Step {
    /// Whether it hands a variable to its drop glue.
    pub fn calls_drop_glue(&self) -> bool {
        (self.accesses.iter()).any(|it| matches!(it.kind, AccessKind::Drop(_)))
    }
}

impl Cell {
    pub fn plus(self, distance: i64) -> Self {
        let offset = self.offset.wrapping_add(distance);
        Self { offset, ..self }
    }
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    )
}

/// Recognises `test byte [cell], 1` and the branch after it.
fn condition(pair: &[Instruction], test: &Step, branch: &Step) -> Option<(Cell, usize)> {
    let is_test = pair[0].mnemonic() == Mnemonic::Test
        && pair[0].op0_kind() == OpKind::Memory
        && pair[0].try_immediate(1).is_ok_and(|mask| mask == 1);
    let cell = test
        .accesses
        .first()
        .filter(|it| is_test && it.size == Some(1))?
        .cell;
    match (pair[1].condition_code(), &branch.successors[..]) {
        (ConditionCode::ne, &[when_true, _]) | (ConditionCode::e, &[_, when_true]) => {
            Some((cell, when_true))
        }
        _ => None,
    }
}

/// Whether the function at `address` is `extern "C"` or the like: it aborts if a callee panics.
fn aborts_on_panic(module: &Module, address: u64) -> bool {
    let has_pads = module
        .elf
        .call_sites(address)
        .is_some_and(|it| !it.is_empty());
    module.function_range(address).filter(|_| has_pads).is_some_and(|range| {
        let listing = Listing::new(module, &[range]);
        let mut calls = (0..listing.instructions.len()).filter(|&at| is_call(&listing.instructions[at]));
        calls.any(|at| {
            matches!(listing.callee(at), Some(Slot::Local(callee)) if module.symbol_at(callee).is_some_and(|it| it.ends_with(stdlib::ABORT_ON_PANIC)))
        })
    })
}
