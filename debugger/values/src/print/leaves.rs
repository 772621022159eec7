//! Writes numbers and strings. `std::fmt` cannot be given its flags at run time, so it supplies
//! the digits and escapes, and the padding is done here.

use std::ffi::{CString, OsStr};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use reprise_abi::Address;
use reprise_symbols::Unavailable;

use super::spec::{Align, Notation, Spec};
use crate::layout::Encoding;
use crate::scalar::{FloatType, Int, IntType, Scalar};

/// Appends to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($argument:tt)*) => {{ let _ = write!($out, $($argument)*); }};
}
pub(super) use put;

impl Spec {
    /// Pads what has been written from `start` on.
    fn pad(&self, out: &mut String, start: usize, default: Align) {
        let Some(width) = self.width else { return };
        let spare = usize::from(width).saturating_sub(out[start..].chars().count());
        let before = match self.align.unwrap_or(default) {
            Align::Left => 0,
            Align::Center => spare / 2,
            Align::Right => spare,
        };
        out.insert_str(start, &self.fill.to_string().repeat(before));
        out.extend(std::iter::repeat_n(self.fill, spare - before));
    }

    /// Writes text as `Display for str` does: cut to the precision, and padded.
    pub(super) fn label(&self, out: &mut String, text: &str) {
        let start = out.len();
        let end = self
            .precision
            .and_then(|precision| text.char_indices().nth(precision.into()));
        out.push_str(&text[..end.map_or(text.len(), |(offset, _)| offset)]);
        self.pad(out, start, Align::Left);
    }

    fn number(&self, out: &mut String, sign: &str, prefix: &str, digits: impl FnOnce(&mut String)) {
        let start = out.len();
        out.push_str(sign);
        out.push_str(prefix);
        let first_digit = out.len();
        digits(out);
        match self.width {
            Some(width) if self.is_zero_padded => {
                let spare = usize::from(width).saturating_sub(out.len() - start);
                out.insert_str(first_digit, &"0".repeat(spare));
            }
            _ => self.pad(out, start, Align::Right),
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match (is_negative, self.has_plus) {
            (true, _) => "-",
            (false, true) => "+",
            (false, false) => "",
        }
    }

    pub(super) fn scalar(&self, out: &mut String, scalar: Scalar) {
        match scalar {
            Scalar::Unit => self.label(out, "()"),
            Scalar::Bool(truth) => self.label(out, if truth { "true" } else { "false" }),
            Scalar::Char(c) if self.is_debug => put!(out, "{c:?}"),
            Scalar::Char(c) => self.label(out, c.encode_utf8(&mut [0; 4])),
            Scalar::Int(int) => self.int(out, int),
            Scalar::Float(value, ty) => {
                let sign = if value.is_nan() {
                    ""
                } else {
                    self.sign(value.is_sign_negative())
                };
                self.number(out, sign, "", |out| match ty {
                    Some(FloatType::F32) => self.float(out, value.abs() as f32),
                    _ => self.float(out, value.abs()),
                });
            }
        }
    }

    fn int(&self, out: &mut String, int: Int) {
        let size = int.magnitude();
        let prefix = match self.notation {
            Notation::LowerHex | Notation::UpperHex => "0x",
            Notation::Octal => "0o",
            Notation::Binary => "0b",
            _ => {
                return self.number(out, self.sign(int.is_negative()), "", |out| {
                    match (self.notation, u64::try_from(size)) {
                        (Notation::LowerExp | Notation::UpperExp, _) => self.exponential(out, size),
                        (_, Ok(small)) => put!(out, "{small}"),
                        _ => put!(out, "{size}"),
                    }
                });
            }
        };
        // A negative number is written as its two's complement, and a literal is an `i32` if it can be.
        let ty = int
            .ty
            .or(int.convert(IntType::I32).and(Some(IntType::I32)))
            .unwrap_or(IntType::I128);
        let bits = int.bits & u128::MAX >> (128 - ty.bits());
        self.number(
            out,
            self.sign(false),
            if self.is_alternate { prefix } else { "" },
            |out| match self.notation {
                Notation::LowerHex => put!(out, "{bits:x}"),
                Notation::UpperHex => put!(out, "{bits:X}"),
                Notation::Octal => put!(out, "{bits:o}"),
                _ => put!(out, "{bits:b}"),
            },
        );
    }

    fn float(&self, out: &mut String, size: impl fmt::Display + fmt::Debug + fmt::LowerExp) {
        match (self.notation, self.precision.map(usize::from)) {
            (Notation::LowerExp | Notation::UpperExp, _) => self.exponential(out, size),
            (_, Some(precision)) => put!(out, "{size:.precision$}"),
            _ if self.is_debug => put!(out, "{size:?}"),
            _ => put!(out, "{size}"),
        }
    }

    fn exponential(&self, out: &mut String, size: impl fmt::LowerExp) {
        // One more digit than this overflows a counter in `std::fmt`.
        const MOST_DIGITS: u16 = u16::MAX - 1;
        let text = match self
            .precision
            .map(|precision| usize::from(precision.min(MOST_DIGITS)))
        {
            Some(precision) => format!("{size:.precision$e}"),
            None => format!("{size:e}"),
        };
        out.push_str(&if self.notation == Notation::UpperExp {
            text.replace('e', "E")
        } else {
            text
        });
    }

    pub(super) fn address(&self, out: &mut String, address: Address) {
        const FULL_WIDTH: u16 = 18;
        let mut spec = Self {
            is_alternate: true,
            notation: Notation::LowerHex,
            ..*self
        };
        if self.is_alternate {
            spec.is_zero_padded = true;
            spec.width = self.width.or(Some(FULL_WIDTH));
        }
        spec.int(out, IntType::USIZE.wrap(address.0.into()));
    }

    pub(super) fn duration(&self, out: &mut String, duration: Duration) {
        let start = out.len();
        out.push_str(self.sign(false));
        match self.precision.map(usize::from) {
            Some(precision) => put!(out, "{duration:.precision$?}"),
            None => put!(out, "{duration:?}"),
        }
        self.pad(out, start, Align::Left);
    }

    /// `is_cut` says that the string goes on, perhaps in the middle of a character.
    pub(super) fn text(
        &self,
        out: &mut String,
        bytes: &[u8],
        encoding: Encoding,
        is_cut: bool,
    ) -> Result<(), Unavailable> {
        match encoding {
            Encoding::Utf8 => {
                let text = match str::from_utf8(bytes) {
                    Ok(text) => text,
                    Err(error) if is_cut && error.error_len().is_none() => {
                        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
                    }
                    Err(error) => {
                        return Err(Unavailable::Invalid(
                            "UTF-8 byte",
                            bytes[error.valid_up_to()].into(),
                        ));
                    }
                };
                match self.is_debug {
                    true => put!(out, "{text:?}"),
                    false => self.label(out, text),
                }
            }
            _ if !self.is_debug => self.label(out, &String::from_utf8_lossy(bytes)),
            Encoding::Bytes => byte_string(out, bytes),
            Encoding::Os => put!(out, "{:?}", OsStr::from_bytes(bytes)),
            Encoding::C => put!(
                out,
                "{:?}",
                CString::new(bytes).map_err(|_| Unavailable::Invalid("C string byte", 0))?
            ),
        }
        Ok(())
    }
}

/// Unlike `escape_ascii`, the `bytes` crate leaves `'` alone and has `\0`.
fn byte_string(out: &mut String, bytes: &[u8]) {
    out.push_str("b\"");
    for &byte in bytes {
        match byte {
            0 => out.push_str("\\0"),
            b'\'' => out.push('\''),
            _ => out.extend(byte.escape_ascii().map(char::from)),
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(mut text: &str) -> Spec {
        let (spec, ..) = Spec::parse(&mut text).unwrap();
        assert_eq!(text, "");
        spec
    }

    /// Checks that a method writes what `format!` does, under each of some specs.
    macro_rules! assert_like_format {
        ($method:ident($argument:expr), $value:expr, $($spec:literal),+) => {$(
            let mut out = String::new();
            parsed($spec).$method(&mut out, $argument);
            assert_eq!(out, format!(concat!("{:", $spec, "}"), $value), "{}", $spec);
        )+};
    }

    #[test]
    fn integers_are_written_as_format_writes_them() {
        for value in [0, 7, -42, 1200, i32::MIN, i32::MAX] {
            let int = Scalar::Int(IntType::I32.wrap(value as u128));
            assert_like_format!(scalar(int), value, "", "?", "+", "5", "<5", "*^7", "+05");
            assert_like_format!(scalar(int), value, "x", "#X", "#o", "#010b", "e");
        }
    }

    #[test]
    fn floats_are_written_as_format_writes_them() {
        for value in [0.0, -0.0, 0.1, -2.5, 1e21, f64::INFINITY] {
            let wide = Scalar::float(value, Some(FloatType::F64));
            assert_like_format!(scalar(wide), value, "", "?", "+.1", "<8", "08.2", "e");
            let narrow = Scalar::float(value, Some(FloatType::F32));
            assert_like_format!(scalar(narrow), value as f32, "", "?", "8.3");
        }
    }

    #[test]
    fn text_is_cut_and_padded_by_characters() {
        for value in ["", "ab", "héllo wörld"] {
            assert_like_format!(label(value), value, "", "7", ">7", "é^7", ".2", "-<5.3");
        }
    }
}
