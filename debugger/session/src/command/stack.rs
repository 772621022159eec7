//! The commands that look at the selected thread's frames.

use reprise_symbols::Frame;
use serde::Serialize;

use super::Reply;
use crate::error::refuse;
use crate::{Direction, Result, Session};

/// How much of a stack is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// What a person needs: the other frames may be folded.
    Usual,
    /// So many of the innermost frames.
    Innermost(usize),
}

/// A stack.
#[derive(Debug, Serialize)]
pub struct Backtrace {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// What was asked for.
    #[serde(skip)]
    pub extent: Extent,
}

impl Session {
    pub(super) fn backtrace(&self, extent: Extent) -> Backtrace {
        let most = match extent {
            Extent::Usual => usize::MAX,
            Extent::Innermost(count) => count,
        };
        let frames = self.frames().iter().take(most).cloned().collect();
        Backtrace { frames, extent }
    }

    /// Goes from one of the user's frames to the next, or by any if there is no next. The callers are
    /// those that began earlier.
    pub(super) fn climb(&mut self, direction: Direction, count: u64) -> Result<Reply> {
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
        Ok(self.arrived(None))
    }
}
