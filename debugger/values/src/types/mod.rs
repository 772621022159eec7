//! The program's types, each decoded from its entry when a value first needs it.

mod enums;
mod finder;
mod functions;
mod read;
mod recognise;
mod tail;

use std::ops::Deref;

pub use self::functions::{Fmt, Trait, is_intact};
pub(crate) use self::functions::{FunctionCache, SymbolCache};
pub use self::read::constant;
use crate::layout::{Definition, Field, Kind, Member, Shape, TypeId, TypeTable};
use reprise_runtimes::stdlib;
use reprise_symbols::names;
use reprise_symbols::program::Image;

/// A type, and the module to look up the types that it mentions in.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub image: &'a Image,
    pub table: &'a TypeTable,
    definition: &'a Definition,
}

impl<'a> Type<'a> {
    #[inline]
    pub fn new(image: &'a Image, id: TypeId) -> Self {
        Self::in_table(image, TypeTable::of_module(&image.module), id)
    }

    #[inline]
    fn in_table(image: &'a Image, table: &'a TypeTable, id: TypeId) -> Self {
        let (key, definition) = &table.slots[id.0];
        let definition = definition.get_or_init(|| Definition {
            id,
            ..read::definition(&image.module, *key)
        });
        Self {
            image,
            table,
            definition,
        }
    }

    #[inline]
    pub fn get(self, id: TypeId) -> Self {
        Self::in_table(self.image, self.table, id)
    }

    /// A number that no other type has, in any module.
    pub fn identity(self) -> usize {
        std::ptr::from_ref(self.definition).addr()
    }

    pub(crate) fn definition(self) -> &'a Definition {
        self.definition
    }

    pub fn kind(self) -> &'a Kind {
        &self.definition.kind
    }

    #[inline]
    pub fn shape(self) -> &'a Shape {
        self.definition.shape.get_or_init(|| Shape::of(self))
    }

    /// Whether it is `ManuallyDrop` or its like, which an expression looks through.
    pub fn is_mem_wrapper(self) -> bool {
        self.name.starts_with(stdlib::MEMORY_WRAPPERS)
    }

    /// The name as a person would write it: `Vec<String>`.
    pub fn short_name(self) -> String {
        names::without_modules(&names::without_defaults(&self.name))
    }

    /// The `N` of the Rust 1.N that compiled the type.
    pub fn rust_version(self) -> Option<u32> {
        let dwarf = self.image.module.dwarf();
        match self.entry {
            Some(entry) => dwarf.unit(entry.unit)?.rust_version(),
            None => dwarf.units_user_first().next()?.rust_version(),
        }
    }

    pub fn parameter(self, name: &str) -> Option<TypeId> {
        let found = self.parameters.iter().find(|(other, _)| other == name);
        found.map(|&(_, id)| id)
    }

    /// The shallowest field of this name, looking through the standard library's wrappers.
    pub fn part(self, name: &str) -> Option<Member> {
        finder::Finder(self).part(name)
    }

    /// The fields of a struct; none for any other type.
    pub fn fields(self) -> &'a [Field] {
        match self.kind() {
            Kind::Struct(variant) => &variant.fields,
            _ => &[],
        }
    }
}

impl Deref for Type<'_> {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        self.definition
    }
}
