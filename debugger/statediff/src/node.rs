//! What one object is, as a node of the graph: its edges, and who owns what they lead to.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow::{Break, Continue};

use reprise_abi::{Address, AddressRange};
use reprise_runtimes::{is_machinery, stdlib};
use reprise_values::Style;
use reprise_values::layout::{Field, Key, Kind, Member, Shape, Variant, Width};
use reprise_values::types::Type;
use reprise_values::value::{At, Collection, Context, Extent, Object, Value};

use super::elements::{End, Sequence};
use super::pages::Scattered;

/// A walk of a state gives up after this many objects.
pub(super) const MOST_OBJECTS: usize = 400_000;

pub(super) enum Node<'a> {
    /// There is nothing to compare: it is a timestamp, machinery, a union, or cannot be read.
    Opaque,
    /// Equal if its bytes are.
    Scalar,
    /// Equal if it prints alike.
    Whole,
    Function,
    Parts {
        /// Parts correspond only if this is equal.
        variant: u64,
        parts: Vec<(Step<'a>, Object<'a>)>,
        /// Whether they may be garbage.
        is_doubtful: bool,
    },
    Pointer(Pointer<'a>),
    Sequence(Sequence<'a>),
    Map(Collection<'a>, Vec<Entry<'a>>),
}

/// One step of the path from an object to a part of it.
#[derive(Clone, Hash)]
pub(super) enum Step<'a> {
    /// Through a wrapper or a pointer, which an expression need not mention.
    Through,
    Field(&'a str),
    Index(u64),
    Key(Cow<'a, str>),
}

/// Whether a pointer owns, shares or borrows its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    Owns,
    Borrows,
    /// It is one of those counted at this offset in the block.
    Counts(u64),
}

pub(super) struct Pointer<'a> {
    /// Where the address is.
    pub slot: Address,
    pub ownership: Ownership,
    /// All the memory that it holds on to.
    pub block: AddressRange,
    pub target: Option<Object<'a>>,
}

pub(super) struct Entry<'a> {
    /// The key, printed.
    pub name: String,
    pub key: Object<'a>,
    pub value: Option<Object<'a>>,
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Every object in the graph has one.
pub(super) fn address(object: Object<'_>) -> Address {
    object.at.address().unwrap_or_default()
}

pub(super) fn printed<'a>(cx: &Context<'a>, value: Value<'a>, limit: usize) -> String {
    Scattered::reword(
        Style {
            limit,
            ..Style::BRIEF
        }
        .text(cx, value),
    )
}

/// Whether values of the type are just their bytes.
pub(super) fn is_plain(ty: Type<'_>) -> bool {
    let ty = maybe_uninit(ty).unwrap_or(ty);
    matches!(
        ty.kind(),
        Kind::Bool | Kind::Char | Kind::Int(_) | Kind::Float
    )
}

/// The `T` of a `MaybeUninit<T>`.
pub(super) fn maybe_uninit(ty: Type<'_>) -> Option<Type<'_>> {
    let content = ty
        .name
        .starts_with(stdlib::MAYBE_UNINIT)
        .then(|| ty.parameter("T"));
    Some(ty.get(content??))
}

impl<'a> Node<'a> {
    pub fn of(cx: &Context<'a>, object: Object<'a>) -> Self {
        let is_empty = object.ty.size == 0 && matches!(object.extent, Extent::Sized);
        let is_open = !is_empty && !is_machinery(&object.ty.name) && object.at.address().is_some();
        is_open
            .then(|| Self::read(cx, object))
            .flatten()
            .unwrap_or(Self::Opaque)
    }

    fn read(cx: &Context<'a>, object: Object<'a>) -> Option<Self> {
        let here = address(object);
        Some(match (object.ty.kind(), object.ty.shape()) {
            (Kind::Bool | Kind::Char | Kind::Int(_) | Kind::Float, _) | (_, Shape::AtomicBool) => {
                object.decode(cx).ok()?;
                Self::Scalar
            }
            (Kind::Function, _) => Self::Function,
            (Kind::Pointer(pointer), _) => {
                let target = object.pointee(cx)?;
                let is_owner = object.ty.name.starts_with(stdlib::BOX);
                let is_list = matches!(target.ty.kind(), Kind::Slice(_) | Kind::Text(_));
                if is_list && pointer.width == Width::Length {
                    let view = (here, End::Count(here + 8), is_owner);
                    return Sequence::behind(cx, target, view).map(Self::Sequence);
                }
                let ownership = if is_owner {
                    Ownership::Owns
                } else {
                    Ownership::Borrows
                };
                // A raw pointer to a number is mostly one to the start of several.
                let is_followed = !pointer.is_raw || !is_plain(target.ty);
                Self::pointer(cx, here, ownership, Some(target).filter(|_| is_followed))?
            }
            (Kind::Array { .. } | Kind::Slice(_) | Kind::Text(_), _) => {
                Self::Sequence(Sequence::inline(cx, object)?)
            }
            (Kind::Dyn, _) => Self::through(0, Some(object.concrete(cx).ok()?)),
            (Kind::Enum(choice), Shape::Plain | Shape::Either) => {
                let variant = object.variant(cx, choice).ok()?;
                // A running future's tag still names the `.await` that it last waited at.
                if object.ty.name.contains("::{async_") {
                    return None;
                }
                Self::fields(cx, object, variant)
            }
            (Kind::Struct(variant), Shape::Plain | Shape::Range { .. }) => {
                let at_start = |field: &&Field| {
                    field.member.offset == 0 && object.ty.get(field.member.ty).size > 0
                };
                let is_union = variant.fields.iter().filter(at_start).count() > 1;
                (!is_union).then(|| Self::fields(cx, object, variant))?
            }
            (_, shape) => Self::library(cx, object, shape)?,
        })
    }

    fn library(cx: &Context<'a>, object: Object<'a>, shape: &'a Shape) -> Option<Self> {
        let here = address(object);
        Some(match *shape {
            Shape::Transparent(member) => Self::through(0, Some(object.member(member))),
            Shape::Guarded {
                ref guard, content, ..
            } => {
                let content = object.content(cx, guard, content).ok()?;
                Self::through(content.is_some().into(), content)
            }
            Shape::Owner { pointer, path } => {
                let ownership = match path {
                    ["value" | "data"] => Ownership::Counts(0),
                    _ if object.ty.name.starts_with(stdlib::BOX) => Ownership::Owns,
                    _ => Ownership::Borrows,
                };
                let Value::Object(target) = object.decode(cx).ok()? else {
                    return None;
                };
                Self::pointer(cx, here + pointer.offset, ownership, Some(target))?
            }
            Shape::Weak(pointer) => {
                Self::pointer(cx, here + pointer.offset, Ownership::Counts(8), None)?
            }
            Shape::Vec(ref buffer) | Shape::Text(ref buffer, _) => {
                Self::Sequence(Sequence::owned(cx, object, buffer, None)?)
            }
            Shape::VecDeque { ref buffer, head } => {
                Self::Sequence(Sequence::owned(cx, object, buffer, Some(here + head))?)
            }
            Shape::Remaining {
                name,
                element,
                start,
                end,
            } => {
                let rest = between(
                    cx,
                    object,
                    Key::Slice(element),
                    object.ty.get(element).size,
                    [start, end],
                )?;
                match name {
                    "IntoIter" => Self::Pointer(Pointer {
                        slot: here + start,
                        ownership: Ownership::Owns,
                        block: drained_buffer(cx, object, object.ty.get(element).size)?,
                        target: Some(rest),
                    }),
                    _ => Self::Sequence(Sequence::behind(
                        cx,
                        rest,
                        (here + start, End::Pointer(here + end), false),
                    )?),
                }
            }
            Shape::Chars { start, end } => {
                let rest = between(cx, object, Key::Str, 1, [start, end])?;
                Self::Sequence(Sequence::behind(
                    cx,
                    rest,
                    (here + start, End::Pointer(here + end), false),
                )?)
            }
            Shape::HashTable(_) | Shape::Tree(_) | Shape::LinkedList(_) => {
                Self::collection(cx, object)?
            }
            Shape::Duration { .. }
            | Shape::Ip(_)
            | Shape::Socket { .. }
            | Shape::IoError { .. } => Self::Whole,
            _ => Self::Parts {
                variant: 0,
                parts: vec![(
                    Step::Through,
                    Object::new(maybe_uninit(object.ty)?, object.at),
                )],
                is_doubtful: true,
            },
        })
    }

    fn through(variant: u64, content: Option<Object<'a>>) -> Self {
        Self::Parts {
            variant,
            parts: content.map(|it| (Step::Through, it)).into_iter().collect(),
            is_doubtful: false,
        }
    }

    fn fields(cx: &Context<'a>, object: Object<'a>, variant: &'a Variant) -> Self {
        let is_wrapper = matches!(object.ty.shape(), Shape::Either) || object.ty.is_mem_wrapper();
        let is_std = stdlib::is_item(&object.ty.name);
        let step = |name: &'a str| match variant.name.as_str() {
            _ if is_wrapper => Step::Through,
            _ if is_std && matches!(name, "iter" | "inner" | "it") => Step::Through,
            "Some" | "Ok" if stdlib::is_option_or_result(&object.ty.name) => {
                Step::Field("unwrap()")
            }
            _ => Step::Field(name),
        };
        let whole_bytes = variant.fields.iter().filter(|field| field.bits.is_none());
        Self::Parts {
            variant: digest(&variant.name),
            parts: whole_bytes
                .map(|field| (step(&field.name), object.field(cx, field)))
                .collect(),
            is_doubtful: false,
        }
    }

    fn pointer(
        cx: &Context<'a>,
        slot: Address,
        ownership: Ownership,
        target: Option<Object<'a>>,
    ) -> Option<Self> {
        let start = Address(cx.word(At::Memory(slot), 0).ok()?);
        let target = target.and_then(|target| match target.ty.kind() {
            Kind::Dyn => target.concrete(cx).ok(),
            _ => Some(target),
        });
        let target = target.filter(|it| cx.read(it.at, &mut [0]).is_ok());
        let end = target.map_or(start, |it| address(it) + it.size());
        Some(Self::Pointer(Pointer {
            slot,
            ownership,
            block: AddressRange::new(start, end),
            target,
        }))
    }

    fn collection(cx: &Context<'a>, object: Object<'a>) -> Option<Self> {
        const LONGEST_KEY: usize = 1 << 12;
        let Value::Collection(collection) = object.decode(cx).ok()? else {
            return None;
        };
        let mut items = Vec::new();
        let walked = collection.walk_stored(cx, &mut |item| {
            items.push(item);
            if items.len() < MOST_OBJECTS {
                Continue(())
            } else {
                Break(())
            }
        });
        (walked.is_ok() && items.len() as u64 == collection.len).then_some(())?;
        if collection.is_list() {
            return Some(Self::Parts {
                variant: collection.len,
                parts: (0..)
                    .zip(items)
                    .map(|(index, (it, _))| (Step::Index(index), it))
                    .collect(),
                is_doubtful: false,
            });
        }
        let entry = |(key, value)| Entry {
            name: printed(cx, Value::Object(key), LONGEST_KEY),
            key,
            value,
        };
        Some(Self::Map(
            collection,
            items.into_iter().map(entry).collect(),
        ))
    }
}

/// The slice between the pointers at two offsets in an iterator.
fn between<'a>(
    cx: &Context<'a>,
    iterator: Object<'a>,
    key: Key,
    size: u64,
    offsets: [u64; 2],
) -> Option<Object<'a>> {
    let [start, end] = offsets.map(|offset| cx.word(iterator.at, offset).ok());
    Some(Object {
        extent: Extent::Length(end?.checked_sub(start?)?.checked_div(size)?),
        ..iterator.other(iterator.ty.table.id(key), At::Memory(Address(start?)))
    })
}

/// The whole buffer of a `vec::IntoIter`.
fn drained_buffer(
    cx: &Context<'_>,
    iterator: Object<'_>,
    element_size: u64,
) -> Option<AddressRange> {
    let word = |name| {
        let Member { offset, .. } = iterator.ty.part(name)?;
        cx.word(iterator.at, offset).ok()
    };
    Some(AddressRange::sized(
        Address(word("buf")?),
        word("cap")?.checked_mul(element_size)?,
    ))
}
