//! Coverage: which functions have run.

use reprise_abi::AddressRange;

use crate::{CoverageUnit, Machine};

impl Machine {
    /// Says whether code flags its [`CoverageUnit`] when it runs. A change empties the cache.
    pub fn track_coverage(&mut self, is_on: bool) {
        self.cache.track_coverage(is_on);
    }

    /// Hands `each` the coverage units that have run since the last call.
    pub fn take_coverage(&mut self, each: impl FnMut(CoverageUnit)) {
        self.cache.take_coverage(each);
    }

    /// The functions and blocks that make up a coverage unit so far.
    pub fn code_of(&self, unit: CoverageUnit) -> impl Iterator<Item = AddressRange> {
        self.cache.code_of(unit)
    }
}
