//! Numbers, booleans and characters.

use std::cmp::Ordering;

use reprise_abi::stand_in;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Unit,
    Bool(bool),
    Char(char),
    Int(Int),
    /// A literal without a suffix has no type yet.
    Float(f64, Option<FloatType>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatType {
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntType {
    pub size: u8,
    pub is_signed: bool,
    is_pointer_sized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Int {
    /// Extended to 128 bits, as the type says.
    pub bits: u128,
    /// A literal without a suffix has none, and counts as an `i128`.
    pub ty: Option<IntType>,
}

impl Scalar {
    /// Whether it could be a piece of a stand-in for an environment value.
    pub fn may_be_stand_in(self) -> bool {
        let mut bytes = match self {
            Self::Char(char) => char.to_string().into_bytes(),
            Self::Int(Int { bits, ty: Some(ty) }) => bits.to_le_bytes()[..ty.size.into()].into(),
            _ => return false,
        };
        // A byte may have been widened. But -1 and 255 are far too common to be doubted.
        let is_wide = bytes.len() > 1;
        bytes.retain(|&byte| byte != 0);
        let is_piece = |&byte: &u8| stand_in::has_byte(byte) && !(is_wide && byte == u8::MAX);
        !bytes.is_empty() && bytes.iter().all(is_piece)
    }

    pub fn float(value: f64, ty: Option<FloatType>) -> Self {
        match ty {
            Some(FloatType::F32) => Self::Float((value as f32).into(), ty),
            _ => Self::Float(value, ty),
        }
    }

    pub fn type_name(self) -> String {
        match self {
            Self::Unit => "()".to_owned(),
            Self::Bool(_) => "bool".to_owned(),
            Self::Char(_) => "char".to_owned(),
            Self::Int(int) => int.ty.map_or("{integer}".to_owned(), IntType::name),
            Self::Float(_, Some(FloatType::F32)) => "f32".to_owned(),
            Self::Float(..) => "f64".to_owned(),
        }
    }
}

impl FloatType {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "f32" => Some(Self::F32),
            "f64" => Some(Self::F64),
            _ => None,
        }
    }
}

impl IntType {
    pub const U8: Self = Self::new(1, false);
    pub const I32: Self = Self::new(4, true);
    pub const U32: Self = Self::new(4, false);
    pub const U64: Self = Self::new(8, false);
    pub const I128: Self = Self::new(16, true);
    pub const U128: Self = Self::new(16, false);
    pub const USIZE: Self = Self {
        is_pointer_sized: true,
        ..Self::U64
    };

    const fn new(size: u8, is_signed: bool) -> Self {
        Self {
            size,
            is_signed,
            is_pointer_sized: false,
        }
    }

    pub fn sized(size: u64, is_signed: bool) -> Option<Self> {
        matches!(size, 1 | 2 | 4 | 8 | 16).then(|| Self::new(size as u8, is_signed))
    }

    pub fn named(name: &str) -> Option<Self> {
        let is_signed = name.starts_with('i');
        match name.strip_prefix(['i', 'u'])? {
            "size" => Some(Self {
                is_signed,
                ..Self::USIZE
            }),
            bits => Self::sized(
                bits.parse()
                    .ok()
                    .filter(|bits: &u64| bits.is_multiple_of(8))?
                    / 8,
                is_signed,
            ),
        }
    }

    pub fn name(self) -> String {
        let letter = if self.is_signed { 'i' } else { 'u' };
        match self.is_pointer_sized {
            true => format!("{letter}size"),
            false => format!("{letter}{}", self.bits()),
        }
    }

    pub fn bits(self) -> u32 {
        8 * u32::from(self.size)
    }

    /// The value with these low bits, as `as` makes it.
    #[inline]
    pub fn wrap(self, bits: u128) -> Int {
        self.wrap_low(bits, self.bits())
    }

    /// The value that the lowest `width` bits hold.
    #[inline]
    pub fn wrap_low(self, bits: u128, width: u32) -> Int {
        let spare = 128 - width;
        let bits = match self.is_signed {
            true => ((bits << spare) as i128 >> spare) as u128,
            false => bits << spare >> spare,
        };
        Int {
            bits,
            ty: Some(self),
        }
    }

    pub fn max(self) -> Int {
        self.wrap(u128::MAX >> (128 - self.bits() + u32::from(self.is_signed)))
    }

    pub fn min(self) -> Int {
        self.wrap(!self.max().bits)
    }
}

impl Int {
    pub fn untyped(value: i128) -> Self {
        Self {
            bits: value as u128,
            ty: None,
        }
    }

    #[inline]
    pub fn is_negative(self) -> bool {
        (self.bits as i128) < 0 && self.ty.is_none_or(|ty| ty.is_signed)
    }

    pub fn magnitude(self) -> u128 {
        match self.is_negative() {
            true => self.bits.wrapping_neg(),
            false => self.bits,
        }
    }

    /// Compares the numbers, whatever their types.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        (!self.is_negative(), self.bits).cmp(&(!other.is_negative(), other.bits))
    }

    /// The same number in another type, if it fits.
    #[inline]
    pub fn convert(self, ty: IntType) -> Option<Self> {
        Some(ty.wrap(self.bits)).filter(|converted| converted.compare(self).is_eq())
    }

    pub fn to_f64(self) -> f64 {
        match self.is_negative() {
            true => self.bits as i128 as f64,
            false => self.bits as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(int: Int) -> String {
        let sign = if int.is_negative() { "-" } else { "" };
        format!("{sign}{}", int.magnitude())
    }

    #[test]
    fn bits_are_decoded_as_a_cast_would() {
        macro_rules! check {
            ($($ty:ident),+) => {$(
                let ty = IntType::named(stringify!($ty)).unwrap();
                assert_eq!(ty.name(), stringify!($ty));
                assert_eq!(text(ty.min()), format!("{}", $ty::MIN));
                assert_eq!(text(ty.max()), format!("{}", $ty::MAX));
                for bits in [0_u128, 0x7f, 0x80, 0xffff, 1 << 63, 1 << 127, u128::MAX] {
                    assert_eq!(text(ty.wrap(bits)), format!("{}", bits as $ty));
                }
            )+};
        }
        check!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, i128);
    }

    #[test]
    fn numbers_compare_and_convert_whatever_their_types() {
        let (minus_one, most) = (Int::untyped(-1), IntType::U128.max());
        assert!(minus_one.compare(most).is_lt());
        assert!(minus_one.convert(IntType::U128).is_none());
        assert!(Int::untyped(255).convert(IntType::U8).is_some());
        assert!(Int::untyped(256).convert(IntType::U8).is_none());
    }
}
