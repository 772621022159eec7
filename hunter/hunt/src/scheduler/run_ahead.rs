//! How far a thread may run without a stop at each switch point, since none would lead to a switch.
//!
//! The scheduler still hears of every point, afterwards. So a run makes the same choices either way.

use reprise_abi::ThreadId;
use reprise_abi::syscall::Reach;
use reprise_recorder::directed::{Leeway, Mark};
use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::step::SiteId;

/// A chooser's promise to go on with a thread.
pub struct Stay {
    /// For so many more steps.
    pub steps: u32,
    /// Unless it comes to one of these.
    pub sites: Vec<SiteId>,
}

impl Stay {
    pub fn until(sites: impl IntoIterator<Item = SiteId>) -> Self {
        Self {
            steps: u32::MAX,
            sites: sites.into_iter().collect(),
        }
    }
}

/// How to stop a thread at each site, and where the scheduler itself may have to.
#[derive(Default)]
pub struct Marks {
    /// `None` for a site at which a thread stops anyway.
    by_site: FxHashMap<SiteId, Option<Mark>>,
    /// The most rounds that a thread has spun at a site, where one has.
    rounds: FxHashMap<SiteId, u32>,
}

impl Marks {
    /// Takes note of a visit, after so many in vain.
    pub fn note(&mut self, site: SiteId, rounds: u32, mark: impl FnOnce() -> Mark) {
        self.by_site.entry(site).or_insert_with(|| Some(mark()));
        if rounds > 0 {
            let most = self.rounds.entry(site).or_default();
            *most = rounds.max(*most);
        }
    }

    /// Takes note of an instruction that makes two steps. It always stops.
    pub fn note_split(&mut self, load: SiteId, store: SiteId) {
        self.rounds.insert(load, u32::MAX);
        self.by_site.insert(store, None);
    }
}

impl Scheduler<'_, '_> {
    pub(super) fn leeway(&self, id: ThreadId) -> Option<Leeway> {
        let (conditions, marks) = (&self.conditions, &self.search_state.marks);
        if self.execution.is_ahead()
            || !self.search_state.sought.is_empty()
            || conditions.task_hold.is_some()
            || conditions.select_bound().is_some()
            || self.store_buffer.is_some()
        {
            return None;
        }
        let any = Leeway {
            points: u32::MAX,
            ticks: u64::MAX,
            marks: Vec::new(),
            // A variation has to see each call before it is made.
            reach: match self.variations.is_empty() {
                true => Reach::Sleepers,
                false => Reach::Thread,
            },
            readings: self.threads[id.0 as usize - 1].readings_left(),
        };
        if conditions.stall.is_none() && self.has_no_rival() {
            return Some(any);
        }
        let ready = self.execution.ready().count();
        let (stay, _) = self.stay.as_ref().filter(|it| it.1 == ready)?;
        let may_spin = (marks.rounds.iter()).filter(|&(_, &most)| most > conditions.spin_limit / 2);
        let sites = (stay.sites.iter().copied())
            .chain(conditions.stall.map(|(hold, _)| hold.site))
            .chain(may_spin.map(|(&site, _)| site));
        // A saved schedule may name a site that no run has come to yet.
        let marks = sites.map(|it| marks.by_site.get(&it));
        let marks = marks.collect::<Option<Vec<_>>>()?;
        Some(Leeway {
            points: stay.steps,
            ticks: conditions.longest_turn.checked_sub(self.turn_ticks)?,
            marks: marks.into_iter().flatten().copied().collect(),
            ..any
        })
    }

    /// Whether there is only one step on offer, and will be.
    fn has_no_rival(&self) -> bool {
        let allowance = self.conditions.allowance.saturating_sub(self.history.delay);
        let sleeps_on = |(id, span)| span > allowance && !self.may_outlast(id, span);
        self.execution.ready().nth(1).is_none() && self.execution.sleepers().all(sleeps_on)
    }
}
