//! Our own lines on stderr, laid out as cargo's are.

pub mod escape;

use std::fmt::Display;
use std::io::Write;

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressFinish};

use self::escape::Style;

/// For ordinary text.
pub const PLAIN: Style = Style(anstyle::Style::new());
/// For a heading.
pub const BOLD: Style = Style(PLAIN.0.bold());
/// For what is there to be copied, more than to be read.
pub const DIM: Style = Style(PLAIN.0.dimmed());
/// For success.
pub const GOOD: Style = Style(AnsiColor::Green.on_default().bold());
/// For what deserves a look.
pub const DOUBTFUL: Style = Style(AnsiColor::Yellow.on_default().bold());
/// For failure.
pub const BAD: Style = Style(AnsiColor::Red.on_default().bold());
/// For what a program wrote to its stderr.
pub const STDERR: Style = Style(AnsiColor::Yellow.on_default());
const HELP: Style = Style(AnsiColor::Cyan.on_default().bold());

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
    let _ = writeln!(escape::stderr(), "{text}");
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
