//! Our model of a program's mappings. Recording and replay build it from the same effects.

use std::collections::BTreeMap;
use std::ops::Range;

use reprise_abi::{Address, AddressRange, Protection};
use reprise_trace::{Backing, Effect, FileId};

/// Pages that are mapped alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Where they lie.
    pub range: AddressRange,
    /// What the program may do with them.
    pub protection: Protection,
    /// What they show.
    pub backing: Backing,
    /// The [partial file](Effect::Partial) that holds as much of that as the program has reached.
    pub partial: Option<FileId>,
    /// The number of the change that last touched them.
    version: u64,
}

impl Region {
    /// Whether the bytes never change without the machine being told.
    pub fn is_fixed(&self) -> bool {
        !self.protection.writable()
            && self.partial.is_none()
            && matches!(self.backing, Backing::Anonymous | Backing::File(..))
    }

    /// Whether a store to it shows in other mappings.
    pub fn is_shared(&self) -> bool {
        matches!(self.backing, Backing::Shared(..))
    }

    /// Whether it is a private mapping of a stored file.
    pub fn is_private_file(&self) -> bool {
        matches!(self.backing, Backing::File(..))
    }

    /// The offsets that it shows of its file or object.
    pub fn offsets(&self) -> Range<u64> {
        let first = match self.backing {
            Backing::File(_, at) | Backing::Shared(_, at) | Backing::CopyOnWrite(_, at) => at,
            Backing::Anonymous => 0,
        };
        first..first.saturating_add(self.range.len())
    }

    /// Its pages that show any of these offsets.
    pub fn showing(self, offsets: Range<u64>) -> Option<Self> {
        let first = self.offsets().start;
        let [from, to] = [offsets.start, offsets.end]
            .map(|offset| self.range.start + offset.saturating_sub(first).min(self.range.len()));
        self.part((from < to).then(|| AddressRange::new(from, to).pages())?)
    }

    /// What it has within `range`.
    pub fn part(self, range: AddressRange) -> Option<Self> {
        let range = self.range.intersect(range)?;
        Some(Self {
            backing: self.backing.advanced(range.start - self.range.start),
            range,
            ..self
        })
    }
}

/// All that the program has mapped.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// By their ends, so that the one around an address is the first after it.
    regions: BTreeMap<Address, Region>,
    changes: u64,
}

impl AddressSpace {
    /// All the regions, in order.
    pub fn regions(&self) -> impl DoubleEndedIterator<Item = &Region> {
        self.regions.values()
    }

    /// The region that holds `address`.
    pub fn at(&self, address: Address) -> Option<&Region> {
        let (_, region) = self.regions.range(address + 1..).next()?;
        region.range.contains(address).then_some(region)
    }

    /// The regions that end at or below `address`, from the nearest.
    pub fn below(&self, address: Address) -> impl Iterator<Item = &Region> {
        self.regions.range(..=address).rev().map(|(_, it)| it)
    }

    /// The mapped parts of `range`, in order.
    pub fn within(&self, range: AddressRange) -> impl Iterator<Item = Region> {
        let from = self.regions.range(range.start + 1..);
        from.map_while(move |(_, region)| region.part(range))
    }

    /// Whether all of `range` is mapped, with rights that pass the test.
    pub fn allows(&self, range: AddressRange, test: fn(Protection) -> bool) -> bool {
        let allowed = self.within(range).filter(|region| test(region.protection));
        allowed.map(|region| region.range.len()).sum::<u64>() == range.len()
    }

    /// Follows an effect, and gives the ranges that it changed.
    pub(crate) fn apply(&mut self, effect: &Effect) -> [Option<AddressRange>; 2] {
        match *effect {
            Effect::Map(range, protection, backing) => {
                self.take(range);
                self.put(Region {
                    range,
                    protection,
                    backing,
                    partial: None,
                    version: 0,
                });
                [Some(range), None]
            }
            Effect::Unmap(range) => {
                self.take(range);
                [Some(range), None]
            }
            Effect::Protect(range, protection) => {
                self.change(range, |region| region.protection = protection)
            }
            Effect::Partial(range, file) => self.change(range, |it| it.partial = Some(file)),
            Effect::Discard(range) if self.within(range).any(|region| region.is_fixed()) => {
                self.change(range, |_| {})
            }
            Effect::Remap(from, to) => {
                // The kernel moves only what is mapped alike throughout.
                let first = self.within(AddressRange::sized(from.start, 1)).next();
                self.take(from);
                self.take(to);
                if let Some(first) = first {
                    self.put(Region { range: to, ..first });
                }
                [Some(from), Some(to)]
            }
            _ => [None, None],
        }
    }

    /// Counts a write as a change of the fixed regions that it reaches, and says if there are any.
    pub(crate) fn touch(&mut self, range: AddressRange) -> bool {
        let before = self.changes;
        let from = self.regions.range_mut(range.start + 1..).map(|(_, it)| it);
        for region in from.take_while(|it| it.range.start < range.end) {
            if region.is_fixed() {
                self.changes += 1;
                region.version = self.changes;
            }
        }
        self.changes > before
    }

    /// The ranges of this space that another, from another time of the same run, does not share.
    pub(crate) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = AddressRange> {
        self.regions().filter_map(|region| {
            let parts = other.within(region.range);
            let same = parts.filter(|it| it.version == region.version);
            let shared: u64 = same.map(|same| same.range.len()).sum();
            (shared != region.range.len()).then_some(region.range)
        })
    }

    fn change(
        &mut self,
        range: AddressRange,
        change: impl Fn(&mut Region),
    ) -> [Option<AddressRange>; 2] {
        for mut region in self.take(range) {
            change(&mut region);
            self.put(region);
        }
        [Some(range), None]
    }

    fn take(&mut self, range: AddressRange) -> Vec<Region> {
        let taken: Vec<_> = self.within(range).collect();
        for part in &taken {
            let Some(&whole) = self.at(part.range.start) else {
                continue;
            };
            self.regions.remove(&whole.range.end);
            let before = whole.part(AddressRange::new(whole.range.start, range.start));
            let after = whole.part(AddressRange::new(range.end, whole.range.end));
            for rest in before.into_iter().chain(after) {
                self.regions.insert(rest.range.end, rest);
            }
        }
        taken
    }

    fn put(&mut self, mut region: Region) {
        if region.range.is_empty() {
            return;
        }
        // Heaps grow a few pages at a time. No translation relies on their versions.
        let is_heap = |it: &Region| {
            it.protection == Protection::READ_WRITE && it.backing == Backing::Anonymous
        };
        if let Some(&before) = self.regions.get(&region.range.start)
            && is_heap(&region)
            && is_heap(&before)
        {
            self.regions.remove(&region.range.start);
            region.range.start = before.range.start;
        }
        self.changes += 1;
        region.version = self.changes;
        self.regions.insert(region.range.end, region);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pages(first: u64, end: u64) -> AddressRange {
        AddressRange::new(Address(first << 12), Address(end << 12))
    }

    fn map(space: &mut AddressSpace, range: AddressRange) {
        space.apply(&Effect::Map(
            range,
            Protection::READ_WRITE,
            Backing::Anonymous,
        ));
    }

    fn ranges(space: &AddressSpace) -> Vec<AddressRange> {
        space.regions().map(|region| region.range).collect()
    }

    #[test]
    fn unmapping_the_middle_leaves_both_ends() {
        let mut space = AddressSpace::default();
        map(&mut space, pages(1, 9));
        space.apply(&Effect::Unmap(pages(3, 5)));
        assert_eq!(ranges(&space), [pages(1, 3), pages(5, 9)]);
        assert!(space.at(pages(3, 5).start).is_none());
        assert!(space.allows(pages(5, 9), Protection::writable));
        assert!(!space.allows(pages(2, 6), Protection::writable));
    }

    #[test]
    fn a_growing_heap_stays_one_region() {
        let mut space = AddressSpace::default();
        map(&mut space, pages(1, 2));
        map(&mut space, pages(2, 4));
        assert_eq!(ranges(&space), [pages(1, 4)]);
    }

    #[test]
    fn a_range_that_is_mapped_anew_differs_from_its_earlier_self() {
        let mut earlier = AddressSpace::default();
        map(&mut earlier, pages(1, 2));
        map(&mut earlier, pages(5, 6));
        let mut later = earlier.clone();
        map(&mut later, pages(5, 6));
        assert_eq!(Vec::from_iter(later.differences(&earlier)), [pages(5, 6)]);
    }
}
