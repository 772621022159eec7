//! Looks at an object: reads a number, picks a variant, follows a pointer.

use reprise_abi::Address;
use reprise_symbols::Unavailable;

use super::{At, Context, ENDLESS_CHAIN, Extent, LONGEST_CHAIN, List, Object, Text, Value};
use crate::layout::{Encoding, Enum, Kind, Shape, Variant};
use crate::scalar::{FloatType, IntType, Scalar};

impl<'a> Object<'a> {
    /// Decodes one level. The result is another object if this one only stands for it, as a
    /// reference or a `Box` does.
    #[inline]
    pub fn decode(self, cx: &Context<'a>) -> Result<Value<'a>, Unavailable> {
        let scalar = match *self.ty.kind() {
            Kind::Int(ty) => Scalar::Int(match self.extent {
                Extent::Bits { skip, take } => ty.wrap_low(self.bits(cx, skip, take)?, take.into()),
                _ => ty.wrap(cx.number(self.at, ty.size)?),
            }),
            Kind::Unit => Scalar::Unit,
            Kind::Bool => self.boolean(cx)?,
            Kind::Char => {
                let code = cx.number(self.at, 4)? as u32;
                Scalar::Char(char::from_u32(code).ok_or(Unavailable::Invalid("char", code.into()))?)
            }
            Kind::Float if self.ty.size == 4 => Scalar::Float(
                f32::from_bits(cx.number(self.at, 4)? as u32).into(),
                Some(FloatType::F32),
            ),
            Kind::Float => {
                Scalar::Float(f64::from_bits(cx.word(self.at, 0)?), Some(FloatType::F64))
            }
            _ => return self.decode_compound(cx),
        };
        Ok(Value::Scalar(scalar))
    }

    fn decode_compound(self, cx: &Context<'a>) -> Result<Value<'a>, Unavailable> {
        Ok(match (self.ty.kind(), self.ty.shape()) {
            (Kind::Pointer(pointer), _) => match self.pointee(cx) {
                Some(target) if !pointer.is_raw => Value::Object(target),
                target => Value::Pointer(Address(cx.word(self.at, 0)?), target),
            },
            (Kind::Function, _) if self.ty.size == 0 => {
                Value::Verbatim(self.ty.short_name().into())
            }
            (Kind::Function, _) => Value::Pointer(Address(cx.word(self.at, 0)?), None),
            (&Kind::Array { element, len }, _) => {
                Value::List(List::new(self.ty.get(element), self.at, len))
            }
            (&Kind::Slice(element), _) => {
                Value::List(List::new(self.ty.get(element), self.at, self.length()?))
            }
            (&Kind::Text(encoding), _) => {
                Value::Text(Text::stored(self.at, self.length()?, encoding))
            }
            (Kind::Dyn, _) => Value::Object(self.concrete(cx)?),
            (Kind::Struct(variant), Shape::Plain) => Value::Record(self, variant),
            (Kind::Enum(choice), Shape::Plain) => match self.variant(cx, choice) {
                Ok(variant) => Value::Record(self, variant),
                // C uses enums for sets of flags, and they may hold any number.
                Err(Unavailable::Invalid(_, number)) if !self.ty.name.contains("::") => {
                    Value::int(IntType::U64, number)
                }
                Err(why) => return Err(why),
            },
            (Kind::Struct(_) | Kind::Enum(_), shape) => self.decode_shape(cx, shape)?,
            _ => return Err(Unavailable::Unknown("type")),
        })
    }

    pub(super) fn boolean(self, cx: &Context<'_>) -> Result<Scalar, Unavailable> {
        let byte = match (self.extent, self.at) {
            (Extent::Bits { skip, take }, _) => self.bits(cx, skip, take)?,
            // LLVM computes a `bool` in one bit, and leaves the rest of the register as it falls.
            (_, At::Pieces(..)) => cx.number(self.at, 1)? & 1,
            _ => cx.number(self.at, 1)?,
        };
        match byte {
            0 | 1 => Ok(Scalar::Bool(byte == 1)),
            _ => Err(Unavailable::Invalid("bool", byte as u64)),
        }
    }

    fn bits(self, cx: &Context<'_>, skip: u8, take: u8) -> Result<u128, Unavailable> {
        Ok(cx.number(self.at, (skip + take).div_ceil(8))? >> skip & ((1 << take) - 1))
    }

    pub fn variant(self, cx: &Context<'_>, choice: &'a Enum) -> Result<&'a Variant, Unavailable> {
        let Some(tag) = choice.tag else {
            return match &choice.variants[..] {
                [(_, only)] => Ok(only),
                _ => Err(Unavailable::Unknown("variant")),
            };
        };
        let value = match self.extent {
            Extent::Bits { skip, take } => self.bits(cx, skip, take)?,
            _ => cx.number(self.at.offset(tag.offset), tag.size)?,
        };
        let with = |wanted| choice.variants.iter().find(|(value, _)| *value == wanted);
        let (_, variant) = with(Some(value))
            .or_else(|| with(None))
            .ok_or(Unavailable::Invalid("variant", value as u64))?;
        Ok(variant)
    }
}

impl<'a> Text<'a> {
    /// A string that takes `len` bytes, with the NUL of a C string.
    pub(super) fn stored(at: At<'a>, len: u64, encoding: Encoding) -> Self {
        Self {
            at,
            len: len.saturating_sub((encoding == Encoding::C).into()),
            encoding,
        }
    }
}

impl<'a> Value<'a> {
    /// Decodes, through all references and transparent wrappers. The result is no [`Value::Object`].
    #[inline]
    pub fn resolve(self, cx: &Context<'a>) -> Result<Self, Unavailable> {
        let Self::Object(mut object) = self else {
            return Ok(self);
        };
        for _ in 0..LONGEST_CHAIN {
            match object.decode(cx)? {
                Self::Object(next) => object = next,
                value => return Ok(value),
            }
        }
        Err(ENDLESS_CHAIN)
    }
}
