//! Parses text with syn, and points at what is wrong with it.

use std::sync::Arc;

use syn::Expr;
use syn::ext::IdentExt;

use super::lower::{lower, segments};
use super::{Expression, Invocation, Parsed};
use crate::{Error, Result};

pub(super) fn expression(text: &str) -> Result<Expression> {
    parse(text, |tree| expression_of(text, tree))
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
    let bad = |message: &str, column| Error::Syntax {
        message: message.to_owned(),
        text: text.to_owned(),
        column,
    };
    if let Some(column) = too_complex(text) {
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
fn too_complex(text: &str) -> Option<usize> {
    const MOST_MARKS: usize = 250;
    let marks = text
        .chars()
        .enumerate()
        .filter(|&(_, c)| !c.is_alphanumeric() && !"_)]}\"".contains(c));
    marks.map(|(column, _)| column).nth(MOST_MARKS)
}
