//! The one object that answers a command of a script.

use reprise_debugger::command::{Reply, Update};
use reprise_debugger::types::{Place, ThreadId};
use reprise_debugger::{Answer, Held, Hit, OutputLine, Position, Session};
use reprise_terminal::say::escape;
use serde::Serialize;

use crate::text;

#[derive(Serialize)]
#[serde(untagged)]
enum Row {
    Hit(Hit),
    Value(Held),
    Output(OutputLine),
}

/// The rows that a command has listed so far.
#[derive(Default)]
pub struct Rows(Vec<Row>);

impl Rows {
    pub fn add(&mut self, update: Update<'_>) {
        match update {
            Update::Note(_) => {}
            Update::Hits(_, hits) => self.0.extend(hits.iter().cloned().map(Row::Hit)),
            Update::Values(_, values) => self.0.extend(values.iter().cloned().map(Row::Value)),
            Update::Output(_, lines) => self.0.extend(lines.iter().cloned().map(Row::Output)),
        }
    }
}

#[derive(Serialize)]
struct Object<'a> {
    command: &'a str,
    ok: bool,
    moment: Position,
    thread: ThreadId,
    #[serde(flatten)]
    place: &'a Place,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    what_if: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hits: Option<Vec<Row>>,
    /// The text of `help`.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(flatten)]
    answer: Option<&'a Answer<Reply>>,
}

/// Says where the session stands, and what came of the command.
pub fn object(
    command: &str,
    session: &Session,
    Rows(rows): Rows,
    outcome: &reprise_debugger::Result<Answer<Reply>>,
) -> serde_json::Result<String> {
    let reply = outcome.as_ref().ok().map(|answer| &answer.value);
    let is_list = matches!(reply, Some(Reply::Listed(_))) || !rows.is_empty();
    let help = reply.filter(|reply| matches!(reply, Reply::Help { .. }));
    serde_json::to_string(&Object {
        command,
        ok: outcome.is_ok(),
        moment: session.position(),
        thread: session.thread(),
        place: &session.frame().place,
        what_if: session.is_what_if(),
        error: outcome.as_ref().err().map(ToString::to_string),
        hits: is_list.then_some(rows),
        text: help.map(|it| escape::plain(&text::reply(session, it).join("\n")).into()),
        answer: outcome.as_ref().ok(),
    })
}
