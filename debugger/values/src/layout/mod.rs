//! How types are laid out in memory, as plain data, and the table in which a module keeps them.

mod shape;

use std::cell::{OnceCell, RefCell};

use elsa::FrozenVec;
use reprise_runtimes::stdlib;
use reprise_symbols::Module;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::shape::{Buffer, Guarded, HashTable, LinkedNodes, Shape, Tree};
use crate::scalar::IntType;
use crate::types::{FunctionCache, SymbolCache};
use crate::view::{Misfit, Supplement, View};
use reprise_symbols::dwarf::{Entry, EntryId};

/// The types of one module that have been mentioned so far.
#[derive(Default)]
pub struct TypeTable {
    ids: RefCell<FxHashMap<Key, TypeId>>,
    pub slots: FrozenVec<Box<(Key, OnceCell<Definition>)>>,
    /// The type that each vtable belongs to, by its link-time address.
    pub vtables: RefCell<FxHashMap<u64, Option<TypeId>>>,
    /// The paths of the types that implement `Drop`.
    pub drop_impls: OnceCell<FxHashSet<String>>,
    /// What is known beyond the debug info, if anything.
    pub supplement: OnceCell<Box<dyn Supplement>>,
    /// The types that have been shown by their fields since this was last emptied.
    pub misfits: RefCell<Vec<Misfit>>,
    pub(crate) symbols: SymbolCache,
}

/// The position of a type in its module's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub usize);

/// Where a type comes from. DWARF has no entries for the types whose size is in their pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Entry(EntryId),
    /// A struct that ends in a slice, which its entry gives as one element.
    WithTail(EntryId),
    Slice(TypeId),
    Str,
    /// The zero-sized type of a function, whose entry is that of a pointer to it.
    Function(EntryId),
    /// Any `dyn Error`, which a unit has no entry for unless it uses one.
    DynError,
    Void,
}

impl TypeTable {
    #[inline]
    pub fn of_module(module: &Module) -> &Self {
        module.cache()
    }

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
        let is_unaligned = || {
            let is_rounded_down = holder.tag() == gimli::DW_TAG_variable
                && (holder.unit.rust_version()).is_some_and(|it| it < stdlib::TRUE_ALIGNMENTS);
            let alignment = holder.inherited(|entry| entry.number(gimli::DW_AT_alignment));
            alignment == (!is_rounded_down).then_some(1)
        };
        let is_function = |ty: &Entry<'_>| {
            let target = ty.follow(gimli::DW_AT_type);
            target.is_some_and(|it| it.tag() == gimli::DW_TAG_subroutine_type) && is_unaligned()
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

pub struct Definition {
    pub id: TypeId,
    /// With its modules and generic arguments.
    pub name: String,
    pub size: u64,
    pub kind: Kind,
    /// The generic parameters, by name.
    pub parameters: Vec<(String, TypeId)>,
    pub entry: Option<EntryId>,
    pub shape: OnceCell<Shape>,
    pub(crate) view: OnceCell<Option<Box<dyn View>>>,
    pub(crate) functions: FunctionCache,
}

pub enum Kind {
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

/// Which bytes a text may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    /// Any bytes, most likely UTF-8.
    Os,
    /// Any bytes but NUL.
    C,
    /// Any bytes, which `{:?}` writes as `b"…"`.
    Bytes,
}

pub struct Pointer {
    pub target: TypeId,
    /// Whether `{:?}` shows the address rather than the target.
    pub is_raw: bool,
    pub width: Width,
}

/// What follows the address in a pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Thin,
    Length,
    VTable,
}

pub struct Enum {
    /// An enum of one variant has none.
    pub tag: Option<Tag>,
    /// A variant without a value stands for all other values: it holds the niche.
    pub variants: Vec<(Option<u128>, Variant)>,
}

#[derive(Clone, Copy)]
pub struct Tag {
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
pub struct Variant {
    /// As `{:?}` writes it. A tuple's is empty.
    pub name: String,
    pub is_tuple: bool,
    pub fields: Vec<Field>,
}

pub struct Field {
    /// As the source writes it: `0` for the first of a tuple.
    pub name: String,
    pub member: Member,
    /// For a C bit field, how many bits to skip and how many to take.
    pub bits: Option<(u8, u8)>,
}

/// Something inside a value, at any depth.
#[derive(Clone, Copy)]
pub struct Member {
    pub offset: u64,
    pub ty: TypeId,
}

impl Variant {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}
