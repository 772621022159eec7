//! Telling the program's own failures from those that the hunt has caused.
//!
//! A hunt departs from a real machine in ways that can fail a sound program: it repeats hash seeds,
//! its clock jumps and is not the kernel's, its stops make a long run slow, and a deviation may have
//! side effects. A run that has failed after one of them is made again without it.

use std::time::{Duration, Instant};

use reprise_analysis::delta::Outcome;

use crate::Result;
use crate::cause::hasty_limit;
use crate::executor::{Pace, Run, Timing};
use crate::guide::Guide;
use crate::limits::Budget;
use crate::oracle::Failure;
use crate::random::Reuse;
use crate::rerun::{REPEATS, Rerunner};
use crate::scheduler::History;
use crate::step::{Release, USUAL_DELAY};
use crate::variation::{Deviation, VariationId};

/// The least time for the rerun of a hang.
const LEAST: Duration = Duration::from_secs(2);
/// No longer waits are sat out to confirm a failure, unless the hunt has time for them anyway.
const LONGEST_WAITS: Duration = Duration::from_secs(20);
/// A run that has been busy for longer by the machine's clock may have missed a deadline for that.
const SLOW: Duration = Duration::from_millis(100);

/// What has come of making a failing run again.
pub enum Confirmation {
    /// It is the program's own failure, and this run shows it.
    Confirmed(Run),
    /// Its waits are too long to tell.
    Unconfirmed(Run),
    /// The hunt has caused it. On this clock it would not have.
    Refuted(Timing),
}

/// The real time for sitting out the waits of a run, if those may be too long for that.
fn time_for_waits(run: &Run, hunt: &Budget) -> Option<Duration> {
    let left = (hunt.until).map(|it| it.saturating_duration_since(Instant::now()));
    let is_long = run.history.waits > LONGEST_WAITS.max(left.unwrap_or_default());
    is_long.then(|| LEAST + LONGEST_WAITS.max(4 * run.busy))
}

impl Rerunner<'_> {
    /// Looks for a cause of the failure in the hunt itself. If there is one, later runs avoid it.
    /// `sound` is a run that passed.
    pub fn confirm(
        &mut self,
        fail: Run,
        sound: Option<&History>,
        hunt: &Budget,
    ) -> Result<Confirmation> {
        let confirmation = self.judge(fail, sound, hunt)?;
        if let Confirmation::Refuted(timing) = confirmation {
            self.go_on_with(timing);
        }
        Ok(confirmation)
    }

    /// Sits out the waits of an explained run in another, since the explanation has its moments from
    /// this one. `false` if it then passes, and later runs then wait for real.
    pub fn confirm_waits(&mut self, fail: &mut Run, hunt: &Budget) -> Result<bool> {
        let Some(timing) = self.true_timing(fail) else {
            return Ok(true);
        };
        match self.rerun_waiting(fail, timing, hunt)? {
            Some((Outcome::Fail, _)) => fail.history.fails_waiting = true,
            Some(_) => {
                self.go_on_with(timing);
                return Ok(false);
            }
            None => {}
        }
        Ok(true)
    }

    fn go_on_with(&mut self, timing: Timing) {
        (self.executor.timing, self.executor.reuse.key) = (timing, None);
    }

    fn judge(
        &mut self,
        mut fail: Run,
        sound: Option<&History>,
        hunt: &Budget,
    ) -> Result<Confirmation> {
        let (reuse, timing) = (self.executor.reuse, self.executor.timing);
        self.allow_repeats(&fail);
        // A delay that has only come along need not be sat out.
        if fail.history.delay > USUAL_DELAY && self.symptom.failure != Failure::Timeout {
            fail = (self.without_delay(Outcome::Fail, &fail.history)?).unwrap_or(fail);
        }
        if let Some(deviation) = fail.history.conditions.deviation
            && !fail.history.deviated.is_empty()
        {
            if let Some(plain) = self.with_deviation(Outcome::Fail, &fail.history, None)? {
                fail = plain;
            } else if !self.is_deviation_sound(&fail, deviation)? {
                return Ok(Confirmation::Refuted(timing));
            }
        }
        if !self.is_input_held(&fail.history)? {
            return Ok(Confirmation::Refuted(timing));
        }
        // Each rerun of a hang takes long, and neither a name nor a missed deadline makes one.
        if self.symptom.failure != Failure::Timeout {
            self.choose_reuse(&fail.history, sound)?;
            if reuse.hash_seeds && !self.executor.reuse.hash_seeds {
                match self.rerun(&fail, timing)? {
                    Some((Outcome::Fail, confirmed)) => fail = confirmed,
                    _ => return Ok(Confirmation::Refuted(timing)),
                }
            }
            let pace = Pace::AlwaysVirtual;
            if !fail.history.is_virtual
                && fail.busy > SLOW
                && !fail.uses_kernel_timer()
                && let Some((Outcome::Pass, _)) = self.rerun(&fail, Timing { pace, ..timing })?
            {
                return Ok(Confirmation::Refuted(Timing { pace, ..timing }));
            }
        }
        let Some(timing) = self
            .true_timing(&fail)
            .filter(|_| !self.may_wait_less(&fail, sound))
        else {
            return Ok(Confirmation::Confirmed(fail));
        };
        Ok(match self.rerun_waiting(&fail, timing, hunt)? {
            Some((Outcome::Fail, run)) => Confirmation::Confirmed(run),
            Some(_) => Confirmation::Refuted(timing),
            None => Confirmation::Unconfirmed(fail),
        })
    }

    /// Whether the waits of a run are best [sat out](Self::confirm_waits) only once it is explained.
    /// They are mostly a delay of ours, which is by then as short as will do. Or it hangs, and the
    /// run that is left has to be sat out anyway.
    fn may_wait_less(&self, fail: &Run, sound: Option<&History>) -> bool {
        let is_worth_it = match self.symptom.failure {
            Failure::Timeout => hasty_limit(sound).is_some(),
            _ => fail.history.delay > USUAL_DELAY.max(fail.history.waits / 2),
        };
        is_worth_it && self.executor.has_passed && !fail.uses_kernel_timer()
    }

    /// If a run has held a task as if its input were late, whether that poll is one that has input.
    fn is_input_held(&mut self, fail: &History) -> Result<bool> {
        let mut conditions = fail.conditions;
        let hold = conditions
            .task_hold
            .take()
            .filter(|_| fail.held_task.is_some());
        let Some(hold) = hold.filter(|it| matches!(it.until, Release::Rounds(_))) else {
            return Ok(true);
        };
        let unheld = self.run(conditions, &mut Guide::again(&fail.schedule))?;
        Ok(unheld.is_some_and(|(outcome, run)| {
            let mut polls = run.history.receiving_polls.iter();
            outcome == Outcome::Fail || polls.any(|&it| hold.from.catches(it))
        }))
    }

    /// Whether it is the deviation itself that fails a run, and not the way in which it is made.
    fn is_deviation_sound(&mut self, fail: &Run, deviation: Deviation) -> Result<bool> {
        if deviation.variation == VariationId::StoreBuffer {
            // The load may also have passed an access that was not yet known to be shared.
            let known = self.executor.knowledge().racy.len();
            self.search_for_races(&fail.history)?;
            let is_complete = self.executor.knowledge().racy.len() == known;
            return Ok(
                is_complete || matches!(self.repeat(&fail.history)?, Some((Outcome::Fail, _)))
            );
        }
        let Some(value) = deviation.variation.create().control() else {
            return Ok(true);
        };
        let control = Some(Deviation { value, ..deviation });
        let passes = (self.with_deviation(Outcome::Pass, &fail.history, control)?).is_some();
        let refuted = &mut self.executor.search_state.knowledge.refuted;
        refuted.extend((!passes).then_some(deviation.variation));
        Ok(passes)
    }

    /// The clock on which a failure has to show again, unless its run has had that.
    ///
    /// A clock that jumps can fail a sound program that waits for a server outside. It stays virtual,
    /// so that the machine's load changes nothing, unless the program has set a timer in the kernel.
    pub fn true_timing(&self, fail: &Run) -> Option<Timing> {
        let usual = self.executor.timing;
        let is_apart = fail.uses_kernel_timer() && usual.pace != Pace::Real;
        (fail.history.has_skipped_time || is_apart).then_some(Timing {
            skips_time: false,
            pace: if is_apart { Pace::Real } else { usual.pace },
        })
    }

    /// `None` if its waits are too long. A long one may end at once, when the server answers.
    pub fn rerun_waiting(
        &mut self,
        fail: &Run,
        timing: Timing,
        hunt: &Budget,
    ) -> Result<Option<(Outcome, Run)>> {
        self.within(time_for_waits(fail, hunt), |this| this.rerun(fail, timing))
    }

    /// Whether a failure that no run was without goes away on the machine's own clock. The program
    /// then tells the time in some way that we have missed, and the hunt goes on with that clock.
    pub fn needs_true_clock(&mut self, fail: &Run, hunt: &Budget) -> Result<bool> {
        let (usual, history) = (self.executor.timing, &fail.history);
        if !history.is_virtual
            || fail.cost() > LONGEST_WAITS
            || time_for_waits(fail, hunt).is_some()
        {
            return Ok(false);
        }
        self.allow_repeats(fail);
        self.executor.timing = Timing::default();
        let passes = matches!(self.again(history)?, Some((Outcome::Pass, _)));
        if !passes {
            self.executor.timing = usual;
        }
        Ok(passes)
    }

    /// Begins a stage that makes a run again a few times. That is limited only if it hangs.
    pub fn allow_repeats(&mut self, run: &Run) {
        let time = (run.time + run.history.delay).saturating_mul(4);
        self.allow(match self.symptom.failure {
            Failure::Timeout => LEAST + time.min(LONGEST_WAITS).max(4 * run.busy),
            _ => Duration::MAX,
        });
    }

    /// [`Self::repeat`], on another clock.
    fn rerun(&mut self, fail: &Run, timing: Timing) -> Result<Option<(Outcome, Run)>> {
        self.allow_repeats(fail);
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
