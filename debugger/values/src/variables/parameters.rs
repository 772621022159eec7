//! The parameters of a frame's function.

use reprise_symbols::dwarf::Entry;

use super::{Scope, Variable};

/// The parameter of a future's body that holds its waker.
const TASK_CONTEXT: &str = "_task_context";

impl Scope<'_> {
    /// The parameters in order, by name, or `_` for a pattern. The optimiser may have left nothing
    /// of one. Those of an `async fn` are the outermost variables of its body.
    pub fn parameters(&self) -> Vec<(String, Option<Variable>)> {
        let Some(frame) = &self.frame else {
            return Vec::new();
        };
        let scope = &frame.function[frame.index];
        let Some(copy) = frame.unit.entry(scope.offset) else {
            return Vec::new();
        };
        let tag = match scope.is_coroutine(frame.unit) {
            true => gimli::DW_TAG_variable,
            false => gimli::DW_TAG_formal_parameter,
        };
        let parameter = |declared: Entry<'_>| match declared.name() {
            Some(name) => (name.clone(), self.find(&name)),
            None => {
                let is_it = |it: &Entry<'_>| {
                    it.reference(gimli::DW_AT_abstract_origin)
                        .unwrap_or(it.id())
                        == declared.id()
                };
                let entry = frame.variables(frame.index).find(is_it);
                (
                    "_".to_owned(),
                    entry.map(|it| frame.locator().variable(&it)),
                )
            }
        };
        let original = copy.follow(gimli::DW_AT_abstract_origin).unwrap_or(copy);
        let declared = original.children().filter(|it| it.tag() == tag);
        (declared.map(parameter).filter(|it| it.0 != TASK_CONTEXT)).collect()
    }
}
