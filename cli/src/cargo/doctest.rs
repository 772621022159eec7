//! What sets rustdoc's binaries apart from other tests.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use reprise_debugger::Binaries;
use reprise_trace::{FileKind, Trace};

/// With the path of their binary in this, merged doctests run in a process each. rustdoc leaves it
/// out for a runner, in case that is an emulator, and they would then share their statics.
pub const OWN_PATH: &str = "RUSTDOC_DOCTEST_BIN_PATH";

/// rustdoc wraps a doctest in a function named after its place: `_doctest_main_src_lib_rs_12_0`.
const WRAPPER: &str = "_doctest_main_";

/// Whether rustdoc made this binary.
pub fn is_one(binary: &Path) -> bool {
    binary.ends_with("rust_out")
}

/// Whether the trace is of a doctest that can be seen to be marked `should_panic`.
pub fn should_panic(trace: &Path) -> bool {
    let fences = fences(trace).unwrap_or_default();
    !fences.is_empty() && fences.iter().all(|fence| fence.contains("should_panic"))
}

/// The lines that may open the doctest's block of code.
fn fences(trace: &Path) -> Option<Vec<String>> {
    let trace = Rc::new(Trace::open(trace).ok()?);
    let binaries = Binaries::new(trace.clone());
    let program = binaries.program(trace.streams().last()?.id).ok()?;
    let place = OnceCell::new();
    program.symbols(|name| {
        let wrapper = name
            .rsplit("::")
            .next()
            .and_then(|it| it.strip_prefix(WRAPPER));
        wrapper.is_some_and(|rest| place.set(rest.to_owned()).is_ok())
    });
    let (place, _index) = place.get()?.rsplit_once('_')?;
    let (file, line) = place.rsplit_once('_')?;
    let spelt = |path: &Path| {
        let text = path.to_string_lossy();
        text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    let mut sources = trace.files().filter(|it| it.kind == FileKind::Source);
    let source = sources.find(|it| spelt(&it.path).ends_with(file))?;
    let text = binaries.source(&source.path).ok()?;
    let index = line.parse::<usize>().ok()?.checked_sub(1)?;
    let read = |name: &str| fs::read_to_string(source.path.with_file_name(name)).ok();
    Some(fences_at(&text, index, read))
}

/// rustdoc counts the lines of an included file on from the attribute that includes it. So one
/// `index` can stand for a line of `text`, and for one of each such file.
fn fences_at(text: &str, index: usize, read: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let included = text.lines().enumerate().filter_map(|(start, line)| {
        let (before, rest) = line.split_once("include_str!(\"")?;
        let (name, _) = rest.split_once('"').filter(|_| before.contains("doc"))?;
        let line = index.checked_sub(start)?;
        read(name)?.lines().nth(line).map(String::from)
    });
    let lines = included.chain(text.lines().nth(index).map(String::from));
    (lines.filter(|line| line.contains("```") || line.contains("~~~"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_be_that_of_an_included_file() {
        let text = "\n#![doc = include_str!(\"a.md\")]\n\n/// ```should_panic\n";
        let fences = |index| fences_at(text, index, |_| Some("~~~should_panic\n\n```rust".into()));
        assert_eq!(fences(1), ["~~~should_panic"]);
        assert_eq!(fences(3), ["```rust", "/// ```should_panic"]);
    }
}
