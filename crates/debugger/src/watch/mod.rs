//! Watching memory: when a value changes, who wrote it last, and all that it has held.

mod history;
mod moves;
mod origin;

use std::ops::RangeInclusive;

use reprise_abi::{Address, AddressRange, Moment, ThreadId};
use reprise_debuginfo::{Frame, Located, Place, ScopeId, Style};
use reprise_replayer::Write;

pub use self::history::{Held, Tenure};
pub use self::origin::{Origin, Writer};
use crate::print::{Sighting, Sweep};
use crate::process::{Filter, Process};
use crate::{Direction, Result, Session};

/// The bytes below the stack pointer that a leaf function may use.
pub(crate) const RED_ZONE: u64 = 128;

/// A write that changes a watched value. At its moment it has yet to happen.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub(crate) fn target(&mut self, expression: &str) -> Result<Target> {
        let place = self.locate(expression)?;
        let address = place.range().start;
        let is_above = |frame: &Frame| !frame.is_inlined && frame.cfa > Some(address);
        let owner = self.threads().into_iter().find_map(|thread| {
            let index = thread.frames.iter().position(is_above)?;
            (address >= thread.registers.sp() - RED_ZONE).then_some((thread, index))
        });
        let Some((thread, index)) = owner else {
            return Ok(Target { place, home: None });
        };

        // Searching for the ends of `main` takes the whole run, and little lies beyond them.
        let mut life = [self.first_moment(), self.last_moment()];
        if thread.frames[index + 1..].iter().any(|it| it.place.is_user) {
            for (end, direction) in life
                .iter_mut()
                .zip([Direction::Backward, Direction::Forward])
            {
                *end = self
                    .end_of_frame(thread.id, index, direction)?
                    .unwrap_or(*end);
            }
        }
        let frame = &thread.frames[index];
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

    fn is_alive(&self, process: &Process) -> bool {
        self.home.as_ref().is_none_or(|home| {
            let is_home = |it: &Frame| it.cfa == Some(home.cfa) && it.scope == home.function;
            home.life.contains(&process.replay.moment())
                && (process.frames(home.thread)).is_some_and(|frames| frames.iter().any(is_home))
        })
    }

    fn read(&self, process: &Process) -> Reading {
        let (memory, range) = (process.replay.memory(), self.range());
        let bytes = memory.read_vec(range.start, range.len()).ok();
        (bytes, self.place.print(memory, Style::BRIEF))
    }
}

/// A target's bytes, and what they mean.
type Reading = (Option<Vec<u8>>, String);

/// A write that has changed a target.
pub(crate) struct Alarm {
    /// The number that its target was given.
    pub owner: usize,
    pub write: Write,
    /// The stack, up to the user's code.
    pub places: Vec<Place>,
    pub change: Change,
}

/// Follows some targets through a run that stops at every write.
///
/// A write is noted before it happens. Whether it changes anything shows at the next stop, so
/// that must come soon, and no later than the next write.
#[derive(Default)]
pub(crate) struct Watcher {
    targets: Vec<(usize, Target)>,
    /// The write that is about to happen.
    write: Option<(Write, Vec<Place>)>,
    /// Each target that it touches, with its bytes and its value.
    before: Vec<(usize, Reading)>,
}

impl Watcher {
    pub fn new(targets: Vec<(usize, Target)>) -> Self {
        Self {
            targets,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// Whether there is more to be seen up to `until`, or else up to the end.
    pub fn has_more(&self, process: &Process, until: Option<Moment>) -> bool {
        let (now, last) = (process.replay.moment(), process.replay.last_moment());
        now < last && (self.write.is_some() || until.is_none_or(|until| now < until))
    }

    /// Runs some of the way, past the print points of `sweep` too. The alarms are the earlier.
    pub fn advance(
        &mut self,
        process: &mut Process,
        sweep: &mut Sweep,
        until: Option<Moment>,
    ) -> Result<(Vec<Alarm>, Vec<Sighting>)> {
        let until = until.unwrap_or(process.replay.last_moment());
        if self.is_empty() {
            return Ok((Vec::new(), sweep.advance(process, until)?));
        }
        let (watches, turn) = self.schedule(process.replay.moment());
        let bound = match self.write {
            Some(_) => process.after(1),
            None => turn.unwrap_or(until).min(until),
        };
        process.run(
            &Filter {
                watches,
                ..sweep.filter.clone()
            },
            Some(bound),
            1,
        )?;
        Ok((self.observe(process, until), sweep.collect(process)?))
    }

    /// Forgets a write that was about to happen, when the replay is taken elsewhere.
    pub fn reset(&mut self) {
        self.write = None;
    }

    /// The memory to watch from `now` on, and the next moment at which that changes.
    fn schedule(&self, now: Moment) -> (Vec<AddressRange>, Option<Moment>) {
        let (mut ranges, mut turns) = (Vec::new(), Vec::new());
        for (_, target) in &self.targets {
            match target
                .home
                .as_ref()
                .map(|home| (*home.life.start(), *home.life.end()))
            {
                Some((birth, _)) if now < birth => turns.push(birth),
                Some((_, death)) if now >= death => {}
                life => {
                    ranges.push(target.range());
                    turns.extend(life.map(|(_, death)| death));
                }
            }
        }
        (ranges, turns.into_iter().min())
    }

    /// Looks at a process that has just stopped. Writes after `until` are of no interest.
    fn observe(&mut self, process: &Process, until: Moment) -> Vec<Alarm> {
        let mut alarms = Vec::new();
        let before = std::mem::take(&mut self.before);
        if let Some((write, places)) = self.write.take() {
            for (index, (old_bytes, old)) in before {
                let (owner, target) = &self.targets[index];
                let (bytes, new) = target.read(process);
                if bytes != old_bytes {
                    let change = Change { old, new };
                    alarms.push(Alarm {
                        owner: *owner,
                        write,
                        places: places.clone(),
                        change,
                    });
                }
            }
        }
        if let Some(write) = process
            .replay
            .writes()
            .last()
            .filter(|it| it.moment <= until)
        {
            for (index, (_, target)) in self.targets.iter().enumerate() {
                if target.range().overlaps(write.range) && target.is_alive(process) {
                    self.before.push((index, target.read(process)));
                    self.write = Some((write, process.places()));
                }
            }
        }
        alarms
    }
}
