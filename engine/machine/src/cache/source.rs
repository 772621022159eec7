//! What the translator sees of the program, with a record of what it looked at.

use std::collections::BTreeSet;
use std::rc::Rc;

use iced_x86::Instruction;
use reprise_abi::{Address, AddressRange, PAGE_SIZE};
use reprise_translator::{
    Access, Callees, Logged, Probe, Source, Stability, Translation, Watching,
};

use super::Program;

/// Gives the probes in a range of code, at most one to an address.
pub type Probes = Rc<dyn Fn(AddressRange) -> Vec<Probe>>;

/// Says what the instruction log is to hold of an instruction.
pub type Logger = Rc<dyn Fn(&Instruction) -> Vec<Logged>>;

/// What to put into translated code.
#[derive(Default)]
pub struct Hooks {
    pub breakpoints: BTreeSet<Address>,
    pub probes: Option<Probes>,
    pub watching: Watching,
    /// The switch points besides locked instructions. With `None`, there are none at all.
    pub points: Option<BTreeSet<Address>>,
    pub logs_accesses: bool,
    pub logger: Option<Logger>,
}

/// The hooks of a hunt that change nearly all code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    pub has_points: bool,
    pub logs_accesses: bool,
}

impl Hooks {
    /// Whether there is neither a watch nor an instruction log, which change nearly all code.
    pub fn are_local(&self) -> bool {
        self.watching == Watching::Nothing && self.logger.is_none()
    }

    pub fn variant(&self) -> Variant {
        Variant {
            has_points: self.points.is_some(),
            logs_accesses: self.logs_accesses,
        }
    }

    /// The switch points in a unit's code, besides locked instructions.
    pub fn points_of(&self, unit: &Translation) -> impl Iterator<Item = Address> {
        let within = |code: &AddressRange| Some(self.points.as_ref()?.range(code.start..code.end));
        unit.covers.iter().filter_map(within).flatten().copied()
    }

    pub fn breakpoints_in(&self, range: AddressRange) -> impl Iterator<Item = Address> {
        self.breakpoints.range(range.start..range.end).copied()
    }

    pub fn probes(&self, range: AddressRange) -> Vec<Probe> {
        (self.probes.as_ref()).map_or_else(Vec::new, |probes| probes(range))
    }
}

/// The memory that a translation was made from, and is outdated by any change to.
#[derive(Default)]
pub struct Dependencies {
    /// The pages of code, some of them more than once.
    pub pages: Vec<Address>,
    /// The address and the value of each constant, likewise.
    pub constants: Vec<(Address, Address)>,
    /// The probes that were given for each range.
    pub probes: Vec<(AddressRange, Vec<Probe>)>,
}

impl Dependencies {
    /// The pages of its code and of its constants, each once.
    pub fn all_pages(&self) -> Vec<Address> {
        let slots = self.constants.iter().flat_map(|&(slot, _)| pages(slot, 8));
        let mut all: Vec<_> = self.pages.iter().copied().chain(slots).collect();
        all.sort_unstable();
        all.dedup();
        all
    }
}

fn pages(address: Address, len: usize) -> impl Iterator<Item = Address> {
    let range = AddressRange::sized(address, len as u64).pages();
    ((range.start.0..range.end.0).step_by(PAGE_SIZE as usize)).map(Address)
}

pub struct TrackedSource<'a> {
    pub program: &'a mut Program,
    pub hooks: &'a Hooks,
    /// That of the code being translated, if coverage is tracked.
    pub coverage_flag: Option<Address>,
    pub dependencies: Dependencies,
}

impl Source for TrackedSource<'_> {
    fn fetch(&mut self, address: Address, buffer: &mut [u8]) -> Option<(usize, Stability)> {
        let (len, stability) = self.program.fetch(address, buffer)?;
        self.dependencies.pages.extend(pages(address, len));
        Some((len, stability))
    }

    fn function(&mut self, address: Address) -> Option<AddressRange> {
        self.program.function(address)
    }

    fn constant(&mut self, slot: Address) -> Option<Address> {
        let value = self.program.pointer(slot)?;
        self.dependencies.constants.push((slot, value));
        Some(value)
    }

    fn callees(&mut self) -> &mut Callees {
        &mut self.program.callees
    }

    fn watching(&self) -> Watching {
        self.hooks.watching
    }

    fn has_switch_points(&self) -> bool {
        self.hooks.points.is_some()
    }

    fn is_switch_point(&self, instruction: &Instruction) -> bool {
        self.hooks.points.as_ref().is_some_and(|points| {
            Access::is_locked(instruction) || points.contains(&Address(instruction.ip()))
        })
    }

    fn logs_accesses(&self) -> bool {
        self.hooks.logs_accesses
    }

    fn logs_instructions(&self) -> bool {
        self.hooks.logger.is_some()
    }

    fn logged(&mut self, instruction: &Instruction) -> Vec<Logged> {
        (self.hooks.logger.as_ref()).map_or_else(Vec::new, |logger| logger(instruction))
    }

    fn coverage_flag(&self) -> Option<Address> {
        self.coverage_flag
    }

    fn breakpoints(&mut self, range: AddressRange) -> Vec<Address> {
        self.hooks.breakpoints_in(range).collect()
    }

    fn probes(&mut self, range: AddressRange) -> Vec<Probe> {
        let given = &mut self.dependencies.probes;
        if let Some((_, known)) = given.iter().find(|(asked, _)| *asked == range) {
            return known.clone();
        }
        let probes = self.hooks.probes(range);
        given.push((range, probes.clone()));
        probes
    }
}
