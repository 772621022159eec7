//! Values, as the selected frame sees them.

use reprise_abi::Address;
use reprise_debuginfo::{Local, Located, Printed, Style};

use crate::{Result, Session};

impl Session {
    /// The value of an expression.
    pub fn print(&self, expression: &str, style: Style) -> Result<Printed> {
        Ok((self.program()).print(self.frame(), self.memory(), &expression.parse()?, style)?)
    }

    /// The text of a format.
    pub fn format(&self, format: &str) -> Result<String> {
        Ok((self.program()).format(self.frame(), self.memory(), &format.parse()?)?)
    }

    /// The variables that are in scope, in the order of their declarations.
    pub fn locals(&self, style: Style) -> Result<Vec<Local>> {
        Ok(self.program().locals(self.frame(), self.memory(), style)?)
    }

    /// Where a pointer or a reference points, or the number that an integer is. Of any other
    /// value, where it lies.
    pub fn address_of(&self, expression: &str) -> Result<Address> {
        let number = |spec| {
            let text = self.format(&format!("{{({expression}):{spec}}}")).ok()?;
            u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
        };
        if let Some(number) = number("p").or_else(|| number("#x")) {
            return Ok(Address(number));
        }
        Ok(self.locate(expression)?.range().start)
    }

    pub(crate) fn locate(&self, expression: &str) -> Result<Located> {
        Ok((self.program()).locate(self.frame(), self.memory(), &expression.parse()?)?)
    }
}
