//! Which parts of a stream's scratch memory are in use.

use std::collections::BTreeSet;
use std::iter::{once, zip};

use reprise_abi::AddressRange;
use reprise_machine::layout::SCRATCH;

#[derive(Default)]
pub struct Scratch {
    /// What has been mapped because the engine's own was not enough.
    pub extra: Vec<AddressRange>,
    pub lent: BTreeSet<AddressRange>,
}

impl Scratch {
    /// The ranges that are not lent.
    pub fn gaps(&self) -> impl Iterator<Item = AddressRange> {
        [&SCRATCH].into_iter().chain(&self.extra).flat_map(|&area| {
            let lent = self.lent.iter().filter(move |&&loan| area.covers(loan));
            let starts = once(area.start).chain(lent.clone().map(|it| it.end));
            let ends = lent.map(|loan| loan.start).chain([area.end]);
            zip(starts, ends).map(|(start, end)| AddressRange::new(start, end))
        })
    }

    pub fn take_back(&mut self, loan: AddressRange) {
        self.lent.remove(&loan);
    }
}
