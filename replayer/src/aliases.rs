//! The other addresses at which a store reaches watched memory: two mappings can show one object.

use reprise_abi::{Address, AddressRange, Ticks};
use reprise_machine::{AddressSpace, Region};
use reprise_trace::SharedId;

/// A store to `range` shows at `shown_at`, which is watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Alias {
    pub range: AddressRange,
    shown_at: Address,
}

impl Alias {
    /// What a store writes, by the watched addresses.
    pub fn translate(self, store: AddressRange) -> Option<AddressRange> {
        let start = self.shown_at + (store.start - self.range.start);
        (self.range.overlaps(store)).then(|| AddressRange::sized(start, store.len()))
    }
}

/// Where a region shows `len` bytes of an object from `offset` on, if it shows any.
pub fn view(region: &Region, id: SharedId, offset: u64, len: u64) -> Option<AddressRange> {
    let (_, first) = region.backing.object().filter(|&(shown, _)| shown == id)?;
    let start = region.range.start + offset.saturating_sub(first).min(region.range.len());
    let len = len.saturating_sub(first.saturating_sub(offset));
    AddressRange::sized(start, len).intersect(region.range)
}

/// The aliases that some ranges have.
pub fn find(space: &AddressSpace, ranges: &[AddressRange]) -> Vec<Alias> {
    let mut aliases = Vec::new();
    for part in ranges.iter().flat_map(|&range| space.within(range)) {
        let Some((id, offset)) = part.backing.object() else {
            continue;
        };
        let others = space.regions().filter(|it| !it.range.overlaps(part.range));
        for other in others.filter(|it| it.is_shared() && it.protection.writable()) {
            if let Some(range) = view(other, id, offset, part.range.len())
                && let Some((_, first)) = other.backing.object()
            {
                let shown_at = part.range.start + first.saturating_sub(offset);
                aliases.push(Alias { range, shown_at });
            }
        }
    }
    aliases
}

/// What is watched, and which aliases that has had during the last run.
#[derive(Default)]
pub struct Watches {
    pub ranges: Vec<AddressRange>,
    /// Each list holds from these ticks on.
    history: Vec<(Ticks, Vec<Alias>)>,
}

impl Watches {
    pub fn aliases_at(&self, ticks: Ticks) -> &[Alias] {
        let found = self.history.iter().rfind(|&&(since, _)| since <= ticks);
        found.map_or(&[], |(_, aliases)| aliases)
    }

    /// Sets the aliases from now on, and says whether they are other than before.
    pub fn update(&mut self, now: Ticks, aliases: Vec<Alias>) -> bool {
        let is_new = self.aliases_at(Ticks(u64::MAX)) != aliases;
        if is_new {
            self.history.push((now, aliases));
        }
        is_new
    }

    /// Keeps only the present aliases, for a run that starts at any time.
    pub fn forget_history(&mut self) {
        self.history = Vec::from_iter(self.history.pop().map(|(_, it)| (Ticks(0), it)));
    }
}
