//! Which parts of a stream's scratch memory are in use.

use std::collections::BTreeSet;
use std::iter::{once, zip};

use reprise_abi::AddressRange;
use reprise_machine::layout::SCRATCH;

#[derive(Default)]
pub struct Scratch {
    /// What has been mapped because the engine's own was not enough.
    pub extra: Vec<AddressRange>,
    pub in_use: BTreeSet<AddressRange>,
}

impl Scratch {
    /// The ranges that are not in use.
    pub fn gaps(&self) -> impl Iterator<Item = AddressRange> {
        [&SCRATCH].into_iter().chain(&self.extra).flat_map(|&area| {
            let in_use = self
                .in_use
                .iter()
                .filter(move |&&reserved| area.covers(reserved));
            let starts = once(area.start).chain(in_use.clone().map(|it| it.end));
            let ends = in_use.map(|reserved| reserved.start).chain([area.end]);
            zip(starts, ends).map(|(start, end)| AddressRange::new(start, end))
        })
    }

    pub fn release(&mut self, reserved: AddressRange) {
        self.in_use.remove(&reserved);
    }
}
