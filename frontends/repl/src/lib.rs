//! The debugger's prompt, the same commands for scripts, and the text that gdb and editors show too.
//!
//! It reads lines and renders answers. What a command means is decided by `reprise-debugger`.

#![forbid(unsafe_code)]

mod console;
mod editor;
mod json;
mod pager;
mod progress;
mod script;
mod terminal;
pub mod text;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use reprise_debugger::command::{Command, Detail, Reply, Update};
use reprise_debugger::{Error, Session};
use reprise_terminal::say::{self, escape};

pub use self::console::run_command;
use self::pager::Pager;
pub use self::progress::Progress;

/// A session whose answers go to stdout.
pub struct Repl {
    session: Session,
    out: Box<dyn Write>,
    progress: Rc<Progress>,
    is_json: bool,
    /// That of the answer under way.
    pager: Pager,
    /// What an empty line repeats, on a terminal.
    last_motion: Option<String>,
    has_quit: bool,
}

/// What the prompt does on a terminal, beyond answering.
pub struct Interaction {
    /// What it says first.
    pub headline: String,
    /// The file that keeps the lines that were typed.
    pub history: Option<PathBuf>,
    /// Whether a long answer comes a screenful at a time.
    pub is_paged: bool,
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
            pager: Pager::default(),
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

    /// Takes commands from stdin until it ends. A terminal gets more, as `interaction` says.
    pub fn serve(mut self, interaction: Interaction) -> Result<()> {
        match io::stdin().is_terminal() && !self.is_json {
            true => editor::interact(self, &interaction),
            false => self.run_script(io::stdin().lock()),
        }
    }

    /// Carries out a command and answers it. Returns whether it succeeded, and fails only if nobody
    /// can be told.
    fn execute(&mut self, line: &str) -> Result<bool> {
        let (session, out, progress) = (&mut self.session, &mut self.out, &self.progress);
        let (pager, mut rows) = (&mut self.pager, Vec::new());
        let mut listener = |update| {
            match update {
                Update::Rows(_, more) if self.is_json => rows.extend(more),
                Update::Note(_) if self.is_json => {}
                update => {
                    progress.make_way();
                    match update {
                        // A note may be a caveat on the rows that have been seen.
                        Update::Note(_) => Pager::default().write(out, text::update(&update))?,
                        Update::Rows(..) => pager.write(out, text::update(&update))?,
                    }
                    out.flush()?;
                    progress.make_way();
                }
            }
            Ok(())
        };
        session.interrupter().store(false, Ordering::Relaxed);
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
            _ if self.is_json => writeln!(out, "{}", json::object(line, session, rows, &outcome)?)?,
            Ok(answer) => {
                if let Err(Error::Listener(error)) = pager.write(out, text::answer(session, answer))
                {
                    return Err(error.into());
                }
            }
            Err(Error::Interrupted) if pager.has_stopped => {}
            Err(error) => out.flush().map(|()| say::error(error))?,
        }
        out.flush()?;
        self.has_quit = matches!(&outcome, Ok(answer) if matches!(answer.value, Reply::Quit {}));
        Ok(outcome.is_ok())
    }
}
