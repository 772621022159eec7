//! Where a thread stands in the user's source, laid out as the compiler's diagnostics are.

use std::path::Path;

use reprise_debugger::types::{FileKind, Place, Trace, is_std_source};
use reprise_words as words;

use crate::say::DIM;

/// How many of the user's frames are shown. The debugger has the rest.
const MOST_FRAMES: usize = 4;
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

/// The user's innermost frame with its line of source, then the user's frames that led there. If
/// no frame is the user's, those of dependencies, or else the innermost that have names.
pub fn stack(trace: &Trace, places: &[Place]) -> Vec<String> {
    let remoteness = |place: &Place| {
        let is_of_crate =
            |file: &Path| !is_std_source(file) && file.extension().is_some_and(|it| it == "rs");
        match place.file.as_deref() {
            _ if place.is_user => 0,
            Some(file) if is_of_crate(file) => 1,
            _ => 2,
        }
    };
    let named = places
        .iter()
        .filter(|place| place.is_user || place.function.is_some());
    let nearest = named.clone().map(remoteness).min();
    let mut shown = named.filter(|place| Some(remoteness(place)) == nearest);
    let Some(first) = shown.next() else {
        return Vec::new();
    };
    let mut lines = vec![format!("  in {}", place(first))];
    lines.extend(recorded_source(trace, first));
    let callers = shown.take(MOST_FRAMES - 1);
    lines.extend(callers.map(|caller| format!("  from {}", place(caller))));
    lines
}

/// A line of source behind its number, clipped to `width` and safe to print.
pub fn source(number: u32, text: &str, width: usize) -> String {
    let text = text.replace('\t', " ");
    let text = words::printable(text.trim_start_matches('\u{feff}').trim());
    format!("{DIM}{number:>7} |{DIM:#} {}", words::clipped(&text, width))
}

fn recorded_source(trace: &Trace, place: &Place) -> Option<String> {
    let number = place.line?;
    let file = trace.find(FileKind::Source, place.file.as_deref()?)?;
    let text = trace.contents(file).ok()?;
    let mut lines = text.split(|&byte| byte == b'\n');
    let line = lines.nth(number.checked_sub(1)? as usize)?;
    Some(source(number, &String::from_utf8_lossy(line), WIDTH))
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
