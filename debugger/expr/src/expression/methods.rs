//! Methods. Those of std and of rules are worked out from the values, and the program's are run.

use reprise_runtimes::stdlib;
use reprise_symbols::{Error, Result, Suggestions};
use reprise_symbols::{failed, invalid};
use reprise_values::layout::{Encoding, Guarded, Kind, Shape};
use reprise_values::scalar::{FloatType, Int, IntType, Scalar};
use reprise_values::types::Type;
use reprise_values::value::{LONGEST_CHAIN, List, Object, Text, Value};
use reprise_values::view::Aspect;

use super::evaluate::Evaluator;
use super::operators::{self, Arithmetic};
use super::{Comparison, Node, errors, sequences};
use crate::call;

/// Methods that give the same value in another type.
const CONVERSIONS: &[&str] = &[
    "clone",
    "cloned",
    "copied",
    "as_ref",
    "as_mut",
    "as_deref",
    "deref",
    "borrow",
    "borrow_mut",
    "to_owned",
    "as_str",
    "as_path",
    "as_os_str",
];
pub(super) const OF_TEXT: &[&str] = &[
    "len",
    "is_empty",
    "contains",
    "starts_with",
    "ends_with",
    "find",
    "get",
    "trim",
    "chars",
    "as_bytes",
    "as_ptr",
    "display",
];
pub(super) const OF_OPTIONS: &[&str] = &[
    "is_some",
    "is_none",
    "is_ok",
    "is_err",
    "unwrap",
    "unwrap_err",
    "unwrap_or",
    "ok",
    "err",
    "map",
    "is_some_and",
];
pub(super) const OF_NUMBERS: &[&str] = &[
    "abs",
    "min",
    "max",
    "pow",
    "wrapping_add",
    "wrapping_sub",
    "count_ones",
    "is_nan",
    "is_finite",
    "sqrt",
];
pub(super) const OF_DURATIONS: &[&str] = &[
    "as_secs",
    "as_millis",
    "as_micros",
    "as_nanos",
    "as_secs_f64",
    "is_zero",
];

type Found<'a> = Result<Option<Value<'a>>>;

impl<'a> Evaluator<'_, 'a> {
    pub fn call(
        &mut self,
        receiver: Value<'a>,
        name: &str,
        arguments: &'a [Node],
    ) -> Result<Value<'a>> {
        let mut this = receiver.clone();
        for _ in 0..LONGEST_CHAIN {
            let Value::Object(object) = this else { break };
            if arguments.is_empty()
                && let Some(result) = self.wrapper_method(object, name)?
            {
                return Ok(result);
            }
            // A method of the user's may have the name of one of std's, and another meaning.
            if matches!(object.ty.shape(), Shape::Plain)
                && !matches!(object.ty.kind(), Kind::Pointer(_))
                && object.ty.view().is_none()
                && object.ty.library() != stdlib::NAME
                && !matches!(name, "clone" | "to_owned")
                && let Some(result) = self.own_method(object, name, arguments)?
            {
                return Ok(result);
            }
            match self.inside(object)? {
                Some(inner) => this = inner,
                None => break,
            }
        }
        if arguments.is_empty() && CONVERSIONS.contains(&name) {
            return Ok(this);
        }
        let resolved = this.clone().resolve(self.cx)?;
        if let (Value::List(list), "assume_init") = (&resolved, name)
            && let Some(element) = initialized(list.element)
        {
            return Ok(Value::List(List { element, ..*list }));
        }
        let (found, known) = match resolved {
            Value::Text(text) => (self.text_method(text, name, arguments)?, OF_TEXT),
            Value::List(_) | Value::Array(_) | Value::Collection(_) => (
                self.sequence_method(&resolved, name, arguments)?,
                sequences::METHODS,
            ),
            Value::Scalar(scalar) => (self.scalar_method(scalar, name, arguments)?, OF_NUMBERS),
            Value::Duration(duration) => (
                duration_method(duration, name).filter(|_| arguments.is_empty()),
                OF_DURATIONS,
            ),
            Value::Range(ref range) => match (name, arguments) {
                ("contains", [item]) => {
                    let item = self.evaluate(item)?;
                    (Some(Value::bool(self.is_within(&item, range)?)), &[][..])
                }
                ("start", []) => (range.start.clone(), &[][..]),
                ("end", []) => (range.end.clone(), &[][..]),
                _ => (None, &["contains"][..]),
            },
            _ => match resolved.parts(self.cx) {
                Some((variant @ ("Some" | "None" | "Ok" | "Err"), fields)) => {
                    let content = fields.into_iter().next().map(|(_, content)| content);
                    (
                        self.option_method(&resolved, variant, content, name, arguments)?,
                        OF_OPTIONS,
                    )
                }
                _ => (None, &[][..]),
            },
        };
        if let Some(found) = found {
            return Ok(found);
        }
        let (mut known, mut layer) = (known.to_vec(), receiver);
        for _ in 0..LONGEST_CHAIN {
            let Value::Object(object) = layer else { break };
            if let Some(result) = self.own_method(object, name, arguments)? {
                return Ok(result);
            }
            known.extend(object.ty.view().into_iter().flat_map(|it| it.methods()));
            match self.inside(object)? {
                Some(inner) => layer = inner,
                None => break,
            }
        }
        Err(no_method(name, &this.type_name(), &known))
    }

    /// Runs a method of the program, if it has one of this name for the object.
    fn own_method(&mut self, object: Object<'a>, name: &str, arguments: &'a [Node]) -> Found<'a> {
        if object.ty.methods(name).is_empty() {
            return Ok(None);
        }
        let arguments = self.all(arguments)?;
        call::method(self.cx, object, name, arguments).map(Some)
    }

    /// The methods of pointers, cells and locks themselves. None takes an argument that matters.
    fn wrapper_method(&self, object: Object<'a>, name: &str) -> Found<'a> {
        let cx = self.cx;
        if let Some(result) = object.viewed(cx, Aspect::Method(name))? {
            return Ok(Some(result));
        }
        Ok(Some(match (object.ty.shape(), name) {
            (_, "assume_init" | "assume_init_ref") => {
                return Ok(
                    initialized(object.ty).map(|ty| Value::Object(Object::new(ty, object.at)))
                );
            }
            (_, "source" | "chain" | "root_cause") if errors::is_dyn_error(object.ty) => {
                self.error_method(Value::Object(object), name)?
            }
            (
                &Shape::Guarded {
                    ref guard, content, ..
                },
                "get" | "lock" | "read" | "write",
            ) => {
                let content =
                    || Ok::<_, Error>(object.content(cx, guard, content)?.map(Value::Object));
                match (guard, name) {
                    (Guarded::Cell, "get") => return content(),
                    (Guarded::Once { .. } | Guarded::Variant("Some"), "get") => {
                        Value::option(content()?)
                    }
                    (Guarded::Mutex { .. }, "lock")
                    | (Guarded::RwLock { .. }, "read" | "write") => Value::tuple("Ok", content()?),
                    _ => return Ok(None),
                }
            }
            (Shape::Transparent(_) | Shape::AtomicBool, "load" | "get") => object.decode(cx)?,
            (
                Shape::Vec(buffer) | Shape::VecDeque { buffer, .. } | Shape::Text(buffer, _),
                "capacity",
            ) => Value::usize(object.capacity(cx, buffer)?),
            (&Shape::Weak(pointer), "upgrade") => {
                Value::option(self.upgrade(object.member(pointer))?.map(Value::Object))
            }
            (Shape::Plain, "is_null") if object.pointee(cx).is_some() => {
                Value::bool(cx.word(object.at, 0)? == 0)
            }
            _ => return Ok(None),
        }))
    }

    fn upgrade(&self, pointer: Object<'a>) -> Result<Option<Object<'a>>> {
        // `Weak::new` allocates nothing, and points at the last address.
        let is_dangling = self.cx.word(pointer.at, 0)? == u64::MAX;
        let Some(shared) = pointer.pointee(self.cx).filter(|_| !is_dangling) else {
            return Ok(None);
        };
        let is_alive = self
            .cx
            .word(shared.named(self.cx, "strong").unwrap_or(shared).at, 0)?
            > 0;
        Ok(shared
            .ty
            .fields()
            .last()
            .filter(|_| is_alive)
            .map(|value| shared.field(self.cx, value)))
    }

    fn text_method(&mut self, text: Text<'a>, name: &str, arguments: &'a [Node]) -> Found<'a> {
        let cx = self.cx;
        let string = || Ok::<_, Error>(String::from_utf8_lossy(&text.bytes(cx)?).into_owned());
        Ok(Some(match (name, arguments) {
            ("len", []) => Value::usize(text.len),
            ("is_empty", []) => Value::bool(text.len == 0),
            ("as_ptr", []) => Value::Text(text).pointer_to()?,
            ("to_string", []) => Value::Text(text),
            ("display" | "to_string_lossy", []) if str::from_utf8(&text.bytes(cx)?).is_err() => {
                Value::Label(string()?)
            }
            ("display" | "to_string_lossy", []) => Value::Text(Text {
                encoding: Encoding::Utf8,
                ..text
            }),
            ("as_bytes" | "bytes", []) => Value::Array(
                text.bytes(cx)?
                    .iter()
                    .map(|&byte| Value::int(IntType::U8, byte))
                    .collect(),
            ),
            ("chars", []) => Value::Array(
                string()?
                    .chars()
                    .map(Scalar::Char)
                    .map(Value::Scalar)
                    .collect(),
            ),
            ("trim", []) => {
                let whole = string()?;
                let at = text
                    .at
                    .offset((whole.len() - whole.trim_start().len()) as u64);
                Value::Text(Text {
                    at,
                    len: whole.trim().len() as u64,
                    ..text
                })
            }
            ("get", [range]) => {
                let range = self.resolved(range)?;
                Value::option(self.get(&Value::Text(text), range)?)
            }
            ("contains" | "starts_with" | "ends_with" | "find", [needle]) => {
                let needle = match self.resolved(needle)? {
                    Value::Text(needle) => String::from_utf8_lossy(&needle.bytes(cx)?).into_owned(),
                    Value::Scalar(Scalar::Char(needle)) => needle.to_string(),
                    other => {
                        return Err(invalid!(
                            "expected a string or a `char`, found `{}`",
                            other.type_name()
                        ));
                    }
                };
                let whole = string()?;
                let path = std::path::Path::new(&whole);
                match (name, text.encoding) {
                    ("starts_with", Encoding::Os) => Value::bool(path.starts_with(&needle)),
                    ("ends_with", Encoding::Os) => Value::bool(path.ends_with(&needle)),
                    ("starts_with", _) => Value::bool(whole.starts_with(&needle)),
                    ("ends_with", _) => Value::bool(whole.ends_with(&needle)),
                    ("contains", _) => Value::bool(whole.contains(&needle)),
                    _ => Value::option(whole.find(&needle).map(|index| Value::usize(index as u64))),
                }
            }
            _ => return Ok(None),
        }))
    }

    fn option_method(
        &mut self,
        this: &Value<'a>,
        variant: &'a str,
        content: Option<Value<'a>>,
        name: &str,
        arguments: &'a [Node],
    ) -> Found<'a> {
        let (good, bad) = if variant == "Err" {
            (None, content)
        } else {
            (content, None)
        };
        let is_option = matches!(variant, "Some" | "None");
        let refusal = |evaluator: &Self| failed!("`{name}` on `{}`", evaluator.brief(this.clone()));
        Ok(Some(match (name, arguments, is_option) {
            ("is_some", [], true) | ("is_ok", [], false) => Value::bool(good.is_some()),
            ("is_none", [], true) | ("is_err", [], false) => Value::bool(good.is_none()),
            ("unwrap", [], _) | ("expect", [_], _) => good.ok_or_else(|| refusal(self))?,
            ("unwrap_err", [], false) => bad.ok_or_else(|| refusal(self))?,
            ("unwrap_or", [default], _) => good.map_or_else(|| self.evaluate(default), Ok)?,
            ("ok", [], false) => Value::option(good),
            ("err", [], false) => Value::option(bad),
            ("map", [closure], _) => match good {
                Some(good) => Value::tuple(variant, [self.apply(closure, good)?]),
                None => this.clone(),
            },
            ("is_some_and", [closure], true) | ("is_ok_and", [closure], false) => {
                Value::bool(good.map_or(Ok(false), |good| self.accepts(closure, good))?)
            }
            _ => return Ok(None),
        }))
    }

    fn scalar_method(&mut self, scalar: Scalar, name: &str, arguments: &'a [Node]) -> Found<'a> {
        let this = Value::Scalar(scalar);
        let argument = match arguments {
            [] => None,
            [argument] => Some(self.resolved(argument)?),
            _ => return Ok(None),
        };
        Ok(Some(match (scalar, name, argument) {
            (_, "min" | "max", Some(other)) => {
                let is_nan = matches!(scalar, Scalar::Float(value, _) if value.is_nan());
                let beats = if name == "min" {
                    Comparison::Less
                } else {
                    Comparison::Greater
                };
                if is_nan || beats.holds(self.cx, other.clone(), this.clone())? {
                    other
                } else {
                    this
                }
            }
            (Scalar::Int(int), "abs", None) if int.is_negative() => operators::negate(&this)?,
            (Scalar::Int(_), "abs", None) => this,
            (Scalar::Int(int), "count_ones", None) => {
                let spare = 128 - int.ty.unwrap_or(IntType::I32).bits();
                Value::int(IntType::U32, (int.bits << spare).count_ones())
            }
            (Scalar::Int(int), "pow", Some(exponent)) => {
                // Beyond this only the exponent's parity can matter, for a base of -1.
                let exponent = self.int(exponent)?.bits;
                let mut factors = 0..exponent.min(128 + exponent % 2);
                let one = Int { bits: 1, ..int };
                Value::Scalar(Scalar::Int(factors.try_fold(one, |product, _| {
                    Arithmetic::Multiply.ints(product, int)
                })?))
            }
            (Scalar::Int(Int { bits, ty: Some(ty) }), "wrapping_add", Some(other)) => {
                Value::int(ty, bits.wrapping_add(self.int(other)?.bits))
            }
            (Scalar::Int(Int { bits, ty: Some(ty) }), "wrapping_sub", Some(other)) => {
                Value::int(ty, bits.wrapping_sub(self.int(other)?.bits))
            }
            (Scalar::Float(value, ty), "abs", None) => {
                Value::Scalar(Scalar::float(value.abs(), ty))
            }
            (Scalar::Float(value, ty), "sqrt", None) => {
                Value::Scalar(Scalar::float(value.sqrt(), ty))
            }
            (Scalar::Float(value, _), "is_nan", None) => Value::bool(value.is_nan()),
            (Scalar::Float(value, _), "is_finite", None) => Value::bool(value.is_finite()),
            _ => return Ok(None),
        }))
    }
}

/// The `T` of a `MaybeUninit<T>`.
fn initialized(ty: Type<'_>) -> Option<Type<'_>> {
    let is_wrapper = ty.name.starts_with(stdlib::MAYBE_UNINIT);
    Some(ty.get(ty.parameter("T").filter(|_| is_wrapper)?))
}

/// `known` are the methods that values of this kind have.
fn no_method(name: &str, type_name: &str, known: &[&str]) -> Error {
    match known {
        [] => invalid!(
            "no method `{name}` for `{type_name}` has code of its own in the program\n\
             help: one that is unused or always inlined has none; use the fields"
        ),
        _ if known.contains(&name) => {
            invalid!("`{name}` of `{type_name}` does not take these arguments")
        }
        _ => Error::Unknown {
            kind: "method",
            name: name.to_owned(),
            context: format!("that can be evaluated for `{type_name}`"),
            nearest: Suggestions::new(name, known),
        },
    }
}

fn duration_method(duration: std::time::Duration, name: &str) -> Option<Value<'static>> {
    Some(match name {
        "as_secs" => Value::int(IntType::U64, duration.as_secs()),
        "as_millis" => Value::int(IntType::U128, duration.as_millis()),
        "as_micros" => Value::int(IntType::U128, duration.as_micros()),
        "as_nanos" => Value::int(IntType::U128, duration.as_nanos()),
        "as_secs_f64" => Value::Scalar(Scalar::Float(duration.as_secs_f64(), Some(FloatType::F64))),
        "is_zero" => Value::bool(duration.is_zero()),
        _ => return None,
    })
}
