//! Where a thread stands in the user's source, laid out as the compiler's diagnostics are.

use reprise_debugger::StackSummary;
use reprise_debugger::types::Place;
use reprise_words as words;

use crate::say::DIM;

/// How much of a line of source is shown.
pub const WIDTH: usize = 120;

/// `bank::Bank::transfer at src/bank.rs:17`, or as much of that as is known.
pub fn place(place: &Place) -> String {
    let function = words::printable(place.function.as_deref().unwrap_or("unknown code"));
    line(place).map_or(function.clone(), |line| format!("{function} at {line}"))
}

/// `src/bank.rs:17`.
pub fn line(place: &Place) -> Option<String> {
    let (file, line) = (place.file.as_ref()?, place.line?);
    Some(format!("{}:{line}", words::path(file)))
}

/// The innermost frame with its line of source, and then the frames that led there.
pub fn stack(summary: &StackSummary) -> Vec<String> {
    let Some((first, callers)) = summary.places.split_first() else {
        return Vec::new();
    };
    let mut lines = vec![format!("  in {}", place(first))];
    let text = first.line.zip(summary.source.as_ref());
    lines.extend(text.map(|(number, text)| source(number, text, WIDTH)));
    lines.extend(callers.iter().map(|it| format!("  from {}", place(it))));
    lines
}

/// A line of source behind its number, clipped to `width` and safe to print.
pub fn source(number: u32, text: &str, width: usize) -> String {
    let text = text.replace('\t', " ");
    let text = words::printable(text.trim_start_matches('\u{feff}').trim());
    format!("{DIM}{number:>7} |{DIM:#} {}", words::clipped(&text, width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_source_cannot_steer_the_terminal() {
        let line = source(17, "\tlet a\t= \"\x1b[2J\";\r", WIDTH);
        assert!(line.ends_with(r#" let a = "\u{1b}[2J";"#), "{line:?}");
    }
}
