//! Errors whose types are erased, and their chains of sources.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;

use reprise_abi::{Address, Gpr};
use reprise_runtimes::stdlib;
use reprise_symbols::{Result, Unavailable, invalid};
use reprise_values::layout::Kind;
use reprise_values::types::Type;
use reprise_values::value::{Argument, At, ENDLESS_CHAIN, Extent, LONGEST_CHAIN, Object, Value};
use reprise_values::view::Aspect;

use super::evaluate::Evaluator;

const ERASED: Unavailable = Unavailable::Unknown("type of the error");

/// For each function of a module that has been met as a `source`, whether it is the trait's own.
#[derive(Default)]
struct DefaultSources(RefCell<BTreeMap<u64, bool>>);

pub(super) fn is_dyn_error(ty: Type<'_>) -> bool {
    matches!(ty.kind(), Kind::Dyn)
        && (ty.name.trim_start_matches('(')).starts_with(stdlib::DYN_ERROR)
}

impl<'a> Evaluator<'_, 'a> {
    /// What lies at `place`, or the next address that is aligned for it, if its type is the first
    /// generic parameter of `function`.
    pub fn erased(&self, place: &Value<'a>, function: &Value<'a>) -> Result<Value<'a>> {
        let (Value::Pointer(place, _), Value::Pointer(function, _)) =
            (place.pointer_to()?, function.clone().resolve(self.cx)?)
        else {
            return Err(invalid!("`erased` takes a place and a function"));
        };
        let find = || {
            let image = self.cx.program.image_at(function)?;
            let ty = Type::instantiating(image, function)?;
            let at = At::Memory(Address(place.0.checked_next_multiple_of(ty.alignment())?));
            Some(Value::Object(Object::new(ty, at)))
        };
        Ok(find().ok_or(ERASED)?)
    }

    /// `source`, `chain` or `root_cause`.
    pub fn error_method(&self, error: Value<'a>, name: &str) -> Result<Value<'a>> {
        Ok(match name {
            "source" => Value::option(self.source(error)?),
            "chain" => Value::Array(self.chain(error)?.into()),
            _ => self.chain(error.clone())?.pop().unwrap_or(error),
        })
    }

    /// An error and its causes, as anyhow writes them. They are numbered in a column this wide.
    pub fn report(&self, error: Value<'a>, width: usize) -> Result<Value<'a>> {
        let (mut messages, mut next) = (Vec::new(), Some(error));
        while let Some(error) = next.take().filter(|_| messages.len() < LONGEST_CHAIN) {
            messages.push(self.displayed(error.clone())?);
            match self.source(error) {
                Ok(source) => next = source,
                Err(why) => messages.push(format!("<{why}>")),
            }
        }
        let mut text = messages.remove(0);
        text += if messages.is_empty() {
            ""
        } else {
            "\n\nCaused by:"
        };
        for (number, message) in messages.iter().enumerate() {
            let start = text.len();
            match messages.len() {
                1 => text += "\n    ",
                _ => drop(write!(text, "\n{number:>width$}: ")),
            }
            let indent = text.len() - start - 1;
            for line in message.split_inclusive('\n') {
                text += line;
                text.extend(line.ends_with('\n').then(|| " ".repeat(indent)));
            }
        }
        Ok(Value::Verbatim(text.into()))
    }

    fn chain(&self, error: Value<'a>) -> Result<Vec<Value<'a>>> {
        let mut chain = vec![error];
        while let Some(source) = self.source(chain[chain.len() - 1].clone())? {
            chain.push(source);
            if chain.len() > LONGEST_CHAIN {
                return Err(ENDLESS_CHAIN.into());
            }
        }
        Ok(chain)
    }

    fn source(&self, mut error: Value<'a>) -> Result<Option<Value<'a>>> {
        // The vtable of the last `dyn Error` on the way, with its object.
        let mut dynamic = None;
        for _ in 0..LONGEST_CHAIN {
            error = match error {
                Value::Object(object) => {
                    if let Some(option) = object.viewed(self.cx, Aspect::Method("source"))? {
                        let fields = option
                            .resolve(self.cx)?
                            .parts(self.cx)
                            .unwrap_or_default()
                            .1;
                        return Ok(fields.into_iter().next().map(|(_, source)| source));
                    }
                    if let (Extent::VTable(vtable), true) = (object.extent, is_dyn_error(object.ty))
                    {
                        dynamic = Some((object, vtable));
                    }
                    match (object.decode(self.cx), dynamic) {
                        (Err(_), Some((object, vtable))) => return self.run_source(object, vtable),
                        (decoded, _) => decoded?,
                    }
                }
                Value::Record(object, _) => {
                    let own = || Some((object, object.ty.image.loaded(object.ty.error_vtable()?)));
                    let (object, vtable) = dynamic.or_else(own).ok_or(ERASED)?;
                    return self.run_source(object, vtable);
                }
                // An `io::Error` has the source of the error that it wraps.
                Value::Built(built) if built.name == "Custom" => {
                    dynamic = None;
                    self.field(Value::Built(built), "error")?
                }
                _ => return Ok(None),
            };
        }
        Err(ENDLESS_CHAIN.into())
    }

    fn run_source(&self, error: Object<'a>, vtable: Address) -> Result<Option<Value<'a>>> {
        let function = Address(
            self.cx
                .word(At::Memory(vtable), stdlib::ERROR_SOURCE_OFFSET)?,
        );
        // Most errors have the trait's own `source`, which gives `None` and is not worth a call.
        // The optimiser may merge another `source` with the trait's `cause`.
        let is_own = |name: &str| !name.starts_with("<&") && name.ends_with("::source");
        let is_default = || {
            let place = self.cx.program.describe(function).pop().unwrap_or_default();
            (place.file)
                .is_some_and(|it| stdlib::is_source(&it) && it.ends_with("core/src/error.rs"))
                && (place.function).is_some_and(|name| is_own(&name))
        };
        if self.cx.program.image_at(function).is_some_and(|image| {
            let mut known = image.module.cache::<DefaultSources>().0.borrow_mut();
            *known
                .entry(image.linked(function))
                .or_insert_with(is_default)
        }) {
            return Ok(None);
        }
        let this: Vec<Argument> = error.reference(self.cx)?.into_iter().take(1).collect();
        let registers = self.cx.runner()?.call(function, &this)?.registers;
        let (address, vtable) = (Address(registers[Gpr::Rax]), Address(registers[Gpr::Rdx]));
        let source = Object {
            extent: Extent::VTable(vtable),
            ..Object::new(error.ty.dyn_error(), At::Memory(address))
        };
        Ok((!address.is_null()).then_some(Value::Object(source)))
    }
}
