//! Where a thread stands in the user's source, laid out as the compiler's diagnostics are.

use std::path::Path;

use reprise_debuginfo::Place;
use reprise_trace::{FileKind, Trace};

use crate::say::DIM;
use crate::words;

/// How many of the user's frames are shown. The debugger has the rest.
const MOST_FRAMES: usize = 4;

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
        let is_of_crate = |file: &Path| {
            !file.starts_with("/rustc") && file.extension().is_some_and(|it| it == "rs")
        };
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
    if let (Some(line), Some(text)) = (first.line, source_line(trace, first)) {
        lines.push(format!("{DIM}{line:>7} |{DIM:#} {text}"));
    }
    let callers = shown.take(MOST_FRAMES - 1);
    lines.extend(callers.map(|caller| format!("  from {}", place(caller))));
    lines
}

fn source_line(trace: &Trace, place: &Place) -> Option<String> {
    const WIDTH: usize = 120;
    let file = trace.find(FileKind::Source, place.file.as_deref()?)?;
    let text = trace.contents(file).ok()?;
    let mut lines = text.split(|&byte| byte == b'\n');
    let line = lines.nth(place.line?.checked_sub(1)? as usize)?;
    let line = String::from_utf8_lossy(line).replace('\t', " ");
    let line = words::printable(line.trim_start_matches('\u{feff}').trim());
    Some(words::clipped(&line, WIDTH))
}
