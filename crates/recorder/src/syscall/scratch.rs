//! Lending memory to calls that wait, so that they do not write the program's while it runs.

use std::collections::BTreeSet;

use reprise_abi::AddressRange;
use reprise_machine::layout::SCRATCH;

/// A read that asks for more may return less, as it always may.
const LARGEST: u64 = 1 << 20;
const ALIGNMENT: u64 = 64;

/// The ranges that are lent.
#[derive(Default)]
pub struct Scratch(BTreeSet<AddressRange>);

impl Scratch {
    /// Room for `wanted` bytes, or as many as can be spared.
    pub fn lend(&mut self, wanted: u64) -> AddressRange {
        let lent: u64 = self.0.iter().map(|range| range.len()).sum();
        // Taking a share of what is left always leaves some for the next thread.
        let share = LARGEST.min((SCRATCH.len() - lent) / 16);
        let len = wanted.min(share).next_multiple_of(ALIGNMENT);
        let ends = self.0.iter().map(|range| range.end);
        let starts = self.0.iter().map(|range| range.start);
        let gaps = [SCRATCH.start]
            .into_iter()
            .chain(ends)
            .zip(starts.chain([SCRATCH.end]));
        let gaps = gaps.map(|(start, end)| AddressRange::sized(start, len.min(end - start)));
        let loan = gaps.min_by_key(|gap| len - gap.len()).unwrap_or_default();
        self.0.insert(loan);
        loan
    }

    pub fn take_back(&mut self, loan: AddressRange) {
        self.0.remove(&loan);
    }
}
