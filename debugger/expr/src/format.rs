//! Formats: text with expressions in braces.

use std::fmt;
use std::str::FromStr;

use crate::Expression;
use reprise_symbols::{Error, Result};
use reprise_values::print::Spec;

/// As in `format!`, but any expression may stand in the braces: `{order.id} {lines[0]:?} {n:#x}`.
#[derive(Clone, Debug)]
pub struct Format {
    text: String,
    pub(crate) parts: Vec<Part<Expression>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part<E> {
    Text(String),
    Value {
        value: E,
        spec: Spec,
        width: Option<Box<E>>,
        precision: Option<Box<E>>,
    },
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self {
            text: text.to_owned(),
            parts: Part::parse_all(text, str::parse)?,
        })
    }
}

impl<E> Part<E> {
    /// The parts of a format. `parse` takes the text of each expression.
    pub fn parse_all(text: &str, mut parse: impl FnMut(&str) -> Result<E>) -> Result<Vec<Self>> {
        // `rest` is always a tail of `text`.
        let bad = |message: &str, rest: &str| Error::Syntax {
            message: message.to_owned(),
            text: text.to_owned(),
            column: text[..text.len() - rest.len()].chars().count(),
        };
        let (mut parts, mut literal, mut rest) = (Vec::new(), String::new(), text);
        while let Some(brace) = rest.find(['{', '}']) {
            literal += &rest[..brace];
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                literal += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let inside = rest.strip_prefix('{').ok_or_else(|| {
                bad(
                    "this `}` closes nothing; for the character, write `}}`",
                    rest,
                )
            })?;
            let unclosed = || {
                bad(
                    "this `{` is not closed; for the character, write `{{`",
                    rest,
                )
            };
            let (source, after) = inside.split_at(expression_end(inside).ok_or_else(unclosed)?);
            if source.trim().is_empty() {
                return Err(bad(
                    "write the expression in the braces, as in `{count}` or `{items:?}`",
                    inside,
                ));
            }
            let value = parse(source).map_err(|error| match error {
                Error::Syntax {
                    message, column, ..
                } => {
                    let offset = source
                        .char_indices()
                        .nth(column)
                        .map_or(source.len(), |(offset, _)| offset);
                    bad(&message, &inside[offset..])
                }
                other => other,
            })?;
            let mut after = after.strip_prefix(':').unwrap_or(after);
            let (spec, width, precision) =
                Spec::parse(&mut after).map_err(|message| bad(message, after))?;
            let mut variable = |name: Option<&str>| {
                let parsed = name.map(|name| parse(name).map(Box::new)).transpose();
                parsed.map_err(|_| bad("expected a variable before the `$`", after))
            };
            let (width, precision) = (variable(width)?, variable(precision)?);
            rest = match after.trim_start().strip_prefix('}') {
                Some(rest) => rest,
                None if after.is_empty() => return Err(unclosed()),
                None => {
                    return Err(bad(
                        "expected `}`; a spec is like `?`, `#?`, `>8`, `.2` or `#06x`",
                        after,
                    ));
                }
            };
            if !literal.is_empty() {
                parts.push(Part::Text(std::mem::take(&mut literal)));
            }
            parts.push(Part::Value {
                value,
                spec,
                width,
                precision,
            });
        }
        literal += rest;
        parts.extend((!literal.is_empty()).then_some(Part::Text(literal)));
        Ok(parts)
    }
}

/// The offset of the first `:` or `}` that is outside of literals, brackets and `::`.
fn expression_end(text: &str) -> Option<usize> {
    let (mut depth, mut rest) = (0_usize, text);
    loop {
        let next = rest.chars().next()?;
        let len = match next {
            ':' if rest.starts_with("::") && !rest[2..].starts_with(['<', '^', '>']) => 2,
            // `sum::<u32>()` has a turbofish, and `{n::<5}` is padded with colons.
            ':' if rest.strip_prefix("::<").is_some_and(|after| {
                after
                    .split('}')
                    .next()
                    .is_some_and(|after| after.contains('>'))
            }) =>
            {
                2
            }
            ':' | '}' if depth == 0 => return Some(text.len() - rest.len()),
            '(' | '[' | '{' => {
                depth += 1;
                1
            }
            ')' | ']' | '}' => {
                depth = depth.saturating_sub(1);
                1
            }
            _ => literal_len(rest).unwrap_or(next.len_utf8()),
        };
        rest = &rest[len..];
    }
}

/// The length of the string or character literal that `text` starts with.
fn literal_len(text: &str) -> Option<usize> {
    if let Some(raw) = text.strip_prefix('r') {
        let hashes = &raw[..raw.len() - raw.trim_start_matches('#').len()];
        let body = raw[hashes.len()..].strip_prefix('"')?;
        let close = format!("\"{hashes}");
        return Some(text.len() - body.len() + body.find(&close)? + close.len());
    }
    let mut chars = text.char_indices();
    let (_, quote) = chars
        .next()
        .filter(|(_, quote)| ['"', '\''].contains(quote))?;
    loop {
        match chars.next()? {
            (_, '\\') => drop(chars.next()),
            (offset, next) if next == quote => return Some(offset + 1),
            _ => {}
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
