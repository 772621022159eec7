//! The one object that answers a command of a script.

use reprise_debugger::command::{Displayed, Reply, Row};
use reprise_debugger::types::{Place, ThreadId};
use reprise_debugger::{Answer, Position, Session};
use reprise_terminal::say::escape;
use serde::Serialize;

use crate::text;

#[derive(Serialize)]
struct Object<'a> {
    command: &'a str,
    ok: bool,
    moment: Position,
    thread: ThreadId,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<usize>,
    #[serde(flatten)]
    place: &'a Place,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    what_if: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    displays: &'a [Displayed],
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
    rows: Vec<Row>,
    outcome: &reprise_debugger::Result<Answer<Reply>>,
) -> serde_json::Result<String> {
    let answer = outcome.as_ref().ok();
    let is_list =
        answer.is_some_and(|it| matches!(it.value, Reply::Listed { .. })) || !rows.is_empty();
    let help = answer.filter(|it| matches!(it.value, Reply::Help { .. }));
    serde_json::to_string(&Object {
        command,
        ok: outcome.is_ok(),
        moment: session.position(),
        thread: session.thread(),
        task: session.selected_task(),
        place: &session.frame().place,
        what_if: session.is_what_if(),
        displays: session.displays(),
        error: outcome.as_ref().err().map(ToString::to_string),
        hits: is_list.then_some(rows),
        text: help.map(|it| escape::plain(&text::answer(session, it).join("\n")).into()),
        answer,
    })
}
