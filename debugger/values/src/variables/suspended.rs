//! A future of `async` code between its polls: the `.await` that it stands at, and its variables.
//!
//! Its type gives the fields of each state. It does not say which have been moved from, and for an
//! `.await` in a macro it gives the macro's line. The code that polls it tells both.

use std::cell::OnceCell;

use reprise_abi::{Address, Gpr, Memory, Registers, Unreadable};
use reprise_symbols::accesses::{Accesses, Step, Unwind};
use reprise_symbols::dwarf::{Entry, EntryId, Function, FunctionId, ScopeIndex, Unit, UnitId};
use reprise_symbols::names::{AWAITEE, captured_place, without_generics};
use reprise_symbols::registers::Known;
use reprise_symbols::{LinePoint, Module, Place, Program};
use rustc_hash::FxHashMap;

use super::{Scope, Variable};
use crate::layout::{Field, Kind, Variant};
use crate::types::Type;
use crate::value::{At, Context, Object};

/// One state of one type of future, in which it has begun and not ended.
pub struct AwaitPoint {
    /// Its function, and the line of the `.await`.
    pub place: Place,
    /// Those in scope there. Optimised code has none.
    variables: Vec<InScope>,
}

struct InScope {
    name: String,
    variable: Variable,
    is_hygienic: bool,
}

/// A field of a suspended future.
pub struct Saved<'a> {
    pub name: &'a str,
    /// Its place is missing if it has been moved from.
    pub object: Object<'a>,
    /// Whether it is a variable that the source names.
    pub is_visible: bool,
    /// Whether it may have been moved from, for all that is known.
    pub is_unverified: bool,
}

/// Whether a type is that of an `async` function, block or closure.
pub fn is_future(ty: Type<'_>) -> bool {
    let name = without_generics(&ty.name).rsplit("::").next();
    matches!(ty.kind(), Kind::Enum(_)) && name.is_some_and(|it| it.starts_with("{async_"))
}

impl AwaitPoint {
    /// `None` unless `state` is one in which the future waits.
    pub fn new(program: &Program, future: Type<'_>, state: &Variant) -> Option<Self> {
        state.name.starts_with("Suspend").then_some(())?;
        let entry = future.image.module.dwarf().entry(future.entry?)?;
        let is_state =
            |member: &Entry<'_>| member.ty().and_then(|it| it.name()).as_ref() == Some(&state.name);
        let mut members = entry.descendants().filter(|(depth, _)| *depth == 3);
        let (_, member) = members.find(|(_, it)| is_state(it))?;
        let (file, line) = (member.declared_file(), member.declared_line());
        let block = entry.name()?.split('#').next()?.replace("_env", "");
        let mut point = Self {
            place: Place {
                function: Some(format!("{}::{block}}}", entry.namespace().join("::")).into()),
                file: file.map(|it| it.path.clone()),
                line,
                column: None,
                is_user: file.is_some_and(|it| it.is_user),
            },
            variables: Vec::new(),
        };
        point.refine(program, future, state);
        Some(point)
    }

    /// Adds what the code of the `.await` tells, if that is found.
    fn refine(&mut self, program: &Program, future: Type<'_>, state: &Variant) -> Option<()> {
        let (image, module) = (future.image, &*future.image.module);
        let &(unit, host, body) = bodies(module).get(&future.name)?;
        let unit = module.dwarf().unit(unit)?;
        let function = unit.index().function(unit, host)?;
        let own = module.dwarf().entry(body)?.function_path();
        self.place.function = own.map(Into::into).or(self.place.function.take());

        let awaited = state.field(AWAITEE).map(|it| future.get(it.member.ty));
        let is_awaitee = |variable: Entry<'_>| {
            let ty = || future.get(future.table.of_holder(&variable));
            variable.name().as_deref() == Some(AWAITEE)
                && (!self.place.is_user || variable.declared_line() == self.place.line)
                && awaited.is_none_or(|it| it.name == ty().name)
        };
        let is_body = |frame: ScopeIndex| {
            unit.entry(function[frame].offset).is_some_and(|it| {
                it.id() == body || it.reference(gimli::DW_AT_abstract_origin) == Some(body)
            })
        };
        let (block, scope) = function.scopes().find(|(_, scope)| {
            let mut variables = scope.variables.iter().filter_map(|&it| unit.entry(it));
            variables.any(is_awaitee) && is_body(scope.frame)
        })?;
        let call = poll_call(module, unit, function, block);
        let address = image.loaded(call.or(scope.ranges.first().map(|it| it.start))?);
        let mut frames = program.scopes_at(address).into_iter();
        let (frame, place) = frames.find(|(id, _)| id.index == scope.frame)?;
        if !self.place.is_user && place.is_user {
            self.place = place.clone();
        }
        call?;
        let point = LinePoint {
            address,
            file: place.file?,
            line: place.line?,
            scope: frame,
            is_user: place.is_user,
            cfa: None,
        };
        let scope = Scope::at_point(program, &point);
        let locals = scope.all().iter().filter_map(|local| {
            Some(InScope {
                name: local.name.clone(),
                variable: scope.variable(local)?,
                is_hygienic: local.is_hygienic,
            })
        });
        self.variables = locals.collect();
        Some(())
    }

    /// Shows `visit` the fields of a future that stands here, with the context to read them in.
    pub fn fields<'a>(
        &self,
        cx: &Context<'a>,
        future: Object<'a>,
        state: &'a Variant,
        mut visit: impl FnMut(&Context<'_>, &'a Field, Saved<'_>),
    ) {
        let frame = AbsentFrame {
            future: future.at.address().unwrap_or(Address::NULL),
            memory: cx.machine.memory,
        };
        let mut registers = Registers::default();
        registers[Gpr::Rsp] = AbsentFrame::MIDDLE;
        registers[Gpr::Rbp] = AbsentFrame::MIDDLE;
        let cx = &Context::new(cx.program, Known::all(&registers, None), &frame);
        for field in &state.fields {
            let object = future.field(cx, field);
            let borrowed = field.name.strip_prefix("_ref__");
            let name = captured_place(borrowed.unwrap_or(&field.name));
            let is_it = |it: &&InScope| {
                let address = || it.variable.storage.at(&cx.machine).address();
                it.name == name && (borrowed.is_some() || address() == object.at.address())
            };
            let known = self.variables.iter().rfind(is_it);
            let is_plain = matches!(
                object.ty.kind(),
                Kind::Unit | Kind::Bool | Kind::Char | Kind::Int(_) | Kind::Float
            );
            let is_named = !field.name.starts_with("__") && self.variables.is_empty();
            let saved = Saved {
                name: &name,
                object: known.map_or(object, |it| it.variable.object(cx)),
                is_visible: known.map_or(is_named, |it| !it.is_hygienic),
                is_unverified: known.is_none() && !is_plain,
            };
            visit(cx, field, saved);
        }
    }
}

impl Saved<'_> {
    /// Whether the future no longer owns it.
    pub fn is_gone(&self) -> bool {
        matches!(self.object.at, At::Missing(_))
    }
}

/// An address within the call that polls the future of an `.await`, in unoptimised code. What that
/// call's landing pad drops is what the function owns meanwhile.
fn poll_call(
    module: &Module,
    unit: Unit<'_>,
    function: &Function,
    block: ScopeIndex,
) -> Option<u64> {
    (!unit.is_optimised()).then_some(())?;
    let is_poll = |step: &&Step| {
        matches!(step.unwind, Unwind::Pad(_))
            && function[block].contains(step.address)
            && !step.calls_drop_glue()
    };
    let code = Accesses::of(module, unit, function)?;
    code.steps.iter().find(is_poll).map(|it| it.address + 1)
}

/// The bodies of `async` code by the names of their futures, each with a function that holds a copy.
#[derive(Default)]
struct Bodies(OnceCell<FxHashMap<String, (UnitId, FunctionId, EntryId)>>);

fn bodies(module: &Module) -> &FxHashMap<String, (UnitId, FunctionId, EntryId)> {
    module.cache::<Bodies>().0.get_or_init(|| {
        let mut bodies = FxHashMap::default();
        for unit in module.dwarf().units().filter(|it| it.has_user_files()) {
            let mut copies: Vec<_> = unit.index().copies(unit).collect();
            copies.sort_by_key(|&(_, body)| body);
            copies.dedup_by_key(|&mut (_, body)| body);
            for (host, body) in copies {
                if let Some(entry) = unit.dwarf.entry(body)
                    && let Some(name) = entry.name().filter(|it| it.starts_with("{async_"))
                {
                    let (path, name) = (entry.namespace(), name.replacen('#', "_env#", 1));
                    let future = format!("{}::{name}", path.join("::"));
                    bodies.entry(future).or_insert((unit.id, host, body));
                }
            }
        }
        bodies
    })
}

/// Stands in for the stack frame that a suspended future lacks. Unoptimised code reaches what is in
/// a future through a pointer in the frame, so every word of this one is that pointer.
struct AbsentFrame<'a> {
    future: Address,
    memory: &'a dyn Memory,
}

impl AbsentFrame<'_> {
    /// Far from any address that a program can have.
    const MIDDLE: u64 = 1 << 62;
    const REACH: u64 = 1 << 32;
}

impl Memory for AbsentFrame<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        match <&mut [u8; 8]>::try_from(&mut *buffer) {
            Ok(word) if address.0.abs_diff(Self::MIDDLE) < Self::REACH => {
                *word = self.future.0.to_le_bytes();
                Ok(())
            }
            _ => self.memory.read(address, buffer),
        }
    }
}
