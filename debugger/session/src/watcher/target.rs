//! The memory that a watch is on, and how long it holds the same variable.

use std::ops::RangeInclusive;

use reprise_abi::{Address, AddressRange, Moment, ThreadId};
use reprise_expr::Located;
use reprise_replayer::Write;
use reprise_symbols::{Frame, ScopeId};
use reprise_values::Style;

use crate::Result;
use crate::process::Process;

/// A write that changes a watched value. At its moment it has yet to happen.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change {
    /// The value before, as `{:?}` shows it.
    pub old: String,
    /// The value after.
    pub new: String,
}

/// The memory that an expression named, when it was asked about.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub place: Located,
    pub owner: Option<OwningFrame>,
}

/// The frame that a value on the stack lies in. Outside its life, the memory is another's.
#[derive(Clone, Debug)]
pub(crate) struct OwningFrame {
    pub thread: ThreadId,
    pub cfa: Address,
    pub function: ScopeId,
    /// Moments that the frame does not outlive.
    pub life: RangeInclusive<Moment>,
}

impl Target {
    pub fn range(&self) -> AddressRange {
        self.place.range()
    }

    /// For a value on the stack, moments that its frame does not outlive.
    pub fn life(&self) -> Option<(Moment, Moment)> {
        Some(self.owner.as_ref()?.life.clone().into_inner())
    }

    pub fn is_alive(&self, process: &Process) -> bool {
        self.owner.as_ref().is_none_or(|owner| {
            let is_owner = |it: &Frame| it.cfa == Some(owner.cfa) && it.scope == owner.function;
            owner.life.contains(&process.replay.moment())
                && (process.frames(owner.thread)).is_some_and(|frames| frames.iter().any(is_owner))
        })
    }

    /// Its bytes, and what they mean.
    pub fn read(&self, process: &Process) -> (Option<Vec<u8>>, String) {
        let (memory, range) = (process.replay.memory(), self.range());
        let bytes = memory.read_vec(range.start, range.len()).ok();
        (bytes, self.place.print(memory, Style::BRIEF))
    }

    /// What the assignment that this write is a part of changes. Only its first write that changes
    /// anything has an answer, so that no half-written value is shown.
    pub fn change_by(&self, process: &mut Process, write: Write) -> Result<Option<Change>> {
        process.seek(write.moment)?;
        if !self.is_alive(process) {
            return Ok(None);
        }
        let writes = process.assignment(write, self.range())?;
        let mut whole: Option<Change> = None;
        for next in writes {
            process.seek(next.moment)?;
            match (self.apply_write(process)?, &mut whole) {
                (Some(_), None) if next.moment != write.moment => return Ok(None),
                (Some(change), Some(whole)) => whole.new = change.new,
                (change, None) => whole = change,
                (None, Some(_)) => {}
            }
        }
        Ok(whole)
    }

    /// Lets the write that the process stands at happen, and says what it has changed.
    pub fn apply_write(&self, process: &mut Process) -> Result<Option<Change>> {
        if !self.is_alive(process) {
            return Ok(None);
        }
        let (old_bytes, old) = self.read(process);
        // What the value points to may not last, so it is read soon, and before the next write.
        process.run_to_write(self.range())?;
        let (bytes, new) = self.read(process);
        Ok((bytes != old_bytes).then_some(Change { old, new }))
    }
}
