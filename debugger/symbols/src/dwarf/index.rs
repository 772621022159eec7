//! What one quick pass over a unit's entries finds: functions, inlined calls, statics, namespaces.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{DebuggingInformationEntry, UnitOffset};

use super::{Entry, EntryId, Function, RangeMap, Unit};

#[derive(Default)]
pub struct Index {
    functions: Vec<(UnitOffset, OnceCell<Option<Box<Function>>>)>,
    by_address: RangeMap<FunctionId>,
    /// In the order of their offsets.
    containers: Vec<Container>,
    pub inlined_calls: Vec<InlinedCall>,
    /// Variables outside of functions: statics, thread-locals and vtables.
    pub statics: Vec<UnitOffset>,
    /// Whether there is more here than line tables need.
    pub has_types: bool,
}

/// The position of a function with code in its unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

pub struct InlinedCall {
    pub callee: EntryId,
    /// The function whose code holds the copy.
    pub host: FunctionId,
    pub file: u32,
    pub line: u32,
}

/// A namespace, or a type that has entries inside it.
struct Container {
    entries: Range<usize>,
    parent: Option<u32>,
}

/// An entry whose children are being read.
#[derive(Clone, Copy, Default)]
struct Open {
    container: Option<u32>,
    is_container: bool,
    in_function: bool,
    host: Option<FunctionId>,
}

impl Index {
    pub(super) fn read(unit: Unit<'_>) -> Self {
        let mut index = Self::default();
        let mut ranges = Vec::new();
        // What precedes damage is still good.
        let _ = index.scan(unit, &mut ranges);
        index.by_address = ranges.iter().cloned().collect();
        if !index.has_types && unit.is_rust() {
            index.add_unlisted(unit, &mut ranges);
            index.by_address = ranges.into_iter().collect();
        }
        index
    }

    /// With line tables alone, a function has an entry only if something was inlined into it. But
    /// rustc gives each function a section, and so a range of the unit. The unit's entry stands in.
    fn add_unlisted(&mut self, unit: Unit<'_>, ranges: &mut Vec<(Range<u64>, FunctionId)>) {
        for range in unit.ranges().filter_map(|range| unit.dwarf.live(range)) {
            if self.by_address.overlapping(range.clone()).next().is_none() {
                let function = Function::unlisted(unit.raw().header.root_offset(), range.clone());
                ranges.push((range, FunctionId(self.functions.len() as u32)));
                self.functions
                    .push((function.root().offset, Some(Box::new(function)).into()));
            }
        }
    }

    fn scan(
        &mut self,
        unit: Unit<'_>,
        ranges: &mut Vec<(Range<u64>, FunctionId)>,
    ) -> gimli::Result<()> {
        let mut entries = unit.raw().unit.entries_raw(None)?;
        let mut open: Vec<Open> = Vec::new();
        let mut attributes = Vec::new();
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                let ended = open.pop().filter(|it| it.is_container);
                if let Some(closed) = ended.and_then(|it| it.container) {
                    self.containers[closed as usize].entries.end = offset.0;
                }
                continue;
            };
            let (tag, specs) = (abbreviation.tag(), abbreviation.attributes());
            let has = |name| specs.iter().any(|spec| spec.name() == name);
            let mut this = Open {
                is_container: false,
                ..open.last().copied().unwrap_or_default()
            };
            match (tag, this.host) {
                (gimli::DW_TAG_subprogram, _)
                    if has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges) =>
                {
                    entries.read_attributes(specs, &mut attributes)?;
                    let raw =
                        DebuggingInformationEntry::new(tag, false, attributes.clone(), offset);
                    let (id, known) = (FunctionId(self.functions.len() as u32), ranges.len());
                    ranges.extend(Entry::new(unit, raw).ranges().map(|range| (range, id)));
                    this.host = (ranges.len() > known).then_some(id);
                    self.functions
                        .extend(this.host.map(|_| (offset, OnceCell::new())));
                }
                (gimli::DW_TAG_inlined_subroutine, Some(host)) => {
                    entries.read_attributes(specs, &mut attributes)?;
                    let value =
                        |name| Some(attributes.iter().find(|a| a.name() == name)?.raw_value());
                    let number = |name| value(name).and_then(|it| it.udata_value()).unwrap_or(0);
                    let file = number(gimli::DW_AT_call_file) as u32;
                    let line = number(gimli::DW_AT_call_line) as u32;
                    let callee =
                        value(gimli::DW_AT_abstract_origin).and_then(|v| unit.reference(v));
                    self.inlined_calls.extend(callee.map(|callee| InlinedCall {
                        callee,
                        host,
                        file,
                        line,
                    }));
                }
                _ => entries.skip_attributes(specs)?,
            }
            match tag {
                gimli::DW_TAG_subprogram => this.in_function = true,
                gimli::DW_TAG_base_type | gimli::DW_TAG_pointer_type => self.has_types = true,
                gimli::DW_TAG_variable if !this.in_function && has(gimli::DW_AT_location) => {
                    self.statics.push(offset);
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                    if abbreviation.has_children() =>
                {
                    let parent = this.container.replace(self.containers.len() as u32);
                    this.is_container = true;
                    self.containers.push(Container {
                        entries: offset.0..usize::MAX,
                        parent,
                    });
                }
                _ => {}
            }
            if abbreviation.has_children() {
                open.push(this);
            }
        }
        Ok(())
    }

    /// The namespaces and types around the entry at `offset`, innermost first.
    pub(super) fn containers_of(&self, offset: UnitOffset) -> impl Iterator<Item = UnitOffset> {
        let before = self
            .containers
            .partition_point(|container| container.entries.start < offset.0);
        let parent = |container: &&Container| self.containers.get(container.parent? as usize);
        std::iter::successors(self.containers[..before].last(), parent)
            .filter(move |container| container.entries.contains(&offset.0))
            .map(|container| UnitOffset(container.entries.start))
    }

    /// Every namespace, and every type with members.
    pub fn containers(&self) -> impl Iterator<Item = UnitOffset> {
        self.containers
            .iter()
            .map(|container| UnitOffset(container.entries.start))
    }

    /// Every function with code, and its entry.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, UnitOffset)> {
        (0..)
            .map(FunctionId)
            .zip(self.functions.iter().map(|&(offset, _)| offset))
    }

    /// Each function's entry and each inlined call's callee, with the function that holds the code.
    pub fn copies(&self, unit: Unit<'_>) -> impl Iterator<Item = (FunctionId, EntryId)> {
        let unit = unit.id;
        let own = self
            .functions()
            .map(move |(host, offset)| (host, EntryId { unit, offset }));
        own.chain(
            self.inlined_calls
                .iter()
                .map(|call| (call.host, call.callee)),
        )
    }

    pub fn functions_in(&self, range: Range<u64>) -> impl Iterator<Item = FunctionId> {
        self.by_address.overlapping(range)
    }

    pub fn function(&self, unit: Unit<'_>, id: FunctionId) -> Option<&Function> {
        let (offset, function) = self.functions.get(id.0 as usize)?;
        function
            .get_or_init(|| Function::read(&unit.entry(*offset)?).map(Box::new))
            .as_deref()
    }
}
