//! Finds the functions of async libraries, and what their debug info says of a task.

use std::cell::OnceCell;

use reprise_abi::Address;
use reprise_runtimes::executors::{self, Executor};
use reprise_runtimes::tokio;
use reprise_symbols::dwarf::Entry;
use reprise_symbols::program::Image;
use reprise_symbols::{Program, names};
use reprise_values::layout::{Kind, TypeId, TypeTable};
use reprise_values::types::Type;
use reprise_values::value::{At, Object};

/// The demangled symbols of a module that mention an async library.
#[derive(Default)]
struct Symbols(OnceCell<Vec<(u64, String)>>);

/// The entries of the functions of async libraries that `classify` makes something of, sorted.
/// Most programs have none, and no symbol is demangled to learn that.
pub fn find<T>(program: &Program, classify: impl Fn(&str) -> Option<T>) -> Vec<(Address, T)> {
    let mut found = Vec::new();
    for image in &program.images {
        let symbols = image.module.cache::<Symbols>().0.get_or_init(|| {
            let all = image.module.debug_elf().functions().into_iter();
            all.filter(|(_, name)| executors::CRATES.iter().any(|it| name.contains(it)))
                .map(|(address, name)| (address, names::demangle(name)))
                .collect()
        });
        let classified = |(at, name): &(u64, String)| Some((image.loaded(*at), classify(name)?));
        found.extend(symbols.iter().filter_map(classified));
    }
    found.sort_by_key(|&(address, _)| address);
    found
}

/// A type that outlives any one look at the program.
#[derive(Clone)]
pub struct OwnedType(Image, TypeId);

impl OwnedType {
    pub fn new(ty: Type<'_>) -> Self {
        Self(ty.image.clone(), ty.id)
    }

    pub fn get(&self) -> Type<'_> {
        Type::new(&self.0, self.1)
    }

    pub fn at(&self, address: Address) -> Object<'_> {
        Object::new(self.get(), At::Memory(address))
    }
}

/// The type of the first of the entries in the function at `address` that passes `test`.
pub fn type_in(
    program: &Program,
    address: Address,
    test: impl Fn(&Entry<'_>) -> bool,
) -> Option<OwnedType> {
    let image = program.image_at(address)?;
    let (unit, function) = image.module.dwarf().function_at(image.linked(address))?;
    let entry = unit.entry(function.root().offset)?;
    let holder = entry.inherited(|it| Some(it.descendants().find(|(_, it)| test(it))?.1))?;
    let id = TypeTable::of_module(&image.module).of_holder(&holder);
    Some(OwnedType(image.clone(), id))
}

/// Whether the user's code was compiled with types and without optimisation. Of a small unit that
/// cannot be told, so the units decide by their sizes.
pub fn is_debug_build(program: &Program) -> bool {
    let units = program
        .images
        .iter()
        .flat_map(|it| it.module.dwarf().units());
    let votes = units
        .filter(|it| it.is_rust() && it.has_user_files())
        .map(|unit| {
            let size = unit.index().functions().count() as isize;
            if unit.index().has_types && !unit.is_optimised() {
                size
            } else {
                -size
            }
        });
    votes.sum::<isize>() > 0
}

/// What is the same for all tasks that one function polls.
pub struct Design {
    /// The type that a task's address points to.
    pub cell: OwnedType,
    /// The type of its future, if that is not a part of the cell's.
    pub future: Option<OwnedType>,
    /// Whether it is a thread of a pool, and so no task to the user.
    pub is_worker: bool,
    /// Whether it is a function on a thread of its own.
    pub is_blocking: bool,
    /// Whether only one thread can poll it.
    pub is_single_threaded: bool,
}

impl Design {
    /// `None` without debug info for types.
    pub fn of(program: &Program, poll: Address, executor: &Executor) -> Option<Self> {
        let is_handle = |entry: &Entry<'_>| {
            let name = entry.ty().and_then(|it| it.name());
            name.is_some_and(|it| it.starts_with(executor.handle))
        };
        let handle = type_in(program, poll, is_handle)?;
        let handle = handle.get();
        let mut cell = handle;
        let cell = loop {
            match cell.kind() {
                Kind::Pointer(pointer) => break cell.get(pointer.target),
                _ => cell = cell.get(cell.fields().first()?.member.ty),
            }
        };
        let has = |parameter, part: &str| {
            (cell.parameter(parameter)).is_some_and(|it| cell.get(it).name.contains(part))
        };
        let is_blocking = has("S", tokio::BLOCKING);
        Some(Self {
            cell: OwnedType::new(cell),
            future: handle
                .parameter("F")
                .map(|it| OwnedType::new(handle.get(it))),
            is_worker: is_blocking && has("T", tokio::WORKER),
            is_single_threaded: tokio::SINGLE_THREADED.iter().any(|it| has("S", it)),
            is_blocking,
        })
    }
}
