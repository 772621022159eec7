//! Text from a program, set in Markdown so that it stays text.

use reprise_terminal::say::escape;
use reprise_words as words;

/// More backticks than any run of them in a text, and at least so many.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

pub fn code_span(text: &str) -> String {
    let (text, fence) = (inert(text), fence(text, 1));
    let space = if text.contains('`') { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// Each line begins with a bar, since a CI runner takes one that begins with `::` for a command.
pub fn code_block(text: &str) -> String {
    let (fence, text) = (fence(text, 3), escape::plain(text));
    let line = |it| format!("{}\n", format!("| {}", inert(it)).trim_end());
    let lines = String::from_iter(text.lines().map(line));
    format!("{fence}text\n{lines}{fence}")
}

/// A runner obeys its older form of command anywhere in a line.
fn inert(line: &str) -> String {
    words::printable(line).replace("##[", "## [")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_closes_its_own_fence() {
        assert_eq!(
            code_block("````\n::error::x"),
            "`````text\n| ````\n| ::error::x\n`````"
        );
        assert_eq!(code_span("a`b\n"), "`` a`b\\n ``");
    }
}
