//! Shows a long answer a screenful at a time.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ::console::{Term, measure_text_width};
use nix::poll::{PollFd, PollFlags, poll};
use reprise_debugger::{Error, Result};
use reprise_terminal::say::{DIM, escape};

const QUESTION: &str = "-- Enter for more, `c` for all, `q` or a command to stop -- ";
const TAB_WIDTH: usize = 8;

/// The pager for one answer.
#[derive(Default)]
pub struct Pager {
    /// Its rows and its columns. `None` while nothing is to be held back.
    screen: Option<(usize, usize)>,
    /// How many rows have been filled since the user last had a say.
    filled: usize,
    interrupt: Arc<AtomicBool>,
    /// Whether the user has asked for no more.
    pub has_stopped: bool,
    /// The command that was typed to say so.
    pub command: Option<String>,
}

impl Pager {
    /// One that holds nothing back unless stdout is a terminal of a known size.
    pub fn new(interrupt: Arc<AtomicBool>) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|it| it == "dumb");
        let size = Term::stdout().size_checked().filter(|_| !is_dumb);
        Self {
            screen: size.map(|(rows, columns)| (rows.into(), columns.into())),
            interrupt,
            ..Self::default()
        }
    }

    /// Fails with [`Error::Interrupted`] once no more is wanted.
    pub fn write(&mut self, out: &mut impl Write, texts: Vec<String>) -> Result<()> {
        for line in texts.iter().flat_map(|it| it.split('\n')) {
            if let Some((rows, columns)) = self.screen {
                let plain = escape::plain(line);
                let width = measure_text_width(&plain) + TAB_WIDTH * plain.matches('\t').count();
                let height = width.div_ceil(columns).max(1);
                if self.filled > 0 && self.filled + height >= rows {
                    self.ask(out)?;
                }
                self.filled += height;
            }
            writeln!(out, "{line}")?;
        }
        Ok(())
    }

    fn ask(&mut self, out: &mut impl Write) -> Result<()> {
        const PATIENCE_MS: u8 = 50;
        self.filled = 0;
        // What has been typed ahead is meant for the prompt.
        if has_input(0) {
            self.screen = None;
            return Ok(());
        }
        write!(out, "{DIM}{QUESTION}{DIM:#}")?;
        out.flush()?;
        while !has_input(PATIENCE_MS) {
            if self.interrupt.load(Ordering::Relaxed) {
                writeln!(out)?;
                return Err(Error::Interrupted);
            }
        }
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer).unwrap_or(0) == 0 {
            writeln!(out)?;
            out.flush()?;
            answer = "q".into();
        }
        Term::stdout().clear_last_lines(1)?;
        match answer.trim() {
            "" => {}
            "c" => self.screen = None,
            other => {
                self.command = Some(other.into()).filter(|it| it != "q");
                self.has_stopped = true;
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }
}

fn has_input(timeout_ms: u8) -> bool {
    let stdin = io::stdin();
    poll(
        &mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)],
        timeout_ms,
    ) == Ok(1)
}
