//! Causes in the debug console, as lines that each lead to their source.

use std::path::Path;

use anyhow::{Context, Result};
use reprise_debugger::command::{Command, Question, Reply, Subject};
use reprise_hunt::Verdict;
use reprise_repl::text;
use reprise_terminal::say::escape;
use reprise_words as words;
use serde::Deserialize;

use super::debuggee::Debuggee;
use super::protocol::{Body, Event};
use super::wire;

/// A request of our own, which an editor sends for a row of its variables or watches.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WhyQuery {
    /// What the row is a child of. A watch has none, and is its own expression.
    variables_reference: Option<usize>,
    name: String,
}

impl Debuggee {
    pub fn why(&mut self, query: &WhyQuery) -> Result<Body> {
        let expression = match query.variables_reference.filter(|&it| it != 0) {
            Some(reference) => self.expression_in(reference, &query.name)?,
            None => Some(query.name.clone()),
        };
        let expression =
            expression.context("no expression names this value; ask of what holds it")?;
        self.print_why(Subject::Value(expression))?;
        Ok(Body::Absent)
    }

    /// Says what has led to the failure at which the session stands.
    pub fn print_cause(&mut self) {
        if let Some(verdict) = self.editor.store.verdict(&self.session) {
            self.print_verdict(&verdict);
        }
        let selection = self.session.selection();
        let outcome = self.print_why(Subject::Failure);
        if let Err(error) = outcome.and(self.session.select(&selection).map_err(Into::into)) {
            wire::note(format_args!("the failure is not explained: {error}"));
        }
    }

    fn print_verdict(&self, Verdict { cause, caveats }: &Verdict) {
        wire::say(escape::plain(&cause.summary));
        for site in &cause.sites {
            if let Some((file, line)) = site.file.as_deref().map(Path::new).zip(site.line) {
                let jump = site.moment.map(|it| format!("  `goto {it}`"));
                let (path, jump) = (words::path(file), jump.unwrap_or_default());
                let text = format!("      {path}:{line}  thread {}{jump}", site.thread);
                self.say_at(&text, Some(file), site.line);
            }
        }
        caveats.iter().for_each(|it| wire::note(&it.text));
    }

    fn print_why(&mut self, subject: Subject) -> Result<()> {
        let limit = None;
        let answer = (self.session).answer(Command::Why(Question { subject, limit }))?;
        let Reply::Why(explanation) = answer.value else {
            unreachable!("`why` explains");
        };
        wire::say(escape::plain(&text::why::summary(&explanation).join("\n")));
        for (lines, step) in text::why::steps(&explanation)
            .iter()
            .zip(&explanation.steps)
        {
            self.say_at(
                &lines.join("\n"),
                step.place.file.as_deref(),
                step.place.line,
            );
        }
        answer.notes.iter().for_each(wire::note);
        if !explanation.steps.is_empty() {
            wire::say("`hit N` goes to a step, and `why N` opens one.");
        }
        Ok(())
    }

    fn say_at(&self, text: &str, file: Option<&Path>, line: Option<u32>) {
        let source = file.and_then(|it| self.sources.describe(&self.session, it));
        wire::event(Event::Output {
            category: "console",
            output: &(escape::plain(text) + "\n"),
            line: (line.filter(|_| source.is_some())).map(|it| self.editor.line(it)),
            source: source.as_ref(),
        });
    }
}
