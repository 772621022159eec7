//! Values: objects of the program, decoded one level at a time, and what expressions make of them.

mod code;
mod collections;
mod decode;
mod dynamic;
mod encode;
mod io_error;
mod library;
mod object;

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use reprise_abi::Address;

pub use self::code::{Argument, Code, Returned, Runner};
pub use self::collections::{Collection, Item, List, Visit};
pub use self::object::{At, Context, Extent, Object};
use crate::layout::{Encoding, Variant};
use crate::scalar::{IntType, Scalar};
use reprise_symbols::{Result, Unavailable, failed, invalid};

/// Only a cycle of pointers to pointers is longer.
pub const LONGEST_CHAIN: usize = 64;
pub const ENDLESS_CHAIN: Unavailable = Unavailable::Unknown("end of a chain of pointers");
/// No larger value is laid out in the debugger, since a damaged type can claim any size.
pub const LARGEST_COPY: u64 = 1 << 20;
/// A type lacks a part that it should have.
pub const LAYOUT: Unavailable = Unavailable::Unknown("layout");

#[derive(Clone)]
pub enum Value<'a> {
    /// Not yet looked at.
    Object(Object<'a>),
    Scalar(Scalar),
    Text(Text<'a>),
    List(List<'a>),
    Collection(Collection<'a>),
    /// A struct, a tuple, or an enum whose variant is known.
    Record(Object<'a>, &'a Variant),
    /// A raw pointer, and its target if that has a type.
    Pointer(Address, Option<Object<'a>>),
    Duration(Duration),
    Range(Rc<Range<'a>>),
    Built(Rc<Built<'a>>),
    /// An array that an expression made.
    Array(Rc<[Value<'a>]>),
    /// Shown as it is, whatever the format.
    Verbatim(Cow<'a, str>),
    /// Shown as it is, but padded to the format's width.
    Label(String),
}

/// A string of any kind.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub at: At<'a>,
    pub len: u64,
    pub encoding: Encoding,
}

pub struct Range<'a> {
    pub start: Option<Value<'a>>,
    pub end: Option<Value<'a>>,
    pub is_inclusive: bool,
    pub is_exhausted: bool,
}

/// A struct, tuple or variant that is not laid out in the program: the result of `get`, say, or
/// what the `Debug` of a `Mutex` shows.
pub struct Built<'a> {
    pub name: &'a str,
    pub form: Form,
    pub fields: Vec<(&'a str, Value<'a>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Tuple,
    Struct,
    /// A struct with `..` for its other fields.
    Partial,
    /// The fields one after the other, with nothing around them.
    Joined,
    /// The one field, with no view and none of the program's own code at any depth.
    Raw,
}

impl<'a> Value<'a> {
    pub fn built(name: &'a str, form: Form, fields: Vec<(&'a str, Self)>) -> Self {
        Self::Built(Rc::new(Built { name, form, fields }))
    }

    pub fn tuple(name: &'a str, fields: impl IntoIterator<Item = Self>) -> Self {
        Self::built(
            name,
            Form::Tuple,
            fields.into_iter().map(|field| ("", field)).collect(),
        )
    }

    pub fn option(content: Option<Self>) -> Self {
        Self::tuple(if content.is_some() { "Some" } else { "None" }, content)
    }

    pub fn int(ty: IntType, bits: impl Into<u128>) -> Self {
        Self::Scalar(Scalar::Int(ty.wrap(bits.into())))
    }

    pub fn usize(number: u64) -> Self {
        Self::int(IntType::USIZE, number)
    }

    pub fn bool(truth: bool) -> Self {
        Self::Scalar(Scalar::Bool(truth))
    }

    /// The name of the struct or variant, and its fields.
    pub fn parts(&self, cx: &Context<'_>) -> Option<(&'a str, Vec<(&'a str, Self)>)> {
        match self {
            &Self::Record(object, variant) => {
                let fields = variant
                    .fields
                    .iter()
                    .map(|field| (field.name.as_str(), Self::Object(object.field(cx, field))));
                Some((&variant.name, fields.collect()))
            }
            Self::Built(built) => Some((built.name, built.fields.clone())),
            _ => None,
        }
    }

    /// The length of a string or a collection.
    pub fn count(&self) -> Option<u64> {
        match self {
            Self::Text(text) => Some(text.len),
            Self::List(list) => Some(list.len),
            Self::Collection(collection) => Some(collection.len),
            Self::Array(items) => Some(items.len() as u64),
            _ => None,
        }
    }

    /// An element of a list or an array.
    pub fn nth(&self, index: u64) -> Option<Self> {
        match self {
            Self::List(list) => (index < list.len).then(|| Self::Object(list.element(index))),
            Self::Array(items) => items.get(index as usize).cloned(),
            _ => None,
        }
    }

    /// A raw pointer to the value.
    pub fn pointer_to(&self) -> Result<Self> {
        let (at, target) = match *self {
            Self::Object(object) | Self::Record(object, _) => (object.at, Some(object)),
            Self::List(list) => (list.element(0).at, Some(list.element(0))),
            Self::Text(text) => (text.at, None),
            _ => return Err(invalid!("the value is computed, so it has no address")),
        };
        match at {
            At::Memory(address) | At::Partial(address, _) => Ok(Self::Pointer(address, target)),
            At::Missing(why) => Err(why.into()),
            _ => Err(failed!(
                "the value is not in memory here: the optimizer keeps it in registers"
            )),
        }
    }

    /// The name of the type, as well as it is known.
    pub fn type_name(&self) -> String {
        match self {
            Self::Object(object) | Self::Record(object, _) => object.ty.short_name(),
            Self::Collection(collection) => collection.object.ty.short_name(),
            Self::Scalar(scalar) => scalar.type_name(),
            Self::Text(_) | Self::Verbatim(_) | Self::Label(_) => "str".to_owned(),
            Self::List(list) => format!("[{}]", list.element.short_name()),
            Self::Pointer(_, target) => format!(
                "*const {}",
                target.map_or("_".to_owned(), |target| target.ty.short_name())
            ),
            Self::Duration(_) => "Duration".to_owned(),
            Self::Range(_) => "Range<_>".to_owned(),
            Self::Array(items) => format!(
                "[{}; {}]",
                items.first().map_or("_".to_owned(), Self::type_name),
                items.len()
            ),
            Self::Built(built) if built.form == Form::Raw => built.fields[0].1.type_name(),
            Self::Built(built) => {
                let inner: Vec<_> = built
                    .fields
                    .iter()
                    .map(|(_, field)| field.type_name())
                    .collect();
                match (built.name, inner.join(", ")) {
                    ("", inner) => format!("({inner})"),
                    ("Some", inner) => format!("Option<{inner}>"),
                    ("None", _) => "Option<_>".to_owned(),
                    (name, _) => name.to_owned(),
                }
            }
        }
    }
}

impl<'a> Text<'a> {
    pub fn literal(text: &'a str) -> Self {
        Self {
            at: At::Bytes(text.as_bytes()),
            len: text.len() as u64,
            encoding: Encoding::Utf8,
        }
    }

    /// The first `limit` bytes, or all.
    pub fn prefix(self, cx: &Context<'_>, limit: u64) -> Result<Cow<'a, [u8]>, Unavailable> {
        let len = self.len.min(limit) as usize;
        if let At::Bytes(bytes) = self.at
            && let Some(bytes) = bytes.get(..len)
        {
            return Ok(bytes.into());
        }
        collections::check_extent(cx, self.at, self.len, 1)?;
        let mut bytes = vec![0; len];
        cx.read(self.at, &mut bytes)?;
        Ok(bytes.into())
    }

    pub fn bytes(self, cx: &Context<'_>) -> Result<Cow<'a, [u8]>, Unavailable> {
        const LONGEST: u64 = 1 << 30;
        match self.len {
            ..=LONGEST => self.prefix(cx, LONGEST),
            len => Err(Unavailable::Invalid("length", len)),
        }
    }
}
