//! Formats and conditions for one point, with all their debug info looked up beforehand.

use std::fmt::Write;

use reprise_abi::{Address, Memory, Registers, Unreadable, VectorState};
use reprise_symbols::invalid;
use reprise_symbols::registers::Known;
use reprise_symbols::{LinePoint, Program, Result};
use reprise_values::Style;
use reprise_values::print::{Printer, Spec};
use reprise_values::scalar::Scalar;
use reprise_values::value::{Code, Context, Value};
use reprise_values::variables::Scope;

use crate::expression::{Bound, QuickCondition, Requirement};
use crate::format::Part;
use crate::inspect::mark_unverified;
use crate::{Expression, Format};

/// A format for the hits of one point.
pub struct PreparedFormat {
    program: Program,
    parts: Vec<Part<Bound>>,
}

/// A condition for the hits of one point.
pub struct PreparedCondition {
    program: Program,
    condition: Bound,
    quick: Option<QuickCondition>,
}

impl PreparedFormat {
    /// Looks up the names in `format`, and checks what can be checked without values.
    pub fn at(program: &Program, point: &LinePoint, format: &Format) -> Result<Self> {
        Self::in_scope(program, &Scope::at_point(program, point), format)
    }

    /// Likewise, in the scope of a point.
    pub fn in_scope(program: &Program, scope: &Scope<'_>, format: &Format) -> Result<Self> {
        let prepared = Self::new(program, scope, format)?;
        dry_run(program, |cx| prepared.write_in(cx, &mut String::new()))?;
        Ok(prepared)
    }

    pub(crate) fn new(program: &Program, scope: &Scope<'_>, format: &Format) -> Result<Self> {
        let count = |count: &Option<Box<Expression>>| {
            count
                .as_ref()
                .map(|count| Bound::new(count, scope).map(Box::new))
                .transpose()
        };
        let parts = format.parts.iter().map(|part| {
            Ok(match part {
                Part::Text(text) => Part::Text(text.clone()),
                Part::Value {
                    value,
                    spec,
                    width,
                    precision,
                } => Part::Value {
                    value: Bound::new(value, scope)?,
                    spec: *spec,
                    width: count(width)?,
                    precision: count(precision)?,
                },
            })
        });
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
            program: program.clone(),
        })
    }

    /// Whether it needs more than the general-purpose registers: vectors, or `fs_base`.
    pub fn needs_all_registers(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Text(_) => false,
            Part::Value {
                value,
                width,
                precision,
                ..
            } => {
                value.needs_all_registers()
                    || [width, precision]
                        .into_iter()
                        .flatten()
                        .any(|count| count.needs_all_registers())
            }
        })
    }

    /// Appends the text of one hit to `out`.
    ///
    /// Where a value cannot be had, or an expression would panic, the text says why between angle
    /// brackets. An error is a mistake in the format, and leaves `out` as it was.
    pub fn write(
        &self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &dyn Memory,
        code: Code<'_>,
        out: &mut String,
    ) -> Result<()> {
        let registers = Known::all(registers, vectors);
        let start = out.len();
        let cx = Context::new(&self.program, registers, memory);
        self.write_in(&Context { code, ..cx }, out)
            .inspect_err(|_| out.truncate(start))
    }

    pub(crate) fn write_in(&self, cx: &Context<'_>, out: &mut String) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.write(cx, out))
    }
}

impl Part<Bound> {
    #[inline]
    pub(crate) fn write(&self, cx: &Context<'_>, out: &mut String) -> Result<()> {
        let limit = if cx.is_dry_run { 0 } else { Style::FULL.limit };
        let start = out.len();
        let written = match self {
            Self::Text(text) => {
                out.push_str(text);
                Ok(())
            }
            Self::Value { value, .. } => value
                .shown(cx)
                .and_then(|value| Printer::new(cx, self.spec(cx)?, limit, out).write(value)),
        };
        if written.is_ok() && matches!(self, Self::Value { value, .. } if value.is_unverified()) {
            mark_unverified(out, start);
        }
        match written {
            Err(error) if error.depends_on_values() => {
                let _ = write!(out, "<{error}>");
                Ok(())
            }
            other => other,
        }
    }

    /// The spec, with the values of the variables in it.
    #[inline]
    pub(crate) fn spec(&self, cx: &Context<'_>) -> Result<Spec> {
        let Self::Value {
            spec,
            width,
            precision,
            ..
        } = self
        else {
            return Ok(Spec::DEBUG);
        };
        Ok(Spec {
            width: count(cx, width.as_deref())?.or(spec.width),
            precision: count(cx, precision.as_deref())?.or(spec.precision),
            ..*spec
        })
    }
}

/// The value of a width or a precision.
#[inline]
fn count(cx: &Context<'_>, variable: Option<&Bound>) -> Result<Option<u16>> {
    let Some(variable) = variable else {
        return Ok(None);
    };
    match variable.evaluate(cx)?.resolve(cx)? {
        Value::Scalar(Scalar::Int(int)) => Ok(Some(int.bits.try_into().unwrap_or(u16::MAX))),
        other => Err(invalid!(
            "a width or a precision must be an integer, not `{}`",
            other.type_name()
        )),
    }
}

impl PreparedCondition {
    /// Looks up the names in `condition`, and checks what can be checked without values.
    pub fn at(program: &Program, point: &LinePoint, condition: &Expression) -> Result<Self> {
        Self::in_scope(program, &Scope::at_point(program, point), condition)
    }

    /// Likewise, in the scope of a point.
    pub fn in_scope(program: &Program, scope: &Scope<'_>, condition: &Expression) -> Result<Self> {
        let condition = Bound::new(condition, scope)?;
        dry_run(program, |cx| condition.holds(cx).map(drop))?;
        Ok(Self {
            program: program.clone(),
            quick: QuickCondition::new(&condition),
            condition,
        })
    }

    /// Whether it needs more than the general-purpose registers: vectors, or `fs_base`.
    pub fn needs_all_registers(&self) -> bool {
        self.condition.needs_all_registers()
    }

    /// Something that must hold for it to be true, if it opens with a simple comparison.
    pub fn requirement(&self) -> Option<Requirement> {
        Requirement::of(&self.condition)
    }

    /// Tests one hit. A read that fails gives [`Unavailable::Unreadable`](reprise_symbols::Unavailable).
    pub fn holds(
        &self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &dyn Memory,
        code: Code<'_>,
    ) -> Result<bool> {
        let registers = Known::all(registers, vectors);
        let cx = Context::new(&self.program, registers, memory);
        let cx = &Context { code, ..cx };
        let quick = self
            .quick
            .as_ref()
            .and_then(|quick| quick.holds(&self.condition, cx));
        quick.map_or_else(|| self.condition.holds(cx), Ok)
    }
}

/// Finds mistakes before there are values. With nothing readable, evaluation goes on by types
/// through every pointer and index; with zeros everywhere, it comes to the operators.
pub(crate) fn dry_run(
    program: &Program,
    evaluate: impl Fn(&Context<'_>) -> Result<()>,
) -> Result<()> {
    struct Zeros {
        is_readable: bool,
    }
    impl Memory for Zeros {
        fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
            buffer.fill(0);
            self.is_readable.then_some(()).ok_or(Unreadable(address))
        }
    }
    let zeroed = Registers::default();
    for (registers, is_readable) in [(Known::NONE, false), (Known::all(&zeroed, None), true)] {
        let memory = Zeros { is_readable };
        let cx = Context::new(program, registers, &memory);
        match evaluate(&Context {
            is_dry_run: true,
            ..cx
        }) {
            Err(error) if !error.depends_on_values() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
