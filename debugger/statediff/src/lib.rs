//! The state of a program as a graph, the differences between two such states, and the writes that
//! carry any of those from one run into the other.
//!
//! This is the memory graph of Zeller's "Isolating Cause-Effect Chains from Computer Programs" (FSE
//! 2002). Its roots are the variables of the frames that both runs have, and the user's statics.
//! Addresses differ from run to run, so a block of memory is known by the path through which it is
//! owned, and two pointers are equal if they lead to the same place in the same block.

#![forbid(unsafe_code)]

mod compare;
mod draft;
mod elements;
mod hunks;
mod layout;
mod maps;
mod node;
mod pages;
mod patch;
mod roots;
mod sequences;

use std::sync::Arc;

use reprise_abi::{Address, AddressRange, Gpr, Memory};

use self::layout::Layout;
use self::pages::{Pages, Scattered};
use self::patch::{Container, Edit};
pub use self::sequences::ABSENT;
use reprise_symbols::{Frame, Program};

/// The stack and memory of one run at one moment.
#[derive(Clone, Copy)]
pub struct State<'a> {
    /// Its code.
    pub program: &'a Program,
    /// Its memory.
    pub memory: &'a dyn Memory,
    /// The frames of the running thread, and then those of any others that the two runs share.
    pub stacks: &'a [Vec<Frame>],
}

/// One thing that differs: a number, a variant, a pointer, some text, an element or an entry.
#[derive(Clone, Debug)]
pub struct Difference {
    /// The way to it from the innermost frame that has one, such as `order.lines[2].price`.
    pub expression: String,
    /// The function of that frame. A static has none.
    pub function: Option<Arc<str>>,
    /// What the first run has there, and what the second has.
    pub values: [String; 2],
    /// Whether it may be no part of what the program means: a hash seed, memory that may be
    /// uninitialised, the inside of the standard library, or the progress of another thread.
    pub is_incidental: bool,
    /// Whether there is a place to write it to. An optimised variable may only be computed.
    pub is_applicable: bool,
    /// Copies of one value share this number.
    pub value_hash: u64,
    edit: Edit,
}

/// All that differs between two states.
pub struct Differences {
    /// Those of inner frames come first.
    pub all: Vec<Difference>,
    /// How many variables both states have.
    pub variables: usize,
    /// Whether the states were too large to be compared in full.
    pub is_partial: bool,
    containers: Vec<Container>,
    sides: [Side; 2],
}

/// What is kept of one state.
struct Side {
    program: Program,
    scattered: Scattered,
    layout: Layout,
}

/// One change to the first run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// These bytes go to this address.
    Memory(Address, Vec<u8>),
    /// This byte of a register of the running thread gets this value.
    Register(Gpr, usize, u8),
    /// Likewise, for the `xmm` register of this number.
    Vector(usize, usize, u8),
}

impl Differences {
    /// How much zeroed memory a [patch](Self::patch) may need.
    pub const ARENA: u64 = 1 << 28;

    /// Compares two runs of one program.
    pub fn between(states: [State<'_>; 2]) -> Self {
        let (roots, scattered, skips_frames) = roots::paired(states);
        let pages = [0, 1].map(|side| Pages::new(states[side].memory, &scattered[side]));
        let contexts = [0, 1].map(|side| pages[side].context(states[side].program));
        let [first, second] = [0, 1].map(|side| Layout::of(&contexts[side], &roots, side));
        let (mut all, containers, is_partial) = compare::run(contexts, [&first, &second], &roots);
        for difference in &mut all {
            difference.is_applicable = difference.edit.has_home(&scattered[0]);
        }
        let side = |state: State<'_>, layout, scattered| Side {
            program: state.program.clone(),
            scattered,
            layout,
        };
        let [in_first, in_second] = scattered;
        Self {
            all,
            variables: roots.len(),
            is_partial: is_partial || skips_frames,
            containers,
            sides: [
                side(states[0], first, in_first),
                side(states[1], second, in_second),
            ],
        }
    }

    /// The memory of the first run's variable at `address`, if it is one that was compared.
    pub fn variable_at(&self, address: Address) -> Option<AddressRange> {
        let block = self.sides[0].layout.find(address)?;
        (block.is_variable && block.range.contains(address)).then_some(block.range)
    }

    /// Where in the first run's memory a difference lies, if it is at one address.
    pub fn address_of(&self, index: usize) -> Option<Address> {
        self.all[index].edit.address(&self.containers)
    }

    /// The writes that give the first run the `chosen` differences, by their indexes, if they can
    /// be had without the others. Both runs must stand where they were compared.
    ///
    /// What has to grow or be copied goes to the page-aligned `arena`, laid out so that glibc's
    /// `free` takes it.
    pub fn patch(
        &self,
        chosen: &[usize],
        memories: [&dyn Memory; 2],
        arena: Address,
    ) -> Option<Vec<Write>> {
        let edits: Vec<_> = chosen.iter().map(|&index| &self.all[index].edit).collect();
        let draft = draft::Draft::new(&self.sides, memories, arena);
        patch::apply(draft, &self.containers, &edits)
    }
}
