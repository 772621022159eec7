//! Searches through time, in both directions.

use reprise_abi::{Address, AddressRange, Moment, Ticks};
use reprise_replayer::Probes;

use super::idle::NEAR;
use super::{Filter, LARGE_BATCH, Process};
use crate::{Direction, Result};

/// The program passing a probe.
#[derive(Clone, Copy)]
pub struct Pass {
    pub moment: Moment,
    /// The canonical frame address, if the probe knew how to find it.
    pub frame: Address,
}

impl Filter {
    /// Its probes, if it notes nothing else.
    pub fn only_probes(&self) -> Option<&Probes> {
        self.watches.is_empty().then_some(&self.probes)
    }
}

impl Process {
    /// Goes to the nearest pass that `judge` makes something of. The present moment is not one.
    pub fn search<T>(
        &mut self,
        direction: Direction,
        filter: &Filter,
        mut judge: impl FnMut(Pass) -> Option<T>,
    ) -> Result<Option<T>> {
        let origin = self.replay.moment();
        let mut nearest = |process: &Self| {
            let passes = process.replay.hits().map(|hit| Pass {
                moment: hit.moment,
                frame: hit.note.frame(),
            });
            let passes: Vec<_> = passes.filter(|pass| pass.moment != origin).collect();
            let judged = (passes.into_iter()).filter_map(|pass| Some((pass.moment, judge(pass)?)));
            direction.first(judged)
        };
        let found = match direction {
            Direction::Forward => loop {
                let more = self.run(filter, None, 1)?;
                let found = nearest(self);
                if found.is_some() || !more {
                    break found;
                }
            },
            Direction::Backward => self.backward(filter.only_probes(), |process, until| {
                let mut last = None;
                loop {
                    let more = process.run(filter, Some(until), LARGE_BATCH)?;
                    last = nearest(process).or(last);
                    if !more {
                        return Ok(last);
                    }
                }
            })?,
        };
        let Some((moment, found)) = found else {
            return Ok(None);
        };
        self.seek(moment)?;
        Ok(Some(found))
    }

    /// Hands `last_in` one stretch of the past after another, latest first, until it finds
    /// something. It is called at the start of the stretch, with the end.
    ///
    /// The first stretches are short, since most searches end close by, and noting a hit costs
    /// more than passing it. Later ones reach from one checkpoint to another. If only the hits of
    /// `probes` matter, the stretches that can have none are left out.
    pub fn backward<T>(
        &mut self,
        probes: Option<&Probes>,
        mut last_in: impl FnMut(&mut Self, Moment) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        /// Each stretch costs a fork, so one is at least this part of all that has been searched.
        const SHARE: u64 = 32;
        const FIRST_REACH: u64 = 1 << 12;
        let (mut end, mut reach, mut searched) = (self.replay.moment(), FIRST_REACH, 0);
        loop {
            let visits = (probes.filter(|_| searched > 0)).and_then(|it| self.visits(it));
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

    /// For a search back from `origin`: runs a stretch at full speed, and says whether it has surely
    /// written nothing in `ranges`. If not, the replay is where it was.
    pub fn leaves_alone(
        &mut self,
        ranges: &[AddressRange],
        until: Moment,
        origin: Moment,
    ) -> Result<bool> {
        /// Most searches end sooner, and turning the watches off means translating anew.
        const FAR: u64 = 1 << 22;
        let start = self.replay.moment();
        if origin.ticks.since(until.ticks) < FAR || !self.replay.guard(ranges) {
            return Ok(false);
        }
        // A write at `until` belongs to the stretch, and happens just after it.
        let past = Moment {
            ticks: until.ticks + 2,
            ..until
        };
        let ran = self.run(&Filter::new(self.no_probes.clone()), Some(past), 1);
        let is_untouched = self.replay.end_guard()?;
        ran?;
        if !is_untouched {
            self.seek(start)?;
        }
        Ok(is_untouched)
    }
}
