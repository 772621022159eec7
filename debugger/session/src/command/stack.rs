//! The commands that look at the selected thread's frames.

use serde::Serialize;

use super::Reply;
use crate::error::refuse;
use crate::{Direction, Result, Session, Spawn};

/// A task that a backtrace goes on through.
#[derive(Debug, Serialize)]
pub struct Ancestor {
    /// Its number.
    pub task: usize,
    /// The call that spawned it.
    pub spawned: Spawn,
}

impl Session {
    pub(super) fn backtrace(&mut self, most: Option<usize>) -> Result<Reply> {
        let is_whole = most.is_none_or(|most| most >= self.frames().len());
        let spawns = is_whole
            .then(|| self.ancestry())
            .transpose()?
            .into_iter()
            .flatten();
        let frames = self.frames().iter().take(most.unwrap_or(usize::MAX));
        Ok(Reply::Backtrace {
            frames: frames.cloned().collect(),
            tasks: spawns
                .map(|(task, spawned)| Ancestor { task, spawned })
                .collect(),
            may_fold: most.is_none(),
        })
    }

    /// Goes from one of the user's frames to the next, or by any if there is no next. The callers are
    /// those that began earlier.
    pub(super) fn move_in_stack(&mut self, direction: Direction, count: u64) -> Result<Reply> {
        let selected = self.frame_index();
        let (mut way, edge): (Vec<_>, _) = match direction {
            Direction::Backward => ((selected + 1..self.frames().len()).collect(), "outermost"),
            Direction::Forward => ((0..selected).rev().collect(), "innermost"),
        };
        let is_user = |&index: &usize| self.frames()[index].place.is_user;
        if way.iter().any(is_user) {
            way.retain(is_user);
        }
        match way.iter().take(count as usize).next_back() {
            Some(&index) => self.select_frame(index)?,
            None if count > 0 => refuse!("this is the {edge} frame"),
            None => {}
        }
        self.arrived(None)
    }
}
