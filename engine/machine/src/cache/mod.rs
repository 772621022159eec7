//! The code cache: translated units, the links between them, and what each depends on.
//!
//! No translated address is ever kept in the program's memory, so any unit may be dropped whenever
//! the program is held.

mod coverage;
mod dormant;
mod hooks;
mod images;
mod persisted;
mod program;
mod saved_items;
mod source;
mod table;

use std::collections::BTreeMap;
use std::iter::once;

use iced_x86::Instruction;
use reprise_abi::{Address, AddressRange, Memory};
use reprise_translator::layout::{JUMPS, RETURNS};
use reprise_translator::{
    Access, Arrival, Convention, JUMP_ENTRY_OFFSET, Link, Options, Phase, Probe, Site, SiteState,
    Stability, Translation, decode_one, entry_stub, translate,
};
use rustc_hash::FxHashMap;

use self::coverage::CoverageUnits;
use self::dormant::{DormantUnits, Fingerprint};
use self::persisted::{PackedMaps, PersistedCache};
use self::program::Program;
use self::source::{Dependencies, Hooks, TrackedSource};
use self::table::Targets;
use crate::shared::Shared;
use crate::{AddressSpace, ProcessMemory};

pub use coverage::CoverageUnit;
pub use source::{Logger, Probes};

/// More than the largest unit takes, with every probe.
const HEADROOM: u64 = 32 << 20;

/// A unit is known by its address in the cache.
type UnitId = Address;

struct Unit {
    /// Without its code, which is in the cache.
    translation: Translation,
    /// Its maps, if it is from an earlier run and they have not been needed yet.
    packed_maps: Option<PackedMaps>,
    /// The bytes that it was made from, if they can change unannounced.
    volatile: Option<Vec<u8>>,
    probes: Vec<(AddressRange, Vec<Probe>)>,
    coverage_unit: Option<CoverageUnit>,
    /// `None` if it cannot lie [dormant].
    fingerprint: Option<Fingerprint>,
    /// Its direct jumps and calls, each with its original target.
    calls: Vec<(Address, Caller)>,
    /// The table entries that lead into it: original and translated addresses.
    entries: Vec<(Arrival, Address, Address)>,
}

impl Unit {
    /// Its translation, with the maps.
    fn unpacked(&mut self) -> &Translation {
        if let Some(maps) = self.packed_maps.take() {
            maps.unpack(&mut self.translation);
        }
        &self.translation
    }

    fn start(&self) -> Address {
        self.translation.covers[0].start
    }

    fn covers(&self, pc: Address) -> bool {
        self.translation.covers.iter().any(|it| it.contains(pc))
    }
}

/// A direct jump or call in the cache.
#[derive(Clone, Copy)]
struct Caller {
    unit: UnitId,
    /// Where its 32-bit distance lies.
    at: Address,
    is_call: bool,
    /// The distance to its exit.
    unlinked: [u8; 4],
}

impl Caller {
    fn link(self, shared: &mut Shared, entry: Address) {
        let to = entry + if self.is_call { 0 } else { JUMP_ENTRY_OFFSET };
        shared.write(self.at, &((to - (self.at + 4)) as u32).to_le_bytes());
    }

    fn unlink(self, shared: &mut Shared) {
        shared.write(self.at, &self.unlinked);
    }
}

/// The translated code of one address space, and what is put into it.
pub struct Cache {
    pub(crate) shared: Shared,
    pub(crate) program: Program,
    pub(crate) options: Options,
    hooks: Hooks,
    coverage_units: CoverageUnits,
    persisted: Option<PersistedCache>,
    dormant: DormantUnits,
    /// The first free byte.
    next: Address,
    units: BTreeMap<UnitId, Unit>,
    /// The unit that starts at each original address.
    starts: FxHashMap<Address, UnitId>,
    /// The start of the function around each address that has been resumed at, which is slow to find.
    function_starts: FxHashMap<Address, Address>,
    /// The units that rely on each page. Some may have been dropped.
    dependants: BTreeMap<Address, Vec<UnitId>>,
    /// By original target. Those in dropped units stay until that is dropped too, since patching them
    /// does no harm.
    callers: FxHashMap<Address, Vec<Caller>>,
    jumps: Targets,
    returns: Targets,
}

impl Cache {
    pub(crate) fn new(
        mut shared: Shared,
        space: AddressSpace,
        memory: ProcessMemory,
        options: Options,
    ) -> Self {
        Self {
            options,
            hooks: Hooks::default(),
            program: Program::new(space, memory),
            coverage_units: CoverageUnits::default(),
            persisted: None,
            dormant: DormantUnits::default(),
            next: shared.cache().start,
            units: BTreeMap::new(),
            starts: FxHashMap::default(),
            function_starts: FxHashMap::default(),
            dependants: BTreeMap::new(),
            callers: FxHashMap::default(),
            jumps: Targets::new(JUMPS, &mut shared),
            returns: Targets::new(RETURNS, &mut shared),
            shared,
        }
    }

    fn source(&mut self, coverage_unit: Option<CoverageUnit>) -> TrackedSource<'_> {
        TrackedSource {
            program: &mut self.program,
            hooks: &self.hooks,
            coverage_flag: coverage_unit.map(CoverageUnit::flag),
            dependencies: Dependencies::default(),
        }
    }

    pub(crate) fn decode(&mut self, pc: Address) -> Result<(Instruction, Option<Access>), Address> {
        if let Some(&known) = self.program.decoded.get(&pc) {
            return Ok(known);
        }
        let instruction = decode_one(&mut self.source(None), pc)?;
        let decoded = (instruction, Access::of(&instruction));
        let bytes = AddressRange::sized(pc, instruction.len() as u64);
        if self.program.space.within(bytes).all(|it| it.is_fixed()) {
            self.program.decoded.insert(pc, decoded);
        }
        Ok(decoded)
    }

    /// Where to resume the program at `pc`, if there is an instruction there.
    pub(crate) fn resume(&mut self, pc: Address, phase: Phase) -> Option<(Address, Convention)> {
        let id = self.unit_for(pc)?;
        let unit = self.units.get_mut(&id)?;
        let resume = unit.unpacked().resume(pc, phase)?;
        if let Some(coverage_unit) = unit.coverage_unit {
            self.shared.write(coverage_unit.flag(), &[1]);
        }
        Some((id + resume.offset.into(), resume.convention))
    }

    /// A fresh translation of the unit around `pc`, and the address that it is made for. The cache
    /// does not take it.
    pub fn preview(&mut self, pc: Address) -> Option<(Address, Translation)> {
        let (origin, options) = (self.next, self.options);
        translate(&mut self.source(None), pc, origin, options).map(|it| (origin, it))
    }

    /// Lets translated code get to `pc` by itself from now on.
    pub(crate) fn connect(&mut self, pc: Address, arrival: Arrival) -> Option<()> {
        let id = self.unit_for(pc)?;
        if self.table(arrival).0.get(pc).is_none() {
            self.add_entry(id, pc, arrival)?;
            self.persist_entry(pc, arrival);
        }
        Some(())
    }

    fn add_entry(&mut self, id: UnitId, pc: Address, arrival: Arrival) -> Option<()> {
        let unit = self.units.get_mut(&id)?;
        let resume = unit.unpacked().resume(pc, Phase::Arrived)?;
        let (origin, options, coverage_unit) = (self.next, self.options, unit.coverage_unit);
        let mut source = self.source(coverage_unit);
        let code = entry_stub(&mut source, pc, arrival, (id, resume), origin, options);
        let dependencies = source.dependencies;
        self.place(&code);
        self.depend(id, &dependencies);
        self.enter(arrival, pc, origin);
        let unit = self.units.get_mut(&id)?;
        unit.entries.push((arrival, pc, origin));
        let fingerprint = unit.fingerprint.take();
        unit.fingerprint = fingerprint.and_then(|it| it.extended(&dependencies, &mut self.program));
        Some(())
    }

    /// The site that `address` belongs to, its convention, and whether it starts right there.
    pub(crate) fn site(&mut self, address: Address) -> Option<(Site, Convention, bool)> {
        let (&id, unit) = self.units.range_mut(..=address).next_back()?;
        let offset = (Some(address).filter(|&address| address < self.next)? - id) as u32;
        let site = unit.unpacked().site(offset)?;
        let convention = match site.state {
            SiteState::Inside | SiteState::Spilled(_) => unit.translation.convention,
            SiteState::Between | SiteState::Ticked => Convention::BETWEEN,
        };
        Some((site, convention, site.offset == offset))
    }

    fn unit_for(&mut self, pc: Address) -> Option<UnitId> {
        if self.shared.cache().end - self.next < HEADROOM
            || self.jumps.is_nearly_full()
            || self.returns.is_nearly_full()
        {
            self.flush();
        }
        let known = self.known_unit(pc).or_else(|| {
            self.wake_dormant();
            self.known_unit(pc)
        });
        let known = known.or_else(|| {
            self.load_persisted(pc)?;
            self.known_unit(pc)
        });
        known.or_else(|| self.translate(pc))
    }

    fn known_unit(&mut self, pc: Address) -> Option<UnitId> {
        let known = self.current_unit(pc, pc);
        let known = known.or_else(|| self.current_unit(*self.function_starts.get(&pc)?, pc));
        known.or_else(|| {
            let start = self.program.function(pc)?.start;
            self.function_starts.insert(pc, start);
            self.current_unit(start, pc)
        })
    }

    /// The unit at `start`, if it can be entered at `pc` and its code has not been rewritten.
    fn current_unit(&mut self, start: Address, pc: Address) -> Option<UnitId> {
        let id = *self.starts.get(&start)?;
        let unit = self.units.get_mut(&id)?;
        let now = |len| self.program.memory.read_vec(start, len as u64);
        if (unit.volatile.as_ref()).is_some_and(|bytes| now(bytes.len()).as_ref() != Ok(bytes)) {
            self.drop_unit(id);
            return None;
        }
        unit.unpacked().resume(pc, Phase::Arrived).map(|_| id)
    }

    fn translate(&mut self, pc: Address) -> Option<UnitId> {
        let (id, options) = (self.next, self.options);
        let coverage_unit = self.coverage_units.is_on.then(|| {
            let function = self.program.function(pc);
            self.coverage_units.of(function.map_or(pc, |it| it.start))
        });
        let mut source = self.source(coverage_unit);
        let mut translation = translate(&mut source, pc, id, options)?;
        let dependencies = source.dependencies;
        if let Some(coverage_unit) = coverage_unit {
            self.coverage_units.code[coverage_unit.0].extend(&translation.covers);
        }
        tracing::trace!(%pc, to = %id, bytes = translation.code.len(), "translated");
        self.persist_unit(pc, &translation, &dependencies);
        translation.relocations = Vec::new();
        self.install(translation, dependencies).coverage_unit = coverage_unit;
        Some(id)
    }

    /// Puts a unit into the first free bytes, and links it up.
    fn install(
        &mut self,
        mut translation: Translation,
        mut dependencies: Dependencies,
    ) -> &mut Unit {
        let (id, code) = (self.next, std::mem::take(&mut translation.code));
        self.place(&code);
        let call = |link: Link| {
            let caller = Caller {
                unit: id,
                at: id + link.offset.into(),
                is_call: link.is_call,
                unlinked: code[link.offset as usize..].as_chunks().0[0],
            };
            (link.target, caller)
        };
        let own = translation.covers[0];
        let landing = |(pc, offset): (Address, u32)| (Arrival::Return, pc, id + offset.into());
        let returns = std::mem::take(&mut translation.returns)
            .into_iter()
            .map(landing);
        let bytes = || self.program.memory.read_vec(own.start, own.len());
        let is_volatile = translation.stability == Stability::Volatile;
        let volatile = is_volatile.then(|| bytes().unwrap_or_default());
        let is_kept = self.dormant.is_on && !is_volatile && self.hooks.breakpoints.is_empty();
        let fingerprint = is_kept.then(Fingerprint::default);
        let unit = Unit {
            calls: std::mem::take(&mut translation.links)
                .into_iter()
                .map(call)
                .collect(),
            entries: once((Arrival::Jump, own.start, id))
                .chain(returns)
                .collect(),
            fingerprint: fingerprint.and_then(|it| it.extended(&dependencies, &mut self.program)),
            translation,
            packed_maps: None,
            volatile,
            probes: std::mem::take(&mut dependencies.probes),
            coverage_unit: None,
        };
        self.link_up(id, unit, &dependencies)
    }

    /// Lets a unit that lies in the cache reach the others, and them reach it.
    fn link_up(&mut self, id: UnitId, unit: Unit, dependencies: &Dependencies) -> &mut Unit {
        self.depend(id, dependencies);
        for &(target, caller) in &unit.calls {
            self.callers.entry(target).or_default().push(caller);
            match self.jumps.get(target) {
                Some(entry) => caller.link(&mut self.shared, entry),
                None => caller.unlink(&mut self.shared),
            }
        }
        if let Some(replaced) = self.starts.get(&unit.start()) {
            self.drop_unit(*replaced);
        }
        self.starts.insert(unit.start(), id);
        for &(arrival, pc, entry) in &unit.entries {
            self.enter(arrival, pc, entry);
        }
        self.units.entry(id).or_insert(unit)
    }

    fn place(&mut self, code: &[u8]) {
        self.shared.write(self.next, code);
        self.next = self.next + code.len() as u64;
    }

    fn depend(&mut self, id: UnitId, dependencies: &Dependencies) {
        for page in dependencies.all_pages() {
            self.dependants.entry(page).or_default().push(id);
        }
    }

    fn table(&mut self, arrival: Arrival) -> (&mut Targets, &mut Shared) {
        match arrival {
            Arrival::Jump => (&mut self.jumps, &mut self.shared),
            Arrival::Return => (&mut self.returns, &mut self.shared),
        }
    }

    fn enter(&mut self, arrival: Arrival, pc: Address, entry: Address) {
        let (table, shared) = self.table(arrival);
        table.set(shared, pc, entry);
        if arrival == Arrival::Jump {
            for caller in self.callers.get(&pc).into_iter().flatten() {
                caller.link(&mut self.shared, entry);
            }
        }
    }

    fn drop_unit(&mut self, id: UnitId) {
        let Some(unit) = self.units.remove(&id) else {
            return;
        };
        self.starts.remove(&unit.start());
        for (arrival, pc, entry) in unit.entries {
            let (table, shared) = self.table(arrival);
            if table.get(pc) != Some(entry) {
                continue;
            }
            table.remove(shared, pc);
            if arrival == Arrival::Jump
                && let Some(callers) = self.callers.get_mut(&pc)
            {
                callers.retain(|it| self.units.contains_key(&it.unit));
                for caller in callers {
                    caller.unlink(&mut self.shared);
                }
            }
        }
    }

    fn drop_where(&mut self, page: Address, test: impl Fn(&Unit) -> bool) {
        let mut ids = self.dependants.remove(&page).unwrap_or_default();
        for &id in &ids {
            if self.units.get(&id).is_some_and(&test) {
                self.drop_unit(id);
            }
        }
        ids.retain(|id| self.units.contains_key(id));
        if !ids.is_empty() {
            self.dependants.insert(page, ids);
        }
    }

    /// Drops all that was made from memory in `range`.
    pub(crate) fn invalidate(&mut self, range: AddressRange) {
        if range.is_empty() {
            return;
        }
        self.program.forget(range);
        self.dormant.may_wake = true;
        let range = range.pages();
        while let Some((&page, _)) = self.dependants.range(range.start..range.end).next() {
            self.drop_where(page, |_| true);
        }
    }

    /// Drops the units that have found their code rewritten at `pc`.
    pub(crate) fn drop_stale(&mut self, pc: Address) {
        self.drop_where(pc.page_floor(), |unit| {
            unit.volatile.is_some() && unit.covers(pc)
        });
    }

    pub(crate) fn flush(&mut self) {
        tracing::debug!(units = self.units.len(), "code cache flushed");
        self.next = self.shared.cache().start;
        self.units.clear();
        self.dormant.clear();
        self.clear_links();
    }

    /// Forgets all that leads to a unit.
    fn clear_links(&mut self) {
        self.starts.clear();
        self.function_starts.clear();
        self.dependants.clear();
        self.callers.clear();
        self.jumps.clear(&mut self.shared);
        self.returns.clear(&mut self.shared);
    }
}
