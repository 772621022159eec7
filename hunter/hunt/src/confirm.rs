//! Telling the program's own failures from those that the hunt has caused.
//!
//! A hunt departs from a real machine in four ways that can fail a sound program: it repeats hash
//! seeds, its clock jumps, its stops make the program slow, and a deviation may have side effects.
//! A run that has failed after one of them is made again without it.

use std::time::{Duration, Instant};

use reprise_analysis::delta::Outcome;

use crate::Result;
use crate::executor::{Run, Timing};
use crate::guide::Guide;
use crate::limits::Budget;
use crate::oracle::Failure;
use crate::random::Reuse;
use crate::rerun::{REPEATS, Rerunner};
use crate::scheduler::History;
use crate::variation::Deviation;

/// The least time for the runs that confirm a failure.
const LEAST: Duration = Duration::from_secs(2);
/// Their real waits get no more than this, unless the hunt has time for them anyway.
const LONGEST_WAITS: Duration = Duration::from_secs(20);
/// A run that has been busy for longer may have missed a deadline because of our stops.
const SLOW: Duration = Duration::from_millis(100);

/// What has come of making a failing run again.
pub enum Confirmation {
    /// It is the program's own failure, and this run shows it.
    Confirmed(Run),
    /// There was no time to tell.
    Unconfirmed(Run),
    /// The hunt has caused it.
    Refuted,
}

/// The time for making `run` again a few times, with its real waits.
fn time_for(run: &Run, hunt: &Budget) -> Budget {
    let time = run.time + run.history.delay;
    let left = hunt
        .until
        .map(|it| it.saturating_duration_since(Instant::now()));
    let most = LONGEST_WAITS.max(left.filter(|&left| time < left).unwrap_or_default());
    hunt.renewed(LEAST + time.saturating_mul(4).min(most).max(4 * run.busy))
}

impl Rerunner<'_> {
    /// Looks for a cause of the failure in the hunt itself. If there is one, later runs avoid it.
    /// `sound` is a run that passed.
    pub fn confirm(
        &mut self,
        mut fail: Run,
        sound: Option<&History>,
        hunt: &Budget,
    ) -> Result<Confirmation> {
        let (reuse, timing) = (self.executor.reuse, self.executor.timing);
        if let Some(deviation) = fail.history.conditions.deviation
            && let Some(value) = deviation.variation.create().control()
            && !fail.history.deviated.is_empty()
        {
            self.budget = time_for(&fail, hunt);
            let control = Some(Deviation { value, ..deviation });
            if let Some(plain) = self.with_deviation(Outcome::Fail, &fail.history, None)? {
                fail = plain;
            } else if self
                .with_deviation(Outcome::Pass, &fail.history, control)?
                .is_none()
            {
                (self.executor.search_state.knowledge.refuted).insert(deviation.variation);
                return Ok(self.refute(timing));
            }
        }
        // Each rerun of a hang takes long, and neither a name nor a missed deadline makes one.
        if self.symptom.failure != Failure::Timeout {
            self.budget = time_for(&fail, hunt);
            self.choose_reuse(&fail.history, sound)?;
            if reuse.hash_seeds && !self.executor.reuse.hash_seeds {
                match self.rerun(&fail, timing, hunt)? {
                    Some((Outcome::Fail, confirmed)) => fail = confirmed,
                    _ => return Ok(self.refute(timing)),
                }
            }
            let virtual_clock = Timing {
                is_virtual: true,
                ..timing
            };
            if fail.busy > SLOW
                && !timing.is_virtual
                && let Some((Outcome::Pass, _)) = self.rerun(&fail, virtual_clock, hunt)?
            {
                return Ok(self.refute(virtual_clock));
            }
        }
        Ok(match self.on_true_clock(fail, hunt)? {
            Confirmation::Refuted => self.refute(Timing::default()),
            finding => finding,
        })
    }

    /// Lets the hunt go on, with this clock.
    fn refute(&mut self, timing: Timing) -> Confirmation {
        (self.executor.timing, self.executor.reuse.key) = (timing, None);
        Confirmation::Refuted
    }

    /// The run with the machine's clock and real waits, if it then still fails.
    ///
    /// Any other clock can fail a sound program: one that compares it with a file's time, say, or
    /// waits for a server outside.
    pub fn on_true_clock(&mut self, fail: Run, hunt: &Budget) -> Result<Confirmation> {
        if !fail.history.has_skipped_time {
            return Ok(Confirmation::Confirmed(fail));
        }
        Ok(match self.rerun(&fail, Timing::default(), hunt)? {
            Some((Outcome::Fail, run)) => Confirmation::Confirmed(run),
            Some(_) => Confirmation::Refuted,
            None => Confirmation::Unconfirmed(fail),
        })
    }

    /// [`Self::repeat`], on another clock.
    fn rerun(
        &mut self,
        fail: &Run,
        timing: Timing,
        hunt: &Budget,
    ) -> Result<Option<(Outcome, Run)>> {
        self.budget = time_for(fail, hunt);
        let usual = std::mem::replace(&mut self.executor.timing, timing);
        let last = self.repeat(&fail.history);
        self.executor.timing = usual;
        last
    }

    /// Decides which random bytes the reruns of a failure share with it: all that it needs, and none
    /// that the program cannot bear to meet twice.
    pub fn choose_reuse(&mut self, fail: &History, sound: Option<&History>) -> Result<()> {
        if fail.draws.has_hash_seeds {
            let mut collide = self.hash_seeds_collide(fail)?;
            if let (None, Some(sound)) = (collide, sound) {
                collide = self.hash_seeds_collide(sound)?;
            }
            self.executor.reuse.hash_seeds &= collide != Some(true);
        }
        if fail.draws.key.is_some() && self.needs_its_bytes(fail)? {
            self.executor.reuse.key = fail.draws.key;
        }
        Ok(())
    }

    /// Whether a run passes with new hash seeds, and fails when it gets the same ones again, as one
    /// does that makes names from a `RandomState`. `None` if it does not even pass.
    fn hash_seeds_collide(&mut self, run: &History) -> Result<Option<bool>> {
        // Once could be chance.
        for _ in 0..2 {
            let conditions = run.conditions.with_entropy(fastrand::u64(..));
            let mut reseeded = || self.run(conditions, &mut Guide::again(&run.schedule));
            let Some((Outcome::Pass, _)) = reseeded()? else {
                return Ok(None);
            };
            if let None | Some((Outcome::Pass, _)) = reseeded()? {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }

    /// Whether a failure goes away with other bytes, and the program does not mind the same twice.
    fn needs_its_bytes(&mut self, fail: &History) -> Result<bool> {
        for _ in 0..REPEATS {
            if let Some((Outcome::Pass, run)) = self.again(fail)? {
                let (usual, key) = (self.executor.reuse, run.history.draws.key);
                self.executor.reuse = Reuse { key, ..usual };
                let twice = self.again(fail);
                self.executor.reuse = usual;
                return Ok(matches!(twice?, Some((Outcome::Pass, _))));
            }
        }
        Ok(false)
    }
}
