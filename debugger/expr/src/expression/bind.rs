//! Decides what each name in an expression stands for, at one place in the code.

use std::ops::ControlFlow;

use reprise_symbols::points::Lines;
use reprise_symbols::{Error, Result, Suggestions};
use reprise_values::value::{Context, Object, Value, Visit};
use reprise_values::variables::{Scope, Variable};
use reprise_values::view::Aspect;

use super::evaluate::Evaluator;
use super::{Expression, Name, Node, parse};
use crate::constants::{self, Reach};

/// An expression whose names have been looked up.
pub(crate) struct Bound {
    pub(super) expression: Expression,
    pub(super) meanings: Vec<Meaning>,
}

pub(super) enum Meaning {
    /// A variable, and how many of the name's fields are part of it.
    Variable(Variable, usize),
    /// A variant without fields. Its enum is that of whatever it is compared with.
    Variant,
    /// The value of a `const`.
    Constant(Node),
}

impl Bound {
    pub fn new(expression: &Expression, scope: &Scope<'_>) -> Result<Self> {
        let meanings = expression.0.names.iter().map(|name| meaning(name, scope));
        Ok(Self {
            meanings: meanings.collect::<Result<_>>()?,
            expression: expression.clone(),
        })
    }

    /// For an expression that names memory, which is there even if its value has been moved out.
    pub fn into_place(mut self) -> Self {
        for meaning in &mut self.meanings {
            if let Meaning::Variable(variable, _) = meaning {
                variable.ownership = None;
            }
        }
        self
    }

    /// Whether its value rests on a variable that could not be confirmed.
    pub fn is_unverified(&self) -> bool {
        (self.meanings.iter())
            .any(|it| matches!(it, Meaning::Variable(variable, _) if variable.needs_mark()))
    }

    /// An expression of a rule. It has no names, only the fields of its value.
    pub fn of_rule(text: &str) -> Result<Self> {
        Ok(Self {
            expression: parse::rule(text)?,
            meanings: Vec::new(),
        })
    }

    /// Evaluates an expression of a rule.
    #[inline]
    pub fn apply<'a>(
        &'a self,
        cx: &Context<'a>,
        this: Object<'a>,
        alternate: bool,
    ) -> Result<Value<'a>> {
        (Evaluator::new(self, cx).apply_to(this, alternate)).evaluate(&self.expression.0.root)
    }

    /// Runs the loops of a rule. A map's items are pairs.
    pub fn generate<'a>(
        &'a self,
        cx: &Context<'a>,
        this: Object<'a>,
        is_map: bool,
        visit: &mut Visit<'_, Value<'a>>,
    ) -> Result<ControlFlow<()>> {
        (Evaluator::new(self, cx).apply_to(this, false)).generate(
            &self.expression.0.root,
            is_map,
            visit,
        )
    }

    pub fn needs_all_registers(&self) -> bool {
        self.meanings.iter().any(|meaning| match meaning {
            Meaning::Variable(variable, _) => variable.storage.needs_all_registers(),
            Meaning::Variant | Meaning::Constant(_) => false,
        })
    }

    #[inline]
    pub fn evaluate<'a>(&'a self, cx: &Context<'a>) -> Result<Value<'a>> {
        Evaluator::new(self, cx).evaluate(&self.expression.0.root)
    }

    /// Likewise, of a value that is only to be printed.
    #[inline]
    pub fn shown<'a>(&'a self, cx: &Context<'a>) -> Result<Value<'a>> {
        let Node::Dereference(holder) = &self.expression.0.root else {
            return self.evaluate(cx);
        };
        let mut evaluator = Evaluator::new(self, cx);
        let holder = evaluator.evaluate(holder)?;
        if let Value::Object(object) = holder
            && let Some(content) = object.viewed(cx, Aspect::ShownContent)?
        {
            return Ok(content);
        }
        evaluator.dereference(holder)
    }

    #[inline]
    pub fn holds(&self, cx: &Context<'_>) -> Result<bool> {
        Evaluator::new(self, cx).truth(&self.expression.0.root)
    }
}

fn meaning(name: &Name, scope: &Scope<'_>) -> Result<Meaning> {
    if let [variable] = &name.path[..] {
        let captured = (0..=name.fields.len()).find_map(|count| {
            let place = name.fields[..count]
                .iter()
                .fold(variable.clone(), |place, field| place + "." + field);
            Some(Meaning::Variable(scope.find(&place)?, count))
        });
        if let Some(meaning) = captured {
            return Ok(meaning);
        }
    }
    let is_capital = |segment: &String| segment.starts_with(char::is_uppercase);
    let last = name.path.last().cloned().unwrap_or_default();
    let is_shouted = !last.contains(char::is_lowercase);
    if is_capital(&last) && !is_shouted {
        return Ok(Meaning::Variant);
    }
    let constant = |reach| match is_shouted {
        true => constants::find(scope, &name.path, reach),
        false => Ok(None),
    };
    if let Some(constant) = constant(Reach::InScope)? {
        return Ok(Meaning::Constant(constant));
    }
    if name.is_pattern && name.path.len() == 1 {
        return Ok(Meaning::Variant);
    }
    if let Some(variable) = scope.find_static(&name.path, Lines::User)? {
        return Ok(Meaning::Variable(variable, 0));
    }
    if let Some(constant) = constant(Reach::Anywhere)? {
        return Ok(Meaning::Constant(constant));
    }
    if is_capital(&last) && name.path.iter().nth_back(1).is_some_and(is_capital) {
        return Ok(Meaning::Variant);
    }
    // Searching the libraries reads all their debug info, which a mistyped local should not cost.
    if (is_shouted || name.path.len() > 1)
        && let Some(variable) = scope.find_static(&name.path, Lines::All)?
    {
        return Ok(Meaning::Variable(variable, 0));
    }
    scope.check()?;
    let locals = scope.visible().into_iter().map(|local| local.name.clone());
    let (kind, context, nearest) = match is_shouted {
        true => (
            "static",
            "in the program, and no such `const` in your sources",
            Suggestions::new(&last, scope.static_names()),
        ),
        false => ("variable", "in scope here", Suggestions::new(&last, locals)),
    };
    Err(Error::Unknown {
        kind,
        name: name.path.join("::"),
        context: context.to_owned(),
        nearest,
    })
}
