//! `calls`, and the value that `finish` answers with.

use std::fmt;

use reprise_abi::ThreadId;
use reprise_expr::{Local, Printed};
use reprise_symbols::Location;
use serde::Serialize;

use super::{Listener, Reply, Row, RowFilter};
use crate::calls::OpenCall;
use crate::{
    Direction, Error, FunctionCall, Motion, Position, PrintPoint, Result, Session, StopReason,
    ThreadName,
};

/// What a call has returned.
#[derive(Clone, Debug, Serialize)]
pub struct Returned {
    /// Its text, unless the call never returned.
    pub value: Option<String>,
    /// The name of its type.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
}

/// A row of `calls`.
#[derive(Debug, Serialize)]
pub struct CallRow {
    /// When the call came to its first line.
    #[serde(rename = "moment")]
    pub position: Position,
    /// The thread that made it.
    pub thread: ThreadId,
    /// What that thread is called.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The async task that the thread was polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// The function's path.
    pub function: Option<String>,
    /// What it was given.
    pub arguments: Vec<Local>,
    /// What it gave back.
    #[serde(flatten)]
    pub returned: Returned,
    /// All that in one line.
    pub text: String,
}

impl From<Option<Printed>> for Returned {
    fn from(printed: Option<Printed>) -> Self {
        let (value, type_name) = printed.map(|it| (it.text, it.type_name)).unzip();
        Self { value, type_name }
    }
}

impl fmt::Display for Returned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "The call returns {value}"),
            None => write!(f, "The call never returns"),
        }
    }
}

impl CallRow {
    /// `name` is the function as the user has written it.
    fn new(name: &str, call: FunctionCall) -> Self {
        let mut text = format!("{name}(");
        for (index, argument) in call.arguments.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            text.extend([comma, &argument.name, ": ", &argument.value.text]);
        }
        match &call.value {
            Some(value) => text.extend([") -> ", &value.text]),
            None => text += ") never returned",
        }
        Self {
            position: call.position,
            thread: call.thread,
            name: ThreadName::default(),
            task: None,
            function: call.function.as_deref().map(Into::into),
            arguments: call.arguments,
            returned: call.value.into(),
            text,
        }
    }
}

impl Session {
    pub(super) fn list_calls(
        &mut self,
        function: &str,
        condition: Option<&str>,
        filter: &RowFilter,
        listener: Listener<'_>,
    ) -> Result<Reply> {
        let row = |call| Row::Call(CallRow::new(function, call));
        let point = PrintPoint::silent(Location::Function(function.into()), condition)?;
        let streams = self.site_of(&point)?.streams;
        self.list_rows("call", &streams, filter, listener, |session, sink| {
            let sink = |calls: Vec<_>| sink(calls.into_iter().map(row).collect());
            session.calls(function, condition, session.style(), sink)
        })
    }

    /// Leaves `count` frames, and says what the last of them returns.
    pub(super) fn finish(
        &mut self,
        direction: Direction,
        count: u64,
    ) -> Result<(StopReason, Option<Returned>)> {
        let stop = self.travel(&Motion::Finish, direction, count.saturating_sub(1))?;
        if count == 0 || !matches!(stop, StopReason::Done) {
            return Ok((stop, None));
        }
        let call = self.open_call();
        let stop = self.travel(&Motion::Finish, direction, 1)?;
        let returned = match stop {
            StopReason::Interrupted => None,
            _ => self.returned(&call, direction)?,
        };
        Ok((stop, returned))
    }

    /// The move stands even if the search for the value is interrupted.
    fn returned(&mut self, call: &OpenCall, direction: Direction) -> Result<Option<Returned>> {
        let until = (direction == Direction::Forward).then_some(self.position().moment);
        match self.result_of(call, until, self.style()) {
            Err(Error::Interrupted) => {
                self.note("the search for the call's result was interrupted");
                Ok(None)
            }
            value => Ok(Some(value?.into())),
        }
    }
}
