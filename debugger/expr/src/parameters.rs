//! The arguments of a call, read at the function's first line.

use reprise_abi::{Memory, Registers, VectorState};
use reprise_symbols::registers::Known;
use reprise_symbols::{LinePoint, Program, Unavailable};
use reprise_values::Style;
use reprise_values::value::Context;
use reprise_values::variables::Scope;

use crate::expression::Bound;
use crate::{Expression, Local, Printed};

/// A function's parameters at one point. Reading them costs only reads of memory.
pub struct PreparedArguments {
    program: Program,
    /// One that the optimiser has left nothing of has no value.
    parameters: Vec<(String, Option<Bound>)>,
}

impl PreparedArguments {
    /// Looks up the parameters of the function or the inlined call that `point` is in.
    pub fn at(program: &Program, point: &LinePoint) -> Self {
        let scope = Scope::at_point(program, point);
        let bind = |name: String| {
            let parsed = (name.parse::<Expression>()).or_else(|_| format!("r#{name}").parse());
            let bound = parsed.and_then(|it| Bound::new(&it, &scope)).ok();
            (name, bound)
        };
        let names = names(program, point).unwrap_or_default();
        Self {
            program: program.clone(),
            parameters: names.into_iter().map(bind).collect(),
        }
    }

    /// Whether it needs more than the general-purpose registers.
    pub fn needs_all_registers(&self) -> bool {
        let mut bound = self.parameters.iter().filter_map(|it| it.1.as_ref());
        bound.any(Bound::needs_all_registers)
    }

    /// The arguments of one call.
    pub fn read(
        &self,
        registers: &Registers,
        vectors: Option<&VectorState>,
        memory: &dyn Memory,
        style: Style,
    ) -> Vec<Local> {
        let cx = &Context::new(&self.program, Known::all(registers, vectors), memory);
        let read = |(name, bound): &(String, Option<Bound>)| Local {
            name: name.clone(),
            value: match bound.as_ref().map(|it| it.evaluate(cx)) {
                Some(Ok(value)) => Printed::new(cx, value, style),
                Some(Err(error)) => Printed::missing(error),
                None => Printed::missing(Unavailable::OptimizedOut),
            },
        };
        self.parameters.iter().map(read).collect()
    }

    /// The arguments of a call that has not come to the point.
    pub fn missing(&self) -> Vec<Local> {
        let missing = |(name, _): &(String, _)| Local {
            name: name.clone(),
            value: Printed::missing(Unavailable::OptimizedOut),
        };
        self.parameters.iter().map(missing).collect()
    }
}

impl Printed {
    /// Stands for a value of unknown type that cannot be had.
    pub fn missing(why: impl std::fmt::Display) -> Self {
        Self {
            type_name: "_".into(),
            text: format!("<{why}>"),
        }
    }
}

/// In Rust, each `let` opens a block. So a variable outside of all blocks is bound by a parameter's
/// pattern, or is a parameter of an `async fn`.
fn names(program: &Program, point: &LinePoint) -> Option<Vec<String>> {
    let image = program.image_at(point.address)?;
    let (unit, function) = (image.module.dwarf()).function_at(image.linked(point.address))?;
    let scope = &function[point.scope.index];
    let copy = unit.entry(scope.offset)?;
    let original = copy.follow(gimli::DW_AT_abstract_origin).unwrap_or(copy);
    let is_async = scope.is_coroutine(unit);
    let parameters = original.children().filter(|child| match child.tag() {
        // Those of a future's body are the future and its waker.
        gimli::DW_TAG_formal_parameter => !is_async,
        tag => tag == gimli::DW_TAG_variable && unit.is_rust(),
    });
    let mut names: Vec<_> = parameters.filter_map(|it| it.name()).collect();
    let mut seen = std::collections::BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Some(names)
}
