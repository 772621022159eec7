//! Telling which code has run, at the cost of one store for each call and each return.

use reprise_abi::{Address, AddressRange};
use reprise_translator::layout::COVERAGE_FLAGS;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Cache;

/// Code that shares one coverage flag: a function, with all that is ever copied into it. It
/// outlasts any translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoverageUnit(pub usize);

impl CoverageUnit {
    /// If there are too many functions, this takes in all the rest.
    const LAST: Self = Self(COVERAGE_FLAGS.len() as usize - 1);

    pub(super) fn flag(self) -> Address {
        COVERAGE_FLAGS.start + self.0 as u64
    }
}

#[derive(Default)]
pub struct CoverageUnits {
    pub is_on: bool,
    by_start: FxHashMap<Address, CoverageUnit>,
    pub code: Vec<FxHashSet<AddressRange>>,
}

impl CoverageUnits {
    /// The coverage unit of the function, or else the block, at `start`.
    pub fn of(&mut self, start: Address) -> CoverageUnit {
        if self.code.len() > CoverageUnit::LAST.0 {
            return *self.by_start.get(&start).unwrap_or(&CoverageUnit::LAST);
        }
        *self.by_start.entry(start).or_insert_with(|| {
            self.code.push(FxHashSet::default());
            CoverageUnit(self.code.len() - 1)
        })
    }
}

impl Cache {
    /// Says whether code flags its [`CoverageUnit`] when it runs. A change empties the cache.
    pub fn track_coverage(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.coverage_units.is_on, is_on) != is_on {
            self.flush();
        }
    }

    /// Hands `each` the coverage units that have run since the last call.
    pub fn take_coverage(&mut self, mut each: impl FnMut(CoverageUnit)) {
        let flags = (self.shared).bytes_mut(COVERAGE_FLAGS.start, self.coverage_units.code.len());
        for unit in memchr::memchr_iter(1, flags) {
            each(CoverageUnit(unit));
        }
        flags.fill(0);
    }

    /// The functions and blocks that make up a coverage unit so far.
    pub fn code_of(&self, unit: CoverageUnit) -> impl Iterator<Item = AddressRange> {
        self.coverage_units.code[unit.0].iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_share_the_last_unit_once_the_flags_run_out() {
        let mut units = CoverageUnits::default();
        for index in 0..CoverageUnit::LAST.0 + 3 {
            let expected = CoverageUnit(index.min(CoverageUnit::LAST.0));
            assert_eq!(units.of(Address(index as u64)), expected);
        }
        assert_eq!(units.of(Address(7)), CoverageUnit(7));
    }
}
