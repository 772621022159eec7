//! Hovers, watches, and the debug console, which also takes the commands of `reprise replay`.

use anyhow::Result;
use reprise_debugger::types::{Expression, Style};
use reprise_repl::Console;
use serde::Deserialize;

use super::debuggee::{Debuggee, FollowUp};
use super::protocol::{Body, Children};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluate {
    expression: String,
    frame_id: Option<usize>,
    context: Option<String>,
}

impl Debuggee {
    pub fn evaluate(&mut self, query: &Evaluate) -> Result<Body> {
        let frame = self.select_frame(query.frame_id)?;
        let (text, context) = (query.expression.trim(), query.context.as_deref());
        // Helix gives no context.
        if context.is_none_or(|it| it == "repl")
            && let Some(line) = self.command_in(text)
        {
            return self.run_command(line);
        }
        let limit = match context {
            Some("clipboard" | "variables") => Style::FULL.limit,
            Some("repl") => 8000,
            _ => 1000,
        };
        let style = Style {
            limit,
            ..Style::FULL
        };
        let printed = self.session().print(text, style)?;
        let row = self.row(frame, self.session().outline(text)?);
        Ok(Body::Evaluate {
            result: printed.text,
            r#type: Some(printed.type_name),
            children: row.children,
        })
    }

    /// A variable such as `n` or `end` hides the command of its name, unless a colon comes first.
    fn command_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        if let Some(line) = text.strip_prefix(':').filter(|it| !it.starts_with(':')) {
            return Some(line);
        }
        let word = Console::command_in(text)?;
        let locals = self.session().locals(Style::BRIEF).unwrap_or_default();
        let is_hidden =
            locals.iter().any(|local| local.name == word) && text.parse::<Expression>().is_ok();
        (!is_hidden).then_some(text)
    }

    fn run_command(&mut self, line: &str) -> Result<Body> {
        let state = |this: &Self| (this.session().position(), this.session().thread());
        let (before, was_what_if) = (state(self), self.session().is_what_if());
        self.check_cancellation()?;
        let (text, outcome) = self.console.run(line);
        let may_be_changed = was_what_if || self.session().is_what_if();
        if self.console.has_quit() {
            self.pending = Some(FollowUp::Quit);
        } else if state(self) != before || may_be_changed {
            self.pending = Some(FollowUp::Moved(before.1));
        }
        if outcome.is_err() && !text.is_empty() {
            self.editor.outbox.say(text.trim_end());
        }
        outcome?;
        Ok(Body::Evaluate {
            result: text.trim_end().into(),
            r#type: None,
            children: Children::default(),
        })
    }
}
