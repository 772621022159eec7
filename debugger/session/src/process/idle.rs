//! Leaving out the stretches in which no probed function runs.

use std::rc::Rc;

use reprise_abi::{Moment, Ticks};
use reprise_replayer::{Coverage, Probes};

use super::{Filter, Process};
use crate::Result;

/// Running this many ticks takes about as long as finding out when some probes can be hit, or as
/// going to a checkpoint.
pub(super) const NEAR: u64 = 1 << 19;

/// The intervals in which some probes can be hit. It is stale once the replay has explored further.
pub(super) struct CachedCoverage {
    probes: Probes,
    explored: Ticks,
    visits: Rc<Coverage>,
}

impl Process {
    /// `None` in a what-if, which goes its own way, and where a probe may be of another library later.
    pub(super) fn coverage_of(&mut self, probes: &Probes) -> Option<Rc<Coverage>> {
        if self.replay.what_if_origin().is_some() || self.lines.epochs.all().len() > 1 {
            return None;
        }
        if !self.has_cached_coverage(probes) {
            self.cached_coverage = Some(CachedCoverage {
                probes: probes.clone(),
                explored: self.replay.covered_until(),
                visits: self.replay.coverage_of(probes).into(),
            });
        }
        self.cached_coverage.as_ref().map(|it| it.visits.clone())
    }

    fn has_cached_coverage(&self, probes: &Probes) -> bool {
        (self.cached_coverage.as_ref()).is_some_and(|it| {
            Rc::ptr_eq(&it.probes, probes) && it.explored == self.replay.covered_until()
        })
    }

    /// For a run that began at `start`: goes on to the last checkpoint before it can note anything,
    /// and says after how many ticks to ask again.
    pub(super) fn skip_idle(
        &mut self,
        filter: &Filter,
        start: Moment,
        until: Option<Moment>,
        batch: u32,
    ) -> Result<u64> {
        let now = self.replay.moment();
        let until = until.unwrap_or(self.replay.last_moment());
        let known_until = until.ticks.min(self.replay.covered_until());
        if known_until.since(now.ticks) < 2 * NEAR
            || !filter.watches.is_empty()
            || self.is_listening
            || Rc::ptr_eq(&filter.probes, &self.no_probes)
        {
            return Ok(u64::MAX);
        }
        if now == start && !self.has_cached_coverage(&filter.probes) {
            return Ok(NEAR);
        }
        let Some(visit) = (self.coverage_of(&filter.probes)).and_then(|it| it.from(now.ticks))
        else {
            return Ok(u64::MAX);
        };
        let goal = self.at(*visit.start()).min(until);
        // Where a run is likely to end, a step back is likely to follow.
        if batch == 1 && goal.ticks.since(now.ticks) > NEAR {
            self.replay
                .prepare_seek(goal.min(self.replay.last_moment()))?;
        } else if let Some(checkpoint) = self.replay.checkpoint_before(goal)
            && checkpoint.ticks.since(now.ticks) > NEAR
        {
            self.seek(checkpoint)?;
        }
        let rest = visit.end().since(self.replay.moment().ticks);
        Ok(rest.saturating_add(1).max(NEAR))
    }
}
