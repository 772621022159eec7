//! Which local variables are in scope, and which hide which.

use std::cell::OnceCell;
use std::path::Path;

use reprise_abi::Address;
use reprise_symbols::dwarf::{Entry, Function, ScopeIndex, Unit};
use reprise_symbols::machine::Op;
use reprise_symbols::points::Touched;
use reprise_symbols::program::Image;
use reprise_symbols::{Error, LinePoint, Module, Program, Result, ScopeId, Unavailable, names};
use rustc_hash::FxHashSet;

use super::locator::Locator;
use super::optimized_out::Original;
use super::{Recovered, Storage, Variable};

/// One frame's view of the variables, at one instruction.
pub struct Scope<'a> {
    pub(super) program: &'a Program,
    pub(super) frame: Option<Frame<'a>>,
    /// Outermost first, so a later one hides an earlier one of its name.
    locals: Vec<Local<'a>>,
    function_name: String,
    /// Where to look for the values that optimised code has lost, and to ask for more.
    pub recovered: Option<&'a Recovered>,
}

pub(super) struct Frame<'a> {
    pub image: &'a Image,
    pub unit: Unit<'a>,
    pub function: &'a Function,
    pub index: ScopeIndex,
    pub address: u64,
    pub line: u32,
    touched: OnceCell<Option<Touched>>,
}

pub struct Local<'a> {
    /// A closure that captures only a field has a variable like `order.id`.
    pub name: String,
    entry: Entry<'a>,
    /// Whether the compiler or a macro declared it, so that it hides nothing.
    pub is_hygienic: bool,
    /// The block that declares it, unless the optimiser has left nothing of it.
    block: Option<ScopeIndex>,
}

impl Local<'_> {
    pub fn line(&self) -> Option<u32> {
        self.entry.declared_line()
    }
}

impl<'a> Scope<'a> {
    pub fn in_frame(program: &'a Program, frame: &reprise_symbols::Frame) -> Self {
        Self::new(program, frame.lookup_pc, frame.scope, frame.place.line)
    }

    pub fn at_point(program: &'a Program, point: &LinePoint) -> Self {
        Self::new(program, point.address, point.scope, Some(point.line))
    }

    fn new(program: &'a Program, pc: Address, scope: ScopeId, line: Option<u32>) -> Self {
        let frame = program.image_at(pc).and_then(|image| {
            let address = image.linked(pc);
            let (unit, function) = image.module.dwarf().function_at(address)?;
            let is_this = image.loaded(function.entry) == scope.function();
            is_this.then_some(Frame {
                image,
                unit,
                function,
                index: scope.index,
                address,
                line: line.unwrap_or(0),
                touched: OnceCell::new(),
            })
        });
        let name = match &frame {
            Some(frame) => frame
                .image
                .function_name(frame.unit, frame.function, frame.index),
            None => program.describe(pc).pop().and_then(|place| place.function),
        };
        Self {
            locals: frame.as_ref().map(Frame::locals).unwrap_or_default(),
            function_name: name.map_or_else(|| pc.to_string(), |name| name.to_string()),
            program,
            frame,
            recovered: None,
        }
    }

    /// Fails if the function was compiled without debug info for its variables.
    pub fn check(&self) -> Result<()> {
        match &self.frame {
            Some(frame) if !self.locals.is_empty() || frame.unit.index().has_types => Ok(()),
            _ => Err(Error::NoVariables {
                function: self.function_name.clone(),
            }),
        }
    }

    pub fn find(&self, name: &str) -> Option<Variable> {
        let named = || self.locals.iter().rev().filter(|local| local.name == name);
        self.variable(
            named()
                .find(|local| !local.is_hygienic)
                .or_else(|| named().next())?,
        )
    }

    /// The user's variables that are not hidden, in the order of their declarations.
    pub fn visible(&self) -> Vec<&Local<'a>> {
        let mut seen = FxHashSet::default();
        let own = self.locals.iter().rev().filter(|local| !local.is_hygienic);
        let mut visible: Vec<_> = own.filter(|local| seen.insert(&local.name)).collect();
        visible.reverse();
        visible
    }

    /// All the variables in scope, hidden or not, in the order of their declarations.
    pub fn all(&self) -> &[Local<'a>] {
        &self.locals
    }

    /// Whether the function has been optimised.
    pub fn is_optimised(&self) -> bool {
        self.frame.as_ref().is_some_and(|it| it.unit.is_optimised())
    }

    /// Whether it is a variable of the code around this closure or `async` block.
    pub fn is_captured(&self, local: &Local<'a>) -> bool {
        let both = self.frame.as_ref().zip(local.block);
        both.is_some_and(|(frame, block)| frame.has_captured(&local.entry, block))
    }

    /// Whether this `async` code has got it by value, as a capture or an argument.
    pub fn is_moved_into_future(&self, local: &Local<'a>) -> bool {
        let both = self.frame.as_ref().zip(local.block);
        both.is_some_and(
            |(frame, block)| match frame.locator().variable(&local.entry).storage {
                Storage::Memory(location) => frame.is_moved_into_future(block, &location),
                _ => false,
            },
        )
    }

    pub fn variable(&self, local: &Local<'a>) -> Option<Variable> {
        let frame = self.frame.as_ref()?;
        let mut variable = frame.locator().variable(&local.entry);
        if frame.is_unset(&local.entry, &variable) {
            variable.storage = Storage::Missing(Unavailable::Uninitialized);
        }
        let later = self
            .locals
            .iter()
            .skip_while(|it| it.entry.id() != local.entry.id());
        let later = later
            .skip(1)
            .filter(|it| it.block.is_some())
            .map(|it| &it.entry);
        match local.block.filter(|_| frame.unit.is_rust()) {
            Some(block) if frame.unit.is_optimised() => {
                frame.verify(&local.entry, block, &mut variable, self.recovered);
                frame.check_slot(&local.entry, &mut variable, later);
            }
            Some(block) => frame.check_lifetime(&local.entry, block, &mut variable, later),
            None => {}
        }
        if let (Some(block), Storage::Memory(address)) = (local.block, &mut variable.storage)
            && let Some(guarded) = frame.unless_stale(block, address)
        {
            *address = guarded;
        }
        if self.is_captured(local) {
            frame.check_capture(&local.entry, &local.name, &mut variable);
        }
        Some(variable)
    }

    /// The module that has the code, and the code's file and line.
    pub fn place(&self) -> Option<(&'a Module, &'a Path, u32)> {
        let frame = self.frame.as_ref()?;
        let file = frame.entry(frame.index)?.declared_file()?;
        Some((&frame.image.module, &file.path, frame.line))
    }

    /// The modules around the function, and its own name.
    pub(super) fn path(&self) -> Vec<String> {
        let entry = self
            .frame
            .as_ref()
            .and_then(|frame| frame.entry(frame.index));
        entry.map_or_else(Vec::new, |entry| {
            entry.namespace().into_iter().chain(entry.name()).collect()
        })
    }
}

impl<'a> Frame<'a> {
    pub fn entry(&self, scope: ScopeIndex) -> Option<Entry<'a>> {
        self.unit.entry(self.function[scope].offset)
    }

    pub fn locator(&self) -> Locator<'a> {
        Locator {
            image: self.image,
            function: self.entry(ScopeIndex::ROOT),
            address: self.address,
        }
    }

    pub fn variables(&self, scope: ScopeIndex) -> impl Iterator<Item = Entry<'a>> {
        self.function[scope]
            .variables
            .iter()
            .filter_map(|&offset| self.unit.entry(offset))
    }

    fn locals(&self) -> Vec<Local<'a>> {
        let function = self.function;
        let around = function.ancestors(function.scope_at(self.address));
        let mut blocks: Vec<_> = around
            .filter(|&block| function[block].frame == self.index)
            .collect();
        blocks.reverse();
        let own = self.entry(self.index);
        let is_closure = own
            .as_ref()
            .and_then(Entry::name)
            .is_some_and(|name| name.starts_with('{'));
        let own_blocks = function
            .scopes()
            .filter(|(_, scope)| scope.frame == self.index);
        let listed: Vec<_> = own_blocks
            .flat_map(|(block, _)| self.variables(block))
            .collect();
        let original = own
            .and_then(|own| own.follow(gimli::DW_AT_abstract_origin))
            .map(|origin| Original::read(&origin));
        let all = original
            .as_ref()
            .map_or(&listed, |original| &original.variables);
        let mut locals = Vec::new();
        for block in blocks {
            let declared = (self.variables(block)).filter(|it| self.is_in_scope(it, block));
            locals.extend(declared.filter_map(|entry| {
                let name = entry.name()?;
                Some(Local {
                    is_hygienic: self.is_hygienic(&name, &entry, block, all),
                    name,
                    block: Some(block),
                    entry,
                })
            }));
        }
        if let Some(original) = &original {
            self.add_dropped(original, &listed, &mut locals);
        }
        for local in locals
            .iter_mut()
            .filter(|local| is_closure && local.block.is_none_or(|block| block == self.index))
        {
            local.name = names::captured_place(&local.name);
        }
        locals
    }

    /// The first instruction of `let n = 5;` is already in the block of `n`, and so is all of
    /// `if let Some(n) = n`. Until the line has bound its variable, the name is an outer one's.
    pub fn is_bound(&self, variable: &Entry<'_>) -> bool {
        let mut earlier = self
            .function
            .rows(self.unit)
            .filter(|row| row.address < self.address);
        variable.declared_line() != Some(self.line)
            || earlier.any(|row| row.line == self.line)
                && !self.is_unset(variable, &self.locator().variable(variable))
    }

    /// Whether the variable has a slot in the frame that nothing can have written yet.
    fn is_unset(&self, entry: &Entry<'_>, variable: &Variable) -> bool {
        let Storage::Memory(address) = &variable.storage else {
            return false;
        };
        // A location list says for itself where a variable starts.
        let is_fixed = entry
            .value(gimli::DW_AT_location)
            .is_some_and(|location| location.exprloc_value().is_some());
        let size = variable.ty().size;
        let (&[Op::Register(base, offset)], true) = (
            &address.0[..],
            is_fixed && size > 0 && entry.tag() == gimli::DW_TAG_variable,
        ) else {
            return false;
        };
        let touched = self.touched.get_or_init(|| {
            self.function
                .touched_before(&self.image.module, self.unit, self.address)
                .filter(|_| self.unit.is_rust())
        });
        touched.as_ref().is_some_and(|touched| {
            !touched.overlaps(base, offset..offset.saturating_add_unsigned(size))
        })
    }

    /// A copy of a function lists only the variables of which something is left. One that is gone
    /// may still hide another, so those that may be in scope are taken from the original.
    fn add_dropped(
        &self,
        original: &Original<'a>,
        listed: &[Entry<'a>],
        locals: &mut Vec<Local<'a>>,
    ) {
        let kept = listed
            .iter()
            .filter_map(|entry| entry.reference(gimli::DW_AT_abstract_origin))
            .collect();
        for entry in original.dropped(self.line, &kept) {
            let Some(name) = entry.name() else { continue };
            let position = locals
                .partition_point(|local| local.entry.declared_line() <= entry.declared_line());
            let is_hygienic = original.is_made_up(&name, entry);
            locals.insert(
                position,
                Local {
                    name,
                    entry: entry.clone(),
                    is_hygienic,
                    block: None,
                },
            );
        }
    }
}
