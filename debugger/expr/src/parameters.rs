//! The arguments of a call, read at the function's first line.

use reprise_symbols::{LinePoint, Program, Unavailable};
use reprise_values::Style;
use reprise_values::value::{Context, Value};
use reprise_values::variables::{Scope, Variable};

use crate::{Local, Printed};

/// A function's parameters at one point. Reading them costs only reads of memory.
pub struct PreparedArguments(Vec<(String, Option<Variable>)>);

impl PreparedArguments {
    /// Looks up the parameters of the function or the inlined call that `point` is in.
    pub fn at(program: &Program, point: &LinePoint) -> Self {
        Self(Scope::at_point(program, point).parameters())
    }

    /// Whether it needs more than the general-purpose registers.
    pub fn needs_all_registers(&self) -> bool {
        let mut variables = self.0.iter().filter_map(|it| it.1.as_ref());
        variables.any(|it| it.storage.needs_all_registers())
    }

    /// The arguments of one call. Without a state at the point, they have no values.
    pub fn read(&self, cx: Option<&Context<'_>>, style: Style) -> Vec<Local> {
        let read = |(name, variable): &(String, Option<Variable>)| Local {
            name: name.clone(),
            value: match cx.zip(variable.as_ref()) {
                Some((cx, it)) => {
                    Printed::new(cx, Value::Object(it.object(cx)), style, it.needs_mark())
                }
                None => Printed::missing(Unavailable::OptimizedOut),
            },
        };
        self.0.iter().map(read).collect()
    }
}

impl Printed {
    /// Stands for a value of unknown type that cannot be had.
    pub fn missing(why: Unavailable) -> Self {
        Self {
            type_name: "_".into(),
            text: format!("<{why}>"),
        }
    }
}
