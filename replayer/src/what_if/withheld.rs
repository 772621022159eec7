//! Keeps a what-if from going on with a stand-in, where it reads a value that the recording did not.

use std::ffi::OsStr;

use reprise_abi::{Address, AddressRange, PAGE_SIZE, Protection};
use reprise_trace::Effect;

use crate::{Replay, Result};

impl Replay {
    /// Makes the withheld values unreadable in this what-if, so that it ends if it wants one.
    pub(super) fn guard_withheld_values(&mut self) -> Result<()> {
        let pages: Vec<_> = self.withheld_pages().map(|(page, _)| page).collect();
        let protect = |page| Effect::Protect(page, Protection::NONE);
        (pages.into_iter()).try_for_each(|page| self.change_mappings(&protect(page)))
    }

    /// What a what-if has done by a fault at `address`, if that is only for lack of what the trace
    /// leaves out.
    pub(super) fn lack_at(&self, address: Address) -> Option<String> {
        if let Some((_, name)) = self.withheld_pages().find(|it| it.0.contains(address)) {
            return Some(format!("read the withheld value of {}", name.display()));
        }
        let byte = AddressRange::sized(address, 1);
        let region = self.machine.space().within(byte).next()?;
        let file = self.trace.file(region.partial?).ok()?;
        self.trace.parts(file.id)?.holes(region.offsets()).first()?;
        let path = file.path.display();
        Some(format!(
            "used a part of {path} that the recorded run did not"
        ))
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
