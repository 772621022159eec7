//! Checks where the debug info of optimised code puts a variable, and finds where a variable that it
//! has lost was last known.
//!
//! LLVM goes on naming a register for a variable after it has merged that register with another
//! value's. And its formulas for values that were computed away are often for bits that it has
//! since changed.

use std::cell::RefCell;
use std::rc::Rc;

use reprise_abi::Address;
use reprise_symbols::dwarf::{Entry, EntryId, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::transfers::{Homes, Transfers, caller_saved};
use rustc_hash::{FxHashMap, FxHashSet};

use super::locator::Locator;
use super::scope::Frame;
use super::storage::{GONE, Source};
use super::{Storage, Variable, declaration};
use crate::layout::Kind;

/// The values of variables that the code no longer has, as the replay has found them earlier.
#[derive(Default)]
pub struct Recovered {
    values: FxHashMap<EntryId, Vec<u8>>,
    /// The variables that have been asked for, and could be found so.
    pub wanted: RefCell<Vec<LostVariable>>,
}

/// A variable that cannot change, and the last instructions on the ways here that tell its value.
pub struct LostVariable {
    id: EntryId,
    /// Where it is at each. With `None`, it has not yet got its present value there.
    pub last_known: Vec<(Address, Option<Variable>)>,
}

impl Recovered {
    pub fn add(&mut self, variable: &LostVariable, bytes: Vec<u8>) {
        self.values.insert(variable.id, bytes);
    }
}

/// The analyses of the functions and blocks that have been looked at.
#[derive(Default)]
struct Cache {
    functions: RefCell<FxHashMap<u64, Rc<Transfers>>>,
    blocks: RefCell<FxHashMap<(u64, ScopeIndex), Rc<Block>>>,
}

/// A function's code, as the variables of one block see it.
struct Block {
    code: Rc<Transfers>,
    /// Whether each instruction is from outside the block, and so may declare its variables anew.
    is_outside: Vec<bool>,
    /// Before each instruction, the homes whose values may have been made since the block was entered.
    fresh: Vec<Homes>,
}

impl Frame<'_> {
    /// Marks a variable whose location is in doubt, or gives it the value that it is known to have.
    pub(super) fn verify(
        &self,
        entry: &Entry<'_>,
        block: ScopeIndex,
        variable: &mut Variable,
        recovered: Option<&Recovered>,
    ) {
        // A variable that has one place throughout has had its address taken, or is a constant.
        if (entry.value(gimli::DW_AT_location)).is_none_or(|it| it.exprloc_value().is_some()) {
            variable.is_unverified = is_formula(variable);
            return;
        }
        let block = is_immutable(entry, variable).then(|| self.block(block));
        let here = block.as_ref().and_then(|it| it.code.position(self.address));
        let (Some(block), Some(here)) = (block, here) else {
            variable.is_unverified = is_formula(variable);
            return;
        };
        variable.is_unverified = !self.confirms(entry, &block, variable, here);

        let is_calling = block.code.all[here].address != self.address;
        let is_lost = matches!(variable.storage, Storage::Missing(_))
            || is_calling && block.homes(&variable.storage) & caller_saved() != 0;
        if let Some(recovered) =
            recovered.filter(|_| is_scalar(variable) && (is_lost || variable.is_unverified))
        {
            match recovered.values.get(&entry.id()) {
                Some(bytes) => {
                    variable.storage = Storage::whole(Source::Constant(bytes.clone()));
                    variable.is_unverified = false;
                }
                None => recovered
                    .wanted
                    .borrow_mut()
                    .extend(self.last_known(entry, &block, here)),
            }
        }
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

    /// A constant next to code that has the variable in a register is often what that register is
    /// about to get for another variable.
    fn confirms(&self, entry: &Entry<'_>, block: &Block, variable: &Variable, at: usize) -> bool {
        const NEAR: usize = 32;
        let is_constant = matches!(&variable.storage, Storage::Pieces(pieces)
            if pieces.iter().all(|it| matches!(it.source, Source::Constant(_) | Source::Computed(_))))
            && block.homes(&variable.storage) == 0
            && is_scalar(variable);
        let mut near = (block.code.all.iter().skip(at.saturating_sub(NEAR))).take(2 * NEAR);
        let is_in_register = |address| block.homes(&self.variable_at(entry, address).storage) != 0;
        block.confirms(variable, at) && !(is_constant && near.any(|it| is_in_register(it.address)))
    }

    fn variable_at(&self, entry: &Entry<'_>, address: u64) -> Variable {
        let locator = Locator {
            address,
            ..self.locator()
        };
        locator.variable(entry)
    }

    /// `None` if the variable is known on no way here.
    fn last_known(&self, entry: &Entry<'_>, block: &Block, here: usize) -> Option<LostVariable> {
        let is_later = |address| {
            let source = self.function.line_in(self.unit, self.index, address);
            source.is_some_and(|it| {
                Some(&it.file) == entry.declared_file() && Some(it.line) > entry.declared_line()
            })
        };
        let mut pending = match block.code.all[here].address == self.address {
            true => block.code.all[here].predecessors.to_vec(),
            false => vec![here],
        };
        let (mut seen, mut last_known) = (FxHashSet::default(), Vec::new());
        while let Some(at) = pending.pop() {
            let step = &block.code.all[at];
            if !seen.insert(at) {
                continue;
            }
            let variable = self.variable_at(entry, step.address);
            let is_known = !matches!(variable.storage, Storage::Missing(_))
                && self.confirms(entry, block, &variable, at);
            match block.is_outside[at] && !is_later(step.address) {
                false if !is_known && !step.predecessors.is_empty() => {
                    pending.extend(&step.predecessors)
                }
                may_declare => last_known.push((
                    self.image.loaded(step.address),
                    (is_known && !may_declare).then_some(variable),
                )),
            }
        }
        let is_useful = last_known.iter().any(|(_, it)| it.is_some());
        is_useful.then(|| LostVariable {
            id: entry.id(),
            last_known,
        })
    }

    fn block(&self, scope: ScopeIndex) -> Rc<Block> {
        let (module, function) = (&self.image.module, self.function);
        let cache = module.cache::<Cache>();
        let analyse = || {
            let mut functions = cache.functions.borrow_mut();
            let decode = || Rc::new(Transfers::of(module, self.unit, function));
            let code = functions
                .entry(function.entry)
                .or_insert_with(decode)
                .clone();
            // Code that has no line may be from anywhere, so it does not count as leaving the block.
            let is_inside = |address| {
                let has_line = self
                    .unit
                    .lines()
                    .up_to(address)
                    .last()
                    .is_some_and(|row| row.line != 0);
                Some(function[scope].contains(address)).filter(|&is_inside| is_inside || has_line)
            };
            let is_inside = code.all.iter().map(|it| is_inside(it.address)).collect();
            Rc::new(Block::new(code, is_inside))
        };
        cache
            .blocks
            .borrow_mut()
            .entry((function.entry, scope))
            .or_insert_with(analyse)
            .clone()
    }
}

impl Block {
    fn new(code: Rc<Transfers>, is_inside: Vec<Option<bool>>) -> Self {
        let mut fresh = vec![0; code.all.len()];
        let mut pending: Vec<_> = (0..code.all.len()).rev().collect();
        while let Some(at) = pending.pop() {
            let step = &code.all[at];
            let after = match (is_inside[at], step.copies) {
                (Some(false), _) => 0,
                (_, Some(source)) if fresh[at] & source != 0 => fresh[at] | step.writes,
                (Some(true), None) => fresh[at] | step.writes,
                _ => fresh[at] & !step.writes,
            };
            for &next in &step.successors {
                if after & !fresh[next] != 0 {
                    fresh[next] |= after;
                    pending.push(next);
                }
            }
        }
        let is_outside = is_inside.iter().map(|&it| it == Some(false)).collect();
        Self {
            code,
            is_outside,
            fresh,
        }
    }

    /// A variable that cannot change has got its value before its block began.
    fn confirms(&self, variable: &Variable, at: usize) -> bool {
        !is_formula(variable) && self.homes(&variable.storage) & self.fresh[at] == 0
    }

    /// The registers and spill slots that a variable is read from.
    fn homes(&self, storage: &Storage) -> Homes {
        let slot = |code: &Bytecode| match code.0[..] {
            [Op::Register(base, offset)] => self.code.slot(base, offset),
            _ => 0,
        };
        let of_source = |source: &Source| match source {
            &Source::Register(register) => Transfers::register(register),
            Source::Memory(code) => slot(code),
            Source::Computed(code) => code.0.iter().fold(0, |all, op| match *op {
                Op::Register(register, _) => all | Transfers::register(register),
                _ => all,
            }),
            Source::Constant(_) | Source::Missing(_) => 0,
        };
        match storage {
            Storage::Memory(code) => slot(code),
            Storage::Pieces(pieces) => pieces.iter().fold(0, |all, it| all | of_source(&it.source)),
            Storage::Missing(_) => 0,
        }
    }
}

fn is_scalar(variable: &Variable) -> bool {
    matches!(
        variable.ty().kind(),
        Kind::Int(_) | Kind::Bool | Kind::Char | Kind::Float
    )
}

/// Whether it is a number that the debugger is to work out from registers.
fn is_formula(variable: &Variable) -> bool {
    let Storage::Pieces(pieces) = &variable.storage else {
        return false;
    };
    let computes =
        |op: &Op| matches!(op, Op::Binary(_) | Op::Add(_) | Op::Register(_, ..=-1 | 1..));
    is_scalar(variable)
        && pieces.iter().any(|piece| match &piece.source {
            Source::Computed(Bytecode(code)) => {
                code.iter().any(computes) && !code.iter().any(|op| matches!(op, Op::Load(_)))
            }
            _ => false,
        })
}

/// Whether the line that declares it has no `mut` before its name.
fn is_immutable(entry: &Entry<'_>, variable: &Variable) -> bool {
    let is_mutable = || {
        let (line, name) = (declaration(entry, variable.ty().table)?, entry.name()?);
        let words: Vec<_> = line
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .collect();
        Some(words.windows(2).any(|pair| pair == ["mut", name.as_str()]))
    };
    is_mutable() == Some(false)
}
