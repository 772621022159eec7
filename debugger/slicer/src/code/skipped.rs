//! The stores that a branch skips, in unoptimised code: the potential dependences of relevant slicing
//! (Gyimóthy, Beszédes and Forgács, 1999).
//!
//! A store that did not run has no logged address. But such code keeps each pointer in a stack slot,
//! so the address is known if the log has that slot's value at the branch.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use reprise_abi::{Address, AddressRange};
use reprise_runtimes::glibc;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::elf::Slot;
use reprise_symbols::points::Listing;
use reprise_symbols::program::Image;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::control::ControlFlow;
use super::operands::Operands;

/// The most slots that are logged at one branch.
const MOST_SLOTS: usize = 6;
const ARGUMENTS: [Register; 6] = [
    Register::RDI,
    Register::RSI,
    Register::RDX,
    Register::RCX,
    Register::R8,
    Register::R9,
];

/// A value that the code computes, as far as that can be told without running it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Symbolic {
    base: Base,
    offset: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Zero,
    StackPointer,
    /// The word at this offset from the stack pointer.
    Slot(i32),
}

/// A write that an instruction would have made.
#[derive(Clone, Copy)]
pub struct Store {
    pub pc: Address,
    /// Whether it is a call with a `&mut` argument, which need not write anything.
    pub is_possible: bool,
    position: usize,
    to: Symbolic,
    len: u64,
}

/// What one branch may skip.
#[derive(Default)]
pub struct Skipped {
    /// The stack slots to log there.
    pub slots: SmallVec<[i32; 2]>,
    /// By where the branch goes instead.
    ways: Vec<(Address, Vec<Store>)>,
}

impl Skipped {
    /// The stores that a run of the branch has skipped by going to `way`, with their memory.
    pub fn stores<'a>(
        &'a self,
        way: Address,
        run: Operands<'a>,
        first_slot: u8,
    ) -> impl Iterator<Item = (&'a Store, AddressRange)> {
        let stores = self.ways.iter().find(|(to, _)| *to == way);
        (stores.into_iter().flat_map(|(_, stores)| stores)).filter_map(move |store| {
            let base = match store.to.base {
                Base::Zero => Address::NULL,
                Base::StackPointer => run.sp,
                Base::Slot(slot) => {
                    let index = self.slots.iter().position(|&it| it == slot)?;
                    Address(run.word(first_slot + index as u8))
                }
            };
            let range = AddressRange::sized(base.offset(store.to.offset), store.len);
            Some((store, range))
        })
    }
}

/// What each branch of a function may skip, by its address.
pub fn find(
    image: &Image,
    listing: &Listing<'_>,
    flow: &ControlFlow,
) -> FxHashMap<Address, Skipped> {
    let stores = Interpreter::run(image, listing, flow);
    let mut branches: FxHashMap<_, Skipped> = FxHashMap::default();
    for (branch, way, code) in flow.skipped() {
        let from = |position| stores.partition_point(|it| it.position < position);
        let within = code.iter().map(|it| &stores[from(it.start)..from(it.end)]);
        let mut skipped = Vec::from_iter(within.flatten().copied());
        // A slot that only the skipped code fills holds no pointer at the branch.
        let written = FxHashSet::from_iter(skipped.iter().map(|it| it.to));
        let mut seen = FxHashSet::default();
        skipped.retain(|store| {
            let is_filled = |slot: i32| written.contains(&Symbolic::on_stack(slot.into()));
            !matches!(store.to.base, Base::Slot(slot) if is_filled(slot))
                && seen.insert((store.to, store.len))
        });
        // A plain store tells more than a call.
        skipped.sort_by_key(|store| store.is_possible);
        let entry = branches.entry(branch).or_default();
        for store in &skipped {
            if let Base::Slot(slot) = store.to.base
                && entry.slots.len() < MOST_SLOTS
                && !entry.slots.contains(&slot)
            {
                entry.slots.push(slot);
            }
        }
        entry.ways.push((way, skipped));
    }
    branches.retain(|_, it| it.ways.iter().any(|(_, stores)| !stores.is_empty()));
    branches
}

impl Symbolic {
    fn on_stack(offset: i64) -> Self {
        let base = Base::StackPointer;
        Self { base, offset }
    }

    fn plus(self, distance: i64) -> Self {
        let offset = self.offset.wrapping_add(distance);
        Self { offset, ..self }
    }
}

/// Follows pointers through the registers within a block, and through the slots that have one store.
struct Interpreter<'a> {
    image: &'a Image,
    registers: FxHashMap<Register, Symbolic>,
    /// How many stores each slot has, and what the last one put there.
    slots: FxHashMap<Symbolic, (usize, Option<Symbolic>)>,
    stores: Vec<Store>,
}

impl<'a> Interpreter<'a> {
    /// All the stores whose address is known, in order.
    fn run(image: &'a Image, listing: &Listing<'_>, flow: &ControlFlow) -> Vec<Store> {
        let mut this = Self {
            image,
            registers: FxHashMap::default(),
            slots: FxHashMap::default(),
            stores: Vec::new(),
        };
        for instruction in listing.instructions.iter().filter(|it| is_store(it)) {
            if let Some(slot) = this.address(instruction) {
                this.slots.entry(slot).or_default().0 += 1;
            }
        }
        let starts = FxHashSet::from_iter(flow.starts());
        for (position, instruction) in listing.instructions.iter().enumerate() {
            if starts.contains(&position) {
                this.registers.clear();
            }
            match instruction.flow_control() {
                FlowControl::Call | FlowControl::IndirectCall => {
                    this.call(position, instruction, listing.callee(position))
                }
                _ => this.execute(position, instruction),
            }
        }
        this.stores
    }

    fn value(&self, register: Register) -> Option<Symbolic> {
        match register {
            Register::RSP => Some(Symbolic::on_stack(0)),
            _ => self.registers.get(&register.full_register()).copied(),
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<Symbolic> {
        let offset = instruction.memory_displacement64() as i64;
        match (instruction.memory_base(), instruction.memory_index()) {
            (Register::RIP, _) => Some(Symbolic {
                base: Base::Zero,
                offset: offset.wrapping_add(self.image.bias as i64),
            }),
            (base, Register::None) => Some(self.value(base)?.plus(offset)),
            _ => None,
        }
    }

    fn note(
        &mut self,
        (position, at): (usize, &Instruction),
        to: Symbolic,
        len: u64,
        is_possible: bool,
    ) {
        self.stores.push(Store {
            pc: self.image.loaded(at.ip()),
            is_possible,
            position,
            to,
            len,
        });
    }

    fn execute(&mut self, position: usize, instruction: &Instruction) {
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        if is_store(instruction) {
            let Some(to) = self.address(instruction) else {
                return;
            };
            let len = instruction.memory_size().size() as u64;
            self.note((position, instruction), to, len, false);
            let is_copy = instruction.mnemonic() == Mnemonic::Mov && source.is_gpr64();
            let stored = self.value(source).filter(|_| is_copy);
            self.slots.entry(to).or_default().1 = stored;
            return;
        }
        let constant = instruction.try_immediate(1).ok().map(|it| it as i64);
        let result = match (instruction.mnemonic(), instruction.op1_kind(), constant) {
            (Mnemonic::Cmp | Mnemonic::Test, ..) => return,
            (Mnemonic::Lea, ..) => self.address(instruction),
            (Mnemonic::Add, _, Some(distance)) => self.value(target).map(|it| it.plus(distance)),
            (Mnemonic::Mov, _, Some(offset)) => Some(Symbolic {
                base: Base::Zero,
                offset,
            }),
            (Mnemonic::Mov, OpKind::Register, _) => self.value(source),
            (Mnemonic::Mov, OpKind::Memory, _) if target.is_gpr64() => {
                self.address(instruction).and_then(|it| self.load(it))
            }
            _ => None,
        };
        match result {
            Some(value) => self.registers.insert(target.full_register(), value),
            None => self.registers.remove(&target.full_register()),
        };
    }

    fn load(&self, slot: Symbolic) -> Option<Symbolic> {
        match (slot.base, self.slots.get(&slot)) {
            (Base::StackPointer, Some(&(1, Some(known)))) => Some(known),
            (Base::StackPointer, _) => Some(Symbolic {
                base: Base::Slot(slot.offset as i32),
                offset: 0,
            }),
            _ => None,
        }
    }

    fn call(&mut self, position: usize, instruction: &Instruction, callee: Option<Slot>) {
        let arguments = ARGUMENTS.map(|it| self.value(it));
        self.registers.clear();
        let at = (position, instruction);
        match (callee, arguments) {
            (Some(Slot::Imported(name)), [Some(to), _, Some(len), ..])
                if glibc::COPIES.contains(&&*name) && len.base == Base::Zero =>
            {
                self.note(at, to, len.offset as u64, false)
            }
            (Some(Slot::Local(callee)), _) if arguments.iter().any(Option::is_some) => {
                for (index, len) in written_arguments(self.image, callee).unwrap_or_default() {
                    if let Some(&Some(to)) = arguments.get(index) {
                        self.note(at, to, len, true);
                    }
                }
            }
            _ => {}
        }
    }
}

fn is_store(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Memory
        && instruction.flow_control() == FlowControl::Next
        && !matches!(
            instruction.mnemonic(),
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Nop | Mnemonic::Push
        )
}

/// The registers in which a Rust function takes a `&mut`, by their place among the [`ARGUMENTS`],
/// each with the size of what it points to.
fn written_arguments(image: &Image, entry: u64) -> Option<Vec<(usize, u64)>> {
    const TWO_WORDS: u64 = 16;
    let (unit, function) = image.module.dwarf().function_at(entry)?;
    let size = |ty: &Entry<'_>| ty.number(gimli::DW_AT_byte_size).unwrap_or(8);
    let result = unit.entry(function.root().offset)?.ty();
    // A large result goes where a hidden first argument points.
    let mut next = usize::from(result.is_some_and(|it| size(&it) > TWO_WORDS));
    let mut written = Vec::new();
    let variables = (function.root().variables.iter()).filter_map(|&it| unit.entry(it));
    for parameter in variables.filter(|it| it.tag() == gimli::DW_TAG_formal_parameter) {
        let ty = parameter.ty()?;
        let name = ty.name().unwrap_or_default();
        if ty.tag() == gimli::DW_TAG_pointer_type && name.starts_with("&mut ") {
            written.push((next, size(&ty.ty()?)));
        }
        next += match size(&ty) {
            _ if name == "f32" || name == "f64" => 0,
            small @ ..=TWO_WORDS => small.div_ceil(8) as usize,
            _ => 1,
        };
    }
    Some(written)
}
