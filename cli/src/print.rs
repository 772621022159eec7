//! Writes a command's answer to stdout.

use std::fmt::Display;
use std::io::{self, Write};

use reprise_terminal::say::escape;
use serde::Serialize;

/// Prints each as a line.
pub fn lines(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut out = escape::stdout().buffered();
    (lines.into_iter()).try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()
}

/// Prints an object as a line of JSON.
pub fn json(object: impl Serialize) -> io::Result<()> {
    lines([serde_json::to_string(&object)?])
}
