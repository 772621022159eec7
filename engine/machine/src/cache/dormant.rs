//! Dormant units: code that stays in the cache while nothing leads to it.
//!
//! A shell forks the same child over and over, and a hunt starts the same ones in every run and turns their
//! hooks on and off. Their units then lie dormant, and each is linked up again once the process has mapped
//! all that it was made from.

use reprise_abi::Address;
use reprise_cache::Digest;
use rustc_hash::FxHashMap;

use super::source::{Dependencies, Variant};
use super::{Cache, Program, Unit, UnitId};
use crate::{AddressSpace, ProcessMemory};

/// What a unit was made from, in a form that another process can check.
#[derive(Default)]
pub struct Fingerprint {
    /// Each page of code.
    pub pages: Vec<(Address, Digest)>,
    /// The address and the value of each constant.
    pub constants: Vec<(Address, Address)>,
}

impl Fingerprint {
    /// Adds these to it. `None` if any of their pages can change.
    pub fn extended(mut self, more: &Dependencies, program: &mut Program) -> Option<Self> {
        for &page in &more.pages {
            if self.pages.iter().all(|it| it.0 != page) {
                self.pages.push((page, program.digest(page)?));
            }
        }
        self.constants.extend(&more.constants);
        Some(self)
    }

    /// What the unit depends on in this program, if all of that is unchanged.
    pub fn check(&self, program: &mut Program) -> Option<Dependencies> {
        for &(page, digest) in &self.pages {
            let is_code = program.space.at(page)?.protection.executable();
            (is_code && program.digest(page)? == digest).then_some(())?;
        }
        for &(slot, value) in &self.constants {
            (program.pointer(slot)? == value).then_some(())?;
        }
        Some(Dependencies {
            pages: self.pages.iter().map(|it| it.0).collect(),
            constants: self.constants.clone(),
            probes: Vec::new(),
        })
    }
}

struct DormantUnit {
    id: UnitId,
    unit: Unit,
    /// Its switch points besides locked instructions.
    points: Vec<Address>,
}

#[derive(Default)]
pub struct DormantUnits {
    /// Whether units get a fingerprint, without which they cannot lie dormant.
    pub is_on: bool,
    /// Whether any may be of use that was not when they were last looked at.
    pub may_wake: bool,
    by_start: FxHashMap<(Variant, Address), DormantUnit>,
}

impl DormantUnits {
    pub fn clear(&mut self) {
        self.by_start.clear();
    }
}

impl Cache {
    /// From now on, keeps the code that a change of hooks or of process would throw away.
    pub fn keep_code(&mut self) {
        self.dormant.is_on = true;
    }

    /// Whether it does.
    pub fn keeps_code(&self) -> bool {
        self.dormant.is_on
    }

    /// Empties the cache, but for the units that can lie dormant.
    pub(super) fn set_aside(&mut self) {
        self.close_persisted();
        if !self.dormant.is_on {
            return self.flush();
        }
        for (id, unit) in std::mem::take(&mut self.units) {
            if unit.fingerprint.is_some() {
                let key = (self.hooks.variant(), unit.start());
                let points = self.hooks.points_of(&unit.translation).collect();
                (self.dormant.by_start).insert(key, DormantUnit { id, unit, points });
            }
        }
        self.dormant.may_wake = true;
        self.clear_links();
    }

    /// Turns to a new process, which has just mapped the same engine's memory and has no hooks.
    pub(crate) fn hand_over(&mut self, space: AddressSpace, memory: ProcessMemory) {
        self.set_aside();
        (self.hooks, self.persisted) = Default::default();
        self.program = Program::new(space, memory);
    }

    /// Links up the dormant units that are valid now.
    pub(super) fn wake_dormant(&mut self) {
        if !self.hooks.breakpoints.is_empty() || !std::mem::take(&mut self.dormant.may_wake) {
            return;
        }
        let (variant, mut dependencies) = (self.hooks.variant(), Vec::new());
        let is_valid = |&(made_as, start): &(Variant, Address), it: &mut DormantUnit| {
            let points = self.hooks.points_of(&it.unit.translation);
            let fits = made_as == variant && !self.starts.contains_key(&start);
            let fingerprint = it.unit.fingerprint.as_ref().filter(|_| fits);
            let found = fingerprint.and_then(|it| it.check(&mut self.program));
            let found = found.filter(|_| points.eq(it.points.iter().copied()));
            found.map(|it| dependencies.push(it)).is_some()
        };
        let valid = Vec::from_iter(self.dormant.by_start.extract_if(is_valid));
        for ((_, dormant), dependencies) in valid.into_iter().zip(dependencies) {
            self.link_up(dormant.id, dormant.unit, &dependencies);
        }
    }
}
