//! The last word on a kept trace: what went wrong in it, and the command that opens it.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use reprise_debugger::{Failure, Session, is_failure};
use reprise_trace::{Ending, Trace};

use crate::say::{self, BAD, BOLD};
use crate::{excerpt, store, words};

/// A run this long is worth a word before it is replayed.
const LONG: Duration = Duration::from_secs(3);
const MOST_LINES: usize = 12;

/// Describes the trace at `path`.
pub fn show(path: &Path) -> Result<()> {
    let trace = Rc::new(Trace::open(path)?);
    let name = words::quoted(store::handle(path));
    let ending = trace.summary().map(|summary| summary.ending);
    let seed = (trace.header().seed).map_or(String::new(), |it| format!(", with --seed {it}"));
    say::details("");
    say::status(format_args!(
        "{}{seed}; kept {BOLD}{name}{BOLD:#} as {}",
        words::ending(ending),
        words::path(path)
    ));
    // The runner has told of a hang, and a request to stop has no place in the program.
    let has_place = |ending| match ending {
        Ending::Exited(_) => is_failure(ending),
        Ending::Killed(signal) => ![nix::libc::SIGINT, nix::libc::SIGTERM].contains(&signal),
        _ => false,
    };
    if ending.is_some_and(has_place) {
        if trace.summary().is_some_and(|it| it.duration > LONG) {
            say::details("  replaying it to find the failure; Ctrl-C skips that");
        }
        match failure(trace) {
            Ok(lines) => lines.iter().for_each(say::details),
            Err(error) => say::warning(format_args!("cannot find the failure: {error:#}")),
        }
    }
    let next = match ending.is_some_and(is_failure) {
        true => ", then `panic`",
        false => "",
    };
    say::details(format_args!(
        "  debug it with `reprise replay {name}`{next}"
    ));
    Ok(())
}

fn failure(trace: Rc<Trace>) -> Result<Vec<String>> {
    let mut session = Session::open(trace.clone())?;
    let mut lines = Vec::new();
    if let Failure::Panic(message) = session.goto_failure()? {
        let message = message.unwrap_or("with a payload that is not text".into());
        let mut text = message.lines().map(words::printable);
        let first = text.next().unwrap_or_default();
        lines.push(format!("  {BAD}panicked{BAD:#}: {first}"));
        lines.extend(text.take(MOST_LINES).map(|line| format!("  {line}")));
    }
    let frames = session.frames()[session.frame_index()..].iter();
    let places: Vec<_> = frames.map(|frame| frame.place.clone()).collect();
    if places.first().is_some_and(|place| place.is_user) {
        lines.extend(excerpt::stack(&trace, &places[..1]));
    }
    Ok(lines)
}
