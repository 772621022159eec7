//! Tasks, waits and cancellations.

use reprise_debugger::command::Ancestor;
use reprise_debugger::{
    Cancellation, CancellationCause, Locks, Span, Task, TaskFrame, TaskKind, TaskState, task_name,
};
use reprise_terminal::excerpt;
use reprise_terminal::say::{BAD, BOLD, DIM};
use reprise_words as words;

use super::code::place;
use super::{numbered, or_else, total};

/// The cycle, if there is one, and then what each waits for and who has it.
pub fn locks(locks: &Locks) -> Vec<String> {
    let cycle = locks.describe_cycle();
    let mut lines = Vec::from_iter(cycle.map(|it| format!("{BAD}cycle{BAD:#}: {it}")));
    for wait in &locks.waits {
        lines.push(format!("{}, in {}", wait.describe(), place(&wait.place)));
        for other in wait.reason.others() {
            let (text, moment) = (
                other.describe(&format!("in {}", place(&other.place))),
                other.moment,
            );
            lines.push(format!("  {text}  {DIM}[{moment}]{DIM:#}"));
        }
    }
    or_else(lines, "No thread waits for a lock or a join")
}

pub fn tasks(tasks: &[Task]) -> Vec<String> {
    let mut lines = Vec::new();
    for (hit, task) in (1..).zip(tasks) {
        let (title, thread, moment) = (title(task), task.thread, task.moment);
        lines.push(format!(
            "{hit:>4}  {title}  {DIM}{moment}  thread {thread}{DIM:#}"
        ));
        let mut details = Vec::new();
        if task.state != TaskState::Ready {
            details.extend(task.waits_for.iter().map(|it| format!("waits for {it}")));
        }
        details.extend(task.frames.iter().flat_map(|it| frame("", it)));
        for branch in &task.branches {
            let frames = branch.iter().enumerate();
            details.extend(
                frames.flat_map(|(at, it)| frame(if at == 0 { "and " } else { "    " }, it)),
            );
        }
        details.extend(task.spans.iter().map(|it| format!("in span {}", span(it))));
        let spawn = task.spawned.as_ref().filter(|_| task.kind != TaskKind::New);
        details.extend(spawn.map(|it| format!("{DIM}spawned in{DIM:#} {}", place(&it.place))));
        lines.extend(details.iter().map(|it| format!("        {it}")));
    }
    lines.push(total(
        tasks.iter().map(|it| 1 + it.alike.len()).sum(),
        "task",
    ));
    lines
}

fn title(task: &Task) -> String {
    let state = match task.state {
        _ if task.kind == TaskKind::New => "not polled since it was spawned",
        TaskState::Running => "running",
        TaskState::Ready => "ready",
        TaskState::Waiting => "waiting",
    };
    match (task.kind, task.alike.len()) {
        (TaskKind::Root, _) => format!("block_on, {state}"),
        (_, 0) => format!("task {}, {state}", task.number),
        (_, more) => format!("task {} and {more} like it, {state}", task.number),
    }
}

/// Its place, and below that its variables.
fn frame(prefix: &str, frame: &TaskFrame) -> Vec<String> {
    const VALUE_WIDTH: usize = 60;
    const MOST_LOCALS: usize = 8;
    let indent = " ".repeat(prefix.len() + 4);
    let mut lines = vec![format!("{prefix}{}", place(&frame.place))];
    lines.extend(frame.locals.iter().take(MOST_LOCALS).map(|local| {
        let value = words::clipped(&local.value.text, VALUE_WIDTH);
        format!("{indent}{DIM}{} = {value}{DIM:#}", local.name)
    }));
    let more = frame.locals.len().saturating_sub(MOST_LOCALS);
    lines.extend((more > 0).then(|| format!("{indent}{DIM}and {more} more{DIM:#}")));
    lines
}

fn span(Span { name, fields }: &Span) -> String {
    let name = words::printable(name);
    let fields = fields
        .iter()
        .map(|(name, value)| words::printable(&format!(" {name}={value}")));
    format!("{BOLD}{name}{BOLD:#}{}", String::from_iter(fields))
}

/// The lines that follow a backtrace in a task.
pub fn ancestry(spawns: &[Ancestor]) -> Vec<String> {
    let line = |Ancestor { task, spawned }: &Ancestor| {
        let (by, moment) = (task_name(spawned.thread, spawned.task), spawned.moment);
        let place = place(&spawned.place);
        format!("  task {task} was spawned by {by} in {place}  {DIM}[{moment}]{DIM:#}")
    };
    spawns.iter().map(line).collect()
}

pub fn cancellations(hits: &[Cancellation]) -> Vec<String> {
    let line = |(number, hit): (usize, &Cancellation)| {
        let how = match hit.cause {
            CancellationCause::Drop => "dropped",
            CancellationCause::Abort => "aborted",
            CancellationCause::Shutdown => "dropped with its runtime",
        };
        let by = hit.by.as_ref().and_then(excerpt::line);
        let by = by.map_or("by a library".into(), |it| format!("at {it}"));
        let text = format!("{}, {how} {by}", place(&hit.place));
        numbered(
            number,
            hit.moment.into(),
            hit.thread,
            (&hit.name, hit.task),
            &text,
        )
    };
    let mut lines: Vec<_> = (1..).zip(hits).map(line).collect();
    lines.push(total(hits.len(), "cancellation"));
    lines
}
