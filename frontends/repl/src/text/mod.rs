//! Answers as lines of text, with styles. They must be written through `say::escape`.

mod code;
mod help;
mod lists;
mod moves;
mod tasks;
mod values;
pub mod why;

use reprise_debugger::command::{Reply, Row, Update};
use reprise_debugger::types::{Channel, ThreadId};
use reprise_debugger::{Answer, Position, Session, ThreadName};
use reprise_terminal::say::{BOLD, DIM, STDERR};
use reprise_words as words;

pub use self::code::{callers, place};
pub use self::why::explanation;

/// What is shown while a command still runs.
pub fn update(update: &Update) -> Vec<String> {
    match update {
        Update::Note(text) => vec![format!("{BOLD}note{BOLD:#}: {text}")],
        Update::Rows(first, rows) => (*first..).zip(rows).map(|(n, it)| row(n, it)).collect(),
    }
}

/// A row of a list. That of a hit with its callers has several lines.
pub fn row(number: usize, row: &Row) -> String {
    let (position, thread, text) = row.summary();
    let text = match row {
        Row::Hit(hit) => callers(hit).fold(text.into(), |all, it| format!("{all}\n{it}")),
        Row::Value(value) => format!("{text}  {DIM}in{DIM:#} {}", place(&value.place)),
        Row::Output(line) if line.channel == Channel::Stderr => format!("{STDERR}{text}{STDERR:#}"),
        Row::Output(_) | Row::Call(_) => text.into(),
    };
    numbered(number, position, thread, row.owner(), &text)
}

/// What is shown when a command is done. `session` stands where the command has left it.
pub fn answer(session: &Session, answer: &Answer<Reply>) -> Vec<String> {
    let position = session.position();
    match &answer.value {
        Reply::Arrived(arrived) => moves::arrived(session, arrived),
        Reply::Failed(failed) => moves::failed(session, failed),
        Reply::Marked { name } => vec![format!("`goto {name}` comes back to {position}")],
        Reply::Marks { marks } => {
            let rows = marks
                .iter()
                .map(|(name, at)| [name.clone(), at.to_string()]);
            or_else(words::table(&rows.collect::<Vec<_>>()), "No marks")
        }
        Reply::When {} => vec![moves::when(session)],
        Reply::Added { added, .. } => vec![lists::breakpoint(added)],
        Reply::Deleted { count, noun } => vec![format!("Deleted {}", words::count(*count, noun))],
        Reply::Breakpoints { breakpoints } => or_else(
            breakpoints.iter().map(lists::breakpoint).collect(),
            "No breakpoints",
        ),
        Reply::Shown(value) => vec![value.text.clone()],
        Reply::Displays { first } => {
            let displays = session.displays()[*first..].iter();
            or_else(displays.map(values::display).collect(), "No displays")
        }
        Reply::Type(described) => values::described_type(described),
        Reply::Called(call) => {
            let lines = call.output.lines().chain([&*call.value.text]);
            lines.map(Into::into).collect()
        }
        Reply::Locals { locals } => or_else(
            locals.iter().map(values::variable).collect(),
            "No variables",
        ),
        Reply::Backtrace {
            frames,
            tasks,
            may_fold,
        } => {
            let stack = code::backtrace(frames, *may_fold, session.frame_index());
            [stack, tasks::ancestry(tasks)].concat()
        }
        Reply::Source(page) => code::source(&page.source, page.present),
        Reply::Threads { threads } => lists::threads(threads, session.thread()),
        Reply::Locks(locks) => tasks::locks(locks),
        Reply::Tasks { tasks } => tasks::tasks(tasks),
        Reply::Cancellations { hits } => tasks::cancellations(hits),
        Reply::Processes { processes } => lists::processes(processes, position.moment.stream),
        Reply::Disassembly(disassembly) => code::disassembly(session, disassembly),
        Reply::Registers { registers } => code::registers(registers),
        Reply::Dump(dump) => dump.text.lines().map(Into::into).collect(),
        Reply::Listed { count, noun } => vec![total(*count, noun)],
        Reply::Origin { expression, origin } => {
            let headline = moves::origin(expression, origin, answer.caveats.is_empty());
            let path = (1..).zip(&origin.path);
            let nobody = (&ThreadName::default(), None);
            let path =
                path.map(|(n, it)| numbered(n, it.moment, it.thread, nobody, &place(&it.place)));
            path.chain(moves::headed(session, headline)).collect()
        }
        Reply::Why(found) => {
            let hint =
                format!("{DIM}`hit N` goes to a step, and `why N` follows it further{DIM:#}");
            let hint = (!found.steps.is_empty()).then_some(hint);
            explanation(found).into_iter().chain(hint).collect()
        }
        Reply::LineCounts(counts) => code::line_counts(counts),
        Reply::Events(events) => lists::events(events),
        Reply::Assigned(assigned) => {
            let hint =
                "This is a what-if: run on to see what follows. `rejoin` returns to the recording.";
            let mut lines = vec![format!("{} = {}", assigned.target, assigned.value)];
            lines.extend(moves::displays(session));
            lines.extend(assigned.is_first.then(|| hint.into()));
            lines
        }
        Reply::Rejoined {} => moves::headed(session, "Back in the recording".into()),
        Reply::Help { topic } => topic.map_or_else(help::overview, help::details),
        Reply::Quit {} => Vec::new(),
    }
}

/// A line that `hit` can go to.
fn numbered(
    number: usize,
    moment: Position,
    thread: ThreadId,
    (name, task): (&ThreadName, Option<usize>),
    text: &str,
) -> String {
    let task = task.map_or(String::new(), |it| format!("  task {it}"));
    format!("{number:>4}  {DIM}{moment}  thread {thread}{name}{task}{DIM:#}  {text}")
}

/// The last line of a numbered list, which gives the total.
fn total(count: usize, noun: &str) -> String {
    let hint = match count {
        0 => "",
        _ => "; `hit N` goes to one",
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
