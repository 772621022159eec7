//! A file's DWARF, read one compilation unit at a time and only when a question needs it.

mod borrowed;
mod entry;
mod function;
mod index;
mod lines;
mod optimisation;
mod points;
mod split;
mod unit;

use std::cell::{OnceCell, RefCell};
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;

use gimli::{DebugInfoOffset, UnitOffset};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::entry::{Entry, EntryId};
pub use self::function::{Function, ScopeIndex, ScopeKind};
pub use self::index::FunctionId;
pub use self::lines::{Row, SourceLine};
pub use self::points::{Point, Run, Work};
pub use self::split::SplitFiles;
pub use self::unit::Unit;
use crate::elf::{Elf, Reader};
use crate::source::SourceFile;

type Sections = gimli::Dwarf<Reader>;

pub struct Dwarf {
    sections: Rc<Sections>,
    split: SplitFiles,
    /// Where the file has code. What the linker discarded keeps its DWARF, with other addresses.
    code: Range<u64>,
    /// In the order of their offsets.
    units: Vec<(gimli::UnitHeader<Reader>, OnceCell<Option<unit::Parsed>>)>,
    by_address: OnceCell<RangeMap<UnitId>>,
    files: RefCell<FxHashMap<String, SourceFile>>,
}

/// The position of a compilation unit in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(u32);

impl Dwarf {
    pub fn new(elf: &Elf, code: Range<u64>, split: SplitFiles) -> Self {
        let Ok(sections) = Sections::load(|id| Ok::<_, Infallible>(elf.section(id.name())));
        let headers = sections.units().map_while(Result::ok);
        Self {
            units: headers.map(|header| (header, OnceCell::new())).collect(),
            sections: Rc::new(sections),
            split,
            code,
            by_address: OnceCell::new(),
            files: RefCell::default(),
        }
    }

    pub fn unit(&self, id: UnitId) -> Option<Unit<'_>> {
        let (header, parsed) = self.units.get(id.0 as usize)?;
        let read = || self.sections.unit(header.clone()).ok();
        let parsed = parsed.get_or_init(|| read().map(unit::Parsed::new));
        Some(Unit::new(self, id, parsed.as_ref()?))
    }

    fn unit_ids(&self) -> impl Iterator<Item = UnitId> + use<> {
        (0..self.units.len() as u32).map(UnitId)
    }

    pub fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.unit_ids().filter_map(|id| self.unit(id))
    }

    /// The units with some of the user's code, then the others.
    pub fn units_user_first(&self) -> impl Iterator<Item = Unit<'_>> {
        let user = self.units().filter(|unit| unit.has_user_files());
        user.chain(self.units().filter(|unit| !unit.has_user_files()))
    }

    /// The units with code in `range`.
    pub fn units_in(&self, range: Range<u64>) -> impl Iterator<Item = Unit<'_>> {
        let mut ids: Vec<_> = self.by_address().overlapping(range).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().filter_map(|id| self.unit(id))
    }

    pub fn function_at(&self, address: u64) -> Option<(Unit<'_>, &Function)> {
        let unit = self.unit_at(address)?;
        Some((unit, unit.function_at(address)?))
    }

    pub fn unit_at(&self, address: u64) -> Option<Unit<'_>> {
        self.unit(self.by_address().get(address)?)
    }

    pub fn entry(&self, id: EntryId) -> Option<Entry<'_>> {
        self.unit(id.unit)?.entry(id.offset)
    }

    /// The definition of a type with members. The user's units are searched first.
    pub fn find_type(&self, namespace: &[String], name: &str) -> Option<Entry<'_>> {
        self.units_user_first().find_map(|unit| {
            let mut containers = unit
                .index()
                .containers()
                .filter_map(|offset| unit.entry(offset));
            containers.find(|entry| {
                entry.number(gimli::DW_AT_byte_size).is_some()
                    && entry.name().as_deref() == Some(name)
                    && entry.namespace() == namespace
            })
        })
    }

    fn by_address(&self) -> &RangeMap<UnitId> {
        self.by_address.get_or_init(|| {
            let mut ranges = Vec::new();
            let mut listed = FxHashSet::default();
            for header in self.sections.debug_aranges.headers().map_while(Result::ok) {
                let Some(id) = self.unit_holding(header.debug_info_offset()) else {
                    continue;
                };
                listed.insert(id);
                let entries = header.entries().map_while(Result::ok);
                ranges.extend(entries.map(|entry| (entry.range(), id)));
            }
            let unlisted = self.unit_ids().filter(|id| !listed.contains(id));
            for unit in unlisted.filter_map(|id| self.unit(id)) {
                ranges.extend(unit.ranges().map(|range| (range, unit.id)));
            }
            ranges
                .into_iter()
                .filter_map(|(range, id)| Some((self.live(range)?, id)))
                .collect()
        })
    }

    /// The range, unless it is empty or the linker discarded it.
    fn live(&self, gimli::Range { begin, end }: gimli::Range) -> Option<Range<u64>> {
        (self.code.start <= begin && begin < end && end <= self.code.end).then_some(begin..end)
    }

    fn unit_holding(&self, offset: DebugInfoOffset) -> Option<UnitId> {
        let after = self
            .units
            .partition_point(|(header, _)| header.offset().0 <= offset.0);
        Some(UnitId(after.checked_sub(1)? as u32))
    }

    fn entry_id(&self, offset: DebugInfoOffset) -> Option<EntryId> {
        let unit = self.unit_holding(offset)?;
        let (header, _) = &self.units[unit.0 as usize];
        Some(EntryId {
            unit,
            offset: UnitOffset(offset.0 - header.offset().0),
        })
    }

    fn intern_file(&self, path: String) -> SourceFile {
        let mut files = self.files.borrow_mut();
        files
            .entry(path)
            .or_insert_with_key(|path| SourceFile::new(path))
            .clone()
    }
}

/// Values by address, for ranges that are either disjoint or equal.
#[derive(Default)]
struct RangeMap<T>(Vec<(Range<u64>, T)>);

impl<T: Copy> RangeMap<T> {
    fn get(&self, address: u64) -> Option<T> {
        self.overlapping(address..address.saturating_add(1)).next()
    }

    fn overlapping(&self, wanted: Range<u64>) -> impl Iterator<Item = T> {
        let from = self
            .0
            .partition_point(|(range, _)| range.end <= wanted.start);
        self.0[from..]
            .iter()
            .take_while(move |(range, _)| range.start < wanted.end)
            .map(|&(_, value)| value)
    }
}

impl<T> FromIterator<(Range<u64>, T)> for RangeMap<T> {
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|(range, _)| range.start);
        Self(ranges)
    }
}
