//! Answers as lines of text, with styles. They must be written through `say::escape`.

mod code;
mod help;
mod lists;
mod moves;

use std::fmt::Display;

use reprise_debugger::command::{Reply, Update, Variable};
use reprise_debugger::types::{Channel, ThreadId};
use reprise_debugger::{Held, Hit, OutputLine, Session};
use reprise_terminal::say::{BOLD, DIM, PLAIN, STDERR, escape};
use reprise_words as words;

pub use self::code::{callers, place};

/// What is shown while a command still runs.
pub fn update(update: Update<'_>) -> Vec<String> {
    match update {
        Update::Note(text) => vec![format!("{BOLD}note{BOLD:#}: {text}")],
        Update::Hits(first, hits) => {
            let lines = |(number, hit): (usize, &Hit)| {
                let line = numbered(number, hit.position, hit.thread, &hit.text);
                [line].into_iter().chain(callers(hit)).collect::<Vec<_>>()
            };
            (first..).zip(hits).flat_map(lines).collect()
        }
        Update::Values(first, values) => {
            let line = |(number, held): (usize, &Held)| {
                let text = format!("{}  {DIM}in{DIM:#} {}", held.text, place(&held.place));
                numbered(number, held.moment, held.thread, text)
            };
            (first..).zip(values).map(line).collect()
        }
        Update::Output(first, lines) => {
            let line = |(number, line): (usize, &OutputLine)| {
                let style = if line.channel == Channel::Stderr {
                    STDERR
                } else {
                    PLAIN
                };
                let text = format!("{style}{}{style:#}", line.text);
                numbered(number, line.moment, line.thread, text)
            };
            (first..).zip(lines).map(line).collect()
        }
    }
}

/// What is shown when a command is done. `session` stands where the command has left it.
pub fn reply(session: &Session, reply: &Reply) -> Vec<String> {
    match reply {
        Reply::Arrived(arrived) => moves::arrived(session, arrived),
        Reply::Failed(failed) => moves::failed(session, failed),
        Reply::Marked { name } => vec![format!(
            "`goto {name}` comes back to {}",
            session.position()
        )],
        Reply::Marks { marks } => {
            let rows = marks
                .iter()
                .map(|(name, at)| [name.clone(), at.to_string()]);
            or_else(words::table(&rows.collect::<Vec<_>>()), "No marks")
        }
        Reply::When {} => vec![moves::when(session)],
        Reply::Added { row, .. } => vec![lists::breakpoint(row)],
        Reply::Deleted { count } => vec![format!("Deleted {}", words::count(*count, "breakpoint"))],
        Reply::Breakpoints { breakpoints } => or_else(
            breakpoints.iter().map(lists::breakpoint).collect(),
            "No breakpoints",
        ),
        Reply::Shown(shown) => {
            let output = shown.output.iter().flat_map(|text| text.lines());
            output.chain([&*shown.value]).map(Into::into).collect()
        }
        Reply::Locals { locals } => or_else(locals.iter().map(variable).collect(), "No variables"),
        Reply::Backtrace(backtrace) => code::backtrace(backtrace, session.frame_index()),
        Reply::Source(page) => code::source(&page.source, page.present),
        Reply::Threads { threads } => lists::threads(threads, session.thread()),
        Reply::Locks(locks) => lists::locks(locks),
        Reply::Tasks { tasks } => lists::tasks(tasks),
        Reply::Processes { processes } => {
            lists::processes(processes, session.position().moment.stream)
        }
        Reply::Disassembly(disassembly) => code::disassembly(session, disassembly),
        Reply::Registers { registers } => code::registers(registers),
        Reply::Dump(dump) => dump.text.lines().map(Into::into).collect(),
        Reply::Listed(listed) => vec![total(listed.count, listed.noun)],
        Reply::Origin(origin) => moves::origin(session, origin),
        Reply::LineCounts(counts) => code::line_counts(counts),
        Reply::Events(events) => lists::events(events),
        Reply::Assigned(assigned) => {
            let hint =
                "This is a what-if: run on to see what follows. `rejoin` returns to the recording.";
            let line = format!("{} = {}", assigned.target, assigned.value);
            [line]
                .into_iter()
                .chain(assigned.is_first.then(|| hint.into()))
                .collect()
        }
        Reply::Rejoined {} => [
            vec!["Back in the recording".into()],
            moves::position(session),
        ]
        .concat(),
        Reply::Help { topic } => topic.map_or_else(help::overview, help::details),
        Reply::Quit {} => Vec::new(),
    }
}

/// A hit as `log` lists it, without styles.
pub fn plain_hit(number: usize, hit: &Hit) -> String {
    escape::plain(&numbered(number, hit.position, hit.thread, &hit.text)).into()
}

/// A line that `hit` can go to.
fn numbered(number: usize, moment: impl Display, thread: ThreadId, text: impl Display) -> String {
    format!("{number:>4}  {DIM}{moment}  thread {thread}{DIM:#}  {text}")
}

/// The last line of a numbered list, which gives the total.
fn total(count: usize, noun: &str) -> String {
    let hint = if count == 0 {
        ""
    } else {
        "; `hit N` goes to one"
    };
    format!("{DIM}{}{hint}{DIM:#}", words::count(count, noun))
}

fn or_else(lines: Vec<String>, if_none: &str) -> Vec<String> {
    if lines.is_empty() {
        vec![if_none.into()]
    } else {
        lines
    }
}

fn variable(Variable { name, shown }: &Variable) -> String {
    const TYPE_WIDTH: usize = 50;
    let type_name = words::clipped(&shown.type_name, TYPE_WIDTH);
    format!(
        "{BOLD}{name}{BOLD:#}{DIM}: {type_name}{DIM:#} = {}",
        shown.value
    )
}
