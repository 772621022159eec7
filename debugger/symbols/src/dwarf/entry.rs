//! One debugging information entry, with its attributes as plain Rust values.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};

use super::{Unit, UnitId};
use crate::elf::Reader;
use crate::names;
use crate::source::SourceFile;

/// Names an entry within its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub unit: UnitId,
    pub offset: UnitOffset,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub unit: Unit<'a>,
    raw: gimli::DebuggingInformationEntry<Reader>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(unit: Unit<'a>, raw: gimli::DebuggingInformationEntry<Reader>) -> Self {
        Self { unit, raw }
    }

    pub fn id(&self) -> EntryId {
        EntryId {
            unit: self.unit.id,
            offset: self.raw.offset,
        }
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.raw.attr_value(name)
    }

    /// The value in the form that it was written in, which tells its width.
    pub fn raw_value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.raw.attr_value_raw(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        match self.value(name)? {
            AttributeValue::FileIndex(number) => Some(number),
            value => value.udata_value(),
        }
    }

    pub fn flag(&self, name: DwAt) -> bool {
        self.value(name) == Some(AttributeValue::Flag(true))
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        let bytes = self.unit.raw().attr_string(self.value(name)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn reference(&self, name: DwAt) -> Option<EntryId> {
        self.unit.reference(self.value(name)?)
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        self.unit.dwarf.entry(self.reference(name)?)
    }

    /// This entry, then those that it is an instance or the definition of.
    fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        /// Instance, abstract definition and declaration make three. Damaged files have loops.
        const LONGEST_CHAIN: usize = 4;
        let origin = |entry: &Self| {
            entry
                .follow(gimli::DW_AT_abstract_origin)
                .or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(LONGEST_CHAIN)
    }

    /// The first answer that this entry or one of its origins gives.
    pub fn inherited<T>(&self, ask: impl Fn(&Self) -> Option<T>) -> Option<T> {
        ask(self).or_else(|| self.origins().skip(1).find_map(|origin| ask(&origin)))
    }

    pub fn name(&self) -> Option<String> {
        self.inherited(|entry| entry.text(gimli::DW_AT_name))
    }

    pub(crate) fn name_starts_with(&self, prefix: &str) -> bool {
        self.name().is_some_and(|name| name.starts_with(prefix))
    }

    /// The type of a variable or a field, or of a function's result.
    pub fn ty(&self) -> Option<Self> {
        self.inherited(|entry| entry.follow(gimli::DW_AT_type))
    }

    pub fn declared_line(&self) -> Option<u32> {
        self.inherited(|entry| entry.number(gimli::DW_AT_decl_line))
            .map(|line| line as u32)
    }

    pub fn declared_file(&self) -> Option<&'a SourceFile> {
        self.inherited(|entry| entry.unit.file(entry.number(gimli::DW_AT_decl_file)?))
    }

    /// The names of the modules and types around the declaration, outermost first.
    pub fn namespace(&self) -> Vec<String> {
        let declaration = self.origins().last().unwrap_or_else(|| self.clone());
        let unit = declaration.unit;
        let around = unit.index().containers_of(declaration.raw.offset);
        let mut names: Vec<_> = around
            .filter_map(|offset| unit.entry(offset)?.name())
            .collect();
        names.reverse();
        names
    }

    /// The name with its namespace before it.
    pub fn path(&self) -> Option<String> {
        let mut segments = self.namespace();
        segments.push(self.name()?);
        Some(segments.join("::"))
    }

    /// The definition of a type that this unit only declares.
    pub fn defined(&self) -> Option<Self> {
        self.flag(gimli::DW_AT_declaration).then_some(())?;
        self.unit.dwarf.find_type(&self.namespace(), &self.name()?)
    }

    /// A function's path. Its symbol tells more than its namespace, which has `{impl#3}` for a type.
    pub fn function_path(&self) -> Option<String> {
        let symbol = self.inherited(|entry| entry.text(gimli::DW_AT_linkage_name));
        let symbol = symbol.filter(|symbol| rustc_demangle::try_demangle(symbol).is_ok());
        symbol
            .map(|symbol| names::demangle(&symbol))
            .or_else(|| self.path())
    }

    /// The code that the entry covers.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        let dwarf = self.unit.dwarf;
        let ranges = self.unit.raw().die_ranges(&self.raw).into_iter().flatten();
        ranges
            .map_while(Result::ok)
            .filter_map(move |range| dwarf.live(range))
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<'a> {
        self.descendants()
            .filter(|(depth, _)| *depth == 1)
            .map(|(_, entry)| entry)
    }

    /// All entries below this one, in order, each with its depth: 1 for a child.
    pub fn descendants(&self) -> impl Iterator<Item = (usize, Self)> + use<'a> {
        let unit = self.unit;
        let mut cursor = unit.raw().unit.entries_at_offset(self.raw.offset).ok();
        cursor.as_mut().map(|cursor| cursor.next_entry());
        std::iter::from_fn(move || {
            let raw = cursor.as_mut()?.next_dfs().ok()??;
            (raw.depth > 0).then(|| (raw.depth as usize, Self::new(unit, raw.clone())))
        })
        .fuse()
    }
}

impl Unit<'_> {
    pub(super) fn reference(self, value: AttributeValue<Reader>) -> Option<EntryId> {
        let offset = match value {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => match self.raw().dwarf.file_type {
                gimli::DwarfFileType::Main => return self.dwarf.entry_id(offset),
                gimli::DwarfFileType::Dwo => offset.to_unit_offset(&self.raw().header)?,
            },
            _ => return None,
        };
        Some(EntryId {
            unit: self.id,
            offset,
        })
    }
}
