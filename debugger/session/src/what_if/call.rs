//! Runs the program's own functions, in a copy of the replay that is then thrown away.

use std::cell::Cell;

use reprise_abi::Memory;
use reprise_expr::Printed;
use reprise_values::Style;
use reprise_values::value::Code;

use super::scratch::Scratch;
use crate::process::Process;
use crate::{Error, Result, Session};

/// The result of calling one of the program's functions.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Called {
    /// What it returned or, if it is a `fmt`, what it wrote.
    #[serde(flatten)]
    pub value: Printed,
    /// What it wrote to stdout and stderr.
    pub output: String,
}

impl Session {
    /// Runs `function(a, b)` or `value.method(a)`, or for any other expression its own `Debug`.
    /// Whatever that changes is changed back.
    pub fn call(&mut self, text: &str, style: Style) -> Result<Called> {
        let call = self.inspector().plan_call(text)?;
        let run = |scratch: &Scratch<'_>| {
            let (returned, output) = scratch.run(call.function, &call.arguments)?;
            let returned = returned.map_err(|fate| Error::NoReturn(fate, output.clone()))?;
            let value = match call.is_fmt() {
                true => Printed {
                    type_name: call.type_name().into(),
                    text: returned.written,
                },
                false => call.result(&returned, scratch, style),
            };
            Ok(Called { value, output })
        };
        self.attempt(|session| session.process.in_scratch(run)?)
    }
}

impl Process {
    /// Evaluates from memory, and again in a scratch copy if that has asked for the program's code.
    pub(crate) fn with_code<T>(
        &mut self,
        evaluate: impl Fn(&dyn Memory, Code<'_>) -> T,
    ) -> Result<T> {
        let is_wanted = Cell::new(false);
        let answer = evaluate(self.replay.memory(), Code::Deferred(&is_wanted));
        match is_wanted.get() {
            true => self.in_scratch(|scratch| evaluate(scratch, Code::Allowed(scratch))),
            false => Ok(answer),
        }
    }

    pub(crate) fn in_scratch<T>(&mut self, action: impl FnOnce(&Scratch<'_>) -> T) -> Result<T> {
        self.program().note_experiment();
        let monitor = self.monitor.clone();
        self.replay.trial(|replay| {
            let scratch = Scratch::new(replay, &monitor);
            let answer = action(&scratch);
            scratch.finish().map(|()| answer)
        })?
    }
}
