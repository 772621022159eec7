//! Watching memory: when a value changes, who wrote it last, and all that it has held.

mod history;
mod lifetime;
mod origin;

use reprise_symbols::Frame;

pub use self::history::Assignment;
pub use self::origin::{Move, Origin, Writer};
use crate::stack::name;
use crate::watcher::{OwningFrame, Target};
use crate::{Direction, Result, Session};

impl Session {
    /// Finds the memory of an expression. For a value on the stack, that moves the replay.
    ///
    /// The user's outermost frame tends to last the whole run. Its ends are only searched for if
    /// the caller `finds_outermost_bounds`.
    pub(crate) fn target(
        &mut self,
        expression: &str,
        finds_outermost_bounds: bool,
    ) -> Result<Target> {
        let place = self.locate(expression)?;
        let address = place.range().start;
        let is_above = |frame: &Frame| !frame.is_inlined && frame.cfa > Some(address);
        let owner = self.threads().into_iter().find_map(|thread| {
            let index = thread.frames.iter().position(is_above)?;
            (address >= thread.registers.red_zone()).then_some((thread, index))
        });
        let Some((thread, index)) = owner else {
            return Ok(Target { place, owner: None });
        };

        let frame = &thread.frames[index];
        let is_main = name(frame).split("::").skip(1).eq(["main"]);
        let (mut birth, mut death) = (self.first_moment(), self.last_moment());
        if thread.frames[index + 1..].iter().any(|it| it.place.is_user)
            || finds_outermost_bounds && !is_main && index + 1 < thread.frames.len()
        {
            let mut end = |direction| self.end_of_frame(thread.id, index, direction);
            birth = end(Direction::Backward)?.unwrap_or(birth);
            death = end(Direction::Forward)?.unwrap_or(death);
        }
        let owner = frame.cfa.map(|cfa| OwningFrame {
            thread: thread.id,
            cfa,
            function: frame.scope,
            life: birth..=death,
        });
        Ok(Target { place, owner })
    }
}
