//! Our own lines on stderr, laid out as cargo's are.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Reset, Style};
use indicatif::{ProgressBar, ProgressFinish};

/// For a heading.
pub const BOLD: Style = Style::new().bold();
/// For what is there to be copied, more than to be read.
pub const DIM: Style = Style::new().dimmed();
/// For success.
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
/// For what deserves a look.
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
/// For failure.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
const HELP: Style = AnsiColor::Cyan.on_default().bold();

/// Says that something could not be done.
pub fn error(message: impl Display) {
    labelled(BAD, "error", message);
}

/// Says that something was done, but not quite as the user may expect.
pub fn warning(message: impl Display) {
    labelled(DOUBTFUL, "warning", message);
}

/// Says how things went. The label sets the line apart from the recorded program's own.
pub fn status(message: impl Display) {
    labelled(BOLD, "reprise", message);
}

/// Says more about the last message.
pub fn details(text: impl Display) {
    // If stderr is gone, there is nobody to tell.
    let _ = writeln!(anstream::stderr(), "{}", tamed(&text.to_string()));
}

/// `text` with no escape codes but those of our own styles. The rest may be a stranger's.
pub fn tamed(text: &str) -> Cow<'_, str> {
    static OURS: LazyLock<Vec<String>> = LazyLock::new(|| {
        // Some begin with the code for bold, so that is tried last.
        let styles = [GOOD, DOUBTFUL, BAD, HELP, DIM, BOLD].map(|style| style.to_string());
        styles.into_iter().chain([Reset.to_string()]).collect()
    });
    let steers = |c: char| c.is_control() && !c.is_ascii_whitespace();
    if !text.contains(steers) {
        return text.into();
    }
    let (mut tame, mut start) = (String::new(), 0);
    let stripped = |part| strip_str(part).to_string().replace(steers, "");
    for (at, _) in text.match_indices('\x1b') {
        if let Some(code) = OURS
            .iter()
            .find(|&it| at >= start && text[at..].starts_with(it))
        {
            tame += &(stripped(&text[start..at]) + code);
            start = at + code.len();
        }
    }
    (tame + &stripped(&text[start..])).into()
}

/// A line that says what is going on. It shows only on a terminal, and goes when it is dropped.
pub fn spinner() -> ProgressBar {
    ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
}

fn labelled(style: Style, label: &str, message: impl Display) {
    let message = message.to_string();
    let message = message.replace("\nhelp:", &format!("\n{HELP}help{HELP:#}:"));
    details(format_args!("{style}{label}{style:#}: {message}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_styles_get_through() {
        let ours = format!("{BAD}a{BAD:#}\t{DIM}b{DIM:#}\n");
        let theirs = "\x1b]0;title\x07c\x1b[2J\u{9b}d\x08\x1b";
        assert_eq!(
            tamed(&format!("{ours}{theirs}{ours}")),
            format!("{ours}cd{ours}")
        );
    }
}
