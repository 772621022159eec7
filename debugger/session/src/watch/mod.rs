//! Watching memory: when a value changes, who wrote it last, and all that it has held.

mod history;
mod lifetime;
mod origin;

use reprise_symbols::Frame;

pub use self::history::HeldValue;
pub(crate) use self::lifetime::Followed;
pub use self::origin::{Move, Origin, Writer};
use crate::stack::name;
use crate::watcher::{OwningFrame, Target};
use crate::{Direction, Error, Result, Session, lines};

impl Session {
    /// Finds the memory of an expression, but not for how long that holds it.
    fn unbounded_target(&self, expression: &str) -> Result<Target> {
        let place = self.locate(expression)?;
        if place.range().is_empty() {
            return Err(Error::NoBytes(expression.into()));
        }
        let address = place.range().start;
        let is_above = |frame: &&Frame| !frame.is_inlined && frame.cfa > Some(address);
        let owner = self.threads().into_iter().find_map(|thread| {
            let frame = thread.frames.iter().find(is_above)?;
            (address >= thread.registers.red_zone()).then_some(OwningFrame {
                thread: thread.id,
                cfa: frame.cfa?,
                function: frame.scope,
            })
        });
        let mut target = Target {
            place,
            asked_at: self.position().moment,
            since: None,
            until: None,
            owner,
            variable: None,
            is_in_dependency: lines::is_in_dependency(&self.frame().place),
        };
        target.variable = target.find_variable(&self.process, self.thread());
        Ok(target)
    }

    /// Finds the memory of an expression. For a value on the stack, that moves the replay.
    ///
    /// The user's outermost frame tends to last the whole run. Its ends are only searched for if
    /// the caller `finds_outermost_bounds`.
    pub(crate) fn target(
        &mut self,
        expression: &str,
        finds_outermost_bounds: bool,
    ) -> Result<Target> {
        let mut target = self.unbounded_target(expression)?;
        if target.points_out(&self.process) {
            self.note(format!(
                "this follows the {} of `{expression}` itself, and misses a change that is only \
                 in what it points to",
                reprise_words::count(target.range().len() as usize, "byte")
            ));
        }
        let Some(owner) = &target.owner else {
            return Ok(target);
        };
        let frames = self.process.frames(owner.thread).unwrap_or_default();
        let Some(index) = target.owning_frame(&frames) else {
            return Ok(target);
        };
        let is_main = name(&frames[index]).split("::").skip(1).eq(["main"]);
        if frames[index + 1..].iter().any(|it| it.place.is_user)
            || finds_outermost_bounds && !is_main && index + 1 < frames.len()
        {
            let mut end = |direction| self.end_of_frame(owner.thread, index, direction);
            (target.since, target.until) = (end(Direction::Backward)?, end(Direction::Forward)?);
        }
        Ok(target)
    }
}
