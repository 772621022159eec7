//! What an assignment does to a value, without the bytes that were no value of its own.

use reprise_abi::Moment;
use reprise_symbols::Unavailable;

use super::assignment::Assignment;
use super::author::Means;
use super::target::Target;
use super::variable::Content;
use crate::process::{Filter, Process};
use crate::{Direction, Result, lines};

/// A write that changes a watched value. At its moment it has yet to happen.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change {
    /// The value before, as `{:?}` shows it.
    pub old: String,
    /// The value after.
    pub new: String,
}

impl Target {
    /// The values on both sides of an assignment. It leaves the replay anywhere.
    pub fn change(&self, process: &mut Process, assignment: &Assignment) -> Result<Change> {
        self.add_caveat_if_optimised(process);
        let old = self.old_value(process, assignment)?;
        Ok(Change {
            old: old.unwrap_or_else(|| format!("<{}>", Unavailable::Uninitialized)),
            new: assignment.text.clone(),
        })
    }

    fn old_value(&self, process: &mut Process, assignment: &Assignment) -> Result<Option<String>> {
        let (write, author) = (assignment.write, &assignment.author);
        process.seek(write.moment)?;
        let content = |process: &Process| match self.variable {
            None if author.initialises => Content::Nothing,
            _ => self.content(process, write.thread),
        };
        // It had a value when it was asked about, so only a write before that can be its first.
        let may_be_first = self.variable.is_none() && write.moment < self.asked_at;
        if content(process) == Content::Nothing || may_be_first && self.is_unused(process)? {
            return Ok(None);
        }
        process.seek(write.moment)?;
        if content(process) == Content::Gone || self.points_out(process) {
            let (bytes, start) = (
                self.bytes(process),
                self.start_of_statement(process, assignment)?,
            );
            process.seek(start)?;
            if self.bytes(process) != bytes {
                // It has been written since, by this line or by another thread.
                process.seek(write.moment)?;
                let earlier = process.last_write(self.range())?;
                let earlier = earlier.map(|it| self.assignment(process, it)).transpose()?;
                return Ok(earlier.flatten().map(|it| it.text));
            }
        }
        Ok((content(process) == Content::Value).then(|| self.text(process)))
    }

    /// Before a store the old value is dropped, and a library may free or shift what it points to.
    fn start_of_statement(&self, process: &mut Process, assignment: &Assignment) -> Result<Moment> {
        let (write, author) = (assignment.write, &assignment.author);
        if author.means == Means::Call
            && let Some(call) = self.open_call(process, author.initialises)
        {
            return self.start_of(process, &call);
        }
        let frames = process.frames(write.thread).unwrap_or_default();
        let own = frames.iter().find(|it| self.is_own_code(&it.place));
        let Some((frame, cfa)) = own.and_then(|it| Some((it, it.cfa?))) else {
            return Ok(write.moment);
        };
        let points = (process.lines).of_function(frame.lookup_pc, lines::Whose::Crates);
        if !lines::at(&points, write.moment.pc).is_empty() {
            return Ok(write.moment);
        }
        let probes = points.iter().map(|it| lines::probe(it.address, it.cfa));
        let filter = Filter {
            frame_floor: cfa,
            watches: vec![self.range()],
            ..Filter::new(lines::fixed(probes)).on(write.thread)
        };
        let start = process.search(Direction::Backward, &filter, |pass| Some(pass.moment))?;
        Ok(start.unwrap_or(write.moment))
    }

    /// Whether nothing has been written here since the frame began or the block was last freed. It
    /// leaves the replay anywhere.
    fn is_unused(&self, process: &mut Process) -> Result<bool> {
        let (range, now) = (self.range(), process.replay.moment());
        // Zeros may be those that `calloc` has promised.
        let is_zero = self.bytes(process).iter().flatten().all(|&it| it == 0);
        if self.owner.is_none() && (is_zero || process.program().module_at(range.start).is_some()) {
            return Ok(false);
        }
        let earlier = process.last_write(range)?;
        Ok(match (earlier, &self.owner) {
            (None, owner) => owner.is_some(),
            (Some(_), Some(_)) => !self.is_alive(process),
            (Some(_), None) => {
                self.author(process).is_foreign || process.is_freed_by(range.start, now)?
            }
        })
    }
}
