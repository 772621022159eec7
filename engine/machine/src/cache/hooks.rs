//! Changing what is put into translated code, and dropping the units that this outdates.

use std::rc::Rc;

use reprise_abi::{Address, AddressRange};
use reprise_translator::{Probe, Watching};
use rustc_hash::FxHashMap;

use super::{Cache, Logger, Probes};

impl Cache {
    fn drop_around(&mut self, pc: Address) {
        self.drop_where(pc.page_floor(), |unit| unit.covers(pc));
    }

    /// Makes switch points of these instructions, and of every locked one. The program stops at one
    /// as at a breakpoint, whatever its budget.
    pub fn add_points(&mut self, points: &[Address]) {
        if self.hooks.points.is_none() {
            self.set_aside();
        }
        let mut all = self.hooks.points.take().unwrap_or_default();
        for &pc in points.iter().filter(|&&pc| all.insert(pc)) {
            self.drop_around(pc);
        }
        self.hooks.points = Some(all);
    }

    /// Whether there are switch points.
    pub fn has_points(&self) -> bool {
        self.hooks.points.is_some()
    }

    /// Whether accesses to memory are logged.
    pub fn logs_accesses(&self) -> bool {
        self.hooks.logs_accesses
    }

    /// Says whether accesses to memory are logged. A change empties the cache.
    pub fn log_accesses(&mut self, logs: bool) {
        if self.hooks.logs_accesses != logs {
            self.set_aside();
            self.hooks.logs_accesses = logs;
        }
    }

    /// Says whether the code keeps an instruction log, and of what. A change empties the cache.
    pub fn set_logger(&mut self, logger: Option<Logger>) {
        let identity = |it: &Option<Logger>| it.as_ref().map(|it| Rc::as_ptr(it).cast::<()>());
        if identity(&logger) != identity(&self.hooks.logger) {
            self.hooks.logger = logger;
            self.flush();
        }
    }

    pub(crate) fn logs_instructions(&self) -> bool {
        self.hooks.logger.is_some()
    }

    /// From now on, stops the program at `pc` whenever its budget is spent.
    pub fn add_breakpoint(&mut self, pc: Address) {
        if self.hooks.breakpoints.insert(pc) {
            self.drop_around(pc);
        }
    }

    /// Undoes [`Self::add_breakpoint`].
    pub fn remove_breakpoint(&mut self, pc: Address) {
        if self.hooks.breakpoints.remove(&pc) {
            self.drop_around(pc);
        }
    }

    pub(crate) fn watching(&self) -> Watching {
        self.hooks.watching
    }

    pub(crate) fn set_watching(&mut self, watching: Watching) {
        if std::mem::replace(&mut self.hooks.watching, watching) != watching {
            self.flush();
        }
    }

    /// Replaces the probes.
    pub fn set_probes(&mut self, probes: Probes) {
        self.hooks.probes = Some(probes);
        let mut wanted = FxHashMap::default();
        let mut is_outdated = |(range, made): &(AddressRange, Vec<Probe>)| {
            let ask = || self.hooks.probes(*range);
            wanted.entry(*range).or_insert_with(ask) != made
        };
        let units = self.units.iter();
        let outdated = units.filter(|(_, unit)| unit.probes.iter().any(&mut is_outdated));
        for id in outdated.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.drop_unit(id);
        }
    }

    /// The probe that the program would pass at `pc`.
    pub(crate) fn probe_at(&mut self, pc: Address) -> Option<&Probe> {
        let id = self.unit_for(pc)?;
        let mut probes = self.units[&id].probes.iter().flat_map(|(_, probes)| probes);
        probes.find(|probe| probe.address == pc)
    }
}
