//! Keeps a what-if from going on with a stand-in, where it reads a value that the recording did not.

use std::ffi::OsStr;

use reprise_abi::{Address, AddressRange, PAGE_SIZE, Protection};
use reprise_trace::Effect;

use crate::{Replay, Result};

impl Replay {
    /// Makes the withheld values unreadable in this what-if, so that it ends if it wants one.
    pub(super) fn guard_withheld_values(&mut self) -> Result<()> {
        let pages: Vec<_> = self.withheld_pages().map(|(page, _)| page).collect();
        let protect = |page| Effect::Protect(page, Protection::from_bits(0));
        (pages.into_iter()).try_for_each(|page| self.change_mappings(&protect(page)))
    }

    /// The variable whose withheld value begins on the page of `address`.
    pub(super) fn withheld_at(&self, address: Address) -> Option<&OsStr> {
        let mut pages = self.withheld_pages();
        pages.find_map(|(page, name)| page.contains(address).then_some(name))
    }

    /// A program that walks over its environment reads stand-ins anyway. The debugger adds a caveat.
    fn withheld_pages(&self) -> impl Iterator<Item = (AddressRange, &OsStr)> {
        let root = self.trace.root_of(self.moment().stream);
        let environment = self.trace.environment();
        let is_walked = environment.walks().contains_key(&root);
        // Values that could not be moved share the pages of the stack, above the code cache.
        let moved_below = self.machine.cache_range().start;
        let variables = environment.places(root).iter().zip(environment.of(root));
        variables.filter_map(move |(&(start, _), (name, value))| {
            let has_own_page = start < moved_below && start == start.page_floor();
            (value.is_none() && has_own_page && !is_walked)
                .then(|| (AddressRange::sized(start, PAGE_SIZE), name))
        })
    }
}
