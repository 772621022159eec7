//! Commands that come from a file or a pipe.

use std::io::{self, BufRead};
use std::{iter, mem};

use anyhow::Result;

use super::Repl;

impl Repl {
    /// Carries out the commands of a script.
    pub(super) fn run_script(&mut self, script: impl BufRead) -> Result<()> {
        for line in lines(script) {
            if let Some(line) = command(&line?) {
                self.execute(line)?;
            }
            if self.has_quit {
                break;
            }
        }
        Ok(())
    }
}

/// The command in a line, unless that is blank or a comment.
pub fn command(line: &str) -> Option<&str> {
    // Some editors begin a file with a byte order mark.
    let line = line.trim_start_matches('\u{feff}').trim();
    (!line.is_empty() && !line.starts_with('#')).then_some(line)
}

/// Lines that end in LF, CRLF or CR. Nothing is read past a line's end, since a program at the
/// other end of a pipe may wait for the answer before it sends more.
fn lines(script: impl BufRead) -> impl Iterator<Item = io::Result<String>> {
    let mut bytes = script.bytes().fuse();
    let mut previous = 0;
    iter::from_fn(move || {
        let text = |line: &[u8]| Ok(String::from_utf8_lossy(line).into_owned());
        let mut line = Vec::new();
        for byte in &mut bytes {
            let byte = match byte {
                Ok(byte) => byte,
                Err(error) => return Some(Err(error)),
            };
            match (mem::replace(&mut previous, byte), byte) {
                (b'\r', b'\n') => {}
                (_, b'\r' | b'\n') => return Some(text(&line)),
                _ => line.push(byte),
            }
        }
        (!line.is_empty()).then(|| text(&line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(script: &[u8]) -> Vec<String> {
        lines(script).map(Result::unwrap).collect()
    }

    #[test]
    fn each_kind_of_line_end_counts_once() {
        for end in ["\n", "\r\n", "\r"] {
            let commands = ["next", "", "print x"];
            let script = commands.join(end);
            assert_eq!(all(script.as_bytes()), commands, "{end:?}");
            assert_eq!(all((script + end).as_bytes()), commands, "{end:?}");
        }
        assert_eq!(all(b"a\r\n\nb\n\r\xff"), ["a", "", "b", "", "\u{fffd}"]);
        assert!(all(b"").is_empty());
    }

    #[test]
    fn nothing_is_read_past_the_end_of_a_line() {
        let mut script = &b"next\r\nstep"[..];
        assert_eq!(lines(&mut script).next().unwrap().unwrap(), "next");
        assert_eq!(script, b"\nstep");
    }
}
