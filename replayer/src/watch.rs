//! Watching memory: the program's own stores, and what events write.

use reprise_abi::{AddressRange, Memory, Ticks};
use reprise_trace::{Effect, Event};

use crate::hits::Write;
use crate::{Hit, Region, Replay, Result, aliases};

impl Replay {
    /// Replaces the watches. A write to one counts toward a run's batch, whatever its thread or
    /// frame; only a [quiet](crate::Run::quietly) run records none.
    pub fn set_watches(&mut self, ranges: Vec<AddressRange>) {
        let aliases = aliases::find(self.machine.space(), &ranges);
        self.watches.ranges = ranges;
        self.watches.update(self.state.ticks, aliases);
        self.install_watches();
    }

    /// Keeps the watches whole after the mappings have changed.
    pub(crate) fn follow_aliases(&mut self) {
        let aliases = aliases::find(self.machine.space(), &self.watches.ranges);
        if self.watches.update(self.state.ticks, aliases) {
            self.install_watches();
        }
    }

    fn install_watches(&mut self) {
        let aliases = self.watches.aliases_at(Ticks(u64::MAX)).iter();
        let mut ranges = self.watches.ranges.clone();
        ranges.extend(aliases.map(|alias| alias.range));
        let space = self.machine.space();
        let threads = self.threads().into_iter();
        let stacks = Vec::from_iter(threads.filter_map(|it| space.at(it.registers.sp())));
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
        self.writes_with_hits().map(|(write, _)| write)
    }

    /// The writes of the last run, each with its record if an instruction makes it.
    pub fn writes_with_hits(&self) -> impl Iterator<Item = (Write, Option<Hit<'_>>)> {
        let stores = (self.records()).filter_map(|(hit, _)| Some((hit, hit.record.store()?)));
        let stores = stores.flat_map(|(hit, store)| {
            let aliases = self.watches.aliases_at(hit.moment.ticks).iter();
            let own = Some(store).filter(|&range| self.is_watched(range));
            let translated = aliases.filter_map(move |it| it.translate(store));
            own.into_iter().chain(translated).map(move |range| {
                let write = Write {
                    moment: hit.moment,
                    thread: hit.thread,
                    range,
                    is_from_outside: false,
                    is_from_process: false,
                };
                (write, Some(hit))
            })
        });
        stores.chain(self.outside_write.map(|write| (write, None)))
    }

    /// Begins to guard a few words, if it can. Unlike a watch, that does not slow the program, but
    /// it only tells whether they were left alone. Going backward spoils it.
    pub fn guard(&mut self, ranges: &[AddressRange]) -> bool {
        // The processor watches addresses, and shared memory may come to have others.
        let mut regions = (ranges.iter()).flat_map(|&it| self.machine.space().within(it));
        let is_laid =
            regions.all(|it| it.backing.object().is_none()) && self.stub.set_hardware_watch(ranges);
        self.guarded = if is_laid { ranges.into() } else { Vec::new() };
        is_laid
    }

    /// Ends a [guard](Self::guard), and says whether its memory has surely not been written.
    pub fn end_guard(&mut self) -> Result<bool> {
        self.guarded.clear();
        Ok(self.stub.clear_hardware_watch()?)
    }

    /// The processor does not see what we write for an event.
    pub(crate) fn check_guard(&mut self, event: &Event) -> Result<()> {
        let is_guarded = |range: &AddressRange| self.guarded.iter().any(|it| it.overlaps(*range));
        if !self.guarded.is_empty() && self.written_by(event, is_guarded).is_some() {
            self.stub.clear_hardware_watch()?;
        }
        Ok(())
    }

    /// The first watched range that an event writes.
    pub(crate) fn watched_by(&self, event: &Event) -> Option<AddressRange> {
        self.written_by(event, |range| self.is_watched(*range))
    }

    /// Whether any of `range` is watched, and not merely an alias of what is.
    fn is_watched(&self, range: AddressRange) -> bool {
        self.machine.is_watched(range) && self.watches.ranges.iter().any(|it| it.overlaps(range))
    }

    fn written_by(
        &self,
        event: &Event,
        is_watched: impl Fn(&AddressRange) -> bool + Copy,
    ) -> Option<AddressRange> {
        let space = self.machine.space();
        event.effects.iter().find_map(|effect| match *effect {
            Effect::Write(address, ref bytes) => {
                let range = AddressRange::sized(address, bytes.len() as u64);
                let aliases = self.watches.aliases_at(Ticks(u64::MAX)).iter();
                let translated = aliases.filter_map(|alias| alias.translate(range));
                [range].into_iter().chain(translated).find(is_watched)
            }
            Effect::Map(range, ..) | Effect::Remap(_, range) | Effect::Discard(range) => {
                let kept = match *effect {
                    Effect::Remap(from, to) if from.start == to.start => from.len(),
                    _ => 0,
                };
                Some(AddressRange::new(range.start + kept, range.end)).filter(is_watched)
            }
            Effect::WriteShared(id, offset, ref bytes) => space.regions().find_map(|region| {
                let view =
                    aliases::view(region, id, offset, bytes.len() as u64).filter(is_watched)?;
                let changed = self.changed_in_view(region, view, offset, bytes);
                changed.into_iter().find(is_watched)
            }),
            _ => None,
        })
    }

    /// What changes in `range` of a region, if its object gets `bytes` at `offset`. The recorder logs
    /// whole blocks of shared memory, in which most bytes may not have been written at all.
    pub(crate) fn changed_in_view(
        &self,
        region: &Region,
        range: AddressRange,
        offset: u64,
        bytes: &[u8],
    ) -> Vec<AddressRange> {
        let first = region.backing.object().map_or(0, |(_, first)| first);
        let new = &bytes[first.saturating_sub(offset) as usize..][..range.len() as usize];
        let Ok(old) = self.machine.read_vec(range.start, range.len()) else {
            return vec![range];
        };
        let mut parts: Vec<AddressRange> = Vec::new();
        for index in (0..new.len()).filter(|&index| old[index] != new[index]) {
            AddressRange::sized(range.start + index as u64, 1).append_to(&mut parts);
        }
        parts
    }
}
