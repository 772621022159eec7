//! Turns values into the words that a function takes.

use reprise_symbols::Result;
use reprise_symbols::invalid;
use reprise_values::layout::{Kind, Width};
use reprise_values::types::Type;
use reprise_values::value::{Argument, At, Context, Object, Value};

use super::abi::{Leaf, Passing, passing};

/// The object, and then each that it stands for.
pub(super) fn layers<'a>(cx: &Context<'a>, value: &Value<'a>) -> impl Iterator<Item = Object<'a>> {
    const MOST_LAYERS: usize = 16;
    let object_of = |value: &Value<'a>| match *value {
        Value::Object(object) => Some(object),
        _ => None,
    };
    std::iter::successors(object_of(value), move |object| {
        object_of(&object.decode(cx).ok()?)
    })
    .take(MOST_LAYERS)
}

/// `None` if values of the type cannot be passed.
pub(super) fn argument<'a>(
    cx: &Context<'a>,
    value: &Value<'a>,
    ty: Type<'a>,
) -> Result<Option<Vec<Argument>>> {
    if let Kind::Pointer(pointer) = ty.kind()
        && ty.name.starts_with('&')
    {
        let target = ty.get(pointer.target);
        if let Some(object) = layers(cx, value).find(|layer| layer.ty.name == target.name) {
            return Ok(Some(object.reference(cx)?));
        }
        let slice = |start, len| Ok(Some(vec![start, Argument::Word(len)]));
        return match (target.kind(), value.clone().contents(cx)?) {
            (Kind::Text(_), Value::Text(text)) => {
                slice(Argument::Bytes(text.bytes(cx)?.into_owned()), text.len)
            }
            (&Kind::Slice(element), Value::List(list))
                if list.element.name == ty.get(element).name
                    && (list.len == 0 || list.run_from(0) == list.len) =>
            {
                Ok(list
                    .element(0)
                    .at
                    .address()
                    .map(|start| vec![Argument::Word(start.0), Argument::Word(list.len)]))
            }
            (&Kind::Slice(element), Value::Array(items)) => {
                let encoded = items
                    .iter()
                    .map(|item| item.clone().encode(cx, ty.get(element)));
                slice(
                    Argument::Bytes(encoded.collect::<Result<Vec<_>>>()?.concat()),
                    items.len() as u64,
                )
            }
            _ if pointer.width == Width::Thin => Ok(Some(vec![Argument::Bytes(
                value.clone().encode(cx, target)?,
            )])),
            _ => Err(invalid!(
                "expected `{}`, found `{}`",
                ty.short_name(),
                value.type_name()
            )),
        };
    }
    let bytes = value.clone().encode(cx, ty)?;
    let word = |leaf: &Leaf| {
        let bits = cx
            .number(At::Bytes(&bytes).offset(leaf.offset), leaf.size as u8)
            .ok()
            .filter(|_| !leaf.is_float)?;
        // The callee may count on a narrow integer having been extended.
        Some(Argument::Word(if let Kind::Int(int) = ty.kind() {
            int.wrap(bits).bits
        } else {
            bits
        } as u64))
    };
    Ok(match passing(ty) {
        Some(Passing::Scalars(leaves)) => leaves.iter().map(word).collect(),
        Some(Passing::Indirect) => Some(vec![Argument::Bytes(bytes)]),
        None => None,
    })
}
