//! Hovers, watches, and the debug console, which also takes the commands of `reprise replay`.

use anyhow::Result;
use reprise_debugger::command::{Command, Detail, Notation, Reply};
use serde::Deserialize;

use super::debuggee::{Debuggee, FollowUp};
use super::protocol::{Body, Children};
use super::wire;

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
        self.session.set_detail(match context {
            Some("clipboard" | "variables") => Detail::Whole,
            Some("repl") | None => Detail::Screenful,
            Some(_) => Detail::Brief,
        });
        // Helix gives no context.
        if context.is_none_or(|it| it == "repl")
            && let Some(line) = self.session.command_in(text)
        {
            return self.run_command(line);
        }
        let answer = (self.session).answer(Command::Print(text.into(), Notation::Debug))?;
        answer.notes.iter().for_each(wire::note);
        let Reply::Shown(shown) = answer.value else {
            unreachable!("`print` shows a value");
        };
        let outline = self.session.outline(text)?;
        Ok(Body::Evaluate {
            result: shown.text,
            r#type: Some(shown.type_name),
            children: self.row(&frame, outline).children,
        })
    }

    fn run_command(&mut self, line: &str) -> Result<Body> {
        let session = &mut self.session;
        let (position, thread) = (session.position(), session.thread());
        let was_what_if = session.is_what_if();
        let (text, outcome) = reprise_repl::run_command(session, line);
        let may_be_changed = was_what_if || session.is_what_if();
        if matches!(outcome, Ok(Reply::Quit {})) {
            self.pending = Some(FollowUp::Quit);
        } else if (session.position(), session.thread()) != (position, thread) || may_be_changed {
            self.pending = Some(FollowUp::Moved(thread));
        }
        if outcome.is_err() && !text.is_empty() {
            wire::say(text.trim_end());
        }
        outcome?;
        Ok(Body::Evaluate {
            result: text.trim_end().into(),
            r#type: None,
            children: Children::default(),
        })
    }
}
