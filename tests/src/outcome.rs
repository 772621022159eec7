//! How a command ended and what it printed, with assertions that show all of it when they fail.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

/// How a watched command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It exited with this status.
    Exit(i32),
    /// This signal killed it.
    Signal(i32),
    /// It was still running, or its output still open, when the watchdog killed it.
    Hang,
}

impl Ending {
    /// The status that a shell, or `reprise record`, reports for this ending.
    pub fn status(self) -> Option<i32> {
        match self {
            Self::Exit(status) => Some(status),
            Self::Signal(signal) => Some(128 + signal),
            Self::Hang => None,
        }
    }
}

/// A finished command. `Display` gives a report for a failure message.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The command line.
    pub command: String,
    /// How it ended.
    pub ending: Ending,
    /// All that it wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that it wrote to stderr.
    pub stderr: Vec<u8>,
    /// Wall time, for reports.
    pub elapsed: Duration,
}

impl Outcome {
    /// Stdout as text.
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Stderr as text.
    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Stdout as one JSON object per line.
    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        let parsed: Result<_, _> = self
            .stdout_text()
            .lines()
            .map(serde_json::from_str)
            .collect();
        match parsed {
            Ok(objects) => objects,
            Err(error) => panic!("stdout is not JSON lines: {error}\n{self}"),
        }
    }

    /// Asserts that the command exited with `status`.
    #[track_caller]
    pub fn assert_exit(&self, status: i32) -> &Self {
        assert!(
            self.ending == Ending::Exit(status),
            "expected exit status {status}\n{self}"
        );
        self
    }

    /// Asserts that the command exited with status 0.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        self.assert_exit(0)
    }

    /// Asserts that both commands wrote the same bytes to stdout.
    #[track_caller]
    pub fn assert_same_stdout(&self, other: &Self) -> &Self {
        let pairs = self.stdout.iter().zip(&other.stdout);
        let offset = pairs.take_while(|(ours, theirs)| ours == theirs).count();
        assert!(
            self.stdout == other.stdout,
            "stdout differs from byte {offset}\n{self}\n{other}"
        );
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4000;
        writeln!(
            f,
            "$ {}\n{:?} after {:.2?}",
            self.command, self.ending, self.elapsed
        )?;
        for (name, bytes) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let (skipped, tail) = bytes.split_at(bytes.len().saturating_sub(SHOWN));
            if !tail.is_empty() {
                writeln!(f, "--- {name}, from byte {}", skipped.len())?;
                writeln!(f, "{}", String::from_utf8_lossy(tail).trim_end())?;
            }
        }
        Ok(())
    }
}
