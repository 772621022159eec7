//! Watching memory: when a value changes, who wrote it last, and all that it has held.

mod history;
mod moves;
mod origin;

use reprise_symbols::Frame;

pub use self::history::{AllocationLifetime, Assignment};
pub use self::origin::{Origin, Writer};
use crate::stack::name;
use crate::watcher::{Home, Target};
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
            return Ok(Target { place, home: None });
        };

        let frame = &thread.frames[index];
        let is_main = name(frame).split("::").skip(1).eq(["main"]);
        let mut life = [self.first_moment(), self.last_moment()];
        if thread.frames[index + 1..].iter().any(|it| it.place.is_user)
            || finds_outermost_bounds && !is_main && index + 1 < thread.frames.len()
        {
            for (end, direction) in life
                .iter_mut()
                .zip([Direction::Backward, Direction::Forward])
            {
                *end = self
                    .end_of_frame(thread.id, index, direction)?
                    .unwrap_or(*end);
            }
        }
        let home = frame.cfa.map(|cfa| Home {
            thread: thread.id,
            cfa,
            function: frame.scope,
            life: life[0]..=life[1],
        });
        Ok(Target { place, home })
    }
}
