//! The summary of a kept trace: what went wrong in it, and the command that opens it.

use std::path::Path;
use std::rc::Rc;
use std::slice;
use std::time::Duration;

use anyhow::Result;
use reprise_debugger::{Failure, Session, StackSummary, is_failure};
use reprise_terminal::excerpt;
use reprise_terminal::say::{self, BAD, BOLD};
use reprise_trace::{Ending, Trace};
use reprise_words as words;

use crate::store;

/// The user is told before a run this long is replayed.
const LONG: Duration = Duration::from_secs(3);
const MOST_LINES: usize = 12;
const MOST_TESTS: usize = 5;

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
        match failures(trace) {
            Ok(lines) => lines.iter().for_each(say::details),
            Err(error) => say::warning(format_args!("cannot find the failure: {error:#}")),
        }
    }
    say::details(match ending.is_some_and(is_failure) {
        true => format!(
            "  `reprise why {name}` shows what led to it; debug it with `reprise replay {name}`"
        ),
        false => format!("  debug it with `reprise replay {name}`"),
    });
    Ok(())
}

/// Each test that failed or, if the run is not of tests or did not get to say, its one failure.
fn failures(trace: Rc<Trace>) -> Result<Vec<String>> {
    let mut session = Session::open(trace)?;
    let failure = session.goto_failure()?;
    let has_panic = matches!(failure, Failure::Panic(_));
    let here = describe(&session, "", failure);
    let tests = session.failed_tests()?;
    // A doctest panics in a process of its own, so the harness knows only that it failed.
    if tests.is_empty() || has_panic && tests.iter().all(|test| test.panic.is_none()) {
        return Ok(here);
    }
    let mut lines = Vec::new();
    for test in tests.iter().take(MOST_TESTS) {
        let name = format!("{BOLD}{}{BOLD:#} ", words::printable(&test.name));
        match session.goto_test(test) {
            Ok(failure) => lines.extend(describe(&session, &name, failure)),
            Err(_) => lines.push(format!("  {name}{BAD}failed{BAD:#}")),
        }
    }
    if tests.len() > MOST_TESTS {
        let more = words::count(tests.len() - MOST_TESTS, "more test");
        lines.push(format!("  and {more}"));
    }
    Ok(lines)
}

/// The failure that `session` stands at.
fn describe(session: &Session, subject: &str, failure: Failure) -> Vec<String> {
    let mut lines = Vec::new();
    if let Failure::Panic(message) = failure {
        let message = message.unwrap_or("with a payload that is not text".into());
        let mut text = message.lines().map(words::printable);
        let first = text.next().unwrap_or_default();
        lines.push(format!("  {subject}{BAD}panicked{BAD:#}: {first}"));
        lines.extend(text.take(MOST_LINES).map(|line| format!("  {line}")));
    } else if !subject.is_empty() {
        lines.push(format!("  {subject}{BAD}failed{BAD:#}"));
    }
    let place = &session.frame().place;
    if place.is_user {
        lines.extend(excerpt::stack(&StackSummary::of(
            session.trace(),
            slice::from_ref(place),
        )));
    }
    lines
}
