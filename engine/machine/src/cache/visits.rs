//! Telling which code has run, at the cost of one store for each call and each return.

use reprise_abi::{Address, AddressRange};
use reprise_translator::layout::VISITS;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Cache;

/// Code that shares one flag: a function, with all that is ever copied into it. It outlasts any
/// translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct District(pub usize);

impl District {
    /// If there are too many functions, this takes in all the rest.
    const LAST: Self = Self(VISITS.len() as usize - 1);

    pub(super) fn flag(self) -> Address {
        VISITS.start + self.0 as u64
    }
}

#[derive(Default)]
pub struct Districts {
    pub is_on: bool,
    by_start: FxHashMap<Address, District>,
    code: Vec<FxHashSet<AddressRange>>,
}

impl Districts {
    /// That of the function, or else the block, at `start`.
    pub fn of(&mut self, start: Address) -> District {
        if self.code.len() > District::LAST.0 {
            return self.by_start.get(&start).copied().unwrap_or(District::LAST);
        }
        *self.by_start.entry(start).or_insert_with(|| {
            self.code.push(FxHashSet::default());
            District(self.code.len() - 1)
        })
    }

    pub fn annex(&mut self, district: District, code: &[AddressRange]) {
        self.code[district.0].extend(code);
    }
}

impl Cache {
    pub fn flag_visits(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.districts.is_on, is_on) != is_on {
            self.flush();
        }
    }

    pub fn take_visits(&mut self, mut each: impl FnMut(District)) {
        let flags = (self.shared).bytes_mut(VISITS.start, self.districts.code.len());
        for district in memchr::memchr_iter(1, flags) {
            each(District(district));
        }
        flags.fill(0);
    }

    pub fn code_of(&self, district: District) -> impl Iterator<Item = AddressRange> {
        self.districts.code[district.0].iter().copied()
    }
}
