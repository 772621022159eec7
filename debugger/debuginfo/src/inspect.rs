//! Questions about the values in one frame.

use reprise_abi::{AddressRange, Memory};

use crate::error::invalid;
use crate::expression::Bound;
use crate::layout::{Key, Kind, TypeId};
use crate::program::Image;
use crate::registers::Known;
use crate::types::Type;
use crate::value::{At, Context, Extent, Object, Value};
use crate::{Expression, Format, Frame, PreparedFormat, Program, Result, Style};

/// A value as `{:?}` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    /// Its type, without module paths: `Vec<String>`.
    pub type_name: String,
    /// Any part that cannot be had is replaced by the reason, as in `<optimized out>`.
    pub text: String,
}

/// A variable in scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    /// An expression for it.
    pub name: String,
    /// Whether it is a parameter of the function.
    pub is_argument: bool,
    /// What it holds.
    pub value: Printed,
}

/// A place in memory with a type, which can be shown again at any other moment.
#[derive(Clone)]
pub struct Located {
    program: Program,
    image: Image,
    ty: TypeId,
    extent: Extent,
    range: AddressRange,
}

impl Program {
    /// Evaluates `expression` in `frame`.
    pub fn print(
        &self,
        frame: &Frame,
        memory: &dyn Memory,
        expression: &Expression,
        style: Style,
    ) -> Result<Printed> {
        let bound = Bound::new(expression, &self.scope_in(frame))?;
        let cx = &self.context(frame.registers(), memory);
        Ok(Printed::new(cx, bound.evaluate(cx)?, style))
    }

    /// The variables that can be named in `frame`, in the order of their declarations.
    pub fn locals(&self, frame: &Frame, memory: &dyn Memory, style: Style) -> Result<Vec<Local>> {
        let scope = self.scope_in(frame);
        scope.check()?;
        let cx = &self.context(frame.registers(), memory);
        let locals = scope.visible().into_iter().filter_map(|local| {
            let variable = scope.variable(local)?;
            let value = Printed::new(cx, Value::Object(variable.object(cx)), style);
            Some(Local {
                name: local.name.clone(),
                is_argument: local.is_argument(),
                value,
            })
        });
        Ok(locals.collect())
    }

    /// Writes `format` once, in `frame`. For many hits, see [`Self::prepare_format`].
    pub fn format(&self, frame: &Frame, memory: &dyn Memory, format: &Format) -> Result<String> {
        let mut text = String::new();
        PreparedFormat::new(self, &self.scope_in(frame), format)?
            .write_in(&self.context(frame.registers(), memory), &mut text)?;
        Ok(text)
    }

    /// Tests `condition` once, in `frame`. For many hits, see [`Self::prepare_condition`].
    pub fn holds(
        &self,
        frame: &Frame,
        memory: &dyn Memory,
        condition: &Expression,
    ) -> Result<bool> {
        Bound::new(condition, &self.scope_in(frame))?
            .holds(&self.context(frame.registers(), memory))
    }

    /// The memory that `expression` names. For a pointer, a `Vec` or a `String`, that is the handle
    /// and not what it leads to.
    pub fn locate(
        &self,
        frame: &Frame,
        memory: &dyn Memory,
        expression: &Expression,
    ) -> Result<Located> {
        let bound = Bound::new(expression, &self.scope_in(frame))?;
        let cx = &self.context(frame.registers(), memory);
        let value = bound.evaluate(cx)?;
        let refusal = || invalid!("`{expression}` is not one place in memory");
        let unsized_object = |image, key, at, len| Object {
            ty: Type::new(image, image.module.types.id(key)),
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
                self.images.first().ok_or_else(refusal)?,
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
            program: self.clone(),
            image: object.ty.image.clone(),
            ty: object.ty.id,
            extent: object.extent,
            range: AddressRange::sized(address, object.size()),
        })
    }
}

impl Printed {
    fn new<'a>(cx: &Context<'a>, value: Value<'a>, style: Style) -> Self {
        Self {
            type_name: value.type_name(),
            text: style.text(cx, value),
        }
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

    /// What `memory` holds there, as `{:?}` shows it.
    pub fn print(&self, memory: &dyn Memory, style: Style) -> String {
        let object = Object {
            ty: Type::new(&self.image, self.ty),
            at: At::Memory(self.range.start),
            extent: self.extent,
        };
        style.text(
            &self.program.context(Known::NONE, memory),
            Value::Object(object),
        )
    }
}

impl std::fmt::Debug for Located {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Located")
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}
