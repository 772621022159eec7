//! Lays a value out as one of the program's types: the reverse of decoding.

use reprise_symbols::Result;
use reprise_symbols::invalid;

use super::{Context, LARGEST_COPY, LAYOUT, Object, Value};
use crate::layout::{Kind, Shape, Variant};
use crate::scalar::{FloatType, Scalar};
use crate::types::Type;

/// Types nest less deeply than this, unless the file is damaged.
const DEEPEST: usize = 32;

impl<'a> Value<'a> {
    /// The bytes of the value as a `ty`. Padding is zero.
    pub fn encode(self, cx: &Context<'a>, ty: Type<'a>) -> Result<Vec<u8>> {
        if ty.size > LARGEST_COPY {
            return Err(invalid!("`{}` is too large to be copied", ty.short_name()));
        }
        let mut bytes = vec![0; ty.size as usize];
        Encoder {
            cx,
            bytes: &mut bytes,
        }
        .write(self, ty, 0, 0)?;
        Ok(bytes)
    }
}

struct Encoder<'e, 'a> {
    cx: &'e Context<'a>,
    bytes: &'e mut [u8],
}

impl<'a> Encoder<'_, 'a> {
    fn slot(&mut self, offset: u64, size: u64) -> Result<&mut [u8]> {
        let slot = self
            .bytes
            .get_mut(offset as usize..)
            .and_then(|rest| rest.get_mut(..size as usize));
        Ok(slot.ok_or(LAYOUT)?)
    }

    fn number(&mut self, offset: u64, size: u64, bits: u128) -> Result<()> {
        let size = size.min(16);
        self.slot(offset, size)?
            .copy_from_slice(&bits.to_le_bytes()[..size as usize]);
        Ok(())
    }

    fn write(&mut self, value: Value<'a>, ty: Type<'a>, offset: u64, depth: usize) -> Result<()> {
        let cx = self.cx;
        let mismatch = invalid!(
            "expected `{}`, found `{}`",
            ty.short_name(),
            value.type_name()
        );
        if depth > DEEPEST {
            return Err(mismatch);
        }
        if let Value::Object(object) | Value::Record(object, _) = value
            && object.ty.name == ty.name
        {
            return self.copy(object, offset);
        }
        if let Value::Object(object) = value {
            return self
                .write(object.decode(cx)?, ty, offset, depth + 1)
                .map_err(|error| {
                    if error.depends_on_values() {
                        error
                    } else {
                        mismatch
                    }
                });
        }
        let bits = match (ty.kind(), &value) {
            (Kind::Unit, Value::Scalar(Scalar::Unit)) => 0,
            (Kind::Bool, &Value::Scalar(Scalar::Bool(truth))) => truth.into(),
            (Kind::Char, &Value::Scalar(Scalar::Char(c))) => c.into(),
            (&Kind::Int(int_type), &Value::Scalar(Scalar::Int(int))) => {
                int.convert(int_type)
                    .ok_or_else(|| invalid!("the number does not fit `{}`", int_type.name()))?
                    .bits
            }
            (Kind::Float, &Value::Scalar(scalar)) => match (scalar, ty.size) {
                (Scalar::Float(value, None | Some(FloatType::F32)), 4) => {
                    (value as f32).to_bits().into()
                }
                (Scalar::Float(value, _), 8) => value.to_bits().into(),
                _ => return Err(mismatch),
            },
            (Kind::Pointer(_), &Value::Pointer(address, _)) if ty.size == 8 => address.0.into(),
            (&Kind::Array { element, len }, Value::Array(items)) if items.len() as u64 == len => {
                let element = ty.get(element);
                return (0..).zip(items.iter()).try_for_each(|(index, item)| {
                    self.write(
                        item.clone(),
                        element,
                        offset + index * element.size,
                        depth + 1,
                    )
                });
            }
            (Kind::Struct(variant), Value::Built(built)) if variant.name == built.name => {
                return self.fields(&value, ty, variant, offset, depth);
            }
            (Kind::Enum(choice), Value::Built(built)) => {
                let (tag_value, variant) = choice
                    .variants
                    .iter()
                    .find(|(_, variant)| variant.name == built.name)
                    .ok_or(mismatch)?;
                self.fields(&value, ty, variant, offset, depth)?;
                return choice.tag.zip(*tag_value).map_or(Ok(()), |(tag, bits)| {
                    self.number(offset.wrapping_add(tag.offset), tag.size.into(), bits)
                });
            }
            (Kind::Struct(_), &Value::Scalar(Scalar::Bool(truth)))
                if matches!(ty.shape(), Shape::AtomicBool) =>
            {
                truth.into()
            }
            (_, Value::Text(_) | Value::List(_) | Value::Collection(_)) => {
                return Err(invalid!(
                    "a `{}` cannot be made here, since that takes new memory",
                    ty.short_name()
                ));
            }
            _ => return Err(mismatch),
        };
        self.number(offset, ty.size, bits)
    }

    fn fields(
        &mut self,
        value: &Value<'a>,
        ty: Type<'a>,
        variant: &Variant,
        offset: u64,
        depth: usize,
    ) -> Result<()> {
        let (_, values) = value.parts(self.cx).unwrap_or_default();
        if values.len() != variant.fields.len() {
            return Err(invalid!(
                "`{}` has {} fields, not {}",
                variant.name,
                variant.fields.len(),
                values.len()
            ));
        }
        let mut pairs = variant.fields.iter().zip(values);
        pairs.try_for_each(|(field, (_, value))| {
            self.write(
                value,
                ty.get(field.member.ty),
                offset.wrapping_add(field.member.offset),
                depth + 1,
            )
        })
    }

    fn copy(&mut self, object: Object<'a>, offset: u64) -> Result<()> {
        if !matches!(object.ty.kind(), Kind::Pointer(pointer) if pointer.is_raw)
            && may_own_memory(object.ty, 0)
        {
            return Err(invalid!(
                "a `{}` cannot be copied, since both copies would free the same memory",
                object.ty.short_name()
            ));
        }
        let cx = self.cx;
        Ok(cx.read(object.at, self.slot(offset, object.ty.size)?)?)
    }
}

fn may_own_memory(ty: Type<'_>, depth: usize) -> bool {
    let in_fields = |variant: &Variant| {
        variant
            .fields
            .iter()
            .any(|field| may_own_memory(ty.get(field.member.ty), depth + 1))
    };
    match ty.kind() {
        _ if depth > DEEPEST => true,
        Kind::Pointer(_) => !ty.name.starts_with('&'),
        &Kind::Array { element, .. } => may_own_memory(ty.get(element), depth + 1),
        Kind::Struct(variant) => in_fields(variant),
        Kind::Enum(choice) => choice
            .variants
            .iter()
            .any(|(_, variant)| in_fields(variant)),
        _ => false,
    }
}
