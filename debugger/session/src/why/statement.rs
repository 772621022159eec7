//! What the text of one line says: which variables it names, which it changes, and what it tests.
//!
//! A line is seldom a whole statement, so no parser takes it. All that is found here is only a list of
//! expressions to try.

/// A variable or a field that a line names.
#[derive(Debug, PartialEq, Eq)]
pub struct Mention<'a> {
    /// As in `self.items`.
    pub path: &'a str,
    /// Whether a method is called on it, or it is indexed.
    pub is_receiver: bool,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The line with blanks for its comment and for what is in its strings, but for `{name}` there.
fn code(line: &str) -> String {
    let (mut in_string, mut in_braces, mut is_escaped) = (false, false, false);
    let mut kept = String::new();
    for (at, c) in line.char_indices() {
        if !in_string && line[at..].starts_with("//") {
            break;
        }
        let is_quoted = line[..at].ends_with('\'') && line[at + c.len_utf8()..].starts_with('\'');
        in_braces = in_string && (c == '{' || in_braces && is_word(c));
        in_string ^= c == '"' && !is_escaped && !is_quoted;
        is_escaped = c == '\\' && !is_escaped;
        match is_quoted || in_string && !(in_braces && c != '{') {
            true => kept.extend(std::iter::repeat_n(' ', c.len_utf8())),
            false => kept.push(c),
        }
    }
    kept
}

/// The paths in a line that may be variables, each once.
pub fn mentions(line: &str) -> Vec<Mention<'_>> {
    let (code, mut found, mut at) = (code(line), Vec::<Mention<'_>>::new(), 0);
    while let Some(start) = code[at..].find(is_word).map(|it| at + it) {
        let word_end = |from: usize| {
            code[from..]
                .find(|c| !is_word(c))
                .map_or(code.len(), |it| from + it)
        };
        let (mut end, mut owner_end) = (word_end(start), start);
        while code[end..].starts_with('.') && code[end + 1..].starts_with(is_word) {
            (owner_end, end) = (end, word_end(end + 1));
        }
        at = end;
        let (before, after) = (&code[..start], &code[end..]);
        let is_call = after.starts_with('(')
            || after.starts_with("::")
            || after.starts_with('!') && !after.starts_with("!=");
        let path = &line[start..if is_call { owner_end } else { end }];
        let is_member = before.ends_with('.') && !before.ends_with("..") || before.ends_with("::");
        let is_label = after.starts_with(": ");
        if path.starts_with(|c: char| c.is_lowercase() || c == '_')
            && !is_member
            && !is_label
            && !["true", "false"].contains(&path)
            && found.iter().all(|it| it.path != path)
        {
            let is_receiver = is_call || after.starts_with('[');
            found.push(Mention { path, is_receiver });
        }
    }
    found
}

/// The place that a line assigns to or calls a method on, if the statement is all on that line.
pub fn target(line: &str) -> Option<&str> {
    const KEYWORDS: [&str; 6] = ["let ", "if ", "while ", "for ", "match ", "return "];
    let code = code(line);
    let statement = code.trim_end().strip_suffix([';', ','])?;
    if KEYWORDS.iter().any(|it| statement.starts_with(it)) {
        return None;
    }
    let start = statement.find("=> ").map_or(0, |it| it + 3);
    let operators = ["", "+", "-", "*", "/", "%", "|", "&", "^", "<<", ">>"];
    let assignments = operators.map(|it| statement[start..].find(&format!(" {it}= ")));
    match assignments.into_iter().flatten().min() {
        Some(len) => Some(&line[start..start + len]),
        None => {
            let first = mentions(&line[start..]).into_iter().next()?;
            let rest = statement[start..].strip_prefix(first.path)?;
            (first.is_receiver && rest.starts_with('.') && code.trim_end().ends_with(';'))
                .then_some(first.path)
        }
    }
}

/// What an `if`, a `while` or a `match` tests, if that is all on this line.
pub fn condition(line: &str) -> Option<&str> {
    let code = code(line);
    let head = code.trim_end().strip_suffix(" {")?;
    let keywords = ["if ", "while ", "match "];
    let starts = keywords
        .map(|it| Some(head.find(it).filter(|&at| !head[..at].ends_with(is_word))? + it.len()));
    let mut start = starts.into_iter().flatten().min()?;
    if head[start..].starts_with("let ") {
        start += head[start..].find(" = ")? + 3;
    }
    Some(&line[start..head.len()])
}

/// How much a line does by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// It has an operator, a constant or a test.
    Computes,
    /// It has none of those, but it calls something, assigns to something or wraps a value.
    Calls,
    /// It only names values.
    Moves,
}

pub fn work(line: &str) -> Work {
    const OPERATORS: &str = "+ - * / % < > <= >= == != && || ^ & | << >> += -= *= /= |= &= ^=";
    let code = code(line);
    let is_operator = |word: &str| OPERATORS.split(' ').any(|it| it == word);
    let is_constant = |word: &str| {
        let is_variant = |it: (&str, &str)| it.1.starts_with(char::is_uppercase);
        word.starts_with(|c: char| c.is_ascii_digit())
            || ["true", "false", "if", "while"].contains(&word)
            || !word.ends_with('(') && word.rsplit_once("::").is_some_and(is_variant)
    };
    let words = code
        .split_inclusive('(')
        .flat_map(|it| it.split(|c| !is_word(c) && !":.(".contains(c)));
    let is_negated = code
        .match_indices('!')
        .any(|(at, _)| code[at + 1..].starts_with(char::is_lowercase));
    if code.split_whitespace().any(is_operator)
        || words.into_iter().any(is_constant)
        || is_negated
        || ["\"", "'", "..", "!("].iter().any(|it| code.contains(it))
    {
        Work::Computes
    } else if code.contains('(') || target(line).is_some() {
        Work::Calls
    } else {
        Work::Moves
    }
}

/// Whether a line is the head of a loop.
pub fn is_loop(line: &str) -> bool {
    let unlabelled = line.split_once(": ").filter(|_| line.starts_with('\''));
    let line = unlabelled.map_or(line, |(_, rest)| rest);
    ["for ", "while ", "loop "]
        .iter()
        .any(|it| line.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(line: &str) -> Vec<&str> {
        mentions(line).iter().map(|it| it.path).collect()
    }

    #[test]
    fn a_line_mentions_its_variables_and_no_functions_or_words_of_strings() {
        assert_eq!(
            paths("self.items.push(f(a.0, b)..c); // d"),
            ["self.items", "a.0", "b", "c"]
        );
        assert_eq!(
            paths(r#"bail!("é {name:?} \" is {}", '"', x != 1)"#),
            ["name", "x"]
        );
        assert_eq!(paths("Point { x: y, z }.len + m::n"), ["y", "z"]);
    }

    #[test]
    fn a_target_is_what_a_whole_statement_changes() {
        for (line, expected) in [
            ("self.total += a[i] - 1;", Some("self.total")),
            ("v[i] = a <= b;", Some("v[i]")),
            ("Some(n) => count = n,", Some("count")),
            ("out.push_str(\" = \");", Some("out")),
            ("let x = 1;", None),
            ("x = f(", None),
            ("f(x);", None),
        ] {
            assert_eq!(target(line), expected, "{line}");
        }
    }

    #[test]
    fn a_line_computes_if_it_has_an_operator_a_constant_or_a_test() {
        for line in [
            "a.0 + b",
            "x = 0;",
            "Some(Token::Eq)",
            "} else if done {",
            "f(!a)",
            "&s[n..]",
        ] {
            assert_eq!(work(line), Work::Computes, "{line}");
        }
        for line in ["Ok(Value::Int(n))", "v.push(&mut *a.0); // 1 + 1"] {
            assert_eq!(work(line), Work::Calls, "{line}");
        }
        assert_eq!(work("let a: Vec<u8> = self.b.1;"), Work::Moves);
    }

    #[test]
    fn a_condition_is_what_is_tested() {
        for (line, expected) in [
            ("} else if a > 1 {", Some("a > 1")),
            ("while let Some(x) = next {", Some("next")),
            ("let n = match s.kind { // why", Some("s.kind")),
            ("if a &&", None),
            ("let motif = Motif {", None),
        ] {
            assert_eq!(condition(line), expected, "{line}");
        }
    }
}
