//! Strings, slices and trait objects that a closure or an `async` block has borrowed.
//!
//! A closure that uses `name: &str` captures `*name`, and the debug info describes that as the `u8`
//! at which the text starts. Only the variable's declaration, in a function around it, tells more.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use gimli::X86_64;
use reprise_symbols::Module;
use reprise_symbols::dwarf::{Entry, EntryId, ScopeIndex, Unit, UnitId};
use reprise_symbols::machine::{Bytecode, Op};
use reprise_symbols::names::without_generics;
use rustc_hash::FxHashMap;

use super::scope::Frame;
use super::source::may_be_of_condition;
use super::storage::GONE;
use super::{Storage, Variable};
use crate::layout::{Kind, TypeId, TypeTable, Width};
use crate::types::Type;

/// More pointers in a row than any type has. Damaged files have loops.
const DEEPEST: usize = 16;

/// What a captured place turns out to be.
#[derive(Clone, Copy)]
enum Captured {
    AsDescribed,
    /// What a wide pointer of this type points to. The closure holds a copy of that pointer.
    Behind(TypeId),
    /// The unsized last field of a struct.
    Tail(TypeId),
    /// Its declaration is not in the debug info.
    Unknown,
}

/// A unit's functions by name, whether they are inlined or not.
type Functions = FxHashMap<String, Vec<EntryId>>;

#[derive(Default)]
struct Known {
    functions: RefCell<FxHashMap<UnitId, Rc<Functions>>>,
    places: RefCell<FxHashMap<EntryId, Captured>>,
}

impl Frame<'_> {
    /// Whether a variable of `block` is one of the code around this closure or `async` block.
    pub(super) fn has_captured(&self, variable: &Entry<'_>, block: ScopeIndex) -> bool {
        let table = TypeTable::of_module(&self.image.module);
        block == self.index
            && (self.entry(block)).is_some_and(|it| is_captured(&it, variable, table))
    }

    /// Gives a captured variable its length or its vtable back. `place` is like `order.name`.
    pub(super) fn check_capture(&self, entry: &Entry<'_>, place: &str, variable: &mut Variable) {
        let places = &self.image.module.cache::<Known>().places;
        let find = || self.captured(entry, place, variable.ty());
        let captured = *places.borrow_mut().entry(entry.id()).or_insert_with(find);
        let (ty, pointer) = match captured {
            Captured::AsDescribed => return,
            Captured::Unknown => return variable.is_unverified = true,
            Captured::Behind(ty) => (ty, self.pointer_to(&variable.storage)),
            Captured::Tail(ty) => (ty, None),
        };
        (variable.ty, variable.ownership, variable.lost) = (ty, None, None);
        if !matches!(variable.storage, Storage::Missing(_)) {
            variable.storage = pointer.map_or(Storage::Missing(GONE), Storage::Memory);
        }
    }

    /// Where the whole of the pointer is, through which `storage` is reached.
    fn pointer_to(&self, storage: &Storage) -> Option<Bytecode> {
        let Storage::Memory(Bytecode(code)) = storage else {
            return None;
        };
        match &code[..] {
            // This may be a register that was spilled, with only the address in it.
            [Op::Register(X86_64::RSP | X86_64::RBP, _), Op::Load(8)]
                if self.unit.is_optimised() =>
            {
                None
            }
            [pointer @ .., Op::Load(8)] => Some(Bytecode(pointer.to_vec())),
            _ => None,
        }
    }

    fn captured(&self, entry: &Entry<'_>, place: &str, described: Type<'_>) -> Captured {
        let (root, fields) = place.split_once('.').unwrap_or((place, ""));
        let (module, names) = (&*self.image.module, self.functions_around());
        let is_declaration = |it: &Entry<'_>| {
            it.declared_line() == entry.declared_line() && it.name().as_deref() == Some(root)
        };
        let types_in = |unit| {
            let functions = functions(module, unit);
            let around = names.iter().filter_map(|it| functions.get(it)).flatten();
            let around = around.filter_map(|&it| module.dwarf().entry(it));
            let declared = around.flat_map(|function| {
                let all = function.descendants().filter(|it| is_declaration(&it.1));
                let own = all.filter(move |(depth, it)| {
                    *depth > 1 || !is_captured(&function, it, described.table)
                });
                own.map(|it| it.1)
            });
            Vec::from_iter(declared.map(|it| described.get(described.table.of_holder(&it))))
        };
        // Optimised code has a closure in the unit that calls it.
        let path = entry.declared_file().map(|it| &it.path);
        let has_file = |unit: &Unit<'_>| {
            let is_named =
                |it: &[u8]| path.is_some_and(|path| path.ends_with(OsStr::from_bytes(it)));
            (unit.files_named(is_named)).any(|(_, it)| Some(&it.path) == path)
        };
        let others = module.dwarf().units().filter(has_file);
        let mut found = [self.unit].into_iter().chain(others).map(types_in);
        let Some(types) = found.find(|it| !it.is_empty()) else {
            return Captured::Unknown;
        };
        let follow = |ty| follow(ty, fields, described);
        (types.into_iter().find_map(follow)).unwrap_or(Captured::AsDescribed)
    }

    /// The names of the closures and the function that this one is in. All have its generic arguments.
    fn functions_around(&self) -> Vec<String> {
        let closure = self.entry(self.index);
        let own = closure.as_ref().and_then(Entry::name).unwrap_or_default();
        let generics = &own[without_generics(&own).len()..];
        let path = closure.map(|it| it.namespace()).unwrap_or_default();
        let function = path.iter().rposition(|it| !it.starts_with('{'));
        let around = path[function.unwrap_or(0)..].iter();
        around.map(|it| format!("{it}{generics}")).collect()
    }
}

/// Whether a variable in the outermost block of a function is one of the code around that.
fn is_captured(function: &Entry<'_>, variable: &Entry<'_>, table: &TypeTable) -> bool {
    // The body of an `async fn` takes its arguments whole.
    let is_closure = |it: String| it.starts_with('{') && !it.starts_with("{async_fn");
    let is_later = variable.declared_line() > function.declared_line();
    variable.tag() == gimli::DW_TAG_variable
        && function.name().is_some_and(is_closure)
        && !(is_later && may_be_of_condition(variable, table))
}

fn functions(module: &Module, unit: Unit<'_>) -> Rc<Functions> {
    let read = || {
        let mut all = Vec::from_iter(unit.index().copies(unit).map(|it| it.1));
        all.sort_unstable();
        all.dedup();
        let mut functions = Functions::default();
        for entry in all.into_iter().filter_map(|it| module.dwarf().entry(it)) {
            // A copy lists only the variables of which something is left.
            let original = entry.reference(gimli::DW_AT_abstract_origin);
            let alike = functions.entry(entry.name().unwrap_or_default());
            alike.or_default().push(original.unwrap_or(entry.id()));
        }
        Rc::new(functions)
    };
    let mut known = module.cache::<Known>().functions.borrow_mut();
    known.entry(unit.id).or_insert_with(read).clone()
}

/// The type and what it points to, as far as that goes.
fn derefs(ty: Type<'_>) -> impl Iterator<Item = Type<'_>> {
    let targets = std::iter::successors(Some(ty), |it| match it.kind() {
        Kind::Pointer(pointer) => Some(it.get(pointer.target)),
        _ => None,
    });
    targets.take(DEEPEST)
}

/// Goes from the type of a variable to the place that is captured of it, if that is unsized.
fn follow(mut ty: Type<'_>, fields: &str, described: Type<'_>) -> Option<Captured> {
    for name in fields.split_terminator('.') {
        let field = (derefs(ty).last()?.fields().iter()).find(|it| it.name == name)?;
        ty = ty.get(field.member.ty);
    }
    if matches!(ty.kind(), Kind::Slice(_) | Kind::Text(_) | Kind::Dyn) {
        return Some(Captured::Tail(ty.id));
    }
    let mut pointers = derefs(ty).take_while(|it| it.name != described.name);
    pointers.find_map(|it| match it.kind() {
        Kind::Pointer(pointer) if pointer.width != Width::Thin => {
            is_described_as(it.get(pointer.target), described).then_some(Captured::Behind(it.id))
        }
        _ => None,
    })
}

/// Whether the debug info gives the one type for the other, which is unsized.
fn is_described_as(target: Type<'_>, described: Type<'_>) -> bool {
    let element = match *target.kind() {
        Kind::Slice(element) => &*target.get(element).definition().name,
        _ => "u8",
    };
    [&*target.name, element].contains(&&*described.name)
}
