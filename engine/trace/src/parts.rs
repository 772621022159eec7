//! Which parts of a large mapped file a trace holds.

use std::collections::BTreeMap;
use std::ops::Range;

/// The stored parts of a [partial](crate::FileKind::Partial) file. Each holds what the file did when
/// it was mapped.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// By its end, the start of each and the index of its piece.
    by_end: BTreeMap<u64, (u64, usize)>,
    bytes: u64,
}

impl Parts {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.by_end.len()
    }

    /// How many bytes they hold.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds the next piece, unless that is empty or overlaps another.
    pub(crate) fn add(&mut self, offsets: Range<u64>) -> Option<()> {
        let is_new = !offsets.is_empty() && self.within(offsets.clone()).next().is_none();
        is_new.then(|| {
            (self.by_end).insert(offsets.end, (offsets.start, self.count()));
            self.bytes += offsets.end - offsets.start;
        })
    }

    /// The offset and the [piece](crate::Trace::piece) of each.
    pub fn pieces(&self) -> impl Iterator<Item = (u64, usize)> {
        self.by_end.values().copied()
    }

    /// What each has of these offsets, in order.
    pub fn within(&self, offsets: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let from = self.by_end.range(offsets.start.saturating_add(1)..);
        from.map(move |(&end, &(start, _))| start.max(offsets.start)..end.min(offsets.end))
            .take_while(|part| !part.is_empty())
    }

    /// The rest of these offsets, in order.
    pub fn holes(&self, offsets: Range<u64>) -> Vec<Range<u64>> {
        let (mut holes, mut start) = (Vec::new(), offsets.start);
        let last = offsets.end..offsets.end;
        for part in self.within(offsets).chain([last]) {
            holes.extend((start < part.start).then_some(start..part.start));
            start = part.end;
        }
        holes
    }
}

#[cfg(test)]
mod tests {
    use super::Parts;

    #[test]
    fn each_offset_is_in_one_part_or_one_hole() {
        let mut parts = Parts::default();
        for offsets in [7..9, 2..4, 4..5] {
            parts.add(offsets).unwrap();
        }
        assert!(parts.add(8..12).is_none());
        assert_eq!(Vec::from_iter(parts.pieces()), [(2, 1), (4, 2), (7, 0)]);
        for (start, end) in (0..12).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let stored = Vec::from_iter(parts.within(start..end).flatten());
            let missing = Vec::from_iter(parts.holes(start..end).into_iter().flatten());
            let expected = (start..end).partition(|it| matches!(it, 2..5 | 7..9));
            assert_eq!((stored, missing), expected);
        }
    }
}
