//! Which of the user's lines an instruction counts as.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::Address;
use reprise_runtimes::stdlib;
use reprise_symbols::{Place, Program};
use rustc_hash::FxHashMap;

use super::function::{Function, UserCode};

/// A line of the user's, by its number among those that have come up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineId(u32);

/// Whose an instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// It counts as the line that called it.
    Library,
    /// It is the user's, but only does the compiler's housekeeping, as a prologue does.
    Glue,
    Line {
        id: LineId,
        /// Whether a method of `Option` or `Result` was inlined there.
        is_adapter: bool,
        /// Whether its text has the operator `&`.
        has_and: bool,
    },
}

/// Gives the text of a source file.
pub type Sources = Box<dyn Fn(&Path) -> Option<String>>;

pub struct Lines {
    sources: Sources,
    texts: FxHashMap<Arc<Path>, Rc<[String]>>,
    ids: FxHashMap<(Arc<Path>, u32), LineId>,
    /// Each with whether it is in optimised code.
    places: Vec<(Place, bool)>,
}

impl Lines {
    pub fn new(sources: Sources) -> Self {
        Self {
            sources,
            texts: FxHashMap::default(),
            ids: FxHashMap::default(),
            places: Vec::new(),
        }
    }

    pub fn place(&self, id: LineId) -> &(Place, bool) {
        &self.places[id.0 as usize]
    }

    /// Without its indentation.
    pub fn text(&mut self, place: &Place) -> Option<String> {
        let lines = (self.texts.entry(place.file.clone()?)).or_insert_with_key(|file| {
            let text = (self.sources)(file).unwrap_or_default();
            text.lines().map(|it| it.trim().to_owned()).collect()
        });
        lines.get(place.line?.checked_sub(1)? as usize).cloned()
    }

    pub fn id(&mut self, place: &Place, is_optimised: bool) -> Option<LineId> {
        let key = (place.file.clone()?, place.line?);
        Some(*self.ids.entry(key).or_insert_with(|| {
            self.places.push((place.clone(), is_optimised));
            LineId(self.places.len() as u32 - 1)
        }))
    }

    pub fn attribute(
        &mut self,
        program: &Program,
        function: &Function,
        pc: Address,
    ) -> Attribution {
        let Some(user) = &function.user else {
            return Attribution::Library;
        };
        let places = program.describe(pc);
        let Some(place) = places.iter().find(|it| it.is_user) else {
            return Attribution::Library;
        };
        if self.is_derived(program, function) {
            return Attribution::Library;
        }
        let is_glue = pc < user.prologue_end && !user.is_optimised
            || places[0].is_user && !program.has_line(pc)
            || self.text(place).is_some_and(|it| is_punctuation(&it));
        let place = match is_glue {
            true => self.only_expression(program, function, user),
            false => Some(place.clone()),
        };
        let line = place.and_then(|place| {
            Some(Attribution::Line {
                id: self.id(&place, user.is_optimised)?,
                is_adapter: (places[0].file.as_deref())
                    .is_some_and(stdlib::is_option_or_result_source),
                has_and: self
                    .text(&place)
                    .is_some_and(|it| it.contains(" & ") || it.contains("&=")),
            })
        });
        line.unwrap_or(Attribution::Glue)
    }

    /// The last line of a function that has no code between its prologue and its return. The compiler
    /// gives no instruction to such a body as `0` or `None`.
    fn only_expression(
        &mut self,
        program: &Program,
        function: &Function,
        user: &UserCode,
    ) -> Option<Place> {
        let [first, mut last] = [user.prologue_end, function.range.end - 1]
            .map(|it| program.describe(it).swap_remove(0));
        (first.line == last.line && first.is_user && !user.is_optimised).then_some(())?;
        if is_punctuation(&self.text(&last)?) {
            last.line = last.line?.checked_sub(1);
        }
        (!is_punctuation(&self.text(&last)?)).then_some(last)
    }

    /// Whether a `derive` wrote the function. Its lines are those of the type's fields.
    fn is_derived(&mut self, program: &Program, function: &Function) -> bool {
        const METHODS: [&str; 8] = [
            "::eq",
            "::ne",
            "::cmp",
            "::partial_cmp",
            "::hash",
            "::clone",
            "::fmt",
            "::default",
        ];
        program
            .describe(function.range.start)
            .pop()
            .is_some_and(|head| {
                let name = head.function.as_deref().unwrap_or_default();
                METHODS.iter().any(|it| name.ends_with(it))
                    && self.text(&head).is_some_and(|it| !it.contains("fn "))
            })
    }
}

/// Whether a line has no statement: it only opens a function, or closes something.
pub fn is_punctuation(text: &str) -> bool {
    let code = text.split("//").next().unwrap_or(text).trim_end();
    let mut words = code
        .split_whitespace()
        .skip_while(|it| it.starts_with("#["));
    let is_modifier = |it: &str| {
        it.starts_with("pub") || ["const", "async", "unsafe", "extern", "\"C\""].contains(&it)
    };
    code.replace("else", "")
        .chars()
        .all(|it| "{}()[];, ".contains(it))
        || code.starts_with("#[") && code.ends_with(']')
        || code.ends_with('{') && words.find(|it| !is_modifier(it)) == Some("fn")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_without_a_statement_are_punctuation() {
        for text in [
            "}",
            "});",
            "} else {",
            "pub(crate) fn f(x: u8) {",
            "#[test]",
            "} // end",
        ] {
            assert!(is_punctuation(text), "{text}");
        }
        for text in [
            "} else if x {",
            "fn f() -> u8 { 1 }",
            "x",
            "})?;",
            "if f(\"//\") {",
        ] {
            assert!(!is_punctuation(text), "{text}");
        }
    }
}
