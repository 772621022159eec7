//! Runs of reverse steps. gdb goes back a line by asking for one instruction after another.

use reprise_abi::Moment;

use crate::motion::StepBreakpoints;
use crate::process::Process;
use crate::{Direction, Result};

/// How many ticks are walked at once. An ordinary line has a few, outside its calls.
const WINDOW: u64 = 4;

/// Some moments that follow one another. The one before a moment is found only by walking up to
/// it, so the others that were met on the way are kept.
#[derive(Default)]
pub(super) struct Past(Vec<Moment>);

impl Past {
    /// Goes to the moment before, if there is one.
    pub fn step_back(
        &mut self,
        process: &mut Process,
        step_breakpoints: &mut StepBreakpoints,
    ) -> Result<Option<Moment>> {
        let now = process.replay.moment();
        if self.before(now).is_none() {
            self.walk_up_to(now, process, step_breakpoints)?;
        }
        let before = self.before(now);
        process.jump(before.unwrap_or(now))?;
        Ok(before)
    }

    fn before(&self, moment: Moment) -> Option<Moment> {
        let index = self.0.binary_search(&moment).ok()?;
        Some(self.0[index.checked_sub(1)?])
    }

    fn walk_up_to(
        &mut self,
        goal: Moment,
        process: &mut Process,
        step_breakpoints: &mut StepBreakpoints,
    ) -> Result<()> {
        self.0.clear();
        process.watch(&[]);
        if !process.back_off(goal, WINDOW)? {
            return Ok(());
        }
        let mut next = Some(process.replay.moment());
        while let Some(moment) = next {
            self.0.push(moment);
            if moment >= goal {
                break;
            }
            next = process.step_instruction(Direction::Forward, step_breakpoints)?;
        }
        Ok(())
    }
}
