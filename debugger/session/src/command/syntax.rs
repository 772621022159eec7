//! Taking a command's line apart.

use std::str::FromStr;

use crate::Result;
use crate::error::refuse;

/// The command's name and the rest. A `/` ends the name too, as in `x/4g`.
pub fn split_command(line: &str) -> (&str, &str) {
    let line = line.trim();
    let end = line.find(|c: char| c.is_whitespace() || c == '/');
    let (word, rest) = line.split_at(end.filter(|&end| end > 0).unwrap_or(line.len()));
    (word, rest.trim_start())
}

/// The letters after a `/`, and the rest.
pub fn split_modifier(text: &str) -> (&str, &str) {
    match text.strip_prefix('/') {
        Some(text) => (text.split_once(char::is_whitespace))
            .map_or((text, ""), |(letters, rest)| (letters, rest.trim_start())),
        None => ("", text),
    }
}

/// Takes `--NAME VALUE` or `--NAME=VALUE` out of `text`, wherever it stands outside of quotes.
/// Returns the value, which may be quoted itself.
pub fn take_option(text: &mut String, option: &str) -> Result<Option<String>> {
    let is_option = |&(at, _): &(usize, &str)| {
        let (before, after) = (&text[..at], &text[at + option.len()..]);
        let quotes = before
            .replace("\\\\", "")
            .replace("\\\"", "")
            .replace("'\"'", "");
        before.chars().next_back().is_none_or(char::is_whitespace)
            && after
                .chars()
                .next()
                .is_none_or(|c| c.is_whitespace() || c == '=')
            && quotes.matches('"').count().is_multiple_of(2)
    };
    let Some((at, _)) = text.match_indices(option).find(is_option) else {
        return Ok(None);
    };
    let rest = text[at + option.len()..]
        .trim_start_matches('=')
        .trim_start();
    let (value, rest) = (rest.strip_prefix('"').and_then(|it| it.split_once('"')))
        .or_else(|| rest.split_once(char::is_whitespace))
        .unwrap_or((rest, ""));
    if value.is_empty() || value.starts_with("--") {
        refuse!("`{option}` needs a value\nhelp: as in `{option} 3`");
    }
    let value = value.to_owned();
    *text = format!("{}{}", &text[..at], rest.trim_start())
        .trim()
        .into();
    Ok(Some(value))
}

/// What stands before an `if`, and the condition after it.
pub fn split_condition(text: &str) -> Result<(&str, Option<&str>)> {
    let is_word = |&(at, _): &(usize, &str)| {
        let (before, after) = (
            text[..at].chars().next_back(),
            text[at + 2..].chars().next(),
        );
        before.is_none_or(char::is_whitespace)
            && after.is_none_or(|c| c.is_whitespace() || "(!*".contains(c))
    };
    let Some((at, _)) = text.match_indices("if").find(is_word) else {
        return Ok((text.trim(), None));
    };
    let condition = text[at + 2..].trim();
    if condition.is_empty() {
        refuse!("a condition must follow `if`, as in `if amount > 100`");
    }
    Ok((text[..at].trim(), Some(condition)))
}

/// The two sides of the first `=` that is no part of a comparison.
pub fn split_assignment(text: &str) -> Option<(&str, &str)> {
    let is_alone = |&(at, _): &(usize, &str)| {
        !text[..at].ends_with(['=', '!', '<', '>', '.']) && !text[at + 1..].starts_with('=')
    };
    let (at, _) = text.match_indices('=').find(is_alone)?;
    Some((text[..at].trim(), text[at + 1..].trim()))
}

/// The parts of `LOCATION FORMAT [if CONDITION]`. A format without spaces needs no quotes.
pub fn print_point(text: &str) -> Result<(&str, String, Option<&str>)> {
    // A location may hold spaces, but only as in `<Bank as Debug>::fmt`.
    let from = text
        .find('>')
        .filter(|_| text.starts_with('<'))
        .unwrap_or(0);
    let Some(end) = text[from..].find(char::is_whitespace) else {
        refuse!(
            "expected a location and a format\nhelp: as in `log src/bank.rs:17 \"{{amount}}\"`"
        );
    };
    let (location, rest) = text.split_at(from + end);
    let Some(quoted) = rest.trim_start().strip_prefix('"') else {
        let (format, condition) = split_condition(rest)?;
        return Ok((location, format.to_owned(), condition));
    };
    let (format, rest) = unquote(quoted)?;
    match split_condition(rest)? {
        ("", condition) => Ok((location, format, condition)),
        (extra, _) => refuse!(
            "unexpected `{extra}` after the format\n\
             help: expressions go inside the braces, as in \"{{order.id}}\""
        ),
    }
}

/// Reads up to the closing quote. Quotes inside braces belong to the expression there.
fn unquote(text: &str) -> Result<(String, &str)> {
    let mut format = String::new();
    let mut depth = 0_usize;
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '"' if depth == 0 => return Ok((format, &text[at + 1..])),
            '\\' => match (chars.next().map(|(_, c)| c), depth) {
                (Some('"'), _) => format.push('"'),
                (Some('\\'), 0) => format.push('\\'),
                (Some('n'), 0) => format.push('\n'),
                (Some('t'), 0) => format.push('\t'),
                (other, _) => format.extend(['\\'].into_iter().chain(other)),
            },
            '{' if depth == 0 && chars.next_if(|&(_, c)| c == '{').is_some() => format += "{{",
            _ => {
                depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
                format.push(c);
            }
        }
    }
    let missing = if depth > 0 { '}' } else { '"' };
    refuse!("the format lacks a closing `{missing}`")
}

/// A number. `what` says what was expected, as in "a count".
pub fn number<T: FromStr>(text: &str, what: &str) -> Result<T> {
    match text.parse() {
        Ok(number) => Ok(number),
        Err(_) if text.is_empty() => refuse!("expected {what}"),
        Err(_) => refuse!("expected {what}, not `{text}`"),
    }
}

/// How many times to do something: once, unless it says otherwise.
pub fn count(text: &str) -> Result<u64> {
    match text {
        "" => Ok(1),
        _ => number(text, "a count"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_print_point_comes_apart() {
        for (text, location, format, condition) in [
            (r#"a.rs:1 "x if {y}""#, "a.rs:1", "x if {y}", None),
            (
                r#"f "{m["a"]} {{\"\n" if s == "if""#,
                "f",
                "{m[\"a\"]} {{\"\n",
                Some(r#"s == "if""#),
            ),
            (r#"f "{m[\"a\"]}"if(a)"#, "f", r#"{m["a"]}"#, Some("(a)")),
            (
                "<A as B>::f {diff} if !done",
                "<A as B>::f",
                "{diff}",
                Some("!done"),
            ),
        ] {
            assert_eq!(
                print_point(text).unwrap(),
                (location, format.into(), condition)
            );
        }
        for text in ["", "f", r#"f "{x"#, r#"f "x"#, r#"f "{}", x"#, "f {x} if"] {
            assert!(print_point(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_option_may_stand_anywhere_outside_of_quotes() {
        for (text, value, rest) in [
            ("--limit 3 f {x}", Some("3"), "f {x}"),
            ("f {x} --limit=3 if a", Some("3"), "f {x} if a"),
            (r#"f "\"" --limit "a b""#, Some("a b"), r#"f "\"""#),
            (r#"f "a --limit 3""#, None, r#"f "a --limit 3""#),
            ("a--limit --limits", None, "a--limit --limits"),
        ] {
            let mut text = text.to_owned();
            let found = take_option(&mut text, "--limit").unwrap();
            assert_eq!((found.as_deref(), &*text), (value, rest));
        }
        assert!(take_option(&mut "f --limit".into(), "--limit").is_err());
    }

    #[test]
    fn a_slash_ends_a_command() {
        assert_eq!(split_command(" x/4g $rsp "), ("x", "/4g $rsp"));
        assert_eq!(split_command("b src/a.rs:1"), ("b", "src/a.rs:1"));
        assert_eq!(split_modifier("/4g $rsp"), ("4g", "$rsp"));
    }
}
