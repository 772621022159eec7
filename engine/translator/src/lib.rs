//! Rewrites x86-64 code into x86-64 code that does the same, counts ticks and carries probes.
//!
//! Code bytes go in through [`Source`] and a [`Translation`] comes out. Nothing here does I/O.
//!
//! The program's memory, its stack included, looks exactly as it would natively. Three registers
//! are borrowed from it; [`Convention`] says where their real values are. Translated code leaves
//! through the [`runtime`], whose state lies at the fixed addresses of [`layout`].

mod access;
mod asm;
mod body;
mod convention;
mod emit;
mod flags;
mod head;
mod inline;
mod instruction_log;
pub mod journal;
pub mod layout;
pub mod passed;
mod portable;
mod probe;
mod relocation;
pub mod runtime;
pub mod slot;
mod store;
mod translation;

use iced_x86::Instruction;
use reprise_abi::{Address, AddressRange};

pub use access::{Access, MemoryAccess, Mode, skip_counter};
pub use body::decode_one;
pub use convention::Convention;
pub use emit::{Arrival, JUMP_ENTRY_OFFSET, entry_stub, translate};
pub use inline::Callees;
pub use instruction_log::{LogEntry, Logged};
pub use portable::{Maps, Portable};
pub use probe::{Capture, Probe, ProbeRecord};
pub use relocation::Relocation;
pub use store::{Store, Watching};
pub use translation::{Entrance, Link, Phase, Resume, Site, SiteState, Translation};

/// Whether code can change without a system call that would tell us.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stability {
    /// Private and read-only.
    #[default]
    Fixed,
    /// Writable or shared, as a JIT's is. Its translation checks the bytes before running them.
    Volatile,
}

/// The program to translate, and what to put into it.
///
/// A translation stays valid until the mapping of something that it asked about changes.
pub trait Source {
    /// Copies executable bytes from `address` on, for as far as they are equally stable, and
    /// says how many. `None` where the program could not execute.
    fn fetch(&mut self, address: Address, buffer: &mut [u8]) -> Option<(usize, Stability)>;

    /// The bounds of the function that holds `address`. They guide speed, never behaviour.
    fn function(&mut self, address: Address) -> Option<AddressRange>;

    /// The pointer at `slot`, if the program cannot change it without a system call.
    fn constant(&mut self, slot: Address) -> Option<Address>;

    /// A place to keep what has been learnt of the program's functions, for the next translation.
    fn callees(&mut self) -> &mut Callees;

    /// The addresses in `range` at which to stop once the budget of ticks is spent.
    fn breakpoints(&mut self, range: AddressRange) -> Vec<Address>;

    /// The probes in `range`, at most one to an address.
    fn probes(&mut self, range: AddressRange) -> Vec<Probe>;

    /// Which stores to check against the watches.
    fn watching(&self) -> Watching;

    /// Whether the next two can ever say yes.
    fn has_switch_points(&self) -> bool;

    /// Whether to stop before this instruction, so that another thread can run.
    fn is_switch_point(&self, instruction: &Instruction) -> bool;

    /// Whether each [`Access`] goes in the [log](layout::ACCESS_LOG).
    fn logs_accesses(&self) -> bool;

    /// Whether the code keeps an [instruction log](LogEntry).
    fn logs_instructions(&self) -> bool {
        false
    }

    /// What that log is to hold of an instruction.
    fn logged(&mut self, _: &Instruction) -> Vec<Logged> {
        Vec::new()
    }

    /// A byte for the unit to set whenever control comes into it from another.
    fn coverage_flag(&self) -> Option<Address>;
}

/// Which optimisations to make. None of them changes a tick count or anything that the program sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Translate a function at a time, not a block at a time.
    pub functions: bool,
    /// Copy small functions into their callers.
    pub inline: bool,
    /// Turn calls through constant pointers into direct ones.
    pub bind: bool,
    /// Use the arithmetic flags where the program provably does not need them.
    pub clobber_dead_flags: bool,
    /// Keep `rip`-relative operands where they still reach.
    pub near_operands: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            functions: true,
            inline: true,
            bind: true,
            clobber_dead_flags: true,
            near_operands: true,
        }
    }
}
