//! `#[tokio::main]` and its kin wrap a function's body in an `async` block, and give the code that
//! runs the block the position of the body's last statement. That code belongs to the attribute.

use super::{Entry, Function, ScopeIndex, SourceLine};

pub(super) struct BorrowedLine {
    attribute: SourceLine,
    line: u32,
}

impl BorrowedLine {
    pub fn find(entry: &Entry<'_>, function: &Function) -> Option<Self> {
        let unit = entry.unit;
        let file = entry.declared_file().filter(|file| file.is_user)?;
        let head = entry.declared_line()?;
        let own = || {
            function
                .scopes()
                .filter(|(_, scope)| scope.frame == ScopeIndex::ROOT)
        };
        let variables = own()
            .flat_map(|(_, scope)| &scope.variables)
            .filter_map(|&offset| unit.entry(offset));
        let is_block_type = |ty: Entry<'_>| ty.name_starts_with("{async_block_env#");
        // The block is declared above the function that it is in.
        let attribute = variables
            .filter(|variable| variable.ty().is_some_and(is_block_type))
            .find_map(|body| body.declared_line().filter(|&line| line < head))?;
        let rows = function
            .rows(unit)
            .filter(|row| function[function.scope_at(row.address)].frame == ScopeIndex::ROOT);
        let calls = own()
            .flat_map(|(block, _)| function.calls_in(block))
            .cloned();
        let lines = rows
            .filter_map(|row| row.source(unit))
            .chain(calls)
            .filter(|source| source.file == *file)
            .map(|source| source.line);
        Some(Self {
            line: lines.filter(|&line| line > head).min()?,
            attribute: SourceLine {
                file: file.clone(),
                line: attribute,
            },
        })
    }

    pub fn correct(&self, source: SourceLine) -> SourceLine {
        match source.line == self.line && source.file == self.attribute.file {
            true => self.attribute.clone(),
            false => source,
        }
    }
}
