//! Plans calls of the program's own functions. Running them is up to the caller.

mod abi;
mod arguments;
mod lookup;

use reprise_abi::{Address, Gpr, Memory, Registers, VectorState};
use reprise_symbols::invalid;
use reprise_symbols::names::FunctionPath;
use reprise_symbols::program::Image;
use reprise_symbols::registers::Known;
use reprise_symbols::{Error, Program, Result};
use reprise_values::Style;
use reprise_values::layout::{Kind, TypeId};
use reprise_values::print::Spec;
use reprise_values::types::Type;
use reprise_values::value::{At, Context, LARGEST_COPY, Object, Value};

use self::abi::{Passing, passing};
use self::arguments::{argument, layers, reference_to};
use self::lookup::Callee;
use crate::expression::{Bound, Invocation};
use crate::format::Part;
use crate::{Format, Inspector, PreparedFormat, Printed};

/// A function, and what to put in the six argument registers.
#[derive(Clone)]
pub struct Call {
    /// Its entry point.
    pub function: Address,
    /// In the order of the registers.
    pub arguments: Vec<Argument>,
    type_name: String,
    is_fmt: bool,
    program: Program,
    result: Option<(Image, TypeId)>,
}

/// The value of one argument register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// This number.
    Word(u64),
    /// The address of a writable copy of these bytes, aligned to 16.
    Bytes(Vec<u8>),
    /// The address of a `Formatter`: the two words of a `&mut dyn fmt::Write`, and then `options`.
    Formatter {
        /// Its flags, width and precision.
        options: u64,
    },
}

/// A piece of a format's text.
#[derive(Clone, Debug)]
pub enum Fragment {
    /// It is known.
    Text(String),
    /// It is what this `fmt` writes.
    Call(Call),
}

impl Inspector<'_> {
    /// Plans `function(a, b)` or `value.method(a)`; for any other expression, its own `Debug::fmt`.
    pub fn plan_call(&self, text: &str) -> Result<Call> {
        let Invocation {
            callee,
            is_method,
            arguments,
        } = text.parse()?;
        let cx = &self.cx;
        let bound: Vec<_> = arguments
            .iter()
            .map(|argument| Bound::new(argument, &self.scope))
            .collect::<Result<_>>()?;
        let mut values: Vec<_> = bound
            .iter()
            .map(|bound| bound.evaluate(cx))
            .collect::<Result<_>>()?;
        let Some(written) = callee else {
            return self.fmt_call(cx, values.remove(0), "Debug", &Spec::DEBUG);
        };
        let tail = FunctionPath::new(&written);
        let mut callees: Vec<_> = Callee::named(self.cx.program, tail.name())
            .filter(|callee| FunctionPath::new(&callee.path).ends_with(&tail))
            .collect();
        if is_method {
            let receiver = layers(cx, &values[0])
                .find(|layer| callees.iter().any(|callee| callee.takes(layer.ty)));
            callees.retain(|callee| receiver.is_some_and(|receiver| callee.takes(receiver.ty)));
            values[0] = receiver.map_or(values[0].clone(), Value::Object);
        }
        let (calls, refusals): (Vec<_>, Vec<_>) = callees
            .iter()
            .map(|callee| (callee, self.call_of(cx, callee, &values)))
            .partition(|(_, call)| call.is_ok());
        let mut paths: Vec<_> = calls.iter().map(|(callee, _)| callee.signature()).collect();
        paths.sort();
        paths.dedup();
        if paths.len() > 1 {
            return Err(Error::Ambiguous {
                name: written,
                candidates: paths,
            });
        }
        match calls.into_iter().chain(refusals).next() {
            Some((_, call)) => call,
            None => Err(Error::Unknown {
                kind: if is_method { "method" } else { "function" },
                name: written,
                context: "has code of its own in the program \
                          (one that is unused or always inlined has none)"
                    .to_owned(),
                nearest: self.cx.program.functions_like(tail.name()),
            }),
        }
    }

    /// Writes what it can of `format`, and plans a call for each type that needs its own `Display`.
    pub fn plan_format(&self, format: &Format) -> Result<Vec<Fragment>> {
        let prepared = PreparedFormat::new(self.cx.program, &self.scope, format)?;
        let cx = &self.cx;
        let fragment = |part: &Part<Bound>| {
            let mut text = String::new();
            match (part.write(cx, &mut text), part) {
                (Err(Error::NeedsDisplay { .. }), Part::Value { value, .. }) => self
                    .fmt_call(cx, value.evaluate(cx)?, "Display", &part.spec(cx)?)
                    .map(Fragment::Call),
                (written, _) => written.map(|()| Fragment::Text(text)),
            }
        };
        prepared.parts.iter().map(fragment).collect()
    }

    fn fmt_call<'a>(
        &'a self,
        cx: &Context<'a>,
        value: Value<'a>,
        name: &str,
        spec: &Spec,
    ) -> Result<Call> {
        /// Since this release, a `Formatter` has its options in one word.
        const PACKED_OPTIONS: u32 = 87;
        let (by_type, by_impl) = (
            format!(" as core::fmt::{name}>"),
            format!("<impl core::fmt::{name} for "),
        );
        let callees: Vec<_> = Callee::named(self.cx.program, "fmt")
            .filter(|callee| {
                callee.is_intact
                    && [&by_type, &by_impl]
                        .iter()
                        .any(|part| callee.path.contains(*part))
            })
            .collect();
        let function_for = |ty: Type<'_>| {
            let is_for =
                |callee: &&Callee<'_>| callee.takes(ty) && callee.parameters[0].name != ty.name;
            // The standard library has symbols, but no types.
            let symbol = format!("<{}{by_type}::fmt", ty.name);
            callees
                .iter()
                .find(is_for)
                .map(|callee| callee.address)
                .or_else(|| self.cx.program.symbols(|other| other == symbol).pop())
        };
        let missing = || {
            invalid!(
                "the program has no `{name}` for `{}`\n\
                 help: it is left out if nothing uses it; `print` and `{{:?}}` need none",
                value.type_name()
            )
        };
        let (object, function) = layers(cx, &value)
            .find_map(|layer| Some((layer, function_for(layer.ty)?)))
            .ok_or_else(missing)?;
        if object
            .ty
            .rust_version()
            .is_some_and(|minor| minor < PACKED_OPTIONS)
        {
            return Err(invalid!(
                "running a type's `fmt` needs a program built with Rust 1.{PACKED_OPTIONS} or later"
            ));
        }
        let mut arguments = reference_to(cx, object)?;
        arguments.push(Argument::Formatter {
            options: spec.packed(),
        });
        Ok(Call {
            function,
            arguments,
            type_name: value.type_name(),
            is_fmt: true,
            program: self.cx.program.clone(),
            result: None,
        })
    }

    fn call_of<'a>(
        &self,
        cx: &Context<'a>,
        callee: &Callee<'a>,
        values: &[Value<'a>],
    ) -> Result<Call> {
        const REGISTERS: usize = 6;
        let refusal = |why: &str| invalid!("`{}` cannot be called: {why}", callee.signature());
        if values.len() != callee.parameters.len() {
            return Err(refusal(&format!("{} arguments were given", values.len())));
        }
        if !callee.is_intact {
            return Err(refusal("the optimizer has changed its parameters"));
        }
        let mut arguments = Vec::new();
        if let Some(result) = callee.result {
            match passing(result).filter(|_| result.size <= LARGEST_COPY) {
                Some(Passing::Indirect) => {
                    arguments.push(Argument::Bytes(vec![0; result.size as usize]))
                }
                Some(Passing::Scalars(_)) => {}
                None => return Err(refusal("it is not known where its result goes")),
            }
        }
        for (value, &ty) in values.iter().zip(&callee.parameters) {
            arguments
                .extend(argument(cx, value, ty)?.ok_or_else(|| {
                    refusal(&format!("a `{}` cannot be passed", ty.short_name()))
                })?);
        }
        if arguments.len() > REGISTERS {
            return Err(refusal("its arguments do not fit in registers"));
        }
        Ok(Call {
            function: callee.address,
            arguments,
            type_name: callee.result.map_or("()".to_owned(), Type::short_name),
            is_fmt: false,
            program: self.cx.program.clone(),
            result: callee
                .result
                .map(|result| (callee.image.clone(), result.id)),
        })
    }
}

impl Callee<'_> {
    fn signature(&self) -> String {
        let parameters: Vec<_> = self.parameters.iter().map(|ty| ty.short_name()).collect();
        format!("{}({})", self.path, parameters.join(", "))
    }
}

impl Call {
    /// Whether the outcome is what the function writes to its `Formatter`, and not its result.
    pub fn is_fmt(&self) -> bool {
        self.is_fmt
    }

    /// The type of the result, or of the value that is formatted.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The result, given the state just after the function has returned.
    pub fn result(
        &self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &dyn Memory,
        style: Style,
    ) -> Printed {
        let cx = &Context::new(&self.program, Known::all(registers, vectors), memory);
        let printed = |text| Printed {
            type_name: self.type_name.clone(),
            text,
        };
        let Some(ty) = self
            .result
            .as_ref()
            .map(|(image, id)| Type::new(image, *id))
        else {
            return printed("()".to_owned());
        };
        let mut bytes = [0; 32];
        let at = match passing(ty) {
            Some(Passing::Scalars(leaves)) => {
                let mut words = [Gpr::Rax, Gpr::Rdx]
                    .into_iter()
                    .map(|register| u128::from(registers[register]).to_le_bytes());
                let mut floats = (0..2).filter_map(|index| vectors?.xmm(index));
                let filled = leaves.iter().try_for_each(|leaf| {
                    let source = if leaf.is_float {
                        floats.next()
                    } else {
                        words.next()
                    }?;
                    let size = leaf.size as usize;
                    bytes
                        .get_mut(leaf.offset as usize..)?
                        .get_mut(..size)?
                        .copy_from_slice(source.get(..size)?);
                    Some(())
                });
                if ty.size == 1 && matches!(ty.kind(), Kind::Bool) {
                    bytes[0] &= 1;
                }
                filled.map_or(
                    At::Missing(reprise_symbols::Unavailable::Unknown("result")),
                    |()| At::Bytes(&bytes),
                )
            }
            // The function gives back the address that it was given.
            _ => At::Memory(Address(registers[Gpr::Rax])),
        };
        printed(style.text(cx, Value::Object(Object::new(ty, at))))
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call")
            .field("function", &self.function)
            .field("arguments", &self.arguments)
            .finish_non_exhaustive()
    }
}
