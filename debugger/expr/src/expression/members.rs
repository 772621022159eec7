//! What may follow an expression and a dot: its fields, and its methods with their `(`.

use std::cell::RefCell;

use reprise_runtimes::stdlib;
use reprise_symbols::{Location, Program, Result};
use reprise_values::layout::{Guarded, Kind, Shape};
use reprise_values::value::{Context, LONGEST_CHAIN, Object, Value};
use reprise_values::variables::Scope;

use super::evaluate::Evaluator;
use super::{Bound, Expression, methods, sequences};
use crate::Inspector;
use crate::prepared::dry_run;

impl Inspector<'_> {
    /// The fields and the methods of the value of `expression`.
    pub fn members(&self, expression: &Expression) -> Result<Vec<String>> {
        Bound::new(expression, &self.scope)?.members(&self.cx)
    }
}

/// Those that it has at `location`, as far as its type tells.
pub fn members_at(
    program: &Program,
    location: &Location,
    expression: &Expression,
) -> Result<Vec<String>> {
    let points = program.resolve(location)?.points;
    let bind = |point| Bound::new(expression, &Scope::at_point(program, point)).ok();
    let members = RefCell::new(Vec::new());
    if let Some(bound) = points.iter().find_map(bind) {
        dry_run(program, |cx| {
            bound.members(cx).map(|it| members.borrow_mut().extend(it))
        })?;
    }
    Ok(members.into_inner())
}

impl Bound {
    /// Its value, and then what that leads to through each pointer, cell and lock.
    pub fn layers<'a>(&'a self, cx: &Context<'a>) -> Result<Vec<Value<'a>>> {
        let evaluator = Evaluator::new(self, cx);
        let inside = |value: &Value<'a>| match *value {
            Value::Object(object) => evaluator.inside(object).ok().flatten(),
            _ => None,
        };
        let layers = std::iter::successors(Some(self.evaluate(cx)?), inside);
        Ok(layers.take(LONGEST_CHAIN).collect())
    }

    fn members(&self, cx: &Context<'_>) -> Result<Vec<String>> {
        let (mut fields, mut methods) = (Vec::new(), Vec::new());
        let mut layers = self.layers(cx)?;
        for layer in &layers {
            if let Value::Object(object) | Value::Record(object, _) = *layer {
                fields.extend(fields_of(cx, object));
                methods.extend(methods_of(object));
            }
        }
        if let Some(innermost) = layers.pop().and_then(|it| it.resolve(cx).ok()) {
            methods.extend(built_in(cx, &innermost).iter().map(|&it| it.into()));
        }
        let calls = methods.into_iter().map(|name| name + "(");
        Ok(fields.into_iter().chain(calls).collect())
    }
}

/// Those of std's types, and of the types that have a rule, are private.
fn fields_of(cx: &Context<'_>, object: Object<'_>) -> Vec<String> {
    let ty = object.ty;
    let is_private = ty.view().is_some() || stdlib::is_item(&ty.name);
    let fields = match ty.kind() {
        _ if is_private => &[][..],
        Kind::Enum(choice) => object.variant(cx, choice).map_or(&[][..], |it| &it.fields),
        _ => ty.fields(),
    };
    fields.iter().map(|it| it.name.clone()).collect()
}

fn methods_of(object: Object<'_>) -> Vec<String> {
    let ty = object.ty;
    let known = match (ty.view(), ty.shape()) {
        (Some(view), _) => view.methods(),
        (_, Shape::Vec(_) | Shape::VecDeque { .. } | Shape::Text(..)) => vec!["capacity"],
        (_, Shape::Weak(_)) => vec!["upgrade"],
        (_, Shape::Guarded { guard, .. }) => match guard {
            Guarded::Cell | Guarded::Once { .. } => vec!["get"],
            Guarded::RefCell { .. } => vec!["borrow"],
            Guarded::Mutex { .. } => vec!["lock"],
            Guarded::RwLock { .. } => vec!["read", "write"],
            _ => Vec::new(),
        },
        _ if ty.library() != stdlib::NAME => {
            let mut own = ty.method_names();
            own.retain(|it| !matches!(&**it, "fmt" | "drop") && !it.starts_with('{'));
            return own;
        }
        _ => Vec::new(),
    };
    known.into_iter().map(Into::into).collect()
}

fn built_in(cx: &Context<'_>, resolved: &Value<'_>) -> &'static [&'static str] {
    match resolved {
        Value::Text(_) => methods::OF_TEXT,
        Value::List(_) | Value::Array(_) | Value::Collection(_) => sequences::METHODS,
        Value::Scalar(_) => methods::OF_NUMBERS,
        Value::Duration(_) => methods::OF_DURATIONS,
        _ => match resolved.parts(cx) {
            Some(("Some" | "None" | "Ok" | "Err", _)) => methods::OF_OPTIONS,
            _ => &[],
        },
    }
}
