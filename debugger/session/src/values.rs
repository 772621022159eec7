//! Values, as the selected frame sees them.

use reprise_abi::Address;
use reprise_expr::{Inspector, Local, Located, Printed};
use reprise_symbols::{self as symbols};
use reprise_values::Style;

use crate::{Error, Result, Session};

impl Session {
    pub(crate) fn inspector(&self) -> Inspector<'_> {
        Inspector::new(self.program(), self.frame(), self.memory())
    }

    /// The value of an expression.
    pub fn print(&self, expression: &str, style: Style) -> Result<Printed> {
        let printed = self.inspector().print(&expression.parse()?, style);
        printed.map_err(|error| self.explain(error))
    }

    /// The variables that are in scope, in the order of their declarations.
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
