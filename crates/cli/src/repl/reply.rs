//! The answer to one command: lines for a person, or else the fields of one JSON object.

use std::fmt::Display;
use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use reprise_debugger::Session;
use serde_json::{Map, Value, json};

use super::progress::Progress;
use super::show;
use crate::say;
use crate::say::escape::{self, Escaped};

/// A command says everything both ways, and this keeps the way that was asked for.
pub struct Reply {
    out: Box<dyn Write>,
    progress: Rc<Progress>,
    /// `None` when a person is reading.
    fields: Option<Map<String, Value>>,
}

impl Reply {
    pub fn new(json: bool, progress: Rc<Progress>) -> Self {
        Self {
            out: Box::new(escape::stdout().buffered()),
            progress,
            fields: json.then(Map::new),
        }
    }

    /// Lines for a person, written to `out` and not to the terminal.
    pub fn to(out: impl Write + 'static) -> Self {
        Self {
            out: Box::new(Escaped::plain(out)),
            progress: Rc::new(Progress::new()),
            fields: None,
        }
    }

    pub fn begin(&self) {
        self.progress.clear();
    }

    pub fn is_json(&self) -> bool {
        self.fields.is_some()
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        if self.is_json() {
            return Ok(());
        }
        self.progress.make_way();
        writeln!(self.out, "{text}")
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
        lines.into_iter().try_for_each(|line| self.line(line))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn field(&mut self, name: &str, value: impl Into<Value>) {
        if let Some(fields) = &mut self.fields {
            fields.insert(name.to_owned(), value.into());
        }
    }

    /// Says that the command did not do quite what it was asked to.
    pub fn note(&mut self, text: impl Display) -> io::Result<()> {
        if let Some(fields) = &mut self.fields {
            let notes = fields.entry("notes").or_insert_with(|| json!([]));
            notes
                .as_array_mut()
                .into_iter()
                .for_each(|notes| notes.push(text.to_string().into()));
        }
        self.line(format_args!("{0}note{0:#}: {text}", say::BOLD))
    }

    /// Ends the answer. Returns whether the command succeeded, and fails only if nobody can be told.
    pub fn finish(
        &mut self,
        command: &str,
        session: &Session,
        outcome: Result<()>,
    ) -> Result<bool> {
        self.progress.clear();
        let error = match outcome {
            Err(error) if error.is::<io::Error>() => return Err(error),
            outcome => outcome.err().map(|error| format!("{error:#}")),
        };
        if let Some(fields) = &mut self.fields {
            let mut object = show::place_json(&session.frame().place);
            object.append(fields);
            object.insert("command".into(), command.into());
            object.insert("ok".into(), error.is_none().into());
            object.insert("moment".into(), session.position().to_string().into());
            object.insert("thread".into(), session.thread().0.into());
            object.extend(
                session
                    .is_what_if()
                    .then(|| ("what_if".into(), true.into())),
            );
            object.extend(error.clone().map(|error| ("error".into(), error.into())));
            writeln!(self.out, "{}", Value::from(object))?;
        }
        self.flush()?;
        if let (Some(error), false) = (&error, self.is_json()) {
            say::error(error);
        }
        Ok(error.is_none())
    }
}
