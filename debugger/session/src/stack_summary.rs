//! The few frames of a stack that a short report shows.

use std::path::Path;

use reprise_runtimes::stdlib;
use reprise_symbols::Place;
use reprise_trace::{FileKind, Trace};

/// How many frames are kept. The debugger has the rest.
const MOST_FRAMES: usize = 4;

/// The user's innermost frames. If no frame is the user's, those of dependencies, or else the
/// innermost that have names.
#[derive(Clone, Debug)]
pub struct StackSummary {
    /// Innermost first.
    pub places: Vec<Place>,
    /// The text of the first one's line, if the trace has it.
    pub source: Option<String>,
}

impl StackSummary {
    /// Picks from a whole stack, whose innermost frame comes first.
    pub fn of(trace: &Trace, places: &[Place]) -> Self {
        let named = (places.iter()).filter(|place| place.is_user || place.function.is_some());
        let nearest = named.clone().map(distance_from_user).min();
        let shown = named.filter(|place| Some(distance_from_user(place)) == nearest);
        let places: Vec<_> = shown.take(MOST_FRAMES).cloned().collect();
        let source = places.first().and_then(|it| recorded_line(trace, it));
        Self { places, source }
    }
}

fn distance_from_user(place: &Place) -> u8 {
    let is_of_crate =
        |file: &Path| !stdlib::is_source(file) && file.extension().is_some_and(|it| it == "rs");
    match place.file.as_deref() {
        _ if place.is_user => 0,
        Some(file) if is_of_crate(file) => 1,
        _ => 2,
    }
}

fn recorded_line(trace: &Trace, place: &Place) -> Option<String> {
    let file = trace.find(FileKind::Source, place.file.as_deref()?)?;
    let text = trace.contents(file).ok()?;
    let mut lines = text.split(|&byte| byte == b'\n');
    let line = lines.nth(place.line?.checked_sub(1)? as usize)?;
    Some(String::from_utf8_lossy(line).into())
}
