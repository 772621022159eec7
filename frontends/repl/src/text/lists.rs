//! Lists of breakpoints, threads, processes and events.

use reprise_debugger::command::{Events, Operands, ProcessRow, ThreadRow};
use reprise_debugger::types::{Location, StreamId, ThreadId};
use reprise_debugger::{Breakpoint, Trigger};
use reprise_terminal::say::DIM;
use reprise_words as words;

use super::code::{place, pointer};
use super::{numbered, total};

const COMMAND_WIDTH: usize = 100;

pub fn breakpoint(breakpoint: &Breakpoint) -> String {
    let id = breakpoint.id;
    match &breakpoint.trigger {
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
            text.extend(breakpoint.is_temporary.then_some(", for one stop"));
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
            format!("{}{}", it.thread, it.name),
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
        .map(|(number, it)| {
            let text = format!("{}{}", it.text, operands(&it.operands));
            numbered(number, it.moment, it.thread, (&it.name, it.task), &text)
        })
        .collect();
    if *past < hits.len() {
        lines.insert(*past, format!("{} now", pointer(true)));
    }
    lines.push(total(hits.len(), "event"));
    lines
}

/// `  fd 3 (prices.toml)  "tea = 4\n"`
fn operands(operands: &Operands) -> String {
    const BYTES_WIDTH: usize = 60;
    let name = operands.descriptor_name.as_deref().map(words::printable);
    let name = name.map_or(String::new(), |it| format!(" ({it})"));
    let descriptor = (operands.descriptor).map(|it| format!("{DIM}fd {it}{DIM:#}{name}"));
    let paths = operands.paths.iter().map(|it| words::printable(it));
    let bytes =
        (operands.bytes.iter()).map(|it| format!("\"{}\"", words::clipped(it, BYTES_WIDTH)));
    let parts = descriptor.into_iter().chain(paths).chain(bytes);
    parts.map(|it| format!("  {it}")).collect()
}
