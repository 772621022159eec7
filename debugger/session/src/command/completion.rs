//! What can be typed next, for a prompt that completes words.

use reprise_values::Style;

use super::syntax::split_command;
use super::table::{SPECS, Spec};
use crate::Session;

impl Session {
    /// Where the last word of `line` begins, and all that it could become.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let before = line.trim_end_matches(|c: char| c.is_alphanumeric() || "_-:./".contains(c));
        let mut words = self.words_after(before);
        words.retain(|it| it.starts_with(&line[before.len()..]) && !it.contains(char::is_control));
        words.sort_unstable();
        words.dedup();
        (before.len(), words)
    }

    fn words_after(&self, before: &str) -> Vec<String> {
        let (name, arguments) = split_command(before);
        let usage = Spec::find(name).map_or("", |command| command.arguments);
        let files = self
            .sources()
            .flat_map(|it| tails(&it.to_string_lossy(), "/"));
        match usage {
            _ if name.is_empty() || usage.contains("COMMAND") => {
                SPECS.iter().map(|command| command.name().into()).collect()
            }
            _ if usage.contains("LOCATION") && arguments.is_empty() => {
                let functions = self.program().user_functions().into_iter();
                (files.chain(functions.flat_map(|path| tails(&path, "::")))).collect()
            }
            _ if usage.starts_with("FUNCTION") && arguments.is_empty() => {
                let functions = self.program().user_functions().into_iter();
                functions.flat_map(|path| tails(&path, "::")).collect()
            }
            "[FILE]" => files.collect(),
            "TOPIC" => Vec::from(["breakpoints", "locals", "threads", "registers"].map(Into::into)),
            _ if usage.contains("MARK") => self.commands.bookmarks.marks.keys().cloned().collect(),
            _ if usage.contains("EXPR") => {
                let locals = self.locals(Style::BRIEF).unwrap_or_default();
                locals.into_iter().map(|local| local.name).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A path, and each shorter way to write it.
fn tails(path: &str, separator: &str) -> Vec<String> {
    let cuts = (path.match_indices(separator)).map(|(at, _)| &path[at + separator.len()..]);
    cuts.chain([path]).map(Into::into).collect()
}
