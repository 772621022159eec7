//! Searches through time, in both directions.

use reprise_abi::{Address, AddressRange, Moment, ThreadId};
use reprise_replayer::Probes;

use super::{Filter, Process, Scan};
use crate::{Direction, Result};

/// The program passing a probe.
#[derive(Clone, Copy)]
pub struct Pass {
    pub moment: Moment,
    pub thread: ThreadId,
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
                thread: hit.thread,
                frame: hit.record.frame(),
            });
            let passes: Vec<_> = passes.filter(|pass| pass.moment != origin).collect();
            let judged = (passes.into_iter()).filter_map(|pass| Some((pass.moment, judge(pass)?)));
            direction.first(judged)
        };
        let found = match direction {
            Direction::Forward => self.scan(Scan::until(None).live(), filter, |process, _| {
                Ok(nearest(process).into())
            })?,
            Direction::Backward => self.scan_backward(filter.only_probes(), |process, until| {
                let mut last = None;
                process.scan_all(Scan::until(until), filter, |process| {
                    last = nearest(process).or(last.take());
                })?;
                Ok(last)
            })?,
        };
        let Some((moment, found)) = found else {
            return Ok(None);
        };
        self.seek(moment)?;
        Ok(Some(found))
    }

    /// For a search back from `origin`: runs a stretch at full speed, and says whether it has surely
    /// written nothing in `ranges`. If not, the replay is where it was.
    pub fn never_writes(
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
