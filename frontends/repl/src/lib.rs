//! The debugger's prompt, the same commands for scripts, and the text that gdb and editors show too.
//!
//! It reads lines and renders answers. What a command means is the business of `reprise-debugger`.

#![forbid(unsafe_code)]

mod cancel;
mod console;
mod editor;
mod json;
mod progress;
mod script;
mod terminal;
pub mod text;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use reprise_debugger::command::{Command, Detail, Reply, Update};
use reprise_debugger::{Error, Session};
use reprise_terminal::say::{self, escape};

pub use self::cancel::Cancellation;
pub use self::console::Console;
pub use self::progress::Progress;

/// A session whose answers go to stdout.
pub struct Repl {
    session: Session,
    out: Box<dyn Write>,
    progress: Rc<Progress>,
    is_json: bool,
    /// What an empty line repeats, on a terminal.
    last_motion: Option<String>,
    has_quit: bool,
}

impl Repl {
    /// With `is_json`, it answers each command with one object.
    pub fn new(mut session: Session, is_json: bool) -> Result<Self> {
        if is_json {
            session.set_detail(Detail::Whole);
        }
        Ok(Self {
            progress: Progress::follow(&mut session)?,
            session,
            out: Box::new(escape::stdout().buffered()),
            is_json,
            last_motion: None,
            has_quit: false,
        })
    }

    /// Carries out some commands, and says whether all succeeded.
    pub fn execute_all(&mut self, lines: &[String]) -> Result<bool> {
        let mut all_succeeded = true;
        for line in lines {
            if !self.has_quit {
                all_succeeded &= self.execute(line)?;
            }
        }
        Ok(all_succeeded)
    }

    /// Takes commands from stdin until it ends. A terminal gets `headline` first, and a history.
    pub fn serve(&mut self, headline: &str, history: Option<PathBuf>) -> Result<()> {
        match io::stdin().is_terminal() && !self.is_json {
            true => editor::converse(self, headline, history),
            false => self.obey(io::stdin().lock()),
        }
    }

    /// Carries out a command and answers it. Returns whether it succeeded, and fails only if nobody
    /// can be told.
    fn execute(&mut self, line: &str) -> Result<bool> {
        let Self {
            session,
            out,
            progress,
            is_json,
            ..
        } = self;
        let mut rows = json::Rows::default();
        let mut listener = |update: Update<'_>| {
            if *is_json {
                rows.add(update);
                return Ok(());
            }
            progress.make_way();
            write_lines(out, text::update(update))?;
            Ok(out.flush()?)
        };
        progress.clear();
        let outcome = session.parse(line).and_then(|command| {
            if let Command::Travel(..) = command {
                self.last_motion = Some(line.to_owned());
            }
            session.execute(command, &mut listener)
        });
        progress.clear();
        match &outcome {
            Err(Error::Listener(error)) => return Err(io::Error::from(error.kind()).into()),
            _ if *is_json => writeln!(out, "{}", json::object(line, session, rows, &outcome)?)?,
            Ok(answer) => write_lines(out, text::reply(session, &answer.value))?,
            Err(error) => say::error(error),
        }
        out.flush()?;
        self.has_quit = matches!(&outcome, Ok(answer) if matches!(answer.value, Reply::Quit {}));
        Ok(outcome.is_ok())
    }
}

fn write_lines(out: &mut impl Write, lines: Vec<String>) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}
