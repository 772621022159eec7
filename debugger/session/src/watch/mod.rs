//! Watching memory: when a value changes, who wrote it last, and all that it has held.

mod history;
mod moves;
mod origin;
mod watcher;

use std::ops::RangeInclusive;

use reprise_abi::{Address, AddressRange, Moment, ThreadId};
use reprise_debuginfo::{Frame, Located, ScopeId, Style};

pub use self::history::{Held, Tenure};
pub use self::origin::{Origin, Writer};
use self::watcher::Alarm;
pub(crate) use self::watcher::Watcher;
use crate::process::Process;
use crate::stack::name;
use crate::{Direction, Result, Session};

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
    place: Located,
    home: Option<Home>,
}

/// The frame that a value on the stack lies in. Outside its life, the memory is another's.
#[derive(Clone, Debug)]
struct Home {
    thread: ThreadId,
    cfa: Address,
    function: ScopeId,
    /// Moments that the frame does not outlive.
    life: RangeInclusive<Moment>,
}

impl Session {
    /// Finds the memory of an expression. For a value on the stack, that moves the replay.
    ///
    /// The user's outermost frame tends to last the whole run. Its ends are only searched for if
    /// the caller `is_patient`.
    pub(crate) fn target(&mut self, expression: &str, is_patient: bool) -> Result<Target> {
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
            || is_patient && !is_main && index + 1 < thread.frames.len()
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

impl Target {
    pub fn range(&self) -> AddressRange {
        self.place.range()
    }

    /// For a value on the stack, moments that its frame does not outlive.
    fn life(&self) -> Option<(Moment, Moment)> {
        Some(self.home.as_ref()?.life.clone().into_inner())
    }

    fn is_alive(&self, process: &Process) -> bool {
        self.home.as_ref().is_none_or(|home| {
            let is_home = |it: &Frame| it.cfa == Some(home.cfa) && it.scope == home.function;
            home.life.contains(&process.replay.moment())
                && (process.frames(home.thread)).is_some_and(|frames| frames.iter().any(is_home))
        })
    }

    /// Its bytes, and what they mean.
    fn read(&self, process: &Process) -> (Option<Vec<u8>>, String) {
        let (memory, range) = (process.replay.memory(), self.range());
        let bytes = memory.read_vec(range.start, range.len()).ok();
        (bytes, self.place.print(memory, Style::BRIEF))
    }

    /// Lets the write that the process stands at happen, and says what it has changed.
    pub fn undergo(&self, process: &mut Process) -> Result<Option<Change>> {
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
