//! Finds statics and thread-locals by any tail of their paths.

use reprise_symbols::dwarf::Entry;
use reprise_symbols::points::Lines;
use reprise_symbols::program::Image;
use reprise_symbols::{Error, Result};

use super::locator::Locator;
use super::{Scope, Storage, Variable};

/// What `thread_local!` has called its variable, in a module named after the key.
const THREAD_LOCAL_NAMES: [&str; 3] = ["__RUST_STD_INTERNAL_VAL", "VAL", "__KEY"];

struct Static<'a> {
    image: &'a Image,
    entry: Entry<'a>,
    path: Vec<String>,
}

impl Scope<'_> {
    fn statics(
        &self,
        whose: Lines,
        is_wanted: impl Fn(&str) -> bool + Copy,
    ) -> impl Iterator<Item = Static<'_>> {
        self.program.units(whose).flat_map(move |(image, unit)| {
            unit.index().statics.iter().filter_map(move |&offset| {
                let entry = unit.entry(offset)?;
                let name = entry.name()?;
                let is_key = THREAD_LOCAL_NAMES.contains(&name.as_str());
                (is_key || is_wanted(&name)).then_some(())?;
                let mut path = entry.namespace();
                if !(is_key && path.last().is_some_and(|last| last.starts_with('{'))) {
                    path.push(name);
                }
                path.retain(|segment| !segment.starts_with('{'));
                is_wanted(path.last()?).then_some(Static { image, entry, path })
            })
        })
    }

    /// The static whose path ends in `tail`. Of several, the one declared nearest to the function.
    pub fn find_static(&self, tail: &[String], whose: Lines) -> Result<Option<Variable>> {
        let is_relative =
            |segment: &&String| ["crate", "self", "super"].contains(&segment.as_str());
        let tail = &tail[tail.iter().take_while(is_relative).count()..];
        let Some(name) = tail.last() else {
            return Ok(None);
        };
        let here = self.path();
        // Inside the function or around it beats beside it.
        let nearness = |found: &Static<'_>| {
            let pairs = found.path.iter().zip(&here);
            let shared = pairs.take_while(|(a, b)| a == b).count();
            (shared + 1 >= found.path.len(), shared)
        };
        let mut found: Vec<_> = self
            .statics(whose, |other| other == name)
            .filter(|found| found.path.ends_with(tail))
            .collect();
        let nearest = found.iter().map(nearness).max();
        found.retain(|found| Some(nearness(found)) == nearest);
        let mut paths: Vec<_> = found.iter().map(|found| found.path.join("::")).collect();
        paths.sort();
        paths.dedup();
        if paths.len() > 1 {
            return Err(Error::Ambiguous {
                name: tail.join("::"),
                candidates: paths,
            });
        }
        // `thread_local!` declares a variable for values that need dropping and one for the others.
        let variables = found.iter().map(Static::variable);
        Ok(variables.min_by_key(|variable| matches!(variable.storage, Storage::Missing(_))))
    }

    /// The names of the user's statics, to suggest.
    pub fn static_names(&self) -> impl Iterator<Item = String> {
        let own = self.statics(Lines::User, |name| !name.starts_with('<'));
        own.filter(|found| found.entry.declared_file().is_some_and(|file| file.is_user))
            .filter_map(|mut found| found.path.pop())
    }

    /// The user's statics and thread-locals, each with its path.
    pub fn user_statics(&self) -> impl Iterator<Item = (Vec<String>, Variable)> {
        // `thread_local!` declares its variable in a file of std, but in the caller's module.
        let is_own = |found: &Static<'_>| {
            found.entry.declared_file().is_some_and(|file| file.is_user)
                || found.path.first() == self.path().first()
        };
        let all = self.statics(Lines::User, |name| !name.starts_with('<'));
        all.filter(is_own)
            .map(|found| (found.path.clone(), found.variable()))
    }
}

impl Static<'_> {
    fn variable(&self) -> Variable {
        let locator = Locator {
            image: self.image,
            function: None,
            address: 0,
        };
        let mut variable = locator.variable(&self.entry);
        // A thread-local that the linker discarded gets the offset 0, which is another one's.
        let symbol = |entry: &Entry<'_>| entry.text(gimli::DW_AT_linkage_name);
        if variable.storage.needs_all_registers()
            && let Some(symbol) = self.entry.inherited(symbol)
            && self.image.module.debug_elf().lacks_thread_local(&symbol)
        {
            variable.storage = Storage::Missing(reprise_symbols::Unavailable::OptimizedOut);
        }
        variable
    }
}
