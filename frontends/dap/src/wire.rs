//! The framing of messages: a header that gives the length, then that much JSON.

use std::fmt::Display;
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::protocol::{Body, Event};

const LONGEST_HEADER: u64 = 1 << 12;
const LONGEST_BODY: u64 = 1 << 24;

/// The next message, unless the editor has hung up. After an error no other can be found.
pub fn read(input: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let (mut header, mut len) = (input.take(LONGEST_HEADER), None);
    loop {
        let mut line = Vec::new();
        header.read_until(b'\n', &mut line)?;
        ensure!(header.limit() > 0, "a message's header has no end");
        if !line.ends_with(b"\n") {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line);
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                let number = value.trim().parse().ok().filter(|&it| it <= LONGEST_BODY);
                len = Some(number.with_context(|| format!("bad length {:?}", value.trim()))?);
            }
            Some(_) => {}
            None if line.trim().is_empty() => break,
            None => anyhow::bail!("expected a header, not {:?}", line.trim()),
        }
    }
    let (len, mut body) = (len.context("a message has no Content-Length")?, Vec::new());
    input.take(len).read_to_end(&mut body)?;
    Ok((body.len() as u64 == len).then_some(body))
}

#[derive(Deserialize)]
pub struct Request {
    pub seq: i64,
    pub command: String,
    #[serde(default)]
    arguments: Value,
}

impl Request {
    /// Takes what it can from a malformed request, so that an error can be sent in response.
    pub fn salvage(body: &[u8]) -> Self {
        let message: Value = serde_json::from_slice(body).unwrap_or_default();
        Self {
            seq: message["seq"].as_i64().unwrap_or(0),
            command: message["command"].as_str().unwrap_or_default().into(),
            arguments: Value::Null,
        }
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = match &self.arguments {
            Value::Null => T::deserialize(Value::Object(Map::new())),
            arguments => T::deserialize(arguments),
        };
        parsed.with_context(|| format!("bad arguments for `{}`", self.command))
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Message<'a> {
    Response {
        request_seq: i64,
        command: &'a str,
        success: bool,
        message: Option<String>,
        body: Body,
    },
    Event {
        #[serde(flatten)]
        event: Event<'a>,
    },
}

pub fn respond(request: &Request, outcome: Result<Body>) {
    let describe = |error: &anyhow::Error| match error.downcast_ref() {
        // The protocol's own word for it.
        Some(reprise_debugger::Error::Interrupted) => "cancelled".to_owned(),
        _ => format!("{error:#}"),
    };
    send(Message::Response {
        request_seq: request.seq,
        command: &request.command,
        success: outcome.is_ok(),
        message: outcome.as_ref().err().map(describe),
        body: outcome.unwrap_or(Body::Error {}),
    });
}

pub fn event(event: Event) {
    send(Message::Event { event });
}

/// Puts text in the debug console.
pub fn output(category: &str, output: &str) {
    event(Event::Output {
        category,
        output,
        source: None,
        line: None,
    });
}

/// Puts a line of ours in the debug console.
pub fn say(line: impl Display) {
    output("console", &format!("{line}\n"));
}

/// Puts a note or a caveat of an answer there.
pub fn note(text: impl Display) {
    say(format_args!("note: {text}"));
}

/// Any thread may send. The lock on stdout keeps the messages whole, and in the order of their numbers.
fn send(message: Message) {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let mut message = serde_json::to_value(message).expect("every key is text");
    drop_nulls(&mut message);
    let mut out = io::stdout().lock();
    message["seq"] = NEXT.fetch_add(1, Ordering::Relaxed).into();
    let body = message.to_string();
    // If the editor is gone, the reader finds that out.
    let _ = write!(out, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| out.flush());
}

/// The protocol leaves out what is not known. Only a `dataId` says so with a null.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() || name == "dataId");
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_read_one_after_another() {
        let mut input = &b"content-length: 2\r\nOther: 1\r\n\r\n{}Content-Length: 1\n\n7"[..];
        assert_eq!(read(&mut input).unwrap().unwrap(), b"{}");
        assert_eq!(read(&mut input).unwrap().unwrap(), b"7");
        assert_eq!(read(&mut input).unwrap(), None);
    }

    #[test]
    fn a_message_that_is_cut_anywhere_is_a_hang_up() {
        let whole = b"Content-Length: 4\r\n\r\nnull";
        for len in 0..whole.len() {
            assert_eq!(read(&mut &whole[..len]).unwrap(), None, "{len}");
        }
    }

    #[test]
    fn a_bad_header_is_an_error() {
        let endless = "a".repeat(5000);
        let huge = "Content-Length: 99999999999\r\n\r\n";
        for text in ["\r\n", "hello\n", "Content-Length: -1\r\n", huge, &endless] {
            assert!(read(&mut text.as_bytes()).is_err(), "{text}");
        }
    }
}
