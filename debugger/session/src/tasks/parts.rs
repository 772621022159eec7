//! Reads the parts of a library's types by their names, whatever wrappers a version has around them.

use std::collections::VecDeque;

use reprise_abi::Address;
use reprise_values::layout::Kind;
use reprise_values::value::{Context, LONGEST_CHAIN, Object};

/// The shallowest field of this name, in structs at any depth.
pub fn part<'a>(cx: &Context<'_>, object: Object<'a>, name: &str) -> Option<Object<'a>> {
    const MOST_VISITED: usize = 128;
    let mut pending = VecDeque::from([object]);
    for _ in 0..MOST_VISITED {
        let outer = pending.pop_front()?;
        if let Some(found) = outer.named(cx, name) {
            return Some(found);
        }
        pending.extend(outer.ty.fields().iter().map(|it| outer.field(cx, it)));
    }
    None
}

/// What the first pointer in an object points to, through wrappers and `Some`.
pub fn target<'a>(cx: &Context<'_>, mut object: Object<'a>) -> Option<Object<'a>> {
    for _ in 0..LONGEST_CHAIN {
        let fields = match object.ty.kind() {
            Kind::Pointer(_) => {
                let is_there = |it: &Object<'_>| it.at.address().is_some_and(|it| !it.is_null());
                return object.pointee(cx).filter(is_there);
            }
            Kind::Enum(choice) => &object.variant(cx, choice).ok()?.fields[..],
            _ => object.ty.fields(),
        };
        let mut fields = fields.iter().map(|it| object.field(cx, it));
        object = fields.find(|it| it.ty.size > 0)?;
    }
    None
}

/// The target of the part of this name.
pub fn behind<'a>(cx: &Context<'_>, object: Object<'a>, name: &str) -> Option<Object<'a>> {
    target(cx, part(cx, object, name)?)
}

/// The address of that.
pub fn address_behind(cx: &Context<'_>, object: Object<'_>, name: &str) -> Option<Address> {
    behind(cx, object, name)?.at.address()
}

/// The part of this name as an integer, be it atomic or not.
pub fn number(cx: &Context<'_>, object: Object<'_>, name: &str) -> Option<u64> {
    let part = part(cx, object, name)?;
    Some(cx.number(part.at, part.ty.size.min(8) as u8).ok()? as u64)
}

/// The name of the variant that the first enum in an object has.
pub fn variant<'a>(cx: &Context<'_>, mut object: Object<'a>) -> Option<&'a str> {
    for _ in 0..LONGEST_CHAIN {
        match object.ty.kind() {
            Kind::Enum(choice) => return Some(&object.variant(cx, choice).ok()?.name),
            _ => object = object.field(cx, object.ty.fields().first()?),
        }
    }
    None
}
