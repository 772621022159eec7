//! A function's optimised code, as the variables of one block see it.

use std::cell::RefCell;
use std::rc::Rc;

use reprise_symbols::dwarf::{Entry, ScopeIndex};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::transfers::{Homes, Transfers};
use rustc_hash::FxHashMap;

use crate::variables::Storage;
use crate::variables::scope::Frame;
use crate::variables::storage::Source;

/// The analyses of the functions and blocks that have been looked at.
#[derive(Default)]
struct Cache {
    functions: RefCell<FxHashMap<u64, Rc<Transfers>>>,
    blocks: RefCell<FxHashMap<Key, Rc<Block>>>,
}

/// A function, a block of it, and a line that declares variables there.
type Key = (u64, ScopeIndex, Option<u32>);

/// Each list has an item for each instruction.
pub(super) struct Block {
    pub code: Rc<Transfers>,
    /// Its line in the block's frame, if that is in the file of the declaration.
    pub lines: Vec<Option<u32>>,
    /// Whether it is from outside the block, and so may declare its variables anew.
    pub is_outside: Vec<bool>,
    /// The homes whose values may have been made since the block was entered.
    pub fresh: Vec<Homes>,
}

impl Block {
    /// The block `scope`, which declares `variable`.
    pub fn of(frame: &Frame<'_>, scope: ScopeIndex, variable: &Entry<'_>) -> Rc<Self> {
        let (module, function) = (&frame.image.module, frame.function);
        let cache = module.cache::<Cache>();
        let analyse = || {
            let mut functions = cache.functions.borrow_mut();
            let decode = || Rc::new(Transfers::of(module, frame.unit, function));
            let code = functions.entry(function.entry).or_insert_with(decode);
            Rc::new(Self::new(code.clone(), frame, scope, variable))
        };
        let mut blocks = cache.blocks.borrow_mut();
        let key = (function.entry, scope, variable.declared_line());
        blocks.entry(key).or_insert_with(analyse).clone()
    }

    fn new(
        code: Rc<Transfers>,
        frame: &Frame<'_>,
        scope: ScopeIndex,
        variable: &Entry<'_>,
    ) -> Self {
        let (file, declared) = (variable.declared_file(), variable.declared_line());
        // Code that has no line may be from anywhere, so it is neither in the block nor outside.
        let place = |address| {
            let row = frame.unit.lines().up_to(address).last();
            if row.is_none_or(|row| row.line == 0) {
                return (None, None);
            }
            let source = frame.function.line_in(frame.unit, frame.index, address);
            let line = source.filter(|it| Some(&it.file) == file).map(|it| it.line);
            (line, Some(frame.function[scope].contains(address)))
        };
        let (lines, is_inside): (Vec<_>, Vec<_>) =
            code.all.iter().map(|it| place(it.address)).unzip();

        let mut fresh = vec![0; code.all.len()];
        let mut pending: Vec<_> = (0..code.all.len()).rev().collect();
        while let Some(at) = pending.pop() {
            let step = &code.all[at];
            // A pattern binds its variables from inside their block.
            let is_binding = scope != frame.index && lines[at] == declared;
            let after = match (is_inside[at], step.copies) {
                (Some(false), _) => 0,
                (_, Some(source)) if fresh[at] & source != 0 => fresh[at] | step.writes,
                (Some(true), None) if !is_binding => fresh[at] | step.writes,
                _ => fresh[at] & !step.writes,
            };
            for &next in &step.successors {
                if after & !fresh[next] != 0 {
                    fresh[next] |= after;
                    pending.push(next);
                }
            }
        }
        Self {
            is_outside: is_inside.iter().map(|&it| it == Some(false)).collect(),
            code,
            lines,
            fresh,
        }
    }

    /// The registers and spill slots that a variable is read from.
    pub fn homes(&self, storage: &Storage) -> Homes {
        let slot = |code: &Bytecode| match code.0[..] {
            [Op::Register(base, offset)] => self.code.slot(base, offset),
            _ => 0,
        };
        let operand = |(index, op): (usize, &Op), code: &Bytecode| match *op {
            Op::Register(base, offset) if matches!(code.0.get(index + 1), Some(Op::Load(_))) => {
                self.code.slot(base, offset) | Transfers::register(base)
            }
            Op::Register(register, _) => Transfers::register(register),
            _ => 0,
        };
        let of_source = |source: &Source| match source {
            &Source::Register(register) => Transfers::register(register),
            Source::Memory(code) => slot(code),
            Source::Computed(code) => {
                (code.0.iter().enumerate()).fold(0, |all, it| all | operand(it, code))
            }
            Source::Constant(_) | Source::Recovered(_) | Source::Missing(_) => 0,
        };
        match storage {
            Storage::Memory(code) => slot(code),
            Storage::Pieces(pieces) => pieces.iter().fold(0, |all, it| all | of_source(&it.source)),
            Storage::Missing(_) => 0,
        }
    }
}
