//! The program's types, each decoded from its entry when a value first needs it.

mod enums;
mod finder;
mod read;
mod recognise;
mod shape;
mod tail;

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use elsa::FrozenVec;
use rustc_hash::FxHashMap;

pub(crate) use self::read::constant;
pub(crate) use self::shape::{Buffer, Guarded, HashTable, LinkedNodes, Shape, Tree};
use crate::dwarf::{Entry, EntryId};
use crate::names;
use crate::program::Image;
use crate::value::{Encoding, IntType};

/// The types of one module that have been mentioned so far.
#[derive(Default)]
pub(crate) struct TypeTable {
    ids: RefCell<FxHashMap<Key, TypeId>>,
    slots: FrozenVec<Box<(Key, OnceCell<Definition>)>>,
    /// The type that each vtable belongs to, by its link-time address.
    pub vtables: RefCell<FxHashMap<u64, Option<TypeId>>>,
}

/// The position of a type in its module's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeId(usize);

/// Where a type comes from. DWARF has no entries for the types whose size is in their pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Entry(EntryId),
    /// A struct that ends in a slice, which its entry gives as one element.
    WithTail(EntryId),
    Slice(TypeId),
    Str,
    /// The zero-sized type of a function, whose entry is that of a pointer to it.
    Function(EntryId),
    Void,
}

impl TypeTable {
    pub fn id(&self, key: Key) -> TypeId {
        *self.ids.borrow_mut().entry(key).or_insert_with(|| {
            self.slots.push(Box::new((key, OnceCell::new())));
            TypeId(self.slots.len() - 1)
        })
    }

    /// The type of a field or a variable.
    pub fn of_holder(&self, holder: &Entry<'_>) -> TypeId {
        let ty = holder.ty();
        // The type of one function is described as a pointer to it, and only its alignment differs.
        let is_function = |ty: &Entry<'_>| {
            holder.inherited(|entry| entry.number(gimli::DW_AT_alignment)) == Some(1)
                && ty
                    .follow(gimli::DW_AT_type)
                    .is_some_and(|target| target.tag() == gimli::DW_TAG_subroutine_type)
        };
        match ty {
            Some(ty) if is_function(&ty) => self.id(Key::Function(ty.id())),
            ty => self.of(ty.map(|ty| ty.id())),
        }
    }

    /// The type that an attribute refers to. C leaves the attribute out for `void`.
    pub fn of(&self, entry: Option<EntryId>) -> TypeId {
        self.id(entry.map_or(Key::Void, Key::Entry))
    }
}

pub(crate) struct Definition {
    pub id: TypeId,
    /// With its modules and generic arguments.
    pub name: String,
    pub size: u64,
    pub kind: Kind,
    /// The generic parameters, by name.
    parameters: Vec<(String, TypeId)>,
    pub entry: Option<EntryId>,
    shape: OnceCell<Shape>,
}

pub(crate) enum Kind {
    Unit,
    Bool,
    Char,
    Int(IntType),
    Float,
    Pointer(Pointer),
    /// A pointer to code, or the zero-sized type of one function.
    Function,
    Array {
        element: TypeId,
        len: u64,
    },
    Slice(TypeId),
    Text(Encoding),
    Dyn,
    /// A struct, a tuple, a closure or a union.
    Struct(Variant),
    Enum(Enum),
    Unknown,
}

pub(crate) struct Pointer {
    pub target: TypeId,
    /// Whether `{:?}` shows the address rather than the target.
    pub is_raw: bool,
    pub width: Width,
}

/// What follows the address in a pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    Thin,
    Length,
    VTable,
}

pub(crate) struct Enum {
    /// An enum of one variant has none.
    pub tag: Option<Tag>,
    /// A variant without a value stands for all other values: it holds the niche.
    pub variants: Vec<(Option<u128>, Variant)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub offset: u64,
    pub size: u8,
    pub is_signed: bool,
}

impl Enum {
    /// What `as` gives for a variant, if no variant has fields.
    pub fn discriminant(&self, index: usize) -> Option<i128> {
        self.variants
            .iter()
            .all(|(_, variant)| variant.fields.is_empty())
            .then_some(())?;
        let (tag, value) = (self.tag?, self.variants.get(index)?.0?);
        Some(
            IntType::sized(tag.size.into(), tag.is_signed)?
                .wrap(value)
                .bits as i128,
        )
    }
}

/// A struct, or one variant of an enum.
pub(crate) struct Variant {
    /// As `{:?}` writes it. A tuple's is empty.
    pub name: String,
    pub is_tuple: bool,
    pub fields: Vec<Field>,
}

pub(crate) struct Field {
    /// As the source writes it: `0` for the first of a tuple.
    pub name: String,
    pub member: Member,
    /// For a C bit field, how many bits to skip and how many to take.
    pub bits: Option<(u8, u8)>,
}

/// Something inside a value, at any depth.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub offset: u64,
    pub ty: TypeId,
}

impl Variant {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

/// A type, and the module to look up the types that it mentions in.
#[derive(Clone, Copy)]
pub(crate) struct Type<'a> {
    pub image: &'a Image,
    definition: &'a Definition,
}

impl<'a> Type<'a> {
    #[inline]
    pub fn new(image: &'a Image, id: TypeId) -> Self {
        let (key, definition) = &image.module.types.slots[id.0];
        let definition = definition.get_or_init(|| Definition {
            id,
            ..read::definition(&image.module, *key)
        });
        Self { image, definition }
    }

    #[inline]
    pub fn get(self, id: TypeId) -> Self {
        Self::new(self.image, id)
    }

    /// A number that no other type has, in any module.
    pub fn identity(self) -> usize {
        std::ptr::from_ref(self.definition).addr()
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
        self.name.starts_with("core::mem::")
    }

    /// The name as a person would write it: `Vec<String>`.
    pub fn short_name(self) -> String {
        names::without_modules(&names::without_defaults(&self.name))
    }

    /// The `N` of the Rust 1.N that compiled the type.
    pub fn rust_version(self) -> Option<u32> {
        let unit = self.image.module.dwarf().unit(self.entry?.unit)?;
        let producer = unit.root()?.text(gimli::DW_AT_producer)?;
        producer
            .split_once("rustc version 1.")?
            .1
            .split('.')
            .next()?
            .parse()
            .ok()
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
