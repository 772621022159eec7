//! Where a command has led, and why.

use reprise_debugger::command::{Arrived, Failed, OriginFound, StopReason};
use reprise_debugger::{Change, Failure, Session, Writer};
use reprise_terminal::say::{BAD, BOLD, DIM};
use reprise_words as words;

use super::code::{self, place, pointer};
use super::lists;

/// Where the session stands, with the source around the selected frame's line.
pub fn position(session: &Session) -> Vec<String> {
    const CONTEXT: u32 = 2;
    let (frame, position) = (session.frame(), session.position());
    if position.moment == session.first_moment() && frame.place.function.is_none() {
        return vec![format!("Nothing has run yet  {DIM}[{position}]{DIM:#}")];
    }
    let selected = match session.frame_index() {
        0 => String::new(),
        index => format!("frame {index}, "),
    };
    let (place, thread, page) = (
        place(&frame.place),
        session.thread(),
        session.source_around(CONTEXT),
    );
    let heading = format!("{place}  {DIM}[{selected}thread {thread}, {position}]{DIM:#}");
    [vec![heading], code::source(&page.source, page.present)].concat()
}

pub fn when(session: &Session) -> String {
    let progress = match session.is_what_if() {
        true => "in a what-if".into(),
        false => format!("{}% of the way through", session.percent()),
    };
    format!(
        "{}  thread {}, {progress}",
        session.position(),
        session.thread()
    )
}

pub fn arrived(session: &Session, arrived: &Arrived) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(thread) = arrived.out_of_lines {
        lines.push(format!(
            "Thread {thread} has no more lines that way; `undo` goes back"
        ));
    }
    lines.extend(match (&arrived.edge, arrived.breakpoint, &arrived.change) {
        (Some(edge), ..) => Some(
            edge.advice()
                .map_or(edge.to_string(), |it| format!("{edge}; {it}")),
        ),
        (_, Some(id), Some(watched)) => Some(format!("Watch {id}: {}", change(watched))),
        (_, Some(id), None) => Some(format!("Breakpoint {id}")),
        _ => (arrived.stop == Some(StopReason::Interrupted)).then(|| "Interrupted".into()),
    });
    lines.extend(position(session));
    lines.extend(
        arrived
            .instruction
            .iter()
            .map(|it| code::instruction(it, true)),
    );
    lines
}

/// What the write at this moment is about to do.
fn change(Change { old, new }: &Change) -> String {
    match old == new {
        true => format!("about to be written with {BOLD}{new}{BOLD:#} again"),
        false => format!("about to change from {BOLD}{old}{BOLD:#} to {BOLD}{new}{BOLD:#}"),
    }
}

pub fn origin(session: &Session, origin: &OriginFound) -> Vec<String> {
    let by = match origin.writer {
        Writer::Instruction => String::new(),
        Writer::Kernel(call) => format!(", by the kernel in `{call}`"),
        Writer::Outside => ", by a signal or another process".into(),
    };
    let verb = if origin.is_complete {
        "is made here"
    } else {
        "was followed up to here"
    };
    let moves = words::count(origin.copies.len(), "move");
    let headline = match &origin.change {
        Some(write) => format!("`{}` is {}{by}", origin.expression, change(write)),
        None => format!("The value {verb}{by} {DIM}({moves} back; `hit N` goes to one){DIM:#}"),
    };
    [vec![headline], position(session)].concat()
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
                test.test,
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
    lines.extend(failed.locks.iter().flat_map(lists::locks));
    [lines, position(session)].concat()
}
