//! The commands that run the program differently, in a copy.

use anyhow::{Context, Result, ensure};
use reprise_debugger::Reach;
use reprise_debuginfo::Style;

use super::{Repl, syntax};

impl Repl {
    pub(super) fn set(&mut self, assignment: &str) -> Result<()> {
        let assignment = assignment.strip_prefix("var ").unwrap_or(assignment);
        let (target, value) = syntax::split_assignment(assignment)
            .context("expected a variable, `=` and a value\nhelp: as in `set retries = 3`")?;
        let is_first = !self.session.is_what_if();
        if self.session.set(target, value)? == Reach::DisplayOnly {
            self.reply
                .note("the code does not read this variable again, so nothing else will change")?;
        }
        let known = std::mem::take(&mut self.known);
        if is_first {
            self.shelved = known;
        }
        let value = self.session.print(target, Style::BRIEF)?.text;
        self.reply.line(format_args!("{target} = {value}"))?;
        self.reply.field("value", value);
        let hint =
            "This is a what-if: run on to see what follows. `rejoin` returns to the recording.";
        Ok(self.reply.lines(is_first.then_some(hint))?)
    }

    pub(super) fn rejoin(&mut self, _: &str) -> Result<()> {
        ensure!(self.session.is_what_if(), "this is the recording already");
        self.session.rejoin()?;
        self.known = std::mem::take(&mut self.shelved);
        self.reply.line("Back in the recording")?;
        self.show_position()
    }

    pub(super) fn call(&mut self, text: &str) -> Result<()> {
        let called = self.session.call(text, self.style())?;
        self.reply.lines(called.output.lines())?;
        self.reply.line(&called.value.text)?;
        self.reply.field("value", called.value.text);
        self.reply.field("type", called.value.type_name);
        self.reply.field("output", called.output);
        Ok(())
    }
}
