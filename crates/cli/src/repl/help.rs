//! `help`.

use anyhow::Result;

use super::Repl;
use super::commands::{self, Command};
use crate::say::{BOLD, DIM};

const WORDS: &str = "\
A LOCATION is `file.rs:17` or `Type::function`. An EXPR is Rust, over the variables in scope.
Enter repeats the last move, Tab completes, and Ctrl-C interrupts. `help COMMAND` says more.";

impl Repl {
    pub(super) fn help(&mut self, topic: &str) -> Result<()> {
        let lines = match topic {
            "" => overview(),
            _ => details(commands::find(topic)?),
        };
        let plain = crate::say::escape::plain(&lines.join("\n")).into_owned();
        self.reply.field("text", plain);
        Ok(self.reply.lines(lines)?)
    }
}

fn usage(command: &Command) -> String {
    let usage = format!("{} {}", command.names.join(", "), command.arguments);
    usage.trim_end().to_owned()
}

fn overview() -> Vec<String> {
    let widths = commands::ALL.iter().map(|it| usage(it).chars().count());
    let width = widths.max().unwrap_or(0);
    let mut lines = Vec::new();
    for group in commands::ALL.chunk_by(|a, b| a.group == b.group) {
        lines.push(format!("{BOLD}{}{BOLD:#}", group[0].group));
        lines.extend(group.iter().map(|command| {
            let summary = command.help.lines().next().unwrap_or_default();
            format!("  {:width$}  {summary}", usage(command))
        }));
    }
    lines.push(format!("\n{WORDS}"));
    lines
}

fn details(command: &Command) -> Vec<String> {
    let line = |line: &str| match line.split_once('\t') {
        Some((example, remark)) => format!("{example:23} {DIM}{remark}{DIM:#}"),
        None => line.to_owned(),
    };
    let heading = format!("{BOLD}{}{BOLD:#}", usage(command));
    [heading]
        .into_iter()
        .chain(command.help.lines().map(line))
        .collect()
}
