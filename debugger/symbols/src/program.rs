//! The modules of one address space, and what is at each address in it.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use iced_x86::FlowControl;
use reprise_abi::{Address, AddressRange, Gpr};

use crate::dwarf::{Function, Point, ScopeIndex, ScopeKind, SourceLine, Unit};
use crate::points::{Lines, decode};
use crate::{Module, names, registers};

/// The modules of one address space. It holds no cache, so it is cheap to make anew.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub images: Vec<Image>,
    /// Present if its memory may hold [stand-ins](reprise_abi::stand_in) for environment values.
    pub stand_ins: Option<Rc<crate::StandIns>>,
}

/// A module at the address where it was loaded.
#[derive(Clone, Debug)]
pub struct Image {
    pub module: Rc<Module>,
    pub bias: u64,
    code: AddressRange,
}

/// Where some code is in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The function's path, such as `bank::Bank::transfer`.
    pub function: Option<Arc<str>>,
    /// The source file.
    pub file: Option<Arc<Path>>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// Whether the file is the user's own.
    pub is_user: bool,
}

/// Names a function, or one inlined copy of a function, within an address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId {
    function: Address,
    pub index: ScopeIndex,
    depth: u32,
}

impl ScopeId {
    /// The entry point of the function whose machine code holds the scope.
    pub fn function(self) -> Address {
        self.function
    }

    /// How many inlined calls deep it is: 0 for the function itself.
    pub fn depth(self) -> u32 {
        self.depth
    }
}

/// An address at which a line is hit. One address may be a point of several lines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinePoint {
    /// The instruction that is about to run.
    pub address: Address,
    /// The source file.
    pub file: Arc<Path>,
    /// The line, from 1.
    pub line: u32,
    /// The frame that the line is in. The address may also be the first of a call inlined there.
    pub scope: ScopeId,
    /// Whether the file is the user's own.
    pub is_user: bool,
    /// The canonical frame address here, as a register and an offset from it.
    pub cfa: Option<(Gpr, i64)>,
}

impl Program {
    /// Takes each module with its load bias. Where a name is looked up, earlier modules come first.
    pub fn new(modules: Vec<(Rc<Module>, u64)>) -> Self {
        let image = |(module, bias): (Rc<Module>, u64)| {
            let Range { start, end } = module.elf.code();
            Image {
                code: AddressRange::new(Address(start) + bias, Address(end) + bias),
                module,
                bias,
            }
        };
        Self {
            images: modules.into_iter().map(image).collect(),
            stand_ins: None,
        }
    }

    pub fn image_at(&self, pc: Address) -> Option<&Image> {
        self.images.iter().find(|image| image.code.contains(pc))
    }

    /// The function whose code holds `pc`, with its image and its unit.
    pub(crate) fn function_holding(&self, pc: Address) -> Option<(&Image, Unit<'_>, &Function)> {
        let image = self.image_at(pc)?;
        let (unit, function) = image.module.dwarf().function_at(image.linked(pc))?;
        Some((image, unit, function))
    }

    /// Whether `address` is that of code or of a constant: whether a module's file has its bytes.
    pub fn is_in_file(&self, address: Address) -> bool {
        self.in_image(address).is_some()
    }

    /// Which module's file has `address`, and its address there.
    pub fn in_image(&self, address: Address) -> Option<(usize, u64)> {
        self.images.iter().enumerate().find_map(|(index, image)| {
            let linked = image.linked(address);
            (!image.module.elf.bytes_at(linked).is_empty()).then_some((index, linked))
        })
    }

    /// The units of all modules that may have some of these lines.
    pub fn units(&self, lines: Lines) -> impl Iterator<Item = (&Image, Unit<'_>)> {
        self.images
            .iter()
            .flat_map(|image| image.module.dwarf().units().map(move |unit| (image, unit)))
            .filter(move |&(_, unit)| lines.may_be_in(unit))
    }

    /// The module whose code holds `pc`.
    pub fn module_at(&self, pc: Address) -> Option<&Module> {
        Some(&self.image_at(pc)?.module)
    }

    /// The address of the ELF symbol `name`, in the first module that defines it.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        self.images
            .iter()
            .find_map(|image| Some(image.loaded(image.module.elf.symbol(name)?)))
    }

    /// The path of the static that holds `address`, by the symbol tables.
    pub fn static_at(&self, address: Address) -> Option<String> {
        self.images.iter().find_map(|image| {
            let name = image.module.debug_elf().datum_at(image.linked(address))?;
            Some(names::demangle(name))
        })
    }

    /// Where `pc` is: in each inlined call, innermost first, and last in the function that holds
    /// them. There is always one place, though nothing may be known of it.
    pub fn describe(&self, pc: Address) -> Vec<Place> {
        self.scopes_at(pc)
            .into_iter()
            .map(|(_, place)| place)
            .collect()
    }

    /// Whether the compiler has given the instruction at `pc` a line. [`Self::describe`] makes do
    /// with a neighbour's.
    pub fn has_line(&self, pc: Address) -> bool {
        self.function_holding(pc).is_some_and(|(image, unit, _)| {
            let row = unit.lines().up_to(image.linked(pc)).last();
            row.is_some_and(|row| row.line != 0)
        })
    }

    pub fn scopes_at(&self, pc: Address) -> Vec<(ScopeId, Place)> {
        let image = self.image_at(pc);
        if let Some(scopes) = image.and_then(|image| image.scopes_at(pc)) {
            return scopes;
        }
        let scope = ScopeId {
            function: self.function_range(pc).map_or(pc, |range| range.start),
            index: ScopeIndex::ROOT,
            depth: 0,
        };
        let place = image.map(|image| image.place_without_entries(pc));
        vec![(scope, place.unwrap_or_default())]
    }

    /// All points of the functions that overlap `range`. Each function's are sorted by address, and
    /// at one address, outer frames come first.
    pub fn line_points(&self, range: AddressRange) -> Vec<LinePoint> {
        self.points_in(range, Lines::All)
    }

    /// Those of [`Self::line_points`] that are in the user's files. Quick where there are none.
    pub fn user_line_points(&self, range: AddressRange) -> Vec<LinePoint> {
        self.points_in(range, Lines::User)
    }

    fn points_in(&self, range: AddressRange, lines: Lines) -> Vec<LinePoint> {
        let mut points = Vec::new();
        for image in &self.images {
            let Some(range) = image.code.intersect(range) else {
                continue;
            };
            let range = image.linked(range.start)..image.linked(range.end);
            let units = image.module.dwarf().units_in(range.clone());
            for unit in units.filter(|&unit| lines.may_be_in(unit)) {
                let mut functions: Vec<_> = unit.functions_in(range.clone()).collect();
                functions.sort_by_key(|function| function.entry);
                functions.dedup_by_key(|function| function.entry);
                for function in functions {
                    points.extend(image.points_where(unit, function, lines, |_| true));
                }
            }
        }
        points
    }

    /// The extent of the function that holds `pc`.
    pub fn function_range(&self, pc: Address) -> Option<AddressRange> {
        let image = self.image_at(pc)?;
        let range = image.module.function_range(image.linked(pc))?;
        Some(AddressRange::new(
            image.loaded(range.start),
            image.loaded(range.end),
        ))
    }

    /// The `ret` instructions of the function that holds `pc`. Those of `async` code are left out,
    /// since it is not over when it returns.
    pub fn returns(&self, pc: Address) -> Vec<Address> {
        let Some((image, unit, function)) = self.function_holding(pc) else {
            return Vec::new();
        };
        let is_async = function.scopes().any(|(_, scope)| scope.is_coroutine(unit));
        let ranges = function.root().ranges.iter().filter(|_| !is_async);
        let code = ranges.flat_map(|range| decode(&image.module.elf, range.clone()));
        let returns = code.filter(|it| it.flow_control() == FlowControl::Return);
        returns.map(|it| image.loaded(it.ip())).collect()
    }

    /// The call instruction that pushes `return_address`.
    pub fn call_before(&self, return_address: Address) -> Option<Address> {
        let image = self.image_at(return_address - 1)?;
        let end = image.linked(return_address);
        let start = image.module.function_range(end.wrapping_sub(1))?.start;
        let last = decode(&image.module.elf, start..end).last()?;
        let is_call = matches!(
            last.flow_control(),
            FlowControl::Call | FlowControl::IndirectCall
        );
        is_call.then(|| image.loaded(last.ip()))
    }

    /// The canonical frame address at `pc`, as a register and an offset from it. That address is
    /// the stack pointer before the call, so it names a frame for as long as the frame lives.
    pub fn cfa_rule(&self, pc: Address) -> Option<(Gpr, i64)> {
        let image = self.image_at(pc)?;
        image.cfa_rule(image.linked(pc))
    }
}

impl Image {
    pub fn linked(&self, address: Address) -> u64 {
        address.0.wrapping_sub(self.bias)
    }

    pub fn loaded(&self, address: u64) -> Address {
        Address(address) + self.bias
    }

    pub fn cfa_rule(&self, address: u64) -> Option<(Gpr, i64)> {
        match *self.module.elf.call_frames().rules_at(address)?.row.cfa() {
            gimli::CfaRule::RegisterAndOffset { register, offset } => {
                Some((registers::gpr(register)?, offset))
            }
            gimli::CfaRule::Expression(_) => None,
        }
    }

    /// Those of a function's points that are `wanted`.
    pub(crate) fn points_where(
        &self,
        unit: Unit<'_>,
        function: &Function,
        lines: Lines,
        mut wanted: impl FnMut(&Point) -> bool,
    ) -> Vec<LinePoint> {
        let all = function.points(&self.module, unit, lines).iter();
        let points = all.filter(|point| wanted(point));
        points.map(|it| self.line_point(function, it)).collect()
    }

    pub fn line_point(&self, function: &Function, point: &Point) -> LinePoint {
        LinePoint {
            address: self.loaded(point.address),
            file: point.source.file.path.clone(),
            line: point.source.line,
            scope: self.scope_id(function, point.frame),
            is_user: point.source.file.is_user,
            cfa: self.cfa_rule(point.address),
        }
    }

    fn scope_id(&self, function: &Function, index: ScopeIndex) -> ScopeId {
        ScopeId {
            function: self.loaded(function.entry),
            index,
            depth: function[index].depth,
        }
    }

    fn scopes_at(&self, pc: Address) -> Option<Vec<(ScopeId, Place)>> {
        let address = self.linked(pc);
        let (unit, function) = self.module.dwarf().function_at(address)?;
        let row = function.row_at(unit, address);
        let mut position = (
            row.and_then(|row| function.source(unit, function.scope_at(address), row)),
            row.map_or(0, |row| row.column),
        );
        let frames = function.frames(function.scope_at(address)).map(|frame| {
            let scope = &function[frame];
            let caller = match &scope.kind {
                ScopeKind::Inlined { call, column } => (call.clone(), *column),
                _ => (None, 0),
            };
            let (source, column) = std::mem::replace(&mut position, caller);
            let source = source.or_else(|| declaration(unit, function, frame));
            let mut place = Place::new(self.function_name(unit, function, frame), source, column);
            place.is_user &= !function.is_made_up(unit);
            (self.scope_id(function, frame), place)
        });
        Some(frames.collect())
    }

    /// Line tables alone give a function no name, or one without its modules.
    pub fn function_name(
        &self,
        unit: Unit<'_>,
        function: &Function,
        frame: ScopeIndex,
    ) -> Option<Arc<str>> {
        let path = function[frame].path(unit);
        let is_whole =
            unit.index().has_types || path.as_ref().is_some_and(|path| path.contains("::"));
        if frame != ScopeIndex::ROOT || is_whole {
            return path;
        }
        let symbol = self.module.symbol_at(function.entry);
        symbol.map(Arc::from).or(path)
    }

    /// For assembly, stripped files, and skeleton units whose `.dwo` is gone.
    fn place_without_entries(&self, pc: Address) -> Place {
        let address = self.linked(pc);
        let unit = self.module.dwarf().unit_at(address);
        let source = unit.and_then(|unit| unit.lines().up_to(address).last()?.source(unit));
        Place::new(self.module.symbol_at(address).map(Arc::from), source, 0)
    }
}

fn declaration(unit: Unit<'_>, function: &Function, frame: ScopeIndex) -> Option<SourceLine> {
    let entry = unit.entry(function[frame].offset)?;
    Some(SourceLine {
        file: entry.declared_file()?.clone(),
        line: entry.declared_line()?,
    })
}

impl Place {
    fn new(function: Option<Arc<str>>, source: Option<SourceLine>, column: u32) -> Self {
        Self {
            function,
            line: source.as_ref().map(|source| source.line),
            column: (column != 0).then_some(column),
            is_user: source.as_ref().is_some_and(|source| source.file.is_user),
            file: source.map(|source| source.file.path),
        }
    }
}
