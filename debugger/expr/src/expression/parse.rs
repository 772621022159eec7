//! Parses text with syn, and points at what is wrong with it.

use std::sync::Arc;

use reprise_symbols::{Error, Result};
use syn::Expr;
use syn::ext::IdentExt;

use super::lower::{lower, lower_rule, segments};
use super::{Expression, Invocation, Parsed};

pub(super) fn expression(text: &str) -> Result<Expression> {
    parse(text, |tree| expression_of(text, tree))
}

/// An expression of a rule, which may be longer and has more to it.
pub(super) fn rule(text: &str) -> Result<Expression> {
    const MOST_MARKS: usize = 1000;
    // Its statements need no braces around them.
    let block = format!("{{{text}\n}}");
    parse_within(&block, MOST_MARKS, |tree| {
        Ok(Expression(Arc::new(Parsed {
            text: text.to_owned(),
            root: lower_rule(tree)?,
            names: Vec::new(),
        })))
    })
}

pub(super) fn invocation(text: &str) -> Result<Invocation> {
    parse(text, |tree| {
        let (callee, arguments): (_, Vec<_>) = match tree {
            Expr::MethodCall(call) => (
                Some(call.method.unraw().to_string()),
                [&*call.receiver].into_iter().chain(&call.args).collect(),
            ),
            Expr::Call(call) => match &*call.func {
                Expr::Path(path) => (
                    Some(segments(&path.path).join("::")),
                    call.args.iter().collect(),
                ),
                _ => (None, vec![tree]),
            },
            _ => (None, vec![tree]),
        };
        let arguments = arguments
            .into_iter()
            .map(|argument| expression_of(text, argument))
            .collect::<syn::Result<_>>()?;
        Ok(Invocation {
            callee,
            is_method: matches!(tree, Expr::MethodCall(_)),
            arguments,
        })
    })
}

fn expression_of(text: &str, tree: &Expr) -> syn::Result<Expression> {
    let (root, names) = lower(tree)?;
    Ok(Expression(Arc::new(Parsed {
        text: text.to_owned(),
        root,
        names,
    })))
}

fn parse<T>(text: &str, convert: impl FnOnce(&Expr) -> syn::Result<T>) -> Result<T> {
    const MOST_MARKS: usize = 250;
    parse_within(text, MOST_MARKS, convert)
}

pub(super) fn parse_within<T>(
    text: &str,
    most_marks: usize,
    convert: impl FnOnce(&Expr) -> syn::Result<T>,
) -> Result<T> {
    let bad = |message: &str, column| Error::Syntax {
        message: message.to_owned(),
        text: text.to_owned(),
        column,
    };
    if let Some(column) = too_complex(text, most_marks) {
        return Err(bad("the expression is too complex", column));
    }
    syn::parse_str(text)
        .and_then(|tree| convert(&tree))
        .map_err(|error| {
            let column = error.span().start().column;
            match error.to_string().as_str() {
                "cannot parse string into token stream" => {
                    bad("a bracket or a quote is not closed", column)
                }
                message if message.starts_with("unexpected end of input") => {
                    bad(message, text.chars().count())
                }
                message => bad(message, column),
            }
        })
}

/// Parsing and evaluating recurse, at worst once for each punctuation mark or keyword.
fn too_complex(text: &str, most_marks: usize) -> Option<usize> {
    let marks = text
        .chars()
        .enumerate()
        .filter(|&(_, c)| !c.is_alphanumeric() && !"_)]}\"".contains(c));
    marks.map(|(column, _)| column).nth(most_marks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expression::Node;
    use reprise_values::scalar::Scalar;

    #[test]
    fn literals_mean_what_they_do_in_rust() {
        macro_rules! check {
            ($($literal:expr),+) => {$(
                let text = match &expression(stringify!($literal)).unwrap().0.root {
                    Node::Scalar(Scalar::Int(int)) => format!("{}", int.magnitude()),
                    Node::Scalar(Scalar::Float(value, _)) => format!("{value:?}"),
                    Node::Scalar(Scalar::Char(value)) => format!("{value:?}"),
                    Node::Text(value) => format!("{value:?}"),
                    _ => panic!("{} is no literal", stringify!($literal)),
                };
                assert_eq!(text, format!("{:?}", $literal));
            )+};
        }
        check!(
            1_000, 0xff_u8, 0o17, 0b101, b'a', 2.5e3, 1f64, '\n', "a\tb", r"a\b"
        );
    }

    #[test]
    fn the_outermost_call_is_taken_apart() {
        for (text, callee, is_method, count) in [
            ("bank.total(1, 2)", Some("total"), true, 3),
            ("bank::fee(1)", Some("bank::fee"), false, 1),
            ("1 + 2", None, false, 1),
        ] {
            let call = invocation(text).unwrap();
            let found = (call.callee.as_deref(), call.is_method, call.arguments.len());
            assert_eq!(found, (callee, is_method, count), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_pointed_at() {
        for (text, expected) in [("1 +", 3), ("1 + 256u8", 4)] {
            let Err(Error::Syntax { column, .. }) = expression(text) else {
                panic!("{text} has no syntax error");
            };
            assert_eq!(column, expected, "{text}");
        }
    }
}
