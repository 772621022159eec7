//! The prompt's commands for other front ends: gdb's `monitor`, and an editor's debug console.

use reprise_debugger::command::{Reply, Update};
use reprise_debugger::{Result, Session};
use reprise_terminal::say::escape;
use reprise_words as words;

use crate::text;

/// How much of one answer is kept. The hits that it leaves out can still be gone to.
const MOST_BYTES: usize = 1 << 20;

/// Carries out a command. Returns what it printed, in plain text, even if it failed after that.
pub fn run_command(session: &mut Session, line: &str) -> (String, Result<Reply>) {
    let (mut printed, mut left_out) = (String::new(), 0);
    // A note may be a caveat, so it is kept however long the answer is.
    let mut print = |lines: Vec<String>, is_note: bool| {
        for line in lines {
            match is_note || printed.len() < MOST_BYTES {
                true => printed.extend([&escape::plain(&line), "\n"]),
                false => left_out += 1,
            }
        }
    };
    let mut listener = |update| {
        print(text::update(&update), matches!(update, Update::Note(_)));
        Ok(())
    };
    let outcome = (session.parse(line)).and_then(|it| session.execute(it, &mut listener));
    if let Ok(answer) = &outcome {
        print(text::answer(session, answer), false);
    }
    if left_out > 0 {
        printed += &format!("… and {}\n", words::count(left_out, "more line"));
    }
    (printed, outcome.map(|answer| answer.value))
}
