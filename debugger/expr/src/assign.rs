//! Works out what an assignment would change. Making the changes is up to the caller.

use reprise_symbols::Result;
use reprise_symbols::invalid;
use reprise_values::Change;
use reprise_values::layout::{Kind, Shape};
use reprise_values::value::{At, Context, Extent, Object, Value};
use reprise_values::variables::Piece;

use crate::expression::Bound;
use crate::{Expression, Inspector};

impl Inspector<'_> {
    /// The writes that give `target` the value of `value`. The old value is not dropped.
    pub fn assignment(&self, target: &Expression, value: &Expression) -> Result<Vec<Change>> {
        let (place, value) = (
            Bound::new(target, &self.scope)?.into_place(),
            Bound::new(value, &self.scope)?,
        );
        let cx = &self.cx;
        let (Value::Object(place), value) = (place.evaluate(cx)?, value.evaluate(cx)?) else {
            return Err(invalid!(
                "`{target}` is not a variable, a field or an element"
            ));
        };
        let (place, bytes) = encode_within(cx, place, &value)?;
        let changes = match (place.at, place.extent) {
            (At::Missing(why), _) => return Err(why.into()),
            (At::Memory(address), Extent::Sized) => Some(vec![Change::Memory(address, bytes)]),
            (At::Pieces(pieces, offset), Extent::Sized) => {
                Piece::write_all(pieces, &cx.machine, offset, &bytes)
            }
            _ => return Err(invalid!("`{target}` is not whole bytes of a known size")),
        };
        let is_register = |change: &Change| matches!(change, Change::Register(..));
        let changes =
            changes.filter(|changes| self.frame.is_innermost() || !changes.iter().any(is_register));
        changes.ok_or_else(|| {
            invalid!(
                "the optimizer keeps `{target}` where it cannot be changed\n\
                 help: record a debug build"
            )
        })
    }
}

/// Encodes `value` for `place`, or else for what the cell, lock or atomic at `place` holds.
fn encode_within<'a>(
    cx: &Context<'a>,
    mut place: Object<'a>,
    value: &Value<'a>,
) -> Result<(Object<'a>, Vec<u8>)> {
    const MOST_WRAPPERS: usize = 8;
    for _ in 0..MOST_WRAPPERS {
        let inner = match (place.ty.kind(), place.ty.shape()) {
            _ if matches!(value, Value::Object(object) if object.ty.name == place.ty.name) => None,
            (
                _,
                &Shape::Guarded {
                    ref guard, content, ..
                },
            ) => place.content(cx, guard, content)?,
            (Kind::Struct(_), &Shape::Transparent(member)) => Some(place.member(member)),
            _ => None,
        };
        let Some(inner) = inner else { break };
        place = inner;
    }
    Ok((place, value.clone().encode(cx, place.ty)?))
}
