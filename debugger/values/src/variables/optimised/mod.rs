//! Checks where the debug info of optimised code puts a variable, and finds where a variable that it
//! has lost was last known.
//!
//! LLVM goes on naming a register for a variable after it has merged that register with another
//! value's. And its formulas for values that were computed away are often for bits that it has
//! since changed.

mod block;
mod formula;
mod lost;

use std::rc::Rc;

use reprise_symbols::dwarf::{Entry, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::transfers::caller_saved;

use self::block::Block;
pub use self::lost::{LostVariable, Recovered};
use super::locator::Locator;
use super::scope::Frame;
use super::storage::{GONE, Piece, Source};
use super::{Storage, Uses, Variable, declaration};
use crate::layout::Kind;

/// One variable that has a list of locations, in the code of its function.
struct Located<'f, 'a> {
    frame: &'f Frame<'a>,
    entry: &'f Entry<'a>,
    block: Rc<Block>,
    is_immutable: bool,
}

impl<'a> Frame<'a> {
    /// Marks a variable whose location is in doubt, and says where it was last known.
    pub(super) fn verify(
        &self,
        entry: &Entry<'a>,
        scope: ScopeIndex,
        variable: &mut Variable,
        recovered: Option<&Recovered>,
    ) {
        // A variable that has one place throughout has had its address taken, is a constant, or has a
        // register to itself.
        let has_list =
            (entry.value(gimli::DW_AT_location)).is_some_and(|it| it.exprloc_value().is_none());
        let block = has_list.then(|| Block::of(self, scope, entry));
        let here = block.as_ref().and_then(|it| it.code.position(self.address));
        let (Some(block), Some(here)) = (block, here) else {
            let is_partial = is_in_registers(variable) && {
                let block = Block::of(self, scope, entry);
                (block.code.position(self.address))
                    .is_some_and(|it| is_partial(variable, &block, it))
            };
            variable.is_unverified = is_partial
                || formula::is_doubtful(&self.locator(), self, entry, variable)
                || self.is_stale_constant(entry, variable);
            return;
        };
        let located = Located {
            frame: self,
            entry,
            block,
            is_immutable: is_mutable(entry, variable) == Some(false),
        };
        variable.is_unverified = !located.is_confirmed(variable, self.address, here);

        let is_calling = located.block.code.all[here].address != self.address;
        let is_lost = matches!(variable.storage, Storage::Missing(_))
            || is_calling && located.block.homes(&variable.storage) & caller_saved() != 0;
        if is_scalar(variable) && (is_lost || variable.is_unverified) {
            variable.lost = recovered.and_then(|it| it.find(&located, variable, here));
        }
    }

    /// The debug info of a `mut` number whose later values have all been computed away may have
    /// just the first, for the whole of its scope.
    fn is_stale_constant(&self, entry: &Entry<'_>, variable: &Variable) -> bool {
        let may_have_changed = || {
            let assignments = Uses::of(entry, variable.ty().table)?.assignments?;
            Some(assignments.may_lie_between(entry.declared_line()?, self.line, true))
        };
        is_constant(variable)
            && is_mutable(entry, variable) == Some(true)
            && may_have_changed() != Some(false)
    }

    /// Variables whose lives do not overlap may share a slot, though their scopes do. It is then the
    /// last one's. If that has the same type, it may also be a copy.
    pub(super) fn check_slot<'e>(
        &self,
        entry: &Entry<'_>,
        variable: &mut Variable,
        later: impl Iterator<Item = &'e Entry<'e>>,
    ) {
        let slot = |entry: &Entry<'_>| entry.value(gimli::DW_AT_location)?.exprloc_value();
        let is_in_frame = matches!(&variable.storage, Storage::Memory(Bytecode(code)) if matches!(code[..], [Op::Register(..)]));
        let Some(own) = slot(entry).filter(|_| is_in_frame && variable.ty().size > 0) else {
            return;
        };
        for other in later.filter(|it| slot(it).is_some_and(|it| *it.0 == *own.0)) {
            match self.locator().variable(other) {
                other if other.ty == variable.ty => variable.is_unverified = true,
                other if other.ty().size > 0 => variable.storage = Storage::Missing(GONE),
                _ => {}
            }
        }
    }
}

impl<'a> Located<'_, 'a> {
    fn locator(&self, address: u64) -> Locator<'a> {
        Locator {
            address,
            ..self.frame.locator()
        }
    }

    /// Whether to believe what the list says of `address`, which is in the instruction `at`.
    fn is_confirmed(&self, variable: &Variable, address: u64, at: usize) -> bool {
        // A variable that cannot change has got its value before its block began.
        let is_replaced = self.is_immutable
            && match is_constant(variable) {
                true => self.is_beside_register(address),
                false => self.block.homes(&variable.storage) & self.block.fresh[at] != 0,
            };
        let is_partial = is_in_registers(variable) && is_partial(variable, &self.block, at);
        !is_replaced
            && !is_partial
            && !formula::is_doubtful(&self.locator(address), self.frame, self.entry, variable)
    }

    /// A constant that borders on a register in the list is often what that register is about to
    /// get for another variable.
    fn is_beside_register(&self, address: u64) -> bool {
        let ranges = || Locator::list(self.entry, gimli::DW_AT_location).map(|it| it.0);
        let Some(own) = ranges().find(|it| it.contains(&address)) else {
            return false;
        };
        let mut neighbours = ranges().filter(|it| it.start == own.end || it.end == own.start);
        neighbours.any(|range| {
            let there = self.locator(range.start).variable(self.entry);
            self.block.homes(&there.storage) != 0
        })
    }
}

fn is_scalar(variable: &Variable) -> bool {
    matches!(
        variable.ty().kind(),
        Kind::Int(_) | Kind::Bool | Kind::Char | Kind::Float
    )
}

/// Whether it is an integer that lies in registers as it is.
fn is_in_registers(variable: &Variable) -> bool {
    let is_register = |piece: &Piece| matches!(piece.source, Source::Register(_));
    matches!(variable.ty().kind(), Kind::Int(_))
        && matches!(&variable.storage, Storage::Pieces(all) if all.iter().all(is_register))
}

/// Whether the code may have worked out only its low bits, before the instruction `at`.
fn is_partial(variable: &Variable, block: &Block, at: usize) -> bool {
    let (homes, bits) = (block.homes(&variable.storage), 8 * variable.ty().size);
    block.code.is_partial(at, homes, bits)
}

fn is_constant(variable: &Variable) -> bool {
    let is_constant = |piece: &Piece| match &piece.source {
        Source::Computed(Bytecode(code)) => !code.iter().any(|it| matches!(it, Op::Register(..))),
        source => matches!(source, Source::Constant(_)),
    };
    is_scalar(variable)
        && matches!(&variable.storage, Storage::Pieces(all) if all.iter().all(is_constant))
}

/// Whether the line that declares it has `mut` before its name. `None` without the source.
fn is_mutable(entry: &Entry<'_>, variable: &Variable) -> Option<bool> {
    let (line, name) = (declaration(entry, variable.ty().table)?, entry.name()?);
    let words: Vec<_> = line
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|it| !it.is_empty())
        .collect();
    Some(words.windows(2).any(|pair| pair == ["mut", name.as_str()]))
}
