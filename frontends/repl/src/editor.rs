//! The prompt on a terminal: line editing, history and completion.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::Ordering;

use anyhow::Result;
use reprise_debugger::types::Ending;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, EventHandler, KeyEvent};

use super::pager::Pager;
use super::terminal::Terminal;
use super::{Interaction, Repl, script};

/// Reads and carries out commands until the user leaves. The line editor holds the prompt
/// meanwhile, so that it can ask for completions.
pub fn interact(mut repl: Repl, interaction: &Interaction) -> Result<()> {
    let history = &interaction.history;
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
    greet(&mut repl, &interaction.headline)?;
    editor.set_helper(Some(repl));
    // The lines that have come together, as in a paste, and wait for their turn.
    let mut queued = VecDeque::<String>::new();
    while let Some(repl) = editor.helper_mut().filter(|it| !it.has_quit) {
        let prompt = prompt(repl);
        let line = match queued.pop_front() {
            Some(line) => {
                writeln!(repl.out, "{prompt}{line}")?;
                repl.out.flush()?;
                line
            }
            None => match terminal.read(|| editor.readline(&prompt))? {
                Ok(text) if text.trim().contains('\n') => {
                    queued.extend(text.lines().filter_map(script::command).map(Into::into));
                    continue;
                }
                Ok(line) => line.trim().into(),
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                Err(error) => return Err(error.into()),
            },
        };
        if !line.is_empty() {
            editor.add_history_entry(&line)?;
            if let Some(file) = history {
                let _ = editor.append_history(file);
            }
        }
        let Some(repl) = editor.helper_mut() else {
            break;
        };
        let command = match &*line {
            "" => repl.last_motion.clone(),
            _ => script::command(&line).map(Into::into),
        };
        let interrupt = repl.session.interrupter();
        repl.pager = match interaction.is_paged && queued.is_empty() {
            true => Pager::new(interrupt.clone()),
            false => Pager::default(),
        };
        if let Some(command) = command {
            repl.execute(&command)?;
        }
        queued.extend(repl.pager.command.take());
        if interrupt.swap(false, Ordering::Relaxed) {
            queued.clear();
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
