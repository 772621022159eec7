//! The stretch of a run in which races are looked for: all of a short run, and part of a long one.

use reprise_abi::{StreamId, ThreadId};
use reprise_recorder::directed::MemoryAccess;
use rustc_hash::FxHashSet;

use crate::knowledge::Knowledge;
use crate::races::Races;
use crate::step::{SiteId, Step, mix};

/// The window ends after this much [work](Races::work): about a tenth of a second.
const MOST_WORK: u64 = 4_000_000;

pub struct RaceWindow {
    pub races: Races,
    is_wanted: bool,
    /// The site at which it is to begin, until it has.
    awaits: Option<SiteId>,
    /// The sites at which steps have been taken during it.
    covered: FxHashSet<SiteId>,
}

impl RaceWindow {
    /// `races` is that of the last run.
    pub fn new(is_wanted: bool, known: &Knowledge, races: Races) -> Self {
        Self {
            races: races.restart(&known.racy),
            is_wanted,
            awaits: known.window_from,
            covered: FxHashSet::default(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_wanted && self.awaits.is_none() && self.races.work() < MOST_WORK
    }

    pub fn see(&mut self, id: ThreadId, stream: StreamId, access: MemoryAccess) {
        if self.is_on() {
            self.races.access(id, stream, access);
        }
    }

    /// Takes note of a step that is about to be taken.
    pub fn reach(&mut self, site: SiteId) {
        self.awaits.take_if(|awaited| *awaited == site);
        if self.is_on() {
            self.covered.insert(site);
        }
    }

    /// Says where the next window is to begin, given the steps of this run: at the first site that
    /// none has covered, or else at any.
    pub fn plan_next(&self, known: &mut Knowledge, steps: &[Step]) {
        if !self.is_wanted || self.is_on() && known.window_from.is_none() {
            return;
        }
        known.searched.extend(&self.covered);
        // If the run never came there, it need not be waited for again.
        known.searched.extend(known.window_from);
        let sites = steps.iter().map(|step| step.point.site);
        let fresh = sites.clone().find(|site| !known.searched.contains(site));
        let any = || sites.min_by_key(|site| mix((site, known.window_from)));
        known.window_from = fresh.or_else(any);
    }
}
