//! The loops that run a process past some probes, and look at what they note.
//!
//! A scan reports progress, can be interrupted, and skips the stretches in which no probe can be hit.

use reprise_abi::{Moment, Ticks};
use reprise_replayer::{Hit, Probes};

use super::idle::NEAR;
use super::{Filter, LARGE_BATCH, Process};
use crate::Result;

/// The part of a process that a scan covers, and how often its visitor is called.
#[derive(Clone, Copy)]
pub struct Scan {
    /// `None` for the present moment.
    from: Option<Moment>,
    /// `None` for the end.
    until: Option<Moment>,
    batch: u32,
}

impl Scan {
    /// From the present moment to `until`, or else to the end.
    pub fn until(until: impl Into<Option<Moment>>) -> Self {
        Self {
            from: None,
            until: until.into(),
            batch: LARGE_BATCH,
        }
    }

    /// Starts at this moment instead.
    pub fn from(self, from: Moment) -> Self {
        let from = Some(from);
        Self { from, ..self }
    }

    /// Stops the process at each hit, so that the visitor can read its live state.
    pub fn live(self) -> Self {
        Self { batch: 1, ..self }
    }
}

/// What a visitor wants after a batch.
pub enum Next<T> {
    Continue,
    /// The scan ends with this result.
    Stop(T),
    /// The scan goes on with other probes, from wherever the visitor has left the process.
    Refilter(Filter),
}

impl<T> From<Option<T>> for Next<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Continue, Self::Stop)
    }
}

impl Process {
    /// Runs forward, and calls `visit` after each batch of notes, saying whether it is the last.
    pub fn scan<T>(
        &mut self,
        scan: Scan,
        filter: &Filter,
        mut visit: impl FnMut(&mut Self, bool) -> Result<Next<T>>,
    ) -> Result<Option<T>> {
        if let Some(from) = scan.from {
            self.jump(from)?;
        }
        let mut changed = None;
        loop {
            let more = self.run(changed.as_ref().unwrap_or(filter), scan.until, scan.batch)?;
            match visit(self, !more)? {
                Next::Continue if more => {}
                Next::Continue => return Ok(None),
                Next::Stop(found) => return Ok(Some(found)),
                Next::Refilter(filter) => changed = Some(filter),
            }
        }
    }

    /// A scan that runs to its end, and only reads the batches.
    pub fn scan_all(
        &mut self,
        scan: Scan,
        filter: &Filter,
        mut visit: impl FnMut(&Self),
    ) -> Result<()> {
        let visit = |process: &mut Self, _| {
            visit(process);
            Ok(Next::<()>::Continue)
        };
        self.scan(scan, filter, visit).map(drop)
    }

    /// Likewise, a hit at a time.
    pub fn scan_hits(
        &mut self,
        scan: Scan,
        filter: &Filter,
        mut visit: impl FnMut(Hit<'_>),
    ) -> Result<()> {
        self.scan_all(scan, filter, |process| {
            process.replay.hits().for_each(&mut visit)
        })
    }

    /// Hands `last_in` one stretch of the past after another, latest first, until it finds
    /// something. It is called at the start of the stretch, with the end.
    ///
    /// The first stretches are short, since most searches end close by, and noting a hit costs
    /// more than passing it. Later ones reach from one checkpoint to another. If only the hits of
    /// `probes` matter, the stretches that can have none are left out.
    pub fn scan_backward<T>(
        &mut self,
        probes: Option<&Probes>,
        mut last_in: impl FnMut(&mut Self, Moment) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        /// Each stretch costs a fork, so one is at least this part of all that has been searched.
        const SHARE: u64 = 32;
        const FIRST_REACH: u64 = 1 << 12;
        let (mut end, mut reach, mut searched) = (self.replay.moment(), FIRST_REACH, 0);
        loop {
            let visits = (probes.filter(|_| searched > 0)).and_then(|it| self.coverage_of(it));
            if let Some(visits) = &visits {
                let Some(visit) = visits.up_to(end.ticks) else {
                    return Ok(None);
                };
                if end.ticks.since(*visit.end()) > NEAR {
                    end = self.at(*visit.end() + 1);
                }
            }
            let Some(nearest) = self.replay.checkpoint_before(end) else {
                return Ok(None);
            };
            let ticks = Ticks(end.ticks.0.saturating_sub(searched / SHARE));
            let further = self.replay.checkpoint_before(Moment { ticks, ..end });
            let checkpoint = further.unwrap_or(nearest);
            self.seek(checkpoint)?;
            // To skip leaves checkpoints close to where the hits are.
            let first_visit = visits.and_then(|visits| visits.from(checkpoint.ticks));
            let busy = first_visit.map_or(u64::MAX, |it| end.ticks.since(*it.start()));
            let length = reach.min(busy.saturating_add(FIRST_REACH));
            let skipped = end.ticks.since(checkpoint.ticks).saturating_sub(length);
            if skipped > length {
                self.skip(skipped)?;
            }
            let start = self.replay.moment();
            if let Some(found) = last_in(self, end)? {
                return Ok(Some(found));
            }
            searched += end.ticks.since(start.ticks);
            (end, reach) = (start, reach.saturating_mul(64));
        }
    }
}
