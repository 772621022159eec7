//! The prompt on a terminal: line editing, history and completion.

use std::cell::OnceCell;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use reprise_debugger::command::{SPECS, Spec, split_command};
use reprise_debugger::types::{Ending, FileKind, Program, Style};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, EventHandler, KeyEvent};

use super::Repl;
use super::terminal::Terminal;

pub fn converse(repl: &mut Repl, headline: &str, history: Option<PathBuf>) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List);
    let mut editor =
        Editor::<Words, FileHistory>::with_config(config.max_history_size(1000)?.build())?;
    // A history is a convenience: without one, or without the right to write it, all else works.
    if let Some(file) = &history {
        let _ = editor.load_history(file);
    }
    let terminal = Terminal::watch()?;
    let suspend = EventHandler::Conditional(Box::new(terminal.clone()));
    editor.bind_sequence(KeyEvent::ctrl('Z'), suspend);
    greet(repl, headline)?;
    while !repl.has_quit {
        editor.set_helper(Some(Words::new(repl)));
        let line = match terminal.read(|| editor.readline(&prompt(repl)))? {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        if !line.trim().is_empty() {
            editor.add_history_entry(&line)?;
            if let Some(file) = &history {
                let _ = editor.append_history(file);
            }
            repl.execute(line.trim())?;
        } else if let Some(motion) = repl.last_motion.clone() {
            repl.execute(&motion)?;
        }
    }
    Ok(())
}

fn greet(repl: &mut Repl, headline: &str) -> Result<()> {
    let trace = repl.session.trace();
    writeln!(repl.out, "{headline}")?;
    let first = match trace.summary().map(|summary| summary.ending) {
        Some(Ending::Exited(0)) | None => "`step` goes to your first line",
        Some(_) => "`panic` goes to the failure",
    };
    writeln!(
        repl.out,
        "You are at its start. {first}, and `help` lists the commands."
    )?;
    Ok(repl.out.flush()?)
}

/// `42% (reprise) `, with the process where there are several.
fn prompt(repl: &Repl) -> String {
    let percent = repl.session.percent();
    match repl.session.trace().streams().len() {
        _ if repl.session.is_what_if() => "what-if (reprise) ".into(),
        1 => format!("{percent}% (reprise) "),
        _ => format!(
            "process {}, {percent}% (reprise) ",
            repl.session.position().moment.stream
        ),
    }
}

/// What can be typed at one prompt.
struct Words {
    program: Program,
    /// Listing the functions takes a while in a large program.
    functions: OnceCell<Vec<String>>,
    files: Vec<String>,
    variables: Vec<String>,
    marks: Vec<String>,
}

impl Words {
    fn new(repl: &Repl) -> Self {
        let sources = (repl.session.trace().files()).filter(|file| file.kind == FileKind::Source);
        let locals = repl.session.locals(Style::BRIEF).unwrap_or_default();
        Self {
            program: repl.session.program().clone(),
            functions: OnceCell::new(),
            files: sources
                .map(|file| file.path.display().to_string())
                .collect(),
            variables: locals.into_iter().map(|local| local.name).collect(),
            marks: repl.session.marks().keys().cloned().collect(),
        }
    }

    /// The words that may follow `before`.
    fn after(&self, before: &str) -> Vec<&str> {
        let (name, arguments) = split_command(before);
        let usage = Spec::find(name).map_or("", |command| command.arguments);
        let files = self.files.iter().flat_map(|file| tails(file, "/"));
        match usage {
            _ if name.is_empty() || usage.contains("COMMAND") => {
                SPECS.iter().map(|command| command.name()).collect()
            }
            _ if usage.contains("LOCATION") && arguments.is_empty() => {
                let functions = self.functions.get_or_init(|| self.program.user_functions());
                let functions = functions.iter().flat_map(|path| tails(path, "::"));
                files.chain(functions).collect()
            }
            "[FILE]" => files.collect(),
            "TOPIC" => vec!["breakpoints", "locals", "threads", "registers"],
            _ if usage.contains("MARK") => self.marks.iter().map(String::as_str).collect(),
            _ if usage.contains("EXPR") => self.variables.iter().map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }
}

/// A path, and each shorter way to write it.
fn tails<'a>(path: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let cuts = path
        .match_indices(separator)
        .map(|(at, _)| at + separator.len());
    [0].into_iter().chain(cuts).map(|from| &path[from..])
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let before =
            line[..cursor].trim_end_matches(|c: char| c.is_alphanumeric() || "_-:./".contains(c));
        let begun = &line[before.len()..cursor];
        let mut words = self.after(before);
        words.retain(|word| word.starts_with(begun) && !word.contains(char::is_control));
        words.sort_unstable();
        words.dedup();
        Ok((before.len(), words.into_iter().map(Into::into).collect()))
    }
}

impl rustyline::Helper for Words {}
impl rustyline::highlight::Highlighter for Words {}
impl rustyline::validate::Validator for Words {}
impl rustyline::hint::Hinter for Words {
    type Hint = String;
}
