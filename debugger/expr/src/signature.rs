//! What only the source says of a function's signature.

use std::path::Path;

use reprise_symbols::dwarf::Entry;
use reprise_symbols::names::{split_outside_brackets, without_generics};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    /// Whether it has C's ABI.
    pub is_extern: bool,
    /// Whether it returns anything but `()`.
    pub has_result: bool,
}

impl Signature {
    /// `source` gives a file's text.
    pub fn read(
        function: &Entry<'_>,
        source: impl FnOnce(&Path) -> Option<String>,
    ) -> Option<Self> {
        if !function.unit.is_rust() {
            return Some(Self {
                is_extern: true,
                has_result: function.ty().is_some(),
            });
        }
        let text = source(&function.declared_file()?.path)?;
        let before = (function.declared_line()? as usize).checked_sub(1)?;
        let start = text.split_inclusive('\n').take(before).map(str::len).sum();
        Self::parse(&text[start..], without_generics(&function.name()?))
    }

    /// Reads the function that is declared on the first line of `text`. A macro may supply its name.
    fn parse(text: &str, name: &str) -> Option<Self> {
        let line = text.lines().next()?;
        let at = (line.find(&format!("fn {name}"))).or_else(|| line.find("fn $"))?;
        let qualifiers = line[..at].rsplit(['{', '}', ';', ']']).next()?;
        let head = split_outside_brackets(&text[at..], "{").next()?;
        let words = head.split_whitespace().take_while(|&word| word != "where");
        let head = words.collect::<String>();
        let result = split_outside_brackets(&head, "->").nth(1);
        Some(Self {
            is_extern: qualifiers.contains("extern") && !qualifiers.contains("\"Rust\""),
            has_result: result.is_some_and(|result| result != "()"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_functions_own_words_count() {
        for (text, is_extern, has_result) in [
            ("pub extern \"C\" fn f(n: u8) {", true, false),
            (
                "extern crate a; fn f(g: extern fn() -> u8) -> () {",
                false,
                false,
            ),
            ("fn f<G: Fn() -> u8>(\n    g: G,\n) -> Unit {", false, true),
            ("fn f<G>(g: G)\nwhere\n    G: Fn() -> u8,\n{", false, false),
            ("extern fn $name() -> $ty {", true, true),
        ] {
            let expected = Signature {
                is_extern,
                has_result,
            };
            assert_eq!(Signature::parse(text, "f"), Some(expected), "{text}");
        }
    }
}
