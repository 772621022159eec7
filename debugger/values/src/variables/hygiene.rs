//! Variables that the debug info has in scope, though the source cannot name them there.

use reprise_symbols::dwarf::{Entry, ScopeIndex, SourceLine};

use super::optimized_out::is_desugared;
use super::scope::Frame;
use super::source::may_be_of_condition;
use super::{Uses, declaration};
use crate::layout::TypeTable;

impl Frame<'_> {
    /// Whether the compiler or a macro declares a variable that is in scope here.
    pub(super) fn is_hygienic(
        &self,
        name: &str,
        variable: &Entry<'_>,
        block: ScopeIndex,
        all: &[Entry<'_>],
    ) -> bool {
        let is_users = |entry: &Entry<'_>| entry.declared_file().map(|file| file.is_user);
        let declared = variable.declared_line();
        // The iterator of a `for` is advanced and matched on the line that declares it. A `let` has
        // at most one store there.
        let is_loop_state = || {
            let rows = self.function[block]
                .ranges
                .iter()
                .flat_map(|range| self.unit.lines().within(range));
            rows.filter(|row| Some(row.line) == declared).count() > 1
                || self
                    .function
                    .calls_in(block)
                    .any(|call| Some(call.line) == declared)
        };
        let is_made_up = match name {
            "iter" => block != self.index && is_loop_state(),
            // The compiler's own are gone by the next line, unlike that of `let val = next()?;`.
            "val" | "result" => declared == Some(self.line) && is_desugared(name, variable, all),
            _ => is_desugared(name, variable, all),
        };
        is_made_up
            || block != self.index
                && (self.is_for_guard(name, variable, block) || self.is_of_macro(name, variable))
            || is_users(variable) == Some(false)
                && self.entry(self.index).as_ref().and_then(is_users) == Some(true)
    }

    /// A guard sees the variables of its arm by references, which stay in scope and go stale.
    fn is_for_guard(&self, name: &str, variable: &Entry<'_>, block: ScopeIndex) -> bool {
        let pointer = (variable.ty()).filter(|it| it.tag() == gimli::DW_TAG_pointer_type);
        let target = pointer.and_then(|it| it.reference(gimli::DW_AT_type));
        let is_target = |it: Entry<'_>| {
            it.ty().map(|it| it.id()) == target && it.name().as_deref() == Some(name)
        };
        target.is_some() && self.variables(block).any(is_target)
    }

    /// Whether it is declared in a macro that the function calls, and this line is the caller's.
    fn is_of_macro(&self, name: &str, variable: &Entry<'_>) -> bool {
        let check = || {
            let own = self.entry(self.index)?;
            let (file, first) = (own.declared_file()?, own.declared_line()?);
            let is_outside = variable.declared_file()? != file || variable.declared_line()? < first;
            let here = is_outside.then(|| self.source_line())??;
            (here.file == *file && here.line >= first).then_some(())?;
            // In `let mut $name`, the name is the caller's.
            let line = declaration(variable, TypeTable::of_module(&self.image.module))?;
            let mut words = line.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
            Some(words.any(|it| it == name))
        };
        check() == Some(true)
    }

    /// Whether a variable of one of the blocks around this instruction has begun, and not ended.
    ///
    /// rustc puts that of `if let Some(n) = a && b` in the block around the whole `if`.
    pub(super) fn is_in_scope(&self, variable: &Entry<'_>, block: ScopeIndex) -> bool {
        let table = TypeTable::of_module(&self.image.module);
        let within_condition = || {
            // Most lines are ruled out before their file is parsed.
            may_be_of_condition(variable, table).then_some(())?;
            let lines = variable.declared_line()?..=Uses::of(variable, table)?.scope_end?;
            let here = (self.source_line()).filter(|it| Some(&it.file) == variable.declared_file());
            Some(lines.contains(&here?.line))
        };
        match block == self.index {
            true if self.has_captured(variable, block) => true,
            true => within_condition().is_none_or(|it| it && self.is_bound(variable)),
            false => self.is_bound(variable) && within_condition() != Some(false),
        }
    }

    fn source_line(&self) -> Option<SourceLine> {
        self.function.line_in(self.unit, self.index, self.address)
    }
}
