//! The envelope of every answer.

use reprise_debugger::{Caveat, Session};
use serde::Serialize;

use crate::http::Response;

#[derive(Serialize)]
#[serde(untagged)]
enum Envelope<T> {
    Answer { value: T, caveats: Vec<Caveat> },
    Failure { error: String },
}

pub fn reply(value: impl Serialize) -> Response {
    let caveats = Vec::new();
    json(&Envelope::Answer { value, caveats })
}

/// With the caveats that the session has come upon in finding the value.
pub fn reply_with(value: impl Serialize, session: &Session) -> Response {
    let caveats = session.take_caveats();
    json(&Envelope::Answer { value, caveats })
}

/// A question that has no answer, such as a mistyped expression, is still a good request.
pub fn failure(error: anyhow::Error) -> Response {
    let error = error.to_string();
    json(&Envelope::<()>::Failure { error })
}

fn json(envelope: &impl Serialize) -> Response {
    let body = serde_json::to_vec(envelope).expect("every key is text or a number");
    Response::new("application/json", body)
}
