//! The prompt on a terminal: line editing, history and completion.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use reprise_debugger::types::Ending;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, EventHandler, KeyEvent};

use super::Repl;
use super::terminal::Terminal;

/// Reads and carries out commands until the user leaves. The line editor holds the prompt
/// meanwhile, so that it can ask for completions.
pub fn interact(mut repl: Repl, headline: &str, history: Option<PathBuf>) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List);
    let mut editor =
        Editor::<Repl, FileHistory>::with_config(config.max_history_size(1000)?.build())?;
    // A history is a convenience: without one, or without the right to write it, all else works.
    if let Some(file) = &history {
        let _ = editor.load_history(file);
    }
    let terminal = Terminal::watch()?;
    let suspend = EventHandler::Conditional(Box::new(terminal.clone()));
    editor.bind_sequence(KeyEvent::ctrl('Z'), suspend);
    greet(&mut repl, headline)?;
    editor.set_helper(Some(repl));
    while let Some(prompt) = editor.helper().filter(|it| !it.has_quit).map(prompt) {
        let line = match terminal.read(|| editor.readline(&prompt))? {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        let typed = Some(line.trim().to_owned()).filter(|line| !line.is_empty());
        if typed.is_some() {
            editor.add_history_entry(&line)?;
            if let Some(file) = &history {
                let _ = editor.append_history(file);
            }
        }
        if let Some(repl) = editor.helper_mut()
            && let Some(command) = typed.or(repl.last_motion.clone())
        {
            repl.execute(&command)?;
        }
    }
    Ok(())
}

fn greet(repl: &mut Repl, headline: &str) -> Result<()> {
    let first = match repl.session.run_ending() {
        Some(Ending::Exited(0)) | None => "`step` goes to your first line",
        Some(_) => "`panic` goes to the failure",
    };
    let hint = format!("You are at its start. {first}, and `help` lists the commands.");
    writeln!(repl.out, "{headline}\n{hint}")?;
    Ok(repl.out.flush()?)
}

/// `42% (reprise) `, with the process where there are several.
fn prompt(Repl { session, .. }: &Repl) -> String {
    let (percent, process) = (session.percent(), session.position().moment.stream);
    match session.streams().len() {
        _ if session.is_what_if() => "what-if (reprise) ".into(),
        1 => format!("{percent}% (reprise) "),
        _ => format!("process {process}, {percent}% (reprise) "),
    }
}

impl Completer for Repl {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.session.complete(&line[..cursor]))
    }
}

impl rustyline::Helper for Repl {}
impl rustyline::highlight::Highlighter for Repl {}
impl rustyline::validate::Validator for Repl {}
impl rustyline::hint::Hinter for Repl {
    type Hint = String;
}
