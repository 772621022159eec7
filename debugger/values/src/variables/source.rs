//! What the stored source says of a variable.

use std::ops::RangeInclusive;

use reprise_symbols::dwarf::Entry;

use crate::layout::TypeTable;

/// What a function does with one of its variables.
pub struct Uses {
    /// `None` if it is a number that may change on lines which do not name it.
    pub assignments: Option<Assignments>,
    /// Whether it is matched, or a field of it is named, so that a part may be moved by itself.
    pub is_taken_apart: bool,
    /// The last line that can name it, if the condition of an `if` or a `while` declares it.
    pub scope_end: Option<u32>,
}

/// Where a number may be given another value.
#[derive(Default)]
pub struct Assignments {
    /// The lines of each such expression.
    pub lines: Vec<RangeInclusive<u32>>,
    /// The lines of each loop around one, but for those that also declare the variable.
    pub loops: Vec<RangeInclusive<u32>>,
}

impl Uses {
    pub(super) fn of(variable: &Entry<'_>, table: &TypeTable) -> Option<Self> {
        let (file, line) = (variable.declared_file()?, variable.declared_line()?);
        (table.supplement.get()?).uses(&file.path, line, &variable.name()?)
    }
}

impl Assignments {
    /// Whether one may have run between an instruction of the line `from` and a later one of `to`.
    /// It may well have no instruction of its own.
    pub(super) fn may_lie_between(&self, from: u32, to: u32, may_repeat: bool) -> bool {
        let (first, last) = match from < to {
            true => (from, to - 1),
            false => (to, from),
        };
        let is_around = |it: &RangeInclusive<u32>| it.contains(&from) || it.contains(&to);
        (self.lines.iter()).any(|it| *it.start() <= last && first <= *it.end())
            || (may_repeat || to < from) && self.loops.iter().any(is_around)
    }
}

/// Whether the line that declares it has a `let` that does not begin it.
pub(super) fn may_be_of_condition(variable: &Entry<'_>, table: &TypeTable) -> bool {
    variable.tag() == gimli::DW_TAG_variable
        && declaration(variable, table).is_some_and(|it| it.trim_start().find("let ") > Some(0))
}

/// The source line that declares a variable.
pub(super) fn declaration(variable: &Entry<'_>, table: &TypeTable) -> Option<String> {
    let text = (table.supplement.get()?).source(&variable.declared_file()?.path)?;
    let index = variable.declared_line()?.checked_sub(1)?;
    text.lines().nth(index as usize).map(str::to_owned)
}
