//! The functions that rules can call, and their `format!`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use reprise_abi::Address;
use reprise_symbols::{Error, Result, Unavailable, invalid};
use reprise_values::Style;
use reprise_values::layout::{Encoding, Kind, TypeId, TypeTable};
use reprise_values::print::{Printer, Spec};
use reprise_values::scalar::{IntType, Scalar};
use reprise_values::value::{At, Form, List, Object, Text, Value};
use smallvec::SmallVec;

use super::evaluate::Evaluator;
use super::lower::{segments, unsupported};
use super::{Node, calendar};
use crate::format::Part;

pub(crate) enum Function {
    /// The first argument that fits the type. It remembers how many do not.
    Either(AtomicUsize),
    /// `at::<T>(address)`, with the path of `T`, and `T` once it has been found.
    At(Vec<String>, OnceLock<Option<TypeId>>),
    /// These two are only for loops.
    Successors,
    Buckets,
    /// One that takes the values of its arguments.
    Plain(Plain),
}

type Plain = for<'a> fn(&Evaluator<'_, 'a>, &[Value<'a>]) -> Result<Value<'a>>;

/// Each with its number of arguments.
const PLAIN: &[(&str, usize, Plain)] = &[
    ("raw", 1, |_, it| {
        Ok(Value::built("", Form::Raw, vec![("", it[0].clone())]))
    }),
    ("slice", 2, slice),
    ("stride", 1, |e, it| {
        Ok(Value::usize(e.list(&it[0])?.element.size))
    }),
    ("text", 1, |e, it| e.text(&it[0], Encoding::Utf8)),
    ("byte_string", 1, |e, it| e.text(&it[0], Encoding::Bytes)),
    ("escaped", 1, escaped),
    ("hex", 1, hex),
    ("quoted", 1, quoted),
    ("replace", 3, replace),
    ("kebab_case", 1, |e, it| {
        static NAMES: Names = Mutex::new(BTreeMap::new());
        variant_name(e, &it[0], &NAMES, kebab_case)
    }),
    ("upper_case", 1, |e, it| {
        static NAMES: Names = Mutex::new(BTreeMap::new());
        variant_name(e, &it[0], &NAMES, str::to_uppercase)
    }),
    ("days", 2, calendar::days),
    ("date", 2, calendar::date),
    ("clock", 3, calendar::clock),
    ("fraction", 1, calendar::fraction),
    ("units", 2, calendar::units),
    ("erased", 2, |e, it| e.erased(&it[0], &it[1])),
    ("source", 1, |e, it| e.error_method(it[0].clone(), "source")),
    ("chain", 1, |e, it| e.error_method(it[0].clone(), "chain")),
    ("join", 2, join),
    ("report", 2, |e, it| {
        e.report(it[0].clone(), e.int(it[1].clone())?.bits.min(16) as usize)
    }),
];

impl Function {
    pub fn named(path: &syn::Path, count: usize) -> syn::Result<Self> {
        let name = segments(path).join("::");
        let plain = PLAIN.iter().find(|(other, ..)| *other == name);
        let (function, wanted) = match (name.as_str(), plain) {
            (_, Some(&(_, wanted, function))) => (Self::Plain(function), wanted),
            ("either", _) => (Self::Either(AtomicUsize::new(0)), count.max(2)),
            ("successors", _) => (Self::Successors, 2),
            ("buckets", _) => (Self::Buckets, 1),
            ("at", _) => match turbofish(path) {
                Some(ty) => (Self::At(ty, OnceLock::new()), 1),
                None => return unsupported(path, "write the type, as in `at::<u64>(address)`"),
            },
            _ => return unsupported(path, "rules have no such function"),
        };
        match count == wanted {
            true => Ok(function),
            false => unsupported(path, &format!("this function takes {wanted} arguments")),
        }
    }
}

fn turbofish(path: &syn::Path) -> Option<Vec<String>> {
    let syn::PathArguments::AngleBracketed(generics) = &path.segments.last()?.arguments else {
        return None;
    };
    match generics.args.first()? {
        syn::GenericArgument::Type(syn::Type::Path(ty)) => Some(segments(&ty.path)),
        _ => None,
    }
}

impl<'a> Evaluator<'_, 'a> {
    pub fn function(&mut self, function: &Function, arguments: &'a [Node]) -> Result<Value<'a>> {
        match function {
            Function::Either(unfit) => self.either(unfit, arguments),
            Function::At(path, found) => {
                let address = self.evaluate(&arguments[0])?;
                self.at(path, found, Address(self.int(address)?.bits as u64))
            }
            Function::Successors | Function::Buckets => {
                Err(invalid!("this function can only follow the `in` of a loop"))
            }
            Function::Plain(function) => {
                let mut values = SmallVec::<[_; 3]>::new();
                for argument in arguments {
                    values.push(self.evaluate(argument)?);
                }
                function(self, &values)
            }
        }
    }

    fn either(&mut self, unfit: &AtomicUsize, choices: &'a [Node]) -> Result<Value<'a>> {
        let (last, first) = (choices.len() - 1, unfit.load(Ordering::Relaxed));
        for (index, choice) in choices[..last].iter().enumerate().skip(first) {
            match self.evaluate(choice) {
                Err(Error::Failed(_)) => {}
                Err(error) if !error.depends_on_values() => {
                    let _ = unfit.compare_exchange(
                        index,
                        index + 1,
                        Ordering::Relaxed,
                        Ordering::Relaxed,
                    );
                }
                result => return result,
            }
        }
        self.evaluate(&choices[last])
    }

    /// The integer, the generic parameter of `self` or the type of this path that is at an address.
    fn at(
        &self,
        path: &[String],
        found: &OnceLock<Option<TypeId>>,
        address: Address,
    ) -> Result<Value<'a>> {
        let (Some((name, modules)), Some(this)) = (path.split_last(), self.this) else {
            return Err(invalid!("only a rule can use `at`"));
        };
        let at = At::Memory(address);
        if let Some(ty) = IntType::named(name) {
            return Ok(Value::int(ty, self.cx.number(at, ty.size)?));
        }
        let find = || {
            let module = &this.ty.image.module;
            let entry = || module.dwarf().find_type(modules, name);
            (this.ty.parameter(name))
                .or_else(|| Some(TypeTable::of_module(module).of(Some(entry()?.id()))))
        };
        match *found.get_or_init(find) {
            Some(ty) => Ok(Value::Object(this.other(ty, at))),
            None => Err(invalid!("there is no type `{}`", path.join("::"))),
        }
    }

    /// A `{:?}` of a long value is kept as the value, so that the limit and `#` reach it.
    pub fn format(&mut self, parts: &'a [Part<Node>]) -> Result<Value<'a>> {
        let (mut pieces, mut text) = (Vec::new(), String::with_capacity(48));
        for part in parts {
            let (value, spec) = match part {
                Part::Text(literal) => {
                    text += literal;
                    continue;
                }
                Part::Value { value, spec, .. } => (self.evaluate(value)?, *spec),
            };
            if spec == Spec::DEBUG && value.clone().contents(self.cx)?.count().is_some() {
                let before = Value::Verbatim(std::mem::take(&mut text).into());
                pieces.extend([("", before), ("", value)]);
            } else {
                self.write(value, spec, &mut text)?;
            }
        }
        let text = Value::Verbatim(text.into());
        if pieces.is_empty() {
            return Ok(text);
        }
        pieces.push(("", text));
        Ok(Value::built("", Form::Joined, pieces))
    }

    fn write(&self, value: Value<'a>, spec: Spec, out: &mut String) -> Result<()> {
        match value {
            Value::Verbatim(text) if spec.width.is_none() => *out += &text,
            value => Printer::new(self.cx, spec, Style::FULL.limit, out).write(value)?,
        }
        Ok(())
    }

    /// What `{}` writes.
    pub fn displayed(&self, value: Value<'a>) -> Result<String> {
        let (mut text, is_debug) = (String::new(), false);
        self.write(
            value,
            Spec {
                is_debug,
                ..Spec::DEBUG
            },
            &mut text,
        )?;
        Ok(text)
    }

    fn list(&self, value: &Value<'a>) -> Result<List<'a>> {
        let value = match value {
            &Value::List(list) => Value::List(list),
            _ => self.innermost(value.clone())?.resolve(self.cx)?,
        };
        match value {
            Value::List(list) if list.len == 0 || list.run_from(0) == list.len => Ok(list),
            other => Err(invalid!("expected a slice, found `{}`", other.type_name())),
        }
    }

    fn bytes(&self, bytes: &Value<'a>, encoding: Encoding) -> Result<Text<'a>> {
        match self.list(bytes)? {
            list if list.element.size == 1 => Ok(Text {
                at: list.element(0).at,
                len: list.len,
                encoding,
            }),
            list => Err(invalid!(
                "expected bytes, found `[{}]`",
                list.element.short_name()
            )),
        }
    }

    fn text(&self, bytes: &Value<'a>, encoding: Encoding) -> Result<Value<'a>> {
        self.bytes(bytes, encoding).map(Value::Text)
    }
}

/// So many elements, from a pointer or from the start of an array.
fn slice<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let len = e.int(arguments[1].clone())?.bits as u64;
    let first = match arguments[0].clone().resolve(e.cx)? {
        Value::Pointer(_, Some(target)) => match *target.ty.kind() {
            Kind::Slice(element) => Object::new(target.ty.get(element), target.at),
            _ => target,
        },
        Value::List(list) if len > list.len && list.element.size > 0 => {
            return Err(Unavailable::Invalid("length", len).into());
        }
        Value::List(list) => list.element(0),
        other => {
            return Err(invalid!(
                "expected a pointer, found `{}`",
                other.type_name()
            ));
        }
    };
    Ok(Value::List(List::new(first.ty, first.at, len)))
}

/// Bytes as `http` writes those of a header.
fn escaped<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let mut text = String::new();
    for &byte in &*e.bytes(&arguments[0], Encoding::Bytes)?.bytes(e.cx)? {
        match byte {
            b'"' => text += "\\\"",
            b'\t' | b' '..=b'~' => text.push(byte.into()),
            _ => drop(write!(text, "\\x{byte:x}")),
        }
    }
    Ok(Value::Verbatim(text.into()))
}

fn hex<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let bytes = e.bytes(&arguments[0], Encoding::Bytes)?.bytes(e.cx)?;
    let mut text = String::with_capacity(2 * bytes.len());
    for digit in bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
        text.push(b"0123456789abcdef"[usize::from(digit)].into());
    }
    Ok(Value::Verbatim(text.into()))
}

/// What `{}` writes, as `{:?}` writes a string.
fn quoted<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let text = e.displayed(arguments[0].clone())?;
    Ok(Value::Verbatim(
        format!("\"{}\"", text.escape_debug()).into(),
    ))
}

fn replace<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let text = |index: usize| e.displayed(arguments[index].clone());
    Ok(Value::Verbatim(
        text(0)?.replace(&text(1)?, &text(2)?).into(),
    ))
}

fn join<'a>(e: &Evaluator<'_, 'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let items = super::sequences::items(e.cx, &arguments[0].clone().contents(e.cx)?)?;
    let texts: Vec<_> = (items.into_iter().map(|item| e.displayed(item))).collect::<Result<_>>()?;
    Ok(Value::Verbatim(
        texts.join(&e.displayed(arguments[1].clone())?).into(),
    ))
}

fn kebab_case(name: &str) -> String {
    let mut words = String::new();
    for (index, letter) in name.replace("WebSocket", "Websocket").char_indices() {
        words.extend((index > 0 && letter.is_uppercase()).then_some('-'));
        words.extend(letter.to_lowercase());
    }
    words
}

/// Names, converted. A string must outlive the evaluation, and a program has only so many variants.
type Names = Mutex<BTreeMap<String, &'static str>>;

/// The name of an enum's variant in another case, as a string.
fn variant_name<'a>(
    e: &Evaluator<'_, 'a>,
    value: &Value<'a>,
    names: &Names,
    convert: fn(&str) -> String,
) -> Result<Value<'a>> {
    let Value::Record(_, variant) = value.clone().resolve(e.cx)? else {
        return Err(invalid!("expected an enum, found `{}`", value.type_name()));
    };
    let mut names = names
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if !names.contains_key(&variant.name) {
        names.insert(variant.name.clone(), convert(&variant.name).leak());
    }
    Ok(Value::Text(Text::literal(names[&variant.name])))
}

/// A number, for the functions that take nothing else.
pub(super) fn number<'a>(e: &Evaluator<'_, 'a>, value: &Value<'a>) -> Result<i64> {
    let int = e.int(value.clone())?;
    let small = int.convert(IntType::sized(8, true).unwrap_or(IntType::I32));
    Ok(small
        .ok_or(Unavailable::Invalid("number", int.bits as u64))?
        .bits as i64)
}

pub(super) fn untyped(number: i64) -> Value<'static> {
    Value::Scalar(Scalar::Int(reprise_values::scalar::Int::untyped(
        number.into(),
    )))
}
