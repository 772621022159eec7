//! Lists of breakpoints, threads, processes and events.

use reprise_debugger::command::{Events, ProcessRow, ThreadRow};
use reprise_debugger::types::{Location, StreamId, ThreadId};
use reprise_debugger::{Breakpoint, Trigger};
use reprise_words as words;

use super::code::{place, pointer};
use super::{numbered, total};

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

pub fn events(Events { hits, past }: &Events) -> Vec<String> {
    let rows = (1..).zip(hits);
    let mut lines: Vec<_> = rows
        .map(|(number, it)| numbered(number, it.moment, it.thread, None, &it.text))
        .collect();
    if *past < hits.len() {
        lines.insert(*past, format!("{} now", pointer(true)));
    }
    lines.push(total(hits.len(), "event"));
    lines
}
