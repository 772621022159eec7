//! Lists of breakpoints, threads, processes, waits, tasks and events.

use reprise_debugger::command::{Events, Locks, ProcessRow, ThreadRow};
use reprise_debugger::types::{Location, StreamId, ThreadId};
use reprise_debugger::{Breakpoint, Reason, Task, TaskKind, TaskState, Trigger};
use reprise_terminal::say::{BAD, DIM};
use reprise_words as words;

use super::code::{place, pointer};
use super::{numbered, or_else, total};

const COMMAND_WIDTH: usize = 100;

pub fn breakpoint(Breakpoint { id, trigger }: &Breakpoint) -> String {
    match trigger {
        Trigger::Code {
            location,
            file,
            line,
            condition,
        } => {
            let mut text = format!("Breakpoint {id} at {}:{line}", words::path(file));
            if let Location::Function(path) = location {
                text += &format!(" ({path})");
            }
            text.extend(condition.iter().map(|it| format!(" if {it}")));
            text
        }
        Trigger::Watch {
            expression,
            address,
            size,
        } => {
            let size = words::count(*size as usize, "byte");
            format!("Watch {id} on {expression} ({size} at {address})")
        }
    }
}

pub fn threads(threads: &[ThreadRow], selected: ThreadId) -> Vec<String> {
    pointed_table(threads.iter().map(|it| {
        let cells = [
            it.thread.to_string(),
            format!("tid {}", it.tid),
            it.state.clone(),
            place(&it.place),
        ];
        (it.thread == selected, cells)
    }))
}

pub fn processes(processes: &[ProcessRow], present: StreamId) -> Vec<String> {
    pointed_table(processes.iter().map(|it| {
        let how = if it.is_fork { "fork of" } else { "exec by" };
        let cells = [
            it.process.to_string(),
            format!("pid {}", it.pid),
            it.parent
                .map_or(String::new(), |parent| format!("{how} {parent}")),
            words::ending(it.ending),
            words::clipped(&words::command(&it.command), COMMAND_WIDTH),
        ];
        (it.process == present, cells)
    }))
}

fn pointed_table<const N: usize>(rows: impl Iterator<Item = (bool, [String; N])>) -> Vec<String> {
    let (marks, rows): (Vec<_>, Vec<_>) = rows.unzip();
    let line = |(is_present, row)| format!("{} {row}", pointer(is_present));
    marks
        .into_iter()
        .zip(words::table(&rows))
        .map(line)
        .collect()
}

/// The cycle, if there is one, and then what each thread waits for and who has it.
pub fn locks(Locks { cycle, waits }: &Locks) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(cycle) = cycle {
        let round = cycle.iter().chain(cycle.first());
        let round: Vec<_> = round.map(|it| format!("thread {it}")).collect();
        lines.push(format!("{BAD}cycle{BAD:#}: {}", round.join(" -> ")));
    }
    for wait in waits {
        let (what, holders) = match &wait.reason {
            Reason::Join { joins } => (format!("the end of thread {joins}"), &[][..]),
            Reason::Lock {
                kind,
                address,
                holders,
            } => (format!("the {kind} at {address}"), &holders[..]),
        };
        let (thread, at) = (wait.thread, place(&wait.place));
        lines.push(format!("thread {thread} waits for {what}, in {at}"));
        lines.extend(holders.iter().map(|holder| {
            let (thread, at, moment) = (holder.thread, place(&holder.place), holder.moment);
            format!("  thread {thread} took it in {at}  {DIM}[{moment}]{DIM:#}")
        }));
    }
    or_else(lines, "No thread waits for a lock or a join")
}

pub fn tasks(tasks: &[Task]) -> Vec<String> {
    let mut lines = Vec::new();
    for (hit, row) in (1..).zip(tasks) {
        let (task, thread, moment) = (row.number, row.thread, row.moment);
        let state = match row.state {
            TaskState::Running => "running",
            TaskState::Ready => "ready",
            TaskState::Waiting => "waiting",
        };
        let title = match row.kind {
            TaskKind::Root => format!("block_on, {state}"),
            TaskKind::New => format!("task {task}, not polled since it was spawned"),
            _ => format!("task {task}, {state}"),
        };
        lines.push(format!(
            "{hit:>4}  {title}  {DIM}{moment}  thread {thread}{DIM:#}"
        ));
        lines.extend(row.stack.iter().map(|at| format!("        {}", place(at))));
    }
    lines.push(total(tasks.len(), "task"));
    lines
}

pub fn events(Events { hits, past }: &Events) -> Vec<String> {
    let rows = (1..).zip(hits);
    let mut lines: Vec<_> = rows
        .map(|(number, it)| numbered(number, it.moment, it.thread, &it.text))
        .collect();
    if *past < hits.len() {
        lines.insert(*past, format!("{} now", pointer(true)));
    }
    lines.push(total(hits.len(), "event"));
    lines
}
