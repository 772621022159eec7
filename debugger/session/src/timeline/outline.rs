//! Values as trees, as the selected frame sees them.

use std::ops::Range;

use reprise_expr::outline::{Branch, Outline};

use crate::{Result, Session};

impl Session {
    /// The value of an expression, as the top row of a tree.
    pub fn outline(&self, expression: &str) -> Result<Outline> {
        let row = self.inspector().outline(expression);
        row.map_err(|error| self.explain(error))
    }

    /// A top row for each variable in scope, in the order of their declarations.
    pub fn outline_locals(&self) -> Result<Vec<Outline>> {
        let rows = self.inspector().outline_locals();
        rows.map_err(|error| self.explain(error))
    }

    /// Those children of a row whose numbers are in `page`: at most 10,000.
    pub fn outline_children(&self, branch: &Branch, page: Range<u64>) -> Result<Vec<Outline>> {
        Ok(self.inspector().outline_children(branch, page)?)
    }
}
