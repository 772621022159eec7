//! Watching memory: the program's own stores, and what events write.

use reprise_abi::{AddressRange, Moment, ThreadId};
use reprise_trace::{Backing, Effect, Event};

use crate::{Hit, Replay, Result};

/// A write to watched memory, which may leave it as it was. At its moment it has yet to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    /// When.
    pub moment: Moment,
    /// The thread that runs then.
    pub thread: ThreadId,
    /// All that is written, watched or not.
    pub range: AddressRange,
    /// Whether the kernel or another process makes it, and not an instruction.
    pub is_from_outside: bool,
}

impl Replay {
    /// Replaces the watches. A write to one counts toward a run's batch, whatever its thread or
    /// frame; only a [quiet](crate::Run::quietly) run notes none.
    pub fn set_watches(&mut self, ranges: Vec<AddressRange>) {
        let space = self.machine.space();
        let stacks: Vec<_> = self
            .threads()
            .iter()
            .filter_map(|thread| space.at(thread.registers.sp()))
            .collect();
        // Memory that is not mapped now may be a stack at another time.
        let is_off_stack = |range: &AddressRange| {
            space.allows(*range, |_| true)
                && !stacks.iter().any(|stack| stack.range.overlaps(*range))
        };
        let on_stack = !ranges.iter().all(is_off_stack);
        self.feed.clear();
        self.machine.set_watches(ranges, on_stack);
    }

    /// The writes to watched memory in the last [`run`](Self::run), in order.
    pub fn writes(&self) -> impl Iterator<Item = Write> {
        self.noted_writes().map(|(write, _)| write)
    }

    /// Likewise, each with its note if an instruction makes it.
    pub fn noted_writes(&self) -> impl Iterator<Item = (Write, Option<Hit<'_>>)> {
        let stores = self.noted().filter_map(|(hit, _)| {
            let write = Write {
                moment: hit.moment,
                thread: hit.thread,
                range: (hit.note.store()).filter(|&range| self.machine.is_watched(range))?,
                is_from_outside: false,
            };
            Some((write, Some(hit)))
        });
        stores.chain(self.outside_write.map(|write| (write, None)))
    }

    /// Begins to guard a few words, if it can. Unlike a watch, that does not slow the program, but
    /// it only tells whether they were left alone. Going backward spoils it.
    pub fn guard(&mut self, ranges: &[AddressRange]) -> bool {
        let is_laid = self.stub.lay_tripwire(ranges);
        self.guarded = if is_laid { ranges.into() } else { Vec::new() };
        is_laid
    }

    /// Ends a [guard](Self::guard), and says whether its memory has surely not been written.
    pub fn end_guard(&mut self) -> Result<bool> {
        self.guarded.clear();
        Ok(self.stub.lift_tripwire()?)
    }

    /// The processor does not see what we write for an event.
    pub(crate) fn check_guard(&mut self, event: &Event) -> Result<()> {
        let is_guarded = |range: &AddressRange| self.guarded.iter().any(|it| it.overlaps(*range));
        if !self.guarded.is_empty() && self.written_by(event, is_guarded).is_some() {
            self.stub.lift_tripwire()?;
        }
        Ok(())
    }

    /// The first watched range that an event writes.
    pub(crate) fn watched_by(&self, event: &Event) -> Option<AddressRange> {
        self.written_by(event, |range| self.machine.is_watched(*range))
    }

    fn written_by(
        &self,
        event: &Event,
        is_watched: impl Fn(&AddressRange) -> bool + Copy,
    ) -> Option<AddressRange> {
        event.effects.iter().find_map(|effect| match *effect {
            Effect::Write(address, ref bytes) => {
                Some(AddressRange::sized(address, bytes.len() as u64)).filter(is_watched)
            }
            Effect::Map(range, ..) | Effect::Remap(_, range) | Effect::Discard(range) => {
                let kept = match *effect {
                    Effect::Remap(from, to) if from.start == to.start => from.len(),
                    _ => 0,
                };
                Some(AddressRange::new(range.start + kept, range.end)).filter(is_watched)
            }
            Effect::WriteShared(id, offset, ref bytes) => {
                let mut views =
                    self.machine
                        .space()
                        .regions()
                        .filter_map(|region| match region.backing {
                            Backing::Shared(shown, first) if shown == id => AddressRange::sized(
                                region.range.start + offset - first,
                                bytes.len() as u64,
                            )
                            .intersect(region.range),
                            _ => None,
                        });
                views.find(is_watched)
            }
            _ => None,
        })
    }
}
