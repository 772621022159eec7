//! What can be typed next, for a prompt that completes words.

use reprise_expr::{Expression, members_at, outline};
use reprise_symbols::Location;
use reprise_values::Style;

use super::syntax::split_command;
use super::table::{SPECS, Spec};
use crate::Session;

impl Session {
    /// Where the last word of `line` begins, and all that it could become.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let mut before = line.trim_end_matches(|c: char| is_in_name(c) || "-:./".contains(c));
        let mut words = self.words_after(before).unwrap_or_else(|| {
            before = line.trim_end_matches(is_in_name);
            self.names_after(before)
        });
        words.retain(|it| it.starts_with(&line[before.len()..]) && !it.contains(char::is_control));
        words.sort_unstable();
        words.dedup();
        (before.len(), words)
    }

    /// `None` where an expression is being written.
    fn words_after(&self, before: &str) -> Option<Vec<String>> {
        let (name, arguments) = split_command(before);
        let usage = Spec::find(name).map_or("", |command| command.arguments);
        let is_first = operands(arguments).next().is_none();
        let files = self
            .sources()
            .flat_map(|it| tails(&it.to_string_lossy(), "/"));
        let functions = || {
            let paths = self.program().user_functions().into_iter();
            paths.flat_map(|path| tails(&path, "::"))
        };
        Some(match usage {
            _ if name.is_empty() || usage.contains("COMMAND") => {
                SPECS.iter().map(|command| command.name().into()).collect()
            }
            _ if usage.contains("LOCATION") && is_first => files.chain(functions()).collect(),
            _ if usage.starts_with("FUNCTION") && is_first => functions().collect(),
            "[FILE]" => files.collect(),
            "TOPIC" => Vec::from(["breakpoints", "locals", "threads", "registers"].map(Into::into)),
            _ if usage.contains("MARK") => self.commands.bookmarks.marks.keys().cloned().collect(),
            _ if usage.contains("EXPR") => return None,
            _ => Vec::new(),
        })
    }

    /// The variables, or after a dot the fields and the methods. A command with a location means
    /// those that are in scope there.
    fn names_after(&self, before: &str) -> Vec<String> {
        let (program, location) = (self.program(), self.location_in(before));
        let names = match (receiver(before), location) {
            (None, None) => {
                let locals = self.locals(Style::BRIEF).unwrap_or_default();
                Ok(locals.into_iter().map(|local| local.name).collect())
            }
            (None, Some(location)) => outline::variables_at(program, &location),
            (Some(text), location) => text.parse::<Expression>().and_then(|it| match location {
                Some(location) => members_at(program, &location, &it),
                None => self.inspector().members(&it),
            }),
        };
        names.unwrap_or_default()
    }

    fn location_in(&self, line: &str) -> Option<Location> {
        let (name, arguments) = split_command(line);
        let usage = Spec::find(name).ok()?.arguments;
        (usage.contains("LOCATION") || usage.contains("FUNCTION")).then_some(())?;
        self.location(operands(arguments).next().filter(|&it| it != "if")?)
            .ok()
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The words that are neither an option nor the value of one.
fn operands(arguments: &str) -> impl Iterator<Item = &str> {
    let mut previous = "";
    arguments.split_whitespace().filter(move |&word| {
        let is_value = matches!(
            std::mem::replace(&mut previous, word),
            "--limit" | "--thread" | "--task"
        );
        !is_value && !word.starts_with("--")
    })
}

/// The expression before the dot that `text` ends in: names, dots and whole pairs of brackets.
fn receiver(text: &str) -> Option<&str> {
    let text = text.strip_suffix('.').filter(|it| !it.ends_with('.'))?;
    let mut depth = 0_usize;
    let before = text.trim_end_matches(|c: char| {
        match c {
            ')' | ']' => depth += 1,
            '(' | '[' if depth > 0 => depth -= 1,
            _ => return depth > 0 || is_in_name(c) || ".:".contains(c),
        }
        true
    });
    Some(&text[before.len()..])
}

/// A path, and each shorter way to write it.
fn tails(path: &str, separator: &str) -> Vec<String> {
    let cuts = (path.match_indices(separator)).map(|(at, _)| &path[at + separator.len()..]);
    cuts.chain([path]).map(Into::into).collect()
}
