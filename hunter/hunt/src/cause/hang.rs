//! Explains a run that times out. Its reruns cannot each take all of the limit, so they are ended as
//! soon as they are overdue. Only the one that is left in the end has to hang in full.

use std::time::Duration;

use reprise_analysis::delta::Outcome;

use super::Explanation;
use crate::executor::Run;
use crate::limits::{Budget, OVERDUE};
use crate::rerun::Rerunner;
use crate::scheduler::History;
use crate::{Failure, Result};

/// A hang that takes longer to tell is not run again and again.
pub const LONGEST_HANG: Duration = Duration::from_secs(2);

/// When to end a rerun, by a run that has passed. `None` if that would not be soon.
pub fn hasty_limit(sound: Option<&History>) -> Option<Duration> {
    const LEAST: Duration = Duration::from_millis(150);
    Some(LEAST.max(OVERDUE * sound?.work)).filter(|&it| it < LONGEST_HANG)
}

impl Rerunner<'_> {
    /// `None` for another failure, or if haste has led to a run that was only slow.
    pub fn explain_hang(
        &mut self,
        fail: &Run,
        sound: Option<&History>,
        max_delay: Duration,
        hunt: &Budget,
    ) -> Result<Option<Explanation>> {
        let limit = hasty_limit(sound).filter(|_| self.symptom.failure == Failure::Timeout);
        if limit.is_none() {
            return Ok(None);
        }
        self.executor.hang_limit.hasty = limit;
        self.allow_repeats(fail);
        let found = self.again(&fail.history).and_then(|again| match again {
            Some((Outcome::Fail, run)) => self.simplify_and_explain(run, max_delay).map(Some),
            _ => Ok(None),
        });
        self.executor.hang_limit.hasty = None;
        let Some(mut found) = found? else {
            return Ok(None);
        };
        // The rerun's allowance goes by these.
        (found.fail.time, found.fail.busy) = (fail.time, fail.busy);
        let timing = self
            .true_timing(&found.fail)
            .unwrap_or(self.executor.timing);
        let rerun = self.rerun_waiting(&found.fail, timing, hunt)?;
        found.fail.history.fails_waiting = matches!(rerun, Some((Outcome::Fail, _)));
        Ok(found.fail.history.fails_waiting.then_some(found))
    }
}
