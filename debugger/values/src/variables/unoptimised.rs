//! Unoptimised code gives a variable one place for all of its scope, though it holds a value there
//! for only a part of that.

use gimli::X86_64;
use reprise_runtimes::stdlib;
use reprise_symbols::Unavailable;
use reprise_symbols::dwarf::{Entry, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};

use super::ownership::Analysis;
use super::scope::Frame;
use super::{Storage, Variable};
use crate::layout::{Key, Kind};

impl Frame<'_> {
    /// Notes what a variable has lost, or has yet to get. `later` are those declared after it.
    pub(super) fn check_lifetime<'e>(
        &self,
        entry: &Entry<'_>,
        block: ScopeIndex,
        variable: &mut Variable,
        mut later: impl Iterator<Item = &'e Entry<'e>>,
    ) {
        let Storage::Memory(location) = &variable.storage else {
            return;
        };
        if let ([Op::Register(X86_64::RSP | X86_64::RBP, _), ..], Some(why)) =
            (&location.0[..], self.lacks_frame())
        {
            variable.storage = Storage::Missing(why);
            return;
        }
        // std comes as optimised MIR, in which a variable may be a copy of the one that is dropped.
        if entry
            .declared_file()
            .is_none_or(|it| stdlib::is_source(&it.path))
        {
            return;
        }
        let ty = variable.ty();
        let Some(analysis) = Analysis::new(self, entry.id(), ty, block, location) else {
            return;
        };
        let is_coroutine = self.function.root().is_coroutine(self.unit);
        if matches!(ty.kind(), Kind::Function)
            && block == self.index
            && !analysis.is_accessed_whole()
        {
            // A function that is passed by name has no bytes, but is described as a pointer.
            variable.ty = entry
                .ty()
                .map_or(ty.id, |it| ty.table.id(Key::Function(it.id())));
        } else if analysis.needs_drop() {
            let moved = later.find_map(|it| analysis.moved_into(it));
            let is_argument = entry.tag() == gimli::DW_TAG_formal_parameter
                || self.is_moved_into_future(block, location);
            variable.ownership = moved.or_else(|| analysis.ownership(is_argument));
        } else if block != self.index && !is_coroutine && location.0.len() == 1 {
            variable.is_unverified =
                ty.size > 0 && !ty.is_mem_wrapper() && analysis.may_be_unassigned();
        }
    }

    /// What an `async` block has captured by value is in its future, with no further pointer.
    pub(super) fn is_moved_into_future(&self, block: ScopeIndex, location: &Bytecode) -> bool {
        let loads = location.0.iter().filter(|it| matches!(it, Op::Load(_)));
        self.function.root().is_coroutine(self.unit) && block == self.index && loads.count() == 1
    }

    /// Why the stack frame cannot be read, in the function's prologue or its epilogue.
    fn lacks_frame(&self) -> Option<Unavailable> {
        let body = self.function.prologue_end(self.unit);
        match self.address < body {
            true => Some(Unavailable::NotYetStored),
            false => (self.image.cfa_rule(self.address) != self.image.cfa_rule(body))
                .then_some(Unavailable::OutOfScope),
        }
    }
}
