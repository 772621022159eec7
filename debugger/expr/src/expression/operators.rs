//! Arithmetic and casts, with the overflow checks of a debug build.

use reprise_abi::Address;
use reprise_symbols::Result;
use reprise_symbols::{failed, invalid};
use reprise_values::layout::Kind;
use reprise_values::scalar::{FloatType, Int, IntType, Scalar};
use reprise_values::value::{Context, Value};

use syn::BinOp;

use super::compare::floats;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

/// Applies an [`Arithmetic`] to two `i128` or two `u128`.
macro_rules! checked {
    ($operation:expr, $left:expr, $right:expr) => {
        match $operation {
            Arithmetic::Add => $left.checked_add($right),
            Arithmetic::Subtract => $left.checked_sub($right),
            Arithmetic::Multiply => $left.checked_mul($right),
            Arithmetic::Divide => $left.checked_div($right),
            Arithmetic::Remainder => $left.checked_rem($right),
            Arithmetic::And => Some($left & $right),
            Arithmetic::Or => Some($left | $right),
            Arithmetic::Xor => Some($left ^ $right),
            Arithmetic::ShiftLeft => Some($left << $right),
            Arithmetic::ShiftRight => Some($left >> $right),
        }
    };
}

impl Arithmetic {
    pub fn of(operator: BinOp) -> Option<Self> {
        Some(match operator {
            BinOp::Add(_) => Self::Add,
            BinOp::Sub(_) => Self::Subtract,
            BinOp::Mul(_) => Self::Multiply,
            BinOp::Div(_) => Self::Divide,
            BinOp::Rem(_) => Self::Remainder,
            BinOp::BitAnd(_) => Self::And,
            BinOp::BitOr(_) => Self::Or,
            BinOp::BitXor(_) => Self::Xor,
            BinOp::Shl(_) => Self::ShiftLeft,
            BinOp::Shr(_) => Self::ShiftRight,
            _ => return None,
        })
    }

    fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"][self as usize]
    }

    pub fn apply<'a>(self, left: &Value<'a>, right: &Value<'a>) -> Result<Value<'a>> {
        let result = match (left, right) {
            (&Value::Scalar(Scalar::Int(a)), &Value::Scalar(Scalar::Int(b))) => {
                Some(Scalar::Int(self.ints(a, b)?))
            }
            (&Value::Scalar(a), &Value::Scalar(b)) => self.others(a, b),
            (&Value::Duration(a), &Value::Duration(b))
                if matches!(self, Self::Add | Self::Subtract) =>
            {
                let result = if self == Self::Add {
                    a.checked_add(b)
                } else {
                    a.checked_sub(b)
                };
                return result
                    .map(Value::Duration)
                    .ok_or_else(|| failed!("`{}` overflows `Duration`", self.symbol()));
            }
            _ => None,
        };
        let mismatch = || {
            invalid!(
                "cannot apply `{}` to `{}` and `{}`",
                self.symbol(),
                left.type_name(),
                right.type_name()
            )
        };
        result.map(Value::Scalar).ok_or_else(mismatch)
    }

    /// Rust refuses integers of two types. Here they give the exact result, without a type.
    #[inline]
    pub fn ints(self, left: Int, right: Int) -> Result<Int> {
        let is_shift = matches!(self, Self::ShiftLeft | Self::ShiftRight);
        let ty = match (left.ty, right.ty) {
            (ty, _) if is_shift => ty,
            (Some(IntType::U128), _) | (_, Some(IntType::U128)) => Some(IntType::U128),
            (Some(a), Some(b)) if a != b => None,
            (a, b) => a.or(b),
        };
        let limits = ty.unwrap_or(IntType::I128);
        let overflow = || failed!("`{}` overflows `{}`", self.symbol(), limits.name());
        if is_shift && right.bits >= limits.bits().into() {
            return Err(overflow());
        }
        if matches!(self, Self::Divide | Self::Remainder) && right.bits == 0 {
            return Err(failed!("division by zero"));
        }
        // A mask such as `!7` is negative until it meets its type.
        let wraps = is_shift || matches!(self, Self::And | Self::Or | Self::Xor);
        let exact = match limits {
            IntType::U128 if !wraps && (left.is_negative() || right.is_negative()) => None,
            IntType::U128 => checked!(self, left.bits, right.bits).map(|bits| limits.wrap(bits)),
            // Division of 128 bits is slow enough to show in a condition like `n % 1000 == 0`.
            _ if self == Self::Remainder && (left.bits | right.bits) >> 64 == 0 => {
                Some(Int::untyped((left.bits as u64 % right.bits as u64).into()))
            }
            _ => checked!(self, left.bits as i128, right.bits as i128).map(Int::untyped),
        };
        let result = exact.and_then(|exact| {
            if wraps {
                Some(limits.wrap(exact.bits))
            } else {
                exact.convert(limits)
            }
        });
        Ok(Int {
            ty,
            ..result.ok_or_else(overflow)?
        })
    }

    fn others(self, left: Scalar, right: Scalar) -> Option<Scalar> {
        if let (Scalar::Bool(a), Scalar::Bool(b)) = (left, right) {
            return match self {
                Self::And => Some(Scalar::Bool(a & b)),
                Self::Or => Some(Scalar::Bool(a | b)),
                Self::Xor => Some(Scalar::Bool(a ^ b)),
                _ => None,
            };
        }
        let (a, b, ty) = floats(left, right)?;
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
            _ => return None,
        };
        Some(Scalar::float(result, ty))
    }
}

pub(crate) fn negate<'a>(operand: &Value<'a>) -> Result<Value<'a>> {
    Ok(Value::Scalar(match *operand {
        Value::Scalar(Scalar::Int(int)) => {
            Scalar::Int(Arithmetic::Subtract.ints(Int::untyped(0), int)?)
        }
        Value::Scalar(Scalar::Float(value, ty)) => Scalar::Float(-value, ty),
        _ => return Err(invalid!("cannot apply `-` to `{}`", operand.type_name())),
    }))
}

pub(crate) fn not<'a>(operand: &Value<'a>) -> Result<Value<'a>> {
    Ok(Value::Scalar(match *operand {
        Value::Scalar(Scalar::Int(int)) => {
            Scalar::Int(Arithmetic::Xor.ints(Int::untyped(-1), int)?)
        }
        Value::Scalar(Scalar::Bool(truth)) => Scalar::Bool(!truth),
        _ => return Err(invalid!("cannot apply `!` to `{}`", operand.type_name())),
    }))
}

#[derive(Clone, Copy)]
pub(crate) enum Cast {
    Int(IntType),
    Float(FloatType),
    Char,
    /// To any raw pointer. The type of the target stays as it was.
    Pointer,
}

impl Cast {
    pub fn named(name: &str) -> Option<Self> {
        let number = IntType::named(name)
            .map(Self::Int)
            .or(FloatType::named(name).map(Self::Float));
        number.or((name == "char").then_some(Self::Char))
    }

    pub fn apply<'a>(self, cx: &Context<'a>, operand: Value<'a>) -> Result<Value<'a>> {
        if let (Self::Pointer, &Value::Object(object)) = (self, &operand)
            && let Some(target) = object.pointee(cx)
        {
            return Value::Object(target).pointer_to();
        }
        self.of_value(operand.contents(cx)?)
    }

    /// Casts a value that is decoded.
    pub fn of_value(self, operand: Value<'_>) -> Result<Value<'_>> {
        let refusal = || invalid!("`{}` cannot be cast to that type", operand.type_name());
        let int = match (&operand, self) {
            (&Value::Scalar(Scalar::Float(value, _)), Self::Float(ty)) => {
                return Ok(Value::Scalar(Scalar::float(value, Some(ty))));
            }
            (&Value::Scalar(Scalar::Float(value, _)), Self::Int(ty)) => saturate(value, ty),
            (Value::Pointer(..), Self::Pointer) => return Ok(operand),
            (&Value::Scalar(Scalar::Int(int)), _) => int,
            (&Value::Scalar(Scalar::Bool(truth)), Self::Int(_)) => Int::untyped(truth.into()),
            (&Value::Scalar(Scalar::Char(c)), Self::Int(_) | Self::Char) => {
                Int::untyped(u32::from(c).into())
            }
            (&Value::Pointer(address, _), Self::Int(_)) => Int::untyped(address.0.into()),
            (&Value::Record(object, variant), Self::Int(_)) => {
                let Kind::Enum(choice) = object.ty.kind() else {
                    return Err(refusal());
                };
                let index = choice
                    .variants
                    .iter()
                    .position(|(_, other)| std::ptr::eq(other, variant));
                Int::untyped(
                    index
                        .and_then(|index| choice.discriminant(index))
                        .ok_or_else(refusal)?,
                )
            }
            _ => return Err(refusal()),
        };
        Ok(Value::Scalar(match self {
            Self::Int(ty) => Scalar::Int(ty.wrap(int.bits)),
            // Rounding twice, through `f64`, could be off by one place.
            Self::Float(FloatType::F32) => {
                let size = f64::from(int.magnitude() as f32);
                Scalar::Float(
                    if int.is_negative() { -size } else { size },
                    Some(FloatType::F32),
                )
            }
            Self::Float(ty) => Scalar::float(int.to_f64(), Some(ty)),
            Self::Char => Scalar::Char(
                u32::try_from(int.bits)
                    .ok()
                    .and_then(char::from_u32)
                    .ok_or_else(|| failed!("the number is no `char`"))?,
            ),
            Self::Pointer => return Ok(Value::Pointer(Address(int.bits as u64), None)),
        }))
    }
}

fn saturate(value: f64, ty: IntType) -> Int {
    let wide = match ty.is_signed {
        true => IntType::I128.wrap(value as i128 as u128),
        false => IntType::U128.wrap(value as u128),
    };
    wide.convert(ty).unwrap_or(if wide.is_negative() {
        ty.min()
    } else {
        ty.max()
    })
}
