//! The few lines that show best how a hunted run has failed.

use std::borrow::Cow;

use reprise_hunt::{Failure, Recording};

use super::Kept;
use crate::record::hang;
use crate::say::DIM;
use crate::words;

const MOST_LINES: usize = 12;
const WIDTH: usize = 400;

/// What a run wrote to stdout, and to stderr.
#[derive(Default)]
pub struct Output([Vec<u8>; 2]);

impl Output {
    pub fn take_from(run: &mut Recording) -> Self {
        Self([&mut run.stdout, &mut run.stderr].map(std::mem::take))
    }

    fn lines(&self) -> Vec<Cow<'_, str>> {
        let lines = self.0.iter().flat_map(|it| it.split(|&byte| byte == b'\n'));
        lines.map(String::from_utf8_lossy).collect()
    }

    /// The first line in which this differs from `first`, as each has it.
    fn departure_from(&self, first: &Self) -> Vec<String> {
        let (now, first) = (self.lines(), first.lines());
        let same = now.iter().zip(&first).take_while(|(a, b)| a == b).count();
        let show = |(label, lines): (&str, Vec<Cow<'_, str>>)| {
            let line = words::clipped(lines.get(same).map_or("", |line| line), WIDTH);
            format!("{DIM}{label:>5}:{DIM:#} {line}")
        };
        [("first", first), ("now", now)].map(show).into()
    }

    /// The first panic's message, or else the last lines.
    fn complaint(&self) -> Vec<String> {
        const NOISE: [&str; 2] = ["note: run with", "stack backtrace:"];
        let tells = |line: &str| !line.is_empty() && !NOISE.iter().any(|it| line.starts_with(it));
        let mut lines = self.lines();
        if let Some(panic) = lines.iter().position(|line| line.contains(" panicked at ")) {
            let message = lines.drain(panic..).take_while(|line| tells(line));
            lines = message.take(MOST_LINES).collect();
        } else {
            lines.retain(|line| tells(line));
        }
        let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
        last.iter()
            .map(|line| words::clipped(line, WIDTH))
            .collect()
    }
}

impl Kept {
    /// Where each thread waits, the line that differs, the panic, or the last of the output.
    pub(super) fn evidence(&self) -> Vec<String> {
        match self.failure {
            Failure::Deadlock | Failure::Timeout => {
                let report =
                    hang::report(&self.fail).unwrap_or_else(|error| vec![format!("{error:#}")]);
                let lines = report.iter().flat_map(|paragraph| paragraph.lines());
                lines.map(String::from).collect()
            }
            Failure::Output => self.fail_output.departure_from(&self.pass_output),
            _ => self.fail_output.complaint(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(stdout: &str, stderr: &str) -> Output {
        Output([stdout.into(), stderr.into()])
    }

    #[test]
    fn a_panic_says_more_than_the_last_lines() {
        let panic = "\nthread 'main' panicked at a.rs:1:1:\nlost\nnote: run with this\nlater\n";
        assert_eq!(
            output("early\n", panic).complaint(),
            ["thread 'main' panicked at a.rs:1:1:", "lost"]
        );
        let last = output(&"busy\n".repeat(50), "\ngave up\n").complaint();
        assert_eq!(last.len(), MOST_LINES);
        assert_eq!(last[MOST_LINES - 1], "gave up");
    }

    #[test]
    fn lines_are_compared_before_they_are_clipped() {
        let run = |end: &str| output(&format!("same\n{}{end}\nsame\n", "x".repeat(WIDTH)), "");
        let shown = run("1").departure_from(&run("2"));
        assert!(shown.iter().all(|line| line.ends_with("x…")), "{shown:?}");
    }
}
