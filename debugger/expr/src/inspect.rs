//! Questions about the values in one frame.

use reprise_abi::{Address, AddressRange, Memory};
use reprise_symbols::invalid;
use reprise_symbols::program::Image;
use reprise_symbols::registers::Known;
use reprise_symbols::{Frame, Program, Result};
use reprise_values::Style;
use reprise_values::layout::{Key, Kind, TypeId, TypeTable};
use reprise_values::types::Type;
use reprise_values::value::{At, Code, Context, Extent, Object, Value};
use reprise_values::variables::{Recovered, Scope};

use crate::expression::Bound;
use crate::{Expression, Format, PreparedFormat};

/// A value as `{:?}` shows it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Printed {
    /// Its type, without module paths: `Vec<String>`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Any part that cannot be had is replaced by the reason, as in `<optimized out>`.
    #[serde(rename = "value")]
    pub text: String,
}

/// A variable in scope.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Local {
    /// An expression for it.
    pub name: String,
    /// What it holds.
    #[serde(flatten)]
    pub value: Printed,
}

/// A place in memory with a type, which can be shown again at any other moment.
#[derive(Clone)]
pub struct Located {
    pub(crate) program: Program,
    image: Image,
    ty: TypeId,
    extent: Extent,
    range: AddressRange,
}

/// The variables and the memory that one frame sees.
pub struct Inspector<'a> {
    pub(crate) frame: &'a Frame,
    pub(crate) scope: Scope<'a>,
    pub(crate) cx: Context<'a>,
}

impl<'a> Inspector<'a> {
    /// Looks up what is in scope, and reads nothing yet.
    pub fn new(program: &'a Program, frame: &'a Frame, memory: &'a dyn Memory) -> Self {
        Self {
            frame,
            scope: Scope::in_frame(program, frame),
            cx: Context::new(program, frame.registers(), memory),
        }
    }

    /// Says whether the program's code may be run, which at first it may not.
    pub fn with_code(mut self, code: Code<'a>) -> Self {
        self.cx.code = code;
        self
    }

    /// Lets it show the values that have been recovered, and ask there for others.
    pub fn with_recovered(mut self, recovered: &'a Recovered) -> Self {
        self.scope.recovered = Some(recovered);
        self
    }

    /// The address of the future that the frame is polling, if it is the body of `async` code.
    pub fn future(&self) -> Option<Address> {
        self.scope.future(&self.cx)
    }

    /// Evaluates `expression`.
    pub fn print(&self, expression: &Expression, style: Style) -> Result<Printed> {
        let bound = Bound::new(expression, &self.scope)?;
        let cx = &self.cx;
        Ok(Printed::new(
            cx,
            bound.evaluate(cx)?,
            style,
            bound.is_unverified(),
        ))
    }

    /// The variables that can be named, in the order of their declarations.
    pub fn locals(&self, style: Style) -> Result<Vec<Local>> {
        self.scope.check()?;
        let cx = &self.cx;
        let locals = self.scope.visible().into_iter().filter_map(|local| {
            let variable = self.scope.variable(local)?;
            let value = Printed::new(
                cx,
                Value::Object(variable.object(cx)),
                style,
                variable.needs_mark(),
            );
            Some(Local {
                name: local.name.clone(),
                value,
            })
        });
        Ok(locals.collect())
    }

    /// Writes `format` once. For many hits, see [`PreparedFormat`].
    pub fn format(&self, format: &Format) -> Result<String> {
        let mut text = String::new();
        PreparedFormat::new(self.cx.program, &self.scope, format)?.write_in(&self.cx, &mut text)?;
        Ok(text)
    }

    /// The memory that `expression` names. For a pointer, a `Vec` or a `String`, that is the handle
    /// and not what it leads to.
    pub fn locate(&self, expression: &Expression) -> Result<Located> {
        let bound = Bound::new(expression, &self.scope)?.into_place();
        let cx = &self.cx;
        let value = bound.evaluate(cx)?;
        let refusal = || invalid!("`{expression}` is not one place in memory");
        let unsized_object = |image, key, at, len| Object {
            ty: Type::new(image, TypeTable::of_module(&image.module).id(key)),
            at,
            extent: Extent::Length(len),
        };
        let object = match value {
            Value::Object(object) if matches!(object.ty.kind(), Kind::Dyn) => {
                object.concrete(cx)?
            }
            Value::Object(object) => object,
            Value::List(list) if list.len == 0 || list.run_from(0) == list.len => unsized_object(
                list.element.image,
                Key::Slice(list.element.id),
                list.element(0).at,
                list.len,
            ),
            Value::Text(text) => unsized_object(
                self.cx.program.images.first().ok_or_else(refusal)?,
                Key::Str,
                text.at,
                text.len,
            ),
            _ => return Err(refusal()),
        };
        let Value::Pointer(address, _) = Value::Object(object).pointer_to()? else {
            return Err(refusal());
        };
        Ok(Located {
            program: self.cx.program.clone(),
            image: object.ty.image.clone(),
            ty: object.ty.id,
            extent: object.extent,
            range: AddressRange::sized(address, object.size()),
        })
    }
}

impl Printed {
    pub(crate) fn new<'a>(
        cx: &Context<'a>,
        value: Value<'a>,
        style: Style,
        is_unverified: bool,
    ) -> Self {
        let (type_name, mut text) = (value.type_name(), style.text(cx, value));
        if is_unverified {
            mark_unverified(&mut text, 0);
        }
        Self { type_name, text }
    }
}

/// Marks the value that has been written from `start` on, unless it is only a reason for having none.
pub(crate) fn mark_unverified(text: &mut String, start: usize) {
    if !(text[start..].starts_with('<') && text.ends_with('>')) {
        text.push_str(" <unverified>");
    }
}

impl Located {
    /// The bytes of the value.
    pub fn range(&self) -> AddressRange {
        self.range
    }

    /// Its type, without module paths.
    pub fn type_name(&self) -> String {
        Type::new(&self.image, self.ty).short_name()
    }

    /// The same value, once it has moved to `address`.
    pub fn moved_to(&self, address: Address) -> Self {
        let range = AddressRange::sized(address, self.range.len());
        Self {
            range,
            ..self.clone()
        }
    }

    pub(crate) fn object(&self) -> Object<'_> {
        Object {
            ty: Type::new(&self.image, self.ty),
            at: At::Memory(self.range.start),
            extent: self.extent,
        }
    }

    /// A lock shows its content even while it is held, since that is when it changes.
    pub(crate) fn context<'a>(&'a self, memory: &'a dyn Memory) -> Context<'a> {
        Context {
            opens_locks: true,
            ..Context::new(&self.program, Known::NONE, memory)
        }
    }

    /// What `memory` holds there, as `{:?}` shows it.
    pub fn print(&self, memory: &dyn Memory, style: Style) -> String {
        style.text(&self.context(memory), Value::Object(self.object()))
    }
}

impl std::fmt::Debug for Located {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Located")
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}
