//! Values as trees, as the selected frame sees them.

use std::ops::Range;

use reprise_expr::outline::{Branch, Outline};
use reprise_values::Style;

use crate::{Result, Session};

impl Session {
    /// The value of an expression, as the top row of a tree.
    pub fn outline(&mut self, expression: &str) -> Result<Outline> {
        self.inspect(|inspector| inspector.outline(expression))
    }

    /// A top row for each variable in scope, in the order of their declarations.
    pub fn outline_locals(&mut self) -> Result<Vec<Outline>> {
        self.inspect(|inspector| inspector.outline_locals())
    }

    /// A row's value, with as much of it as `style` allows.
    pub fn outline_text(&mut self, branch: &Branch, style: Style) -> Result<String> {
        self.inspect(|inspector| inspector.outline_text(branch, style))
    }

    /// Those children of a row whose numbers are in `page`: at most 10,000.
    pub fn outline_children(&mut self, branch: &Branch, page: Range<u64>) -> Result<Vec<Outline>> {
        self.inspect(|inspector| inspector.outline_children(branch, page.clone()))
    }
}
