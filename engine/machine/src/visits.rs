//! Which code has run.

use reprise_abi::AddressRange;

use crate::{District, Machine};

impl Machine {
    /// Says whether code flags its [`District`] when it runs. A change empties the cache.
    pub fn flag_visits(&mut self, is_on: bool) {
        self.cache.flag_visits(is_on);
    }

    /// Hands `each` the districts that have run since the last call.
    pub fn take_visits(&mut self, each: impl FnMut(District)) {
        self.cache.take_visits(each);
    }

    /// The functions and blocks that make up a district so far.
    pub fn code_of(&self, district: District) -> impl Iterator<Item = AddressRange> {
        self.cache.code_of(district)
    }
}
