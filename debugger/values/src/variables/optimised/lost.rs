//! Where a variable that optimised code has lost was last known, with the value that it still has.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use reprise_abi::Address;
use reprise_symbols::dwarf::EntryId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Located;
use crate::value::Context;
use crate::variables::storage::Source;
use crate::variables::{Assignments, Storage, Uses, Variable};

/// The lost variables that have been named at one place, and that the replay could tell.
#[derive(Default)]
pub struct Recovered(RefCell<FxHashMap<EntryId, Option<Rc<LostVariable>>>>);

/// A number, and the last instructions on the ways here that tell its value.
pub struct LostVariable {
    /// Where it is at each. With `None`, it may yet change after that instruction.
    pub last_known: Vec<(Address, Option<Variable>)>,
    /// What the replay has found.
    pub value: Rc<Cell<Option<u128>>>,
    /// Reads that.
    pub(crate) storage: Storage,
}

impl Recovered {
    /// All that have been named so far.
    pub fn wanted(&self) -> Vec<Rc<LostVariable>> {
        self.0.borrow().values().flatten().cloned().collect()
    }

    pub(super) fn find(
        &self,
        located: &Located<'_, '_>,
        variable: &Variable,
        here: usize,
    ) -> Option<Rc<LostVariable>> {
        let find = || {
            let (last_known, value) = (located.last_known(variable, here)?, Rc::default());
            Some(Rc::new(LostVariable {
                storage: Storage::whole(Source::Recovered(Rc::clone(&value))),
                last_known,
                value,
            }))
        };
        let mut known = self.0.borrow_mut();
        known.entry(located.entry.id()).or_insert_with(find).clone()
    }
}

impl LostVariable {
    /// Its value, for a thread that is about to run the instruction `pc`.
    pub fn read(&self, pc: Address, cx: &Context<'_>) -> Option<u128> {
        let (_, variable) = self.last_known.iter().find(|it| it.0 == pc)?;
        let object = variable.as_ref()?.object(cx);
        cx.number(object.at, object.ty.size.min(16) as u8).ok()
    }
}

impl Located<'_, '_> {
    /// `None` if the variable is known on no way here.
    fn last_known(
        &self,
        variable: &Variable,
        here: usize,
    ) -> Option<Vec<(Address, Option<Variable>)>> {
        let (block, frame) = (&*self.block, self.frame);
        let (code, declared) = (&block.code.all, self.entry.declared_line()?);
        let assignments = match self.is_immutable {
            true => Assignments::default(),
            false => Uses::of(self.entry, variable.ty().table)?.assignments?,
        };

        // Each is an instruction, the one that runs after it, and the next line that is known.
        let line = block.lines[here].unwrap_or(frame.line);
        let mut pending: Vec<_> = match code[here].address == frame.address {
            true => (code[here].predecessors.iter().map(|&at| (at, here, line))).collect(),
            false => vec![(here, here + 1, line)],
        };
        let (mut seen, mut ends) = (FxHashSet::default(), FxHashMap::default());
        while let Some((at, next, next_line)) = pending.pop() {
            if !seen.insert((at, next, next_line)) {
                continue;
            }
            let (step, line) = (&code[at], block.lines[at].unwrap_or(next_line));
            let there = self.locator(step.address).variable(self.entry);
            let is_known = !matches!(there.storage, Storage::Missing(_))
                && self.is_confirmed(&there, step.address, at);
            let may_declare = block.is_outside[at] && block.lines[at] <= Some(declared);
            if may_declare
                || assignments.may_lie_between(line, next_line, next <= at && !is_known)
                || is_known && self.is_given_up(&there, at)
            {
                ends.insert(at, None);
            } else if is_known && (self.is_immutable || block.lines[at].is_some()) {
                ends.entry(at).or_insert(Some(there));
            } else if step.predecessors.is_empty() || step.address == frame.function.entry {
                ends.insert(at, None);
            } else {
                pending.extend(step.predecessors.iter().map(|&before| (before, at, line)));
            }
        }
        let is_useful = ends.values().any(Option::is_some);
        let ends = (ends.into_iter()).map(|(at, it)| (frame.image.loaded(code[at].address), it));
        is_useful.then(|| ends.collect())
    }

    /// Whether its location ends after an instruction that leaves the location alone. That is how
    /// LLVM says that it has got a value which is kept nowhere.
    fn is_given_up(&self, variable: &Variable, at: usize) -> bool {
        let code = &self.block.code.all;
        let is_straight = code[at].successors[..] == [at + 1]
            && code[at + 1].predecessors[..] == [at]
            && !code[at + 1].is_padding;
        is_straight
            && code[at].writes & self.block.homes(&variable.storage) == 0
            && (self.locator(code[at + 1].address).operations(self.entry)).is_empty()
    }
}
