//! Where a command has led, and why.

use reprise_debugger::command::{Arrived, Failed};
use reprise_debugger::{Change, Failure, Origin, Session, StopReason};
use reprise_terminal::say::{BAD, BOLD, DIM};
use reprise_words as words;

use super::code::{self, place, pointer};
use super::{tasks, values};

/// Where the session stands, with the source around the selected frame's line.
fn position(session: &Session) -> Vec<String> {
    const CONTEXT: u32 = 2;
    let (frame, position) = (session.frame(), session.position());
    if position.moment == session.first_moment() && frame.place.function.is_none() {
        return vec![format!("Nothing has run yet  {DIM}[{position}]{DIM:#}")];
    }
    let selected = match session.frame_index() {
        0 => String::new(),
        index => format!("frame {index}, "),
    };
    let (place, thread) = (place(&frame.place), session.thread());
    let page = session.source_around(CONTEXT);
    let task = (session.selected_task()).map_or(String::new(), |it| format!("task {it}, "));
    let heading = format!("{place}  {DIM}[{selected}{task}thread {thread}, {position}]{DIM:#}");
    let source = code::source(&page.source, page.present);
    [vec![heading], source, displays(session)].concat()
}

/// Those that are in scope.
pub fn displays(session: &Session) -> Vec<String> {
    let in_scope = session.displays().iter().filter(|it| it.value.is_some());
    in_scope.map(values::display).collect()
}

pub fn when(session: &Session) -> String {
    let progress = match session.is_what_if() {
        true => "in a what-if".into(),
        false => format!("{}% of the way through", session.percent()),
    };
    let (position, thread) = (session.position(), session.thread());
    format!("{position}  thread {thread}, {progress}")
}

/// A headline, and then where the session stands.
pub fn headed(session: &Session, headline: String) -> Vec<String> {
    [vec![headline], position(session)].concat()
}

pub fn arrived(session: &Session, arrived: &Arrived) -> Vec<String> {
    let headline = match (&arrived.edge, &arrived.stop) {
        (Some(edge), _) => Some(
            edge.advice()
                .map_or(edge.to_string(), |it| format!("{edge}; {it}")),
        ),
        (_, Some(StopReason::Watch { breakpoint, change })) => {
            Some(format!("Watch {breakpoint}: {}", write(change)))
        }
        (_, Some(StopReason::Breakpoint { breakpoint, .. })) => {
            Some(format!("Breakpoint {breakpoint}"))
        }
        (_, Some(StopReason::Interrupted)) => Some("Interrupted".into()),
        _ => arrived.failure.as_ref().map(ToString::to_string),
    };
    let next = (arrived.instruction.iter()).map(|it| code::instruction(it, true));
    headline
        .into_iter()
        .chain(arrived.returned.iter().map(ToString::to_string))
        .chain(position(session))
        .chain(next)
        .collect()
}

/// What the write at this moment is about to do.
fn write(Change { old, new }: &Change) -> String {
    match old == new {
        true => format!("about to be written with {BOLD}{new}{BOLD:#} again"),
        false => format!("about to change from {BOLD}{old}{BOLD:#} to {BOLD}{new}{BOLD:#}"),
    }
}

/// With `is_whole`, the search got as far as it was asked to.
pub fn origin(expression: &str, origin: &Origin, is_whole: bool) -> String {
    let by = (origin.writer.describe()).map_or(String::new(), |it| format!(", by {it}"));
    let moves = words::count(origin.copies.len(), "move");
    let hint = format!("{DIM}({moves} back; `hit N` goes to one){DIM:#}");
    match &origin.change {
        Some(change) => format!("`{expression}` is {}{by}", write(change)),
        None if is_whole => format!("The value is made here{by} {hint}"),
        None => format!("The value was followed up to here{by} {hint}"),
    }
}

pub fn failed(session: &Session, failed: &Failed) -> Vec<String> {
    let mut lines = Vec::new();
    if failed.tests.len() > usize::from(failed.chosen.is_some()) {
        let count = words::count(failed.tests.len(), "test");
        lines.push(format!("{count} failed; `panic N` goes to one"));
        for (index, test) in failed.tests.iter().enumerate() {
            let message = test.message.as_ref().and_then(|text| text.lines().next());
            lines.push(format!(
                "{}{:>3}  {}  {DIM}{}{DIM:#}",
                pointer(failed.chosen == Some(index)),
                index + 1,
                test.name,
                message.unwrap_or_default(),
            ));
        }
    }
    lines.push(match (&failed.failure, &failed.test) {
        (Failure::Panic(Some(message)), _) => format!("{BAD}panicked{BAD:#}: {message}"),
        (Failure::Ending(_), Some(test)) => {
            format!("{BAD}{test} failed without a panic, and ends here{BAD:#}")
        }
        (failure, _) => format!("{BAD}{failure}{BAD:#}"),
    });
    lines.extend(failed.locks.iter().flat_map(tasks::locks));
    [lines, position(session)].concat()
}
