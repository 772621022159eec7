//! `help`.

use reprise_debugger::command::{SPECS, Spec};
use reprise_terminal::say::{BOLD, DIM};

const FOOTER: &str = "\
A LOCATION is `file.rs:17` or `Type::function`. An EXPR is Rust, over the variables in scope.
`log`, `calls`, `history`, `output` and `events` take `--limit N`, `--thread NAME` and `--task N`.
Enter repeats the last move, Tab completes, and Ctrl-C interrupts. `help COMMAND` says more.";

fn usage(command: &Spec) -> String {
    let usage = format!("{} {}", command.names.join(", "), command.arguments);
    usage.trim_end().to_owned()
}

pub fn overview() -> Vec<String> {
    let widths = SPECS.iter().map(|it| usage(it).chars().count());
    let width = widths.max().unwrap_or(0);
    let mut lines = Vec::new();
    for group in SPECS.chunk_by(|a, b| a.group == b.group) {
        lines.push(format!("{BOLD}{}{BOLD:#}", group[0].group));
        lines.extend(group.iter().map(|command| {
            let summary = command.help.lines().next().unwrap_or_default();
            format!("  {:width$}  {summary}", usage(command))
        }));
    }
    lines.push(format!("\n{FOOTER}"));
    lines
}

pub fn details(command: &Spec) -> Vec<String> {
    let line = |line: &str| match line.split_once('\t') {
        Some((example, remark)) => format!("{example:23} {DIM}{remark}{DIM:#}"),
        None => line.to_owned(),
    };
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", usage(command))];
    lines.extend(command.help.lines().map(line));
    lines
}
