//! Fields, elements and targets, reached through any number of pointers and cells.

use std::ops::ControlFlow::{Break, Continue};

use reprise_symbols::{Error, Result, Suggestions, Unavailable};
use reprise_symbols::{failed, invalid};
use reprise_values::layout::{Encoding, Kind, Shape};
use reprise_values::scalar::{IntType, Scalar};
use reprise_values::value::{At, Collection, Item, LONGEST_CHAIN, Object, Range, Text, Value};
use reprise_values::view::Aspect;

use super::compare::are_equal;
use super::evaluate::Evaluator;

impl<'a> Evaluator<'_, 'a> {
    /// What a pointer of any kind, a cell or a lock leads to, or what a rule says that it holds.
    pub fn inside(&self, object: Object<'a>) -> Result<Option<Value<'a>>> {
        Ok(match self.wrapped(object)? {
            Some(inner) => Some(Value::Object(inner)),
            None => object.viewed(self.cx, Aspect::Content)?,
        })
    }

    /// Likewise, without rules.
    pub fn wrapped(&self, object: Object<'a>) -> Result<Option<Object<'a>>> {
        Ok(match (object.ty.kind(), object.ty.shape()) {
            (Kind::Pointer(_), _) => object.pointee(self.cx),
            (Kind::Dyn, _) | (_, Shape::Transparent(_) | Shape::Either | Shape::Owner { .. }) => {
                match object.decode(self.cx)? {
                    Value::Object(inner) => Some(inner),
                    _ => None,
                }
            }
            (
                _,
                &Shape::Guarded {
                    ref guard, content, ..
                },
            ) => {
                let content = object.content(self.cx, guard, content)?;
                Some(content.ok_or_else(|| failed!("not yet initialized"))?)
            }
            (Kind::Struct(_), Shape::Plain) if object.ty.is_mem_wrapper() => object
                .ty
                .fields()
                .last()
                .map(|field| object.member(field.member)),
            _ => None,
        })
    }

    /// The value that is left behind all pointers, cells and locks.
    pub fn innermost(&self, mut value: Value<'a>) -> Result<Value<'a>> {
        for _ in 0..LONGEST_CHAIN {
            let Value::Object(object) = value else { break };
            match self.inside(object)? {
                Some(inner) => value = inner,
                None => break,
            }
        }
        Ok(value)
    }

    pub fn dereference(&self, value: Value<'a>) -> Result<Value<'a>> {
        Ok(match value {
            Value::Object(object) => match (self.inside(object)?, object.ty.shape()) {
                (Some(inner), _) => inner,
                (None, Shape::Vec(_) | Shape::Text(..)) => object.decode(self.cx)?,
                // A `&` leaves no trace in our values, so its `*` must be harmless.
                (None, _) => value,
            },
            Value::Pointer(_, Some(target)) => Value::Object(target),
            Value::Pointer(..) => return Err(invalid!("the pointer's target has no type")),
            _ => value,
        })
    }

    #[inline]
    pub fn field(&self, value: Value<'a>, name: &str) -> Result<Value<'a>> {
        match value {
            Value::Object(object) | Value::Record(object, _) | Value::Pointer(_, Some(object)) => {
                self.object_field(object, name).map(Value::Object)
            }
            Value::Built(ref built) => {
                let position = name
                    .parse()
                    .ok()
                    .or_else(|| built.fields.iter().position(|(other, _)| *other == name));
                let field = position.and_then(|position| built.fields.get(position));
                Ok(field
                    .ok_or_else(|| no_field(name, &value.type_name(), []))?
                    .1
                    .clone())
            }
            _ => Err(no_field(name, &value.type_name(), [])),
        }
    }

    fn object_field(&self, mut object: Object<'a>, name: &str) -> Result<Object<'a>> {
        // A wrapper's own fields are private, so they come last.
        let mut private = None;
        let mut is_dynamic = false;
        for _ in 0..LONGEST_CHAIN {
            // To a rule, the fields of a library's types are the point.
            let is_open = || self.this.is_some() || object.ty.view().is_none();
            match (object.named(self.cx, name), object.ty.shape()) {
                (Some(field), Shape::Plain) if !object.ty.is_mem_wrapper() && is_open() => {
                    return Ok(field);
                }
                (field, _) => private = private.or(field),
            }
            is_dynamic |= matches!(object.ty.kind(), Kind::Dyn);
            let is_this = |this: Object<'_>| this.ty.identity() == object.ty.identity();
            let is_enum = matches!(object.ty.kind(), Kind::Enum(_));
            let inner = match is_enum || self.this.is_some_and(is_this) {
                true => self.wrapped(object).map(|inner| inner.map(Value::Object)),
                false => self.inside(object),
            };
            match inner {
                Ok(Some(Value::Object(inner))) => object = inner,
                Ok(_) => break,
                // Made-up values must not decide the type of what a rule gives.
                Err(error) if self.cx.is_dry_run && self.this.is_some() => return Err(error),
                Err(error) => return private.ok_or(error),
            }
        }
        if let Some(field) = private {
            return Ok(field);
        }
        let type_name = || object.ty.short_name();
        let Kind::Enum(choice) = object.ty.kind() else {
            return Err(match is_dynamic {
                true => failed!("`{}` has no field `{name}`", type_name()),
                false => no_field(
                    name,
                    &type_name(),
                    object.ty.fields().iter().map(|field| field.name.as_str()),
                ),
            });
        };
        let all = || {
            choice
                .variants
                .iter()
                .flat_map(|(_, variant)| &variant.fields)
                .map(|field| field.name.as_str())
        };
        if !all().any(|other| other == name) {
            let type_name = type_name();
            return Err(
                match type_name.starts_with("Option<") || type_name.starts_with("Result<") {
                    true => invalid!(
                        "no field `{name}` in `{type_name}`\nhelp: write `.unwrap().{name}`"
                    ),
                    false => no_field(name, &type_name, all()),
                },
            );
        }
        // Each variant may give the field another type.
        if self.cx.is_dry_run && all().filter(|&other| other == name).count() > 1 {
            return Err(Unavailable::Unknown("variant").into());
        }
        let variant = object.variant(self.cx, choice)?;
        let field = variant
            .field(name)
            .ok_or_else(|| failed!("`{}` has no field `{name}`", variant.name))?;
        Ok(object.field(self.cx, field))
    }

    pub fn index(&self, base: Value<'a>, index: Value<'a>, is_borrowed: bool) -> Result<Value<'a>> {
        let (mut base, mut missing) = (base, None);
        for _ in 0..LONGEST_CHAIN {
            let Value::Object(object) = base else { break };
            if missing.is_none() {
                missing = object.viewed(self.cx, Aspect::Missing)?;
            }
            match self.inside(object)? {
                Some(inner) => base = inner,
                None => break,
            }
        }
        let is_borrowed = is_borrowed
            || matches!(index, Value::Object(index) if matches!(index.ty.kind(), Kind::Pointer(_)));
        let decoded = base
            .clone()
            .resolve(self.cx)
            .and_then(|base| Ok((base, index.clone().resolve(self.cx)?)));
        let (sequence, index) = match decoded {
            Ok(both) => both,
            Err(why) => return missing_element(&base, &index, why),
        };
        let (found, is_key) = match sequence {
            Value::Collection(all)
                if all.generator.is_some_and(|it| it.is_positional())
                    && !is_borrowed
                    && matches!(index, Value::Scalar(Scalar::Int(_))) =>
            {
                let item = self.nth_item(all, index.clone())?;
                (Ok(item.map(|(key, value)| value.unwrap_or(key))), false)
            }
            _ => (
                self.get(&sequence, index.clone()),
                matches!(sequence, Value::Collection(all) if !all.is_list()),
            ),
        };
        match (found, missing) {
            (Ok(Some(found)), _) => Ok(found),
            (Ok(None) | Err(Error::Invalid(_)), Some(missing)) => Ok(missing),
            (Err(error), _) => Err(error),
            _ if is_key => Err(failed!("key {} not found", self.brief(index))),
            _ => Err(failed!(
                "index {} is out of bounds of length {}",
                self.brief(index),
                sequence.count().unwrap_or(0)
            )),
        }
    }

    pub fn nth_item(
        &self,
        collection: Collection<'a>,
        index: Value<'a>,
    ) -> Result<Option<Item<Value<'a>>>> {
        let Some(mut left) = self.position(index)?.filter(|&it| it < collection.len) else {
            return Ok(None);
        };
        let mut found = None;
        collection.walk(self.cx, &mut |item| {
            found = Some(item);
            left.checked_sub(1).map_or(Break(()), |fewer| {
                left = fewer;
                Continue(())
            })
        })?;
        Ok(found)
    }

    pub fn brief(&self, value: Value<'a>) -> String {
        reprise_values::Style::BRIEF.text(self.cx, value)
    }

    /// An element, a slice or a map's value. Both arguments are resolved.
    pub fn get(&self, base: &Value<'a>, index: Value<'a>) -> Result<Option<Value<'a>>> {
        match (base, &index) {
            (&Value::Collection(map), _) if !map.is_list() => {
                let item = self.find_key(map, &index)?;
                Ok(item.map(|(key, value)| value.unwrap_or(key)))
            }
            (&Value::Collection(list), _) => Ok(self.nth_item(list, index)?.map(|item| item.0)),
            (Value::List(_) | Value::Array(_) | Value::Text(_), Value::Range(range)) => {
                let Some((start, end)) = self.bounds(range, base.count().unwrap_or(0))? else {
                    return Ok(None);
                };
                Ok(match base {
                    Value::List(list) => Some(Value::List(list.slice(start, end))),
                    Value::Array(items) => {
                        Some(Value::Array(items[start as usize..end as usize].into()))
                    }
                    &Value::Text(text) => Some(Value::Text(self.substring(text, start, end)?)),
                    _ => None,
                })
            }
            (Value::List(_) | Value::Array(_), _) => {
                Ok(self.position(index)?.and_then(|index| base.nth(index)))
            }
            (Value::Text(_), _) => Err(invalid!(
                "a string is indexed by a range; for a byte, write `.as_bytes()[n]`"
            )),
            _ => Err(invalid!("`{}` cannot be indexed", base.type_name())),
        }
    }

    /// Keys are compared rather than hashed or ordered, since that would take the program's code.
    pub fn find_key(
        &self,
        map: Collection<'a>,
        wanted: &Value<'a>,
    ) -> Result<Option<Item<Value<'a>>>> {
        let wanted = match wanted.clone().contents(self.cx)? {
            Value::Text(text) if map.generator.is_some_and(|it| it.ignores_case()) => {
                Value::Label(String::from_utf8_lossy(&text.bytes(self.cx)?).to_ascii_lowercase())
            }
            _ => wanted.clone(),
        };
        let mut found = Ok(None);
        map.walk(self.cx, &mut |item| {
            found = are_equal(self.cx, item.0.clone(), wanted.clone())
                .map(|is_equal| is_equal.then_some(item));
            if matches!(found, Ok(None)) {
                Continue(())
            } else {
                Break(())
            }
        })?;
        found
    }

    pub fn position(&self, index: Value<'a>) -> Result<Option<u64>> {
        Ok(self
            .int(index)?
            .convert(IntType::USIZE)
            .map(|index| index.bits as u64))
    }

    fn bounds(&self, range: &Range<'a>, len: u64) -> Result<Option<(u64, u64)>> {
        let bound = |bound: &Option<Value<'a>>, default| {
            bound
                .clone()
                .map_or(Ok(Some(default)), |bound| self.position(bound))
        };
        let end =
            bound(&range.end, len)?.and_then(|end| end.checked_add(range.is_inclusive.into()));
        Ok(bound(&range.start, 0)?
            .zip(end)
            .filter(|&(start, end)| start <= end && end <= len))
    }

    fn substring(&self, text: Text<'a>, start: u64, end: u64) -> Result<Text<'a>> {
        for edge in [start, end] {
            if text.encoding == Encoding::Utf8
                && edge < text.len
                && self.cx.number(text.at.offset(edge), 1)? & 0xc0 == 0x80
            {
                return Err(failed!("byte {edge} is not a char boundary"));
            }
        }
        Ok(Text {
            at: text.at.offset(start),
            len: end - start,
            ..text
        })
    }
}

/// An element that has a type but no value, so that the rest of the expression is still checked.
fn missing_element<'a>(base: &Value<'a>, index: &Value<'a>, why: Unavailable) -> Result<Value<'a>> {
    let is_number = match index {
        Value::Object(index) => matches!(index.ty.kind(), Kind::Int(_)),
        index => matches!(index, Value::Scalar(_)),
    };
    let Value::Object(base) = *base else {
        return Err(why.into());
    };
    let element = match (base.ty.kind(), base.ty.shape()) {
        (&Kind::Array { element, .. } | &Kind::Slice(element), _) if is_number => Some(element),
        (_, Shape::Vec(buffer) | Shape::VecDeque { buffer, .. }) if is_number => {
            Some(buffer.element)
        }
        (_, Shape::HashTable(table)) => table.value.map(|value| value.ty),
        (_, Shape::Tree(tree)) => tree.values.map(|values| values.ty),
        _ => None,
    };
    Ok(Value::Object(
        base.other(element.ok_or(why)?, At::Missing(why)),
    ))
}

fn no_field<'n>(name: &str, type_name: &str, fields: impl IntoIterator<Item = &'n str>) -> Error {
    Error::Unknown {
        kind: "field",
        name: name.to_owned(),
        context: format!("in `{type_name}`"),
        nearest: Suggestions::new(name, fields),
    }
}
