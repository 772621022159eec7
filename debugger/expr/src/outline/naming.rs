//! Writes the expression that names a part of a value.

use reprise_values::Style;
use reprise_values::layout::Encoding;
use reprise_values::scalar::Scalar;
use reprise_values::value::{Context, Form, Value};

use crate::Expression;

/// The expression for a part of a value, built up step by step. Some parts have none.
#[derive(Clone, Default)]
pub(super) struct Spelling {
    base: Option<String>,
    /// How many `*` go before it. Fields and indices reach through pointers, and so drop them.
    stars: usize,
    /// Whether the base is known to end in a suffix. That saves parsing it at each level of a tree.
    has_suffix: bool,
}

impl Spelling {
    pub fn new(expression: &str) -> Self {
        Self {
            base: Some(expression.to_owned()),
            ..Self::default()
        }
    }

    /// The expression, unless it has grown past what can be parsed.
    pub fn text(&self) -> Option<String> {
        let text = match self.stars {
            0 => self.base.clone()?,
            stars => "*".repeat(stars) + &self.operand()?,
        };
        text.parse::<Expression>().is_ok().then_some(text)
    }

    pub fn dereferenced(&self, times: usize) -> Self {
        Self {
            stars: self.stars + times,
            ..self.clone()
        }
    }

    /// With an index or a call after it.
    pub fn then(&self, suffix: &str) -> Self {
        Self {
            base: self.operand().map(|operand| operand + suffix),
            stars: 0,
            has_suffix: true,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        let is_member = |name: &String| syn::parse_str::<syn::Member>(name).is_ok();
        let written = [name.to_owned(), format!("r#{name}")];
        (written.into_iter().find(is_member))
            .map_or_else(Self::default, |name| self.then(&format!(".{name}")))
    }

    /// The base, in parentheses if it needs them.
    fn operand(&self) -> Option<String> {
        use syn::Expr::{Field, Index, MethodCall, Paren, Path};
        let base = self.base.as_ref()?;
        if self.has_suffix {
            return Some(base.clone());
        }
        // Only what the evaluator accepts is safe to hand to a parser that recurses.
        base.parse::<Expression>().ok()?;
        Some(match syn::parse_str(base).ok()? {
            Field(_) | Index(_) | MethodCall(_) | Paren(_) | Path(_) => base.clone(),
            _ => format!("({base})"),
        })
    }
}

/// The source of an expression that equals `key`, if there is a short one.
pub(super) fn literal<'a>(cx: &Context<'a>, key: Value<'a>) -> Option<String> {
    let key = key.contents(cx).ok()?;
    let text = || Style::FULL.text(cx, Value::built("", Form::Raw, vec![("", key.clone())]));
    is_literal(cx, key.clone(), 0).then(text)
}

fn is_literal<'a>(cx: &Context<'a>, value: Value<'a>, depth: usize) -> bool {
    const LONGEST_TEXT: u64 = 80;
    const DEEPEST: usize = 3;
    let Ok(value) = value.resolve(cx) else {
        return false;
    };
    let is_tuple = match &value {
        Value::Scalar(scalar) => return !matches!(scalar, Scalar::Float(..)),
        Value::Text(text) => {
            return text.encoding != Encoding::C
                && text.len <= LONGEST_TEXT
                && (text.bytes(cx)).is_ok_and(|bytes| str::from_utf8(&bytes).is_ok());
        }
        Value::Record(object, _) if object.ty.view().is_some() => false,
        Value::Record(_, variant) => variant.is_tuple || variant.fields.is_empty(),
        Value::Built(built) => built.name.is_empty() && built.form == Form::Tuple,
        _ => false,
    };
    let Some((name, fields)) = value.parts(cx).filter(|_| is_tuple && depth < DEEPEST) else {
        return false;
    };
    // A name in capitals alone would be taken for a static's.
    let is_variant = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    (name.is_empty() || is_variant)
        && (fields.into_iter()).all(|(_, field)| is_literal(cx, field, depth + 1))
}
