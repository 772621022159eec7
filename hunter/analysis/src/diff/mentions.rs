//! The variables that a line of source mentions. A line is seldom a whole statement, so this goes
//! by its words; what is no variable will fail to evaluate.

use std::ops::Range;

use reprise_debugger::Session;
use reprise_symbols::Place;
use reprise_values::Style;

use crate::Runs;

const KEYWORDS: [&str; 16] = [
    "as", "async", "await", "else", "false", "for", "if", "in", "let", "loop", "match", "move",
    "mut", "return", "true", "while",
];

/// A variable, with the fields and indexes that follow it.
#[derive(Debug, PartialEq, Eq)]
pub struct Mention {
    /// The whole of it first, and last the variable alone.
    forms: Vec<String>,
    /// Whether it is only cloned, dropped or borrowed for later.
    pub is_handed_on: bool,
    /// Whether it is only in closures or `async` blocks, which the line makes but may not run.
    pub is_captured: bool,
}

impl Mention {
    /// The longest form that has a value where a session stands, and that value.
    pub fn evaluate(&self, session: &Session) -> Option<(&str, String)> {
        (self.forms.iter())
            .find_map(|form| Some((form.as_str(), session.print(form, Style::BRIEF).ok()?.text)))
    }
}

impl Runs {
    pub(super) fn mentions(&self, place: &Place) -> Vec<Mention> {
        let binaries = self.sessions.fail.binaries();
        let source = place.file.as_ref().map(|it| binaries.source(it));
        match (source, place.line) {
            (Some(Ok(text)), Some(line)) => mentions(&statement(&text, line)),
            _ => Vec::new(),
        }
    }
}

/// A line, with those around it that it is one chain or one condition with.
fn statement(text: &str, line: u32) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let goes_on = |line: &&&str| [".", "&&", "||"].iter().any(|it| line.starts_with(it));
    let Some((before, after)) = lines.split_at_checked(line.max(1) as usize) else {
        return String::new();
    };
    let start = before.iter().rposition(|it| !goes_on(&it)).unwrap_or(0);
    let after = after.iter().take_while(goes_on);
    let code = before[start..].iter().chain(after);
    code.map(|line| match line.split_once("//") {
        Some((code, _)) if !code.contains('"') => code.trim(),
        _ => line,
    })
    .collect()
}

fn mentions(code: &str) -> Vec<Mention> {
    let mut found = Vec::<Mention>::new();
    // A signature only names the parameters. A body may follow it on the same line.
    let is_signature = (words(code).into_iter().take(4)).any(|it| &code[it] == "fn");
    let code = match is_signature {
        true => code.split_once('{').map_or("", |it| it.1),
        false => code,
    };
    // What a `let` binds has no value yet.
    let binding = code
        .find("let ")
        .map(|start| start..code[start..].find('=').map_or(code.len(), |it| start + it));
    let closures = closures(code);
    for Range { start, end } in words(code) {
        let (before, word, after) = (&code[..start], &code[start..end], &code[end..]);
        let is_variable = !word.starts_with(|c: char| c.is_ascii_digit())
            && !KEYWORDS.contains(&word)
            && !is_type_or_variant(word)
            && (!before.ends_with('.') || before.ends_with(".."))
            && !["(", "!(", "![", "::"]
                .iter()
                .any(|it| after.starts_with(it))
            && !binding.as_ref().is_some_and(|it| it.contains(&start));
        if !is_variable {
            continue;
        }
        let ends = std::iter::successors(Some(end), |&end| Some(end + suffix(&code[end..])?));
        let mut forms: Vec<_> = ends.map(|end| code[start..end].to_owned()).collect();
        forms.reverse();
        let is_borrowed = ["&", "&mut "].iter().any(|it| before.ends_with(it));
        let is_handed_on = code[start + forms[0].len()..].starts_with(".clone()")
            || ["clone(&", "drop("].iter().any(|it| before.ends_with(it))
            || is_borrowed && binding.is_some() && !is_in_call(before);
        let is_captured = closures.iter().any(|it| it.contains(&start));
        match found.iter_mut().find(|other| other.forms[0] == forms[0]) {
            Some(same) => same.is_captured &= is_captured,
            None => found.push(Mention {
                forms,
                is_handed_on,
                is_captured,
            }),
        }
    }
    found
}

/// Whether what follows `before` is in the arguments of a call or a macro.
fn is_in_call(before: &str) -> bool {
    let mut open = Vec::new();
    for (at, bracket) in before.match_indices(['(', ')']) {
        match bracket {
            "(" => open.push(before[..at].ends_with(|c| is_wordy(c) || "!>".contains(c))),
            _ => drop(open.pop()),
        }
    }
    open.contains(&true)
}

/// The closures and `async` blocks, each to the end of the brackets that it is in.
fn closures(code: &str) -> Vec<Range<usize>> {
    let starts_operand = |&at: &usize| {
        let before = code[..at].trim_end();
        before.ends_with(['(', ',', '=']) || before.ends_with("move")
    };
    let bars = code
        .match_indices('|')
        .map(|it| it.0)
        .filter(starts_operand);
    let blocks = words(code)
        .into_iter()
        .filter(|it| &code[it.clone()] == "async");
    let extent = |start: usize| {
        let mut depth = 0;
        let length = code[start..].find(|c| {
            depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            depth < 0
        });
        start..length.map_or(code.len(), |it| start + it)
    };
    bars.chain(blocks.map(|it| it.start)).map(extent).collect()
}

/// Such a name would evaluate to itself. A static has no lower case.
fn is_type_or_variant(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase)
}

fn is_wordy(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The words that are outside of string and character literals.
fn words(code: &str) -> Vec<Range<usize>> {
    let (mut words, mut chars) = (Vec::new(), code.char_indices().peekable());
    while let Some((start, first)) = chars.next() {
        let is_char = first == '\'' && code[start + 1..].chars().take(3).any(|c| c == '\'');
        if first == '"' || is_char {
            while let Some((_, c)) = chars.next().filter(|&(_, c)| c != first) {
                chars.next_if(|_| c == '\\');
            }
        } else if is_wordy(first) {
            while chars.next_if(|&(_, c)| is_wordy(c)).is_some() {}
            words.push(start..chars.peek().map_or(code.len(), |&(end, _)| end));
        }
    }
    words
}

/// The length of the field, index or `.len()` that `text` starts with.
fn suffix(text: &str) -> Option<usize> {
    if text.starts_with('[') {
        let mut depth = 0;
        let end = text.find(|c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            depth == 0
        });
        return Some(end? + 1);
    }
    let rest = text.strip_prefix('.')?;
    let (name, after) = rest.split_at(rest.find(|c| !is_wordy(c)).unwrap_or(rest.len()));
    match name {
        "len" if after.starts_with("()") => Some(".len()".len()),
        "" | "await" => None,
        _ => (!after.starts_with(['(', ':'])).then_some(1 + name.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_places_in_a_line() {
        for (code, expected) in [
            (
                "while j >= h && a[j - h] > v {",
                &["j", "h", "a[j - h]", "v"][..],
            ),
            ("for i in 0..self.items.len() {", &["i", "self.items.len()"]),
            (r#"let n = cache.lock().get("key \" x", 'c');"#, &["cache"]),
            (
                "if let Some(x) = f(order.id, Kind::LIMIT).await {",
                &["order.id", "LIMIT"],
            ),
            ("words.collect::<String>() != None", &["words"]),
            ("pub async fn get(&self, key: u8) -> u8 { key }", &["key"]),
            ("assert!(é.0 != b)", &["é.0", "b"]),
        ] {
            let found = mentions(code);
            assert!(
                found.iter().map(|it| &it.forms[0]).eq(expected),
                "{found:?}"
            );
        }
    }

    #[test]
    fn what_is_borrowed_or_captured_is_not_used_yet() {
        for (code, used) in [
            ("let (a, b) = (&hall, name(&buyer));", &["buyer"][..]),
            ("for seat in &seats {", &["seat", "seats"]),
            (
                "pool.spawn(move || book(hall)).is_ok() || late",
                &["pool", "late"],
            ),
            ("spawn(async { hall.book().await });", &[]),
            (
                "seats.iter().map(|it| seats.len() + it) + seats.len()",
                &["seats", "seats.len()"],
            ),
        ] {
            let mut found = mentions(code);
            found.retain(|it| !it.is_handed_on && !it.is_captured);
            assert!(found.iter().map(|it| &it.forms[0]).eq(used), "{found:?}");
        }
    }

    #[test]
    fn a_chain_of_calls_is_one_statement() {
        assert_eq!(
            statement("a;\nlet x = b // why\n    .c()\n    .d;\ne;", 3),
            "let x = b.c().d;"
        );
        assert_eq!(statement("a;", 7), "");
    }
}
