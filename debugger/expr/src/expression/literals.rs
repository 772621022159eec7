//! Literals, and the constants of the primitive types.

use reprise_values::scalar::{FloatType, Int, IntType, Scalar};
use syn::Lit;

use super::Node;
use super::lower::unsupported;

pub(crate) fn literal(literal: &Lit) -> syn::Result<Node> {
    let byte = |byte: u8| Scalar::Int(IntType::U8.wrap(byte.into()));
    Ok(Node::Scalar(match literal {
        Lit::Str(text) => return Ok(Node::Text(text.value())),
        Lit::CStr(text) => return Ok(Node::Text(text.value().to_string_lossy().into_owned())),
        Lit::ByteStr(bytes) => {
            return Ok(Node::Array(
                bytes
                    .value()
                    .into_iter()
                    .map(byte)
                    .map(Node::Scalar)
                    .collect(),
            ));
        }
        Lit::Byte(value) => byte(value.value()),
        Lit::Char(value) => Scalar::Char(value.value()),
        Lit::Bool(value) => Scalar::Bool(value.value),
        Lit::Float(value)
            if value.suffix().is_empty() || FloatType::named(value.suffix()).is_some() =>
        {
            Scalar::float(value.base10_parse()?, FloatType::named(value.suffix()))
        }
        Lit::Int(value) => {
            let int = match value.base10_parse() {
                Ok(small) => Int::untyped(small),
                Err(_) => IntType::U128.wrap(value.base10_parse()?),
            };
            match (
                IntType::named(value.suffix()),
                FloatType::named(value.suffix()),
            ) {
                // `-128i8` is the negation of a literal that does not fit.
                (Some(ty), _)
                    if int.convert(ty).is_some() || int.magnitude() == ty.min().magnitude() =>
                {
                    Scalar::Int(Int {
                        ty: Some(ty),
                        ..int
                    })
                }
                (Some(_), _) => return unsupported(literal, "the number does not fit its type"),
                (_, Some(ty)) => Scalar::float(int.to_f64(), Some(ty)),
                _ if value.suffix().is_empty() => Scalar::Int(int),
                _ => return unsupported(literal, "unknown suffix"),
            }
        }
        _ => return unsupported(literal, "this kind of literal is not supported"),
    }))
}

/// The constants of the primitive types.
pub(crate) fn constant(ty: &str, name: &str) -> Option<Scalar> {
    if let Some(ty) = IntType::named(ty) {
        return Some(Scalar::Int(match name {
            "MAX" => ty.max(),
            "MIN" => ty.min(),
            "BITS" => IntType::U32.wrap(ty.bits().into()),
            _ => return None,
        }));
    }
    let ty = FloatType::named(ty)?;
    let (max, epsilon) = match ty {
        FloatType::F32 => (f32::MAX.into(), f32::EPSILON.into()),
        FloatType::F64 => (f64::MAX, f64::EPSILON),
    };
    let value = match name {
        "MAX" => max,
        "MIN" => -max,
        "EPSILON" => epsilon,
        "INFINITY" => f64::INFINITY,
        "NEG_INFINITY" => f64::NEG_INFINITY,
        "NAN" => f64::NAN,
        _ => return None,
    };
    Some(Scalar::float(value, Some(ty)))
}
