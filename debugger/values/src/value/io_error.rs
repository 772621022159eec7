//! `io::Error`, which packs its four forms into one word.

use std::io::{self, ErrorKind};

use reprise_abi::Address;
use reprise_symbols::Unavailable;

use super::{At, Built, Context, Form, LAYOUT, Object, Value};
use crate::layout::{Kind, TypeId};
use crate::scalar::{IntType, Scalar};

impl<'a> Object<'a> {
    /// The word's two low bits say what the rest is. `unpacked` is an enum of the same forms.
    pub(super) fn io_error(
        self,
        cx: &Context<'a>,
        unpacked: TypeId,
    ) -> Result<Value<'a>, Unavailable> {
        let word = cx.word(self.at, 0)?;
        let high = (word >> 32) as u32;
        let content_of = |name| {
            let Kind::Enum(choice) = self.ty.get(unpacked).kind() else {
                return None;
            };
            let (_, variant) = choice
                .variants
                .iter()
                .find(|(_, variant)| variant.name == name)?;
            Some(self.ty.get(variant.fields.first()?.member.ty).kind())
        };
        let pointed_to = |variant, name| {
            let Some(Kind::Pointer(pointer)) = content_of(variant) else {
                return Err(LAYOUT);
            };
            let target = self.other(pointer.target, At::Memory(Address(word & !3)));
            let (_, fields) = target.decode(cx)?.parts(cx).ok_or(LAYOUT)?;
            Ok(Value::built(name, Form::Struct, fields))
        };
        match (word & 3, content_of("Simple")) {
            (0, _) => pointed_to("SimpleMessage", "Error"),
            (1, _) => pointed_to("Custom", "Custom"),
            (2, _) => Ok(os_error(high)),
            (_, Some(Kind::Enum(kinds))) => {
                let kind = kinds
                    .variants
                    .iter()
                    .find(|(value, _)| *value == Some(high.into()));
                let (_, kind) = kind.ok_or(Unavailable::Invalid("error kind", high.into()))?;
                Ok(Value::tuple("Kind", [Value::tuple(&kind.name, [])]))
            }
            _ => Err(LAYOUT),
        }
    }
}

fn os_error(code: u32) -> Value<'static> {
    let error = io::Error::from_raw_os_error(code as i32);
    let text = error.to_string();
    let message = text
        .rsplit_once(" (os error")
        .map_or(text.as_str(), |(message, _)| message);
    let fields = vec![
        ("code", Value::int(IntType::I32, code)),
        (
            "kind",
            Value::Verbatim(format!("{:?}", error.kind()).into()),
        ),
        ("message", Value::Verbatim(format!("{message:?}").into())),
    ];
    Value::built("Os", Form::Struct, fields)
}

impl<'a> Built<'a> {
    /// If this is an `io::Error`, the value whose `Display` it has.
    pub fn io_message(&self) -> Option<Value<'a>> {
        match (self.name, &self.fields[..]) {
            ("Os", [("code", Value::Scalar(Scalar::Int(code))), ..]) => Some(Value::Verbatim(
                io::Error::from_raw_os_error(code.bits as i32)
                    .to_string()
                    .into(),
            )),
            ("Kind", [(_, Value::Built(kind))]) => {
                Some(Value::Verbatim(describe(kind.name).into()))
            }
            ("Error" | "Custom", [("kind", _), (_, inner)]) => Some(inner.clone()),
            _ => None,
        }
    }
}

/// Kinds cannot be listed, but nearly all of them are the kind of some `errno`.
fn describe(name: &str) -> String {
    const LAST_ERRNO: i32 = 134;
    let of_errnos = (1..=LAST_ERRNO).map(|code| io::Error::from_raw_os_error(code).kind());
    let mut kinds = of_errnos.chain([
        ErrorKind::InvalidData,
        ErrorKind::WriteZero,
        ErrorKind::UnexpectedEof,
        ErrorKind::Other,
    ]);
    kinds
        .find(|kind| format!("{kind:?}") == name)
        .map_or_else(|| format!("<{name}>"), |kind| kind.to_string())
}
