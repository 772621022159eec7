//! `io::Error`, which packs its four forms into one word.

use std::io::{self, ErrorKind};

use reprise_abi::Address;
use reprise_runtimes::stdlib;
use reprise_symbols::Unavailable;

use super::{At, Built, Context, Form, LAYOUT, Object, Value};
use crate::layout::{Kind, TypeId};
use crate::scalar::{IntType, Scalar};
use crate::types::Type;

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
            Some(self.ty.get(variant.fields.first()?.member.ty))
        };
        let pointed_to = |variant, name, content| {
            let Some(Kind::Pointer(pointer)) = content_of(variant).map(|it| unwrapped(it).kind())
            else {
                return Err(LAYOUT);
            };
            let target = self.other(pointer.target, At::Memory(Address(word & !3)));
            let kind = target.named(cx, "kind").ok_or(LAYOUT)?;
            let mut inner = target.named(cx, content).ok_or(LAYOUT)?;
            // Since 1.98 the error is behind a `NonNull`, and not a `Box`.
            inner.ty = unwrapped(inner.ty);
            let inner = inner.pointee(cx).ok_or(LAYOUT)?;
            let fields = [("kind", kind), (content, inner)];
            let fields = fields.map(|(name, object)| (name, Value::Object(object)));
            Ok(Value::built(name, Form::Struct, fields.into()))
        };
        match (word & 3, content_of("Simple").map(Type::kind)) {
            (0, _) => pointed_to("SimpleMessage", "Error", "message"),
            (1, _) => pointed_to("Custom", "Custom", "error"),
            (2, _) => Ok(os_error(high, self.ty.rust_version())),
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

/// What is left of a type without the structs of one field around it.
fn unwrapped(mut ty: Type<'_>) -> Type<'_> {
    const MOST_WRAPPERS: usize = 4;
    for _ in 0..MOST_WRAPPERS {
        if let [only] = ty.fields() {
            ty = ty.get(only.member.ty);
        }
    }
    ty
}

/// The name of the kind that Rust 1.`minor` gives an `errno`.
fn kind_of(code: i32, minor: Option<u32>) -> String {
    let changed = stdlib::CHANGED_ERROR_KINDS.iter().find(|it| it.0 == code);
    let Some(((_, kinds), minor)) = changed.zip(minor) else {
        return format!("{:?}", io::Error::from_raw_os_error(code).kind());
    };
    let kind = kinds.iter().find(|&&(since, _)| since <= minor);
    kind.map_or(stdlib::UNCATEGORIZED, |it| it.1).to_owned()
}

fn os_error(code: u32, minor: Option<u32>) -> Value<'static> {
    let error = io::Error::from_raw_os_error(code as i32);
    let text = error.to_string();
    let message = text
        .rsplit_once(" (os error")
        .map_or(text.as_str(), |(message, _)| message);
    let fields = vec![
        ("code", Value::int(IntType::I32, code)),
        ("kind", Value::Verbatim(kind_of(code as i32, minor).into())),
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
