//! Plans calls of the program's own functions. A [`Runner`] runs them.

pub(crate) mod abi;
mod arguments;
mod lookup;

use reprise_abi::{Address, Memory};
use reprise_symbols::names::{FunctionPath, without_generics};
use reprise_symbols::program::Image;
use reprise_symbols::registers::Known;
use reprise_symbols::{Error, Program, Result};
use reprise_symbols::{failed, invalid};
use reprise_values::Style;
use reprise_values::layout::TypeId;
use reprise_values::print::Spec;
use reprise_values::scalar::Scalar;
use reprise_values::types::{Trait, Type};
use reprise_values::value::{
    Argument, At, Context, LARGEST_COPY, LAYOUT, Object, Returned, Runner, Value,
};

use self::abi::{Passing, passing};
use self::arguments::{argument, layers};
use self::lookup::Callee;
use crate::expression::{Bound, Invocation};
use crate::returned::gather;
use crate::{Inspector, Printed};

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
            return debug_call(cx, &values[0]);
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
        let plans = callees.iter().map(|it| (it, it.plan(cx, &values)));
        match only(&written, plans) {
            Some(found) => Ok(found?.1),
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
}

fn debug_call<'a>(cx: &Context<'a>, value: &Value<'a>) -> Result<Call> {
    let found = layers(cx, value).find_map(|layer| {
        let fmt = layer.ty.fmt(Trait::Debug)?;
        (!fmt.is_of_reference).then_some((layer, fmt))
    });
    let (object, fmt) = found.ok_or_else(|| {
        invalid!(
            "the program has no `Debug` for `{}`\n\
             help: it is left out if nothing uses it; `print` and `{{:?}}` need none",
            value.type_name()
        )
    })?;
    let mut arguments = object.reference(cx)?;
    arguments.push(Spec::DEBUG.formatter(object.ty).ok_or(LAYOUT)?);
    Ok(Call {
        function: object.ty.image.loaded(fmt.address),
        arguments,
        type_name: value.type_name(),
        is_fmt: true,
        program: cx.program.clone(),
        result: None,
    })
}

/// Runs the method of this name that the program has for `this`, and gives its result.
pub(crate) fn method<'a>(
    cx: &Context<'a>,
    this: Object<'a>,
    name: &str,
    mut values: Vec<Value<'a>>,
) -> Result<Value<'a>> {
    values.insert(0, Value::Object(this));
    let read = |&address: &u64| Callee::read(this.ty.image, &this.ty.function_at(address)?);
    let mut callees: Vec<_> = this.ty.methods(name).iter().filter_map(read).collect();
    // As in Rust, the type's own method hides those of traits.
    let is_inherent = |it: &Callee<'_>| {
        !it.path.contains(" as ") && it.path.contains(without_generics(&this.ty.name))
    };
    if callees.iter().any(is_inherent) {
        callees.retain(is_inherent);
    }
    callees.retain(|callee| !callee.parameters[0].name.starts_with("&mut "));
    let plans = callees.iter().map(|it| (it, it.plan(cx, &values)));
    let (callee, call) = only(name, plans).ok_or_else(|| {
        invalid!(
            "`{name}` takes `&mut self`, and an expression changes nothing\n\
             help: `call` runs it in a scratch copy"
        )
    })??;
    let run = |runner: &dyn Runner| {
        (runner.call(call.function, &call.arguments)).map_err(|error| match error {
            Error::Failed(fate) => failed!("`{name}` did not return: {fate}"),
            error => error,
        })
    };
    let Some(result) = callee.result else {
        run(cx.runner()?)?;
        return Ok(Value::Scalar(Scalar::Unit));
    };
    let at = match cx.runner() {
        Ok(runner) => {
            let returned = run(runner)?;
            let mut bytes = [0; 32];
            match result_at(result, &returned, &mut bytes) {
                At::Bytes(bytes) => At::Memory(runner.store(bytes)?),
                At::Memory(address) => At::Memory(address),
                _ => At::Missing(LAYOUT),
            }
        }
        Err(why) => At::Missing(why),
    };
    Ok(Value::Object(Object::new(result, at)))
}

/// The one function that the arguments fit, or else why the first does not.
fn only<'c, 'a>(
    name: &str,
    plans: impl Iterator<Item = (&'c Callee<'a>, Result<Call>)>,
) -> Option<Result<(&'c Callee<'a>, Call)>> {
    let (calls, refusals): (Vec<_>, Vec<_>) = plans.partition(|(_, call)| call.is_ok());
    let mut paths: Vec<_> = calls.iter().map(|(callee, _)| callee.signature()).collect();
    paths.sort();
    paths.dedup();
    if paths.len() > 1 {
        return Some(Err(Error::Ambiguous {
            name: name.to_owned(),
            candidates: paths,
        }));
    }
    let (callee, call) = calls.into_iter().chain(refusals).next()?;
    Some(call.map(|call| (callee, call)))
}

impl<'a> Callee<'a> {
    fn plan(&self, cx: &Context<'a>, values: &[Value<'a>]) -> Result<Call> {
        const REGISTERS: usize = 6;
        let refusal = |why: &str| invalid!("`{}` cannot be called: {why}", self.signature());
        if values.len() != self.parameters.len() {
            return Err(refusal(&format!("{} arguments were given", values.len())));
        }
        if !self.is_intact {
            return Err(refusal("the optimizer has changed its parameters"));
        }
        let mut arguments = Vec::new();
        if let Some(result) = self.result {
            match passing(result).filter(|_| result.size <= LARGEST_COPY) {
                Some(Passing::Indirect) => {
                    arguments.push(Argument::Bytes(vec![0; result.size as usize]))
                }
                Some(Passing::Scalars(_)) => {}
                None => return Err(refusal("it is not known where its result goes")),
            }
        }
        for (value, &ty) in values.iter().zip(&self.parameters) {
            arguments
                .extend(argument(cx, value, ty)?.ok_or_else(|| {
                    refusal(&format!("a `{}` cannot be passed", ty.short_name()))
                })?);
        }
        if arguments.len() > REGISTERS {
            return Err(refusal("its arguments do not fit in registers"));
        }
        Ok(Call {
            function: self.address,
            arguments,
            type_name: self.result.map_or("()".to_owned(), Type::short_name),
            is_fmt: false,
            program: cx.program.clone(),
            result: self.result.map(|result| (self.image.clone(), result.id)),
        })
    }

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
    pub fn result(&self, returned: &Returned, memory: &dyn Memory, style: Style) -> Printed {
        let registers = Known::all(&returned.registers, returned.vectors.as_ref());
        let cx = &Context::new(&self.program, registers, memory);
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
        let at = result_at(ty, returned, &mut bytes);
        printed(style.text(cx, Value::Object(Object::new(ty, at))))
    }
}

/// Where a result is when its function has returned. One in registers is put into `bytes`.
fn result_at<'b>(ty: Type<'_>, returned: &Returned, bytes: &'b mut [u8; 32]) -> At<'b> {
    let (registers, vectors) = (&returned.registers, returned.vectors.as_ref());
    match passing(ty) {
        Some(Passing::Scalars(leaves)) => match gather(&leaves, registers, vectors, bytes) {
            Some(()) => At::Bytes(bytes),
            None => At::Missing(reprise_symbols::Unavailable::Unknown("result")),
        },
        _ => At::Memory(returned.first_argument),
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
