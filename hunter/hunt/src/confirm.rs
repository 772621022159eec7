//! Telling the program's own failures from those that the hunt has caused.
//!
//! A hunt departs from a real machine in three ways that can fail a sound program: it repeats hash
//! seeds, its clock jumps, and its stops make the program slow. A run that has failed after one of
//! them is made again without it.

use std::time::{Duration, Instant};

use reprise_analysis::delta::Outcome;

use crate::Result;
use crate::executor::{Run, Timing};
use crate::follow::Follow;
use crate::limits::Budget;
use crate::random::{Draws, Reuse};
use crate::step::{Conditions, Schedule};
use crate::trials::{REPEATS, Trials};
use crate::verdict::Failure;

/// The least time for the runs that confirm a failure.
const LEAST: Duration = Duration::from_secs(2);
/// Their real waits get no more than this, unless the hunt has time for them anyway.
const LONGEST_WAITS: Duration = Duration::from_secs(20);
/// A run that has been busy for longer may have missed a deadline because of our stops.
const SLOW: Duration = Duration::from_millis(100);

/// What has come of making a failing run again.
pub enum Finding {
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
    let left = (hunt.until).map_or(Duration::ZERO, |it| {
        it.saturating_duration_since(Instant::now())
    });
    let most = if time < left {
        left.max(LONGEST_WAITS)
    } else {
        LONGEST_WAITS
    };
    hunt.renewed(LEAST + time.saturating_mul(4).min(most).max(4 * run.busy))
}

impl Trials<'_> {
    /// Looks for a cause of the failure in the hunt itself. If there is one, later runs avoid it.
    /// `sound` is how a run that passed was run.
    pub fn vet(
        &mut self,
        mut fail: Run,
        sound: Option<&(Conditions, Schedule)>,
        hunt: &Budget,
    ) -> Result<Finding> {
        let Some(conditions) = fail.conditions else {
            return Ok(Finding::Confirmed(fail));
        };
        let (reuse, timing) = (self.executor.reuse, self.executor.timing);
        // Each rerun of a hang takes long, and neither a name nor a missed deadline makes one.
        if self.symptom.failure != Failure::Timeout {
            self.budget = time_for(&fail, hunt);
            self.choose_reuse(
                conditions,
                &fail.history.schedule,
                &fail.history.draws,
                sound,
            )?;
            if reuse.hash_seeds && !self.executor.reuse.hash_seeds {
                match self.recheck(fail, timing, hunt)? {
                    Finding::Confirmed(confirmed) => fail = confirmed,
                    _ => return Ok(self.refute(timing)),
                }
            }
            let is_virtual = true;
            if fail.busy > SLOW
                && !timing.is_virtual
                && self.passes_with(
                    &fail,
                    Timing {
                        is_virtual,
                        ..timing
                    },
                    hunt,
                )?
            {
                return Ok(self.refute(Timing {
                    is_virtual,
                    ..timing
                }));
            }
        }
        Ok(match self.on_true_clock(fail, hunt)? {
            Finding::Refuted => self.refute(Timing::default()),
            finding => finding,
        })
    }

    /// Lets the hunt go on, with this clock.
    fn refute(&mut self, timing: Timing) -> Finding {
        (self.executor.timing, self.executor.reuse.key) = (timing, None);
        Finding::Refuted
    }

    /// The run with the machine's clock and real waits, if it then still fails.
    ///
    /// Any other clock can fail a sound program: one that compares it with a file's time, say, or
    /// waits for a server outside.
    pub fn on_true_clock(&mut self, fail: Run, hunt: &Budget) -> Result<Finding> {
        match fail.history.is_hurried {
            true => self.recheck(fail, Timing::default(), hunt),
            false => Ok(Finding::Confirmed(fail)),
        }
    }

    fn recheck(&mut self, fail: Run, timing: Timing, hunt: &Budget) -> Result<Finding> {
        Ok(match self.rerun(&fail, timing, hunt)? {
            Some((Outcome::Fail, run)) => Finding::Confirmed(run),
            Some(_) => Finding::Refuted,
            None => Finding::Unconfirmed(fail),
        })
    }

    fn passes_with(&mut self, fail: &Run, timing: Timing, hunt: &Budget) -> Result<bool> {
        let rerun = self.rerun(fail, timing, hunt)?;
        Ok(matches!(rerun, Some((Outcome::Pass, _))))
    }

    /// Follows the schedule a few times. Gives the first run that fails alike, or else the last
    /// that there was time for.
    fn rerun(
        &mut self,
        fail: &Run,
        timing: Timing,
        hunt: &Budget,
    ) -> Result<Option<(Outcome, Run)>> {
        let Some(conditions) = fail.conditions else {
            return Ok(None);
        };
        self.budget = time_for(fail, hunt);
        let (usual, mut last) = (std::mem::replace(&mut self.executor.timing, timing), None);
        for _ in 0..REPEATS {
            last = self.again(conditions, &fail.history.schedule)?.or(last);
            match &last {
                Some((Outcome::Fail, _)) => break,
                Some((Outcome::Pass, run)) => {
                    self.executor.hang_limit.allow_for(run.time, run.idle)
                }
                _ => {}
            }
        }
        self.executor.timing = usual;
        Ok(last)
    }

    fn again(
        &mut self,
        conditions: Conditions,
        schedule: &Schedule,
    ) -> Result<Option<(Outcome, Run)>> {
        self.run(conditions, &mut Follow::again(schedule))
    }

    /// Decides which random bytes the reruns of a failure share with it: all that it needs, and none
    /// that the program cannot bear to meet twice.
    pub fn choose_reuse(
        &mut self,
        conditions: Conditions,
        schedule: &Schedule,
        draws: &Draws,
        sound: Option<&(Conditions, Schedule)>,
    ) -> Result<()> {
        if draws.has_hash_seeds {
            let mut collide = self.hash_seeds_collide(conditions, schedule)?;
            if let (None, Some((conditions, schedule))) = (collide, sound) {
                collide = self.hash_seeds_collide(*conditions, schedule)?;
            }
            self.executor.reuse.hash_seeds &= collide != Some(true);
        }
        if draws.key.is_some() && self.needs_its_bytes(conditions, schedule)? {
            self.executor.reuse.key = draws.key;
        }
        Ok(())
    }

    /// Whether a run passes with new hash seeds, and fails when it gets the same ones again, as one
    /// does that makes names from a `RandomState`. `None` if it does not even pass.
    fn hash_seeds_collide(
        &mut self,
        conditions: Conditions,
        schedule: &Schedule,
    ) -> Result<Option<bool>> {
        // Once could be chance.
        for _ in 0..2 {
            let entropy = fastrand::u64(..);
            let conditions = Conditions {
                entropy,
                ..conditions
            };
            let Some((Outcome::Pass, _)) = self.again(conditions, schedule)? else {
                return Ok(None);
            };
            if let None | Some((Outcome::Pass, _)) = self.again(conditions, schedule)? {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }

    /// Whether a failure goes away with other bytes, and the program does not mind the same twice.
    fn needs_its_bytes(&mut self, conditions: Conditions, schedule: &Schedule) -> Result<bool> {
        for _ in 0..REPEATS {
            if let Some((Outcome::Pass, run)) = self.again(conditions, schedule)? {
                let (usual, key) = (self.executor.reuse, run.history.draws.key);
                self.executor.reuse = Reuse { key, ..usual };
                let twice = self.again(conditions, schedule);
                self.executor.reuse = usual;
                return Ok(matches!(twice?, Some((Outcome::Pass, _))));
            }
        }
        Ok(false)
    }
}
