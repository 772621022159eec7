//! Values, as the selected frame sees them.

use reprise_abi::{Address, Memory};
use reprise_expr::{Inspector, Local, Located, Printed};
use reprise_symbols::{self as symbols};
use reprise_values::Style;
use reprise_values::value::Code;
use reprise_values::variables::Recovered;

use crate::process::Process;
use crate::{Error, Result, Session};

impl Session {
    pub(crate) fn inspector(&self) -> Inspector<'_> {
        Inspector::new(self.program(), self.frame(), self.memory())
    }

    /// Asks about the selected frame, in a scratch copy if that takes the program's code.
    pub(crate) fn inspect<T>(
        &mut self,
        ask: impl Fn(Inspector<'_>) -> symbols::Result<T>,
    ) -> Result<T> {
        self.binaries.check_rules()?;
        let (program, frame) = (self.program().clone(), self.frame().clone());
        let thread = self.thread();
        let answer = self.attempt(|session| {
            let recovered = Recovered::default();
            let inspect = |process: &mut Process, recovered: &Recovered| {
                process.with_code(|memory: &dyn Memory, code: Code<'_>| {
                    let inspector = Inspector::new(&program, &frame, memory);
                    ask(inspector.with_code(code).with_recovered(recovered))
                })
            };
            let answer = inspect(&mut session.process, &recovered)?;
            match session.process.recover(thread, &frame, &recovered)? {
                true => inspect(&mut session.process, &recovered),
                false => Ok(answer),
            }
        })?;
        answer.map_err(|error| self.explain(error))
    }

    /// The value of an expression. The user's own `Debug` and the program's methods are run.
    pub fn evaluate(&mut self, expression: &str, style: Style) -> Result<Printed> {
        let expression = expression.parse()?;
        self.inspect(|inspector| inspector.print(&expression, style))
    }

    /// Likewise, of the variables that are in scope, in the order of their declarations.
    pub fn evaluate_locals(&mut self, style: Style) -> Result<Vec<Local>> {
        self.inspect(|inspector| inspector.locals(style))
    }

    /// The text of a format.
    pub fn format(&mut self, format: &str) -> Result<String> {
        let format = format.parse()?;
        self.inspect(|inspector| inspector.format(&format))
    }

    /// The value of an expression, from memory alone.
    pub fn print(&self, expression: &str, style: Style) -> Result<Printed> {
        let printed = self.inspector().print(&expression.parse()?, style);
        printed.map_err(|error| self.explain(error))
    }

    /// Likewise, of the variables that are in scope.
    pub fn locals(&self, style: Style) -> Result<Vec<Local>> {
        let locals = self.inspector().locals(style);
        locals.map_err(|error| self.explain(error))
    }

    /// Where a pointer or a reference points, or the number that an integer is. Of any other
    /// value, where it lies.
    pub fn address_of(&self, expression: &str) -> Result<Address> {
        let number = |spec| {
            let format = format!("{{({expression}):{spec}}}").parse().ok()?;
            let text = self.inspector().format(&format).ok()?;
            u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
        };
        if let Some(number) = number("p").or_else(|| number("#x")) {
            return Ok(Address(number));
        }
        Ok(self.locate(expression)?.range().start)
    }

    /// The memory that an expression names.
    pub(crate) fn locate(&self, expression: &str) -> Result<Located> {
        let place = self.inspector().locate(&expression.parse()?);
        place.map_err(|error| self.explain(error))
    }

    /// Before `main`, there are no variables through no fault of the build.
    pub(crate) fn explain(&self, error: symbols::Error) -> Error {
        let is_built_well = || {
            self.binaries
                .has_user_code(self.process.stream())
                .unwrap_or(false)
        };
        match error {
            symbols::Error::NoVariables { .. }
                if self.is_outside_user_code() && is_built_well() =>
            {
                Error::OutsideUserCode
            }
            error => error.into(),
        }
    }
}
