//! Values as trees, as the selected frame sees them.

use std::ops::Range;

use reprise_debuginfo::outline::{Branch, Outline};

use crate::{Result, Session};

impl Session {
    /// The value of an expression, as the top row of a tree.
    pub fn outline(&self, expression: &str) -> Result<Outline> {
        Ok((self.program()).outline(self.frame(), self.memory(), expression)?)
    }

    /// A top row for each variable in scope, in the order of their declarations.
    pub fn outline_locals(&self) -> Result<Vec<Outline>> {
        Ok(self.program().outline_locals(self.frame(), self.memory())?)
    }

    /// Those children of a row whose numbers are in `page`: at most 10,000.
    pub fn outline_children(&self, branch: &Branch, page: Range<u64>) -> Result<Vec<Outline>> {
        Ok((self.program()).outline_children(self.frame(), self.memory(), branch, page)?)
    }
}
