//! What a hunt needs to know of a run's output. It is read a line at a time as it comes, and takes
//! the same room however long it is.

mod comparison;
mod harness;

use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::sync::Arc;

use reprise_trace::Channel;

use self::comparison::Comparison;
pub use self::comparison::Digest;

/// A longer line counts as several.
const LONGEST_LINE: usize = 4096;
/// How many lines to keep of a panic's message, and of the end.
const MOST_LINES: usize = 12;
const MOST_PANICS: usize = 1000;
const PANICKED: &str = " panicked at ";

/// What a run wrote to stdout and to stderr.
#[derive(Default)]
pub struct Output([Text; 2]);

/// What it wrote to one of them.
#[derive(Default)]
struct Text {
    /// The start of a line whose end is yet to come.
    partial: Vec<u8>,
    /// The places of its panics, each once.
    panics: Vec<String>,
    /// The lines of the first panic, and of the last at a new place.
    messages: Vec<Vec<String>>,
    is_in_message: bool,
    last_lines: VecDeque<String>,
    /// How many tests have run, if any test harness has said so.
    tests: Option<u64>,
    comparison: Option<Comparison>,
    /// The text to look for, until a line has held it.
    sought: Option<Arc<str>>,
}

impl Output {
    /// `compares` says whether it is to be compared with another run's. `sought` is a text to look for.
    pub(crate) fn new(compares: bool, sought: Option<Arc<str>>) -> Self {
        Self([(); 2].map(|()| Text {
            comparison: compares.then(Comparison::default),
            sought: sought.clone(),
            ..Text::default()
        }))
    }

    pub(crate) fn push(&mut self, channel: Channel, mut bytes: &[u8]) {
        let text = &mut self.0[channel as usize];
        while !bytes.is_empty() {
            let mut head = (&mut bytes).take((LONGEST_LINE - text.partial.len()) as u64);
            // Reading a slice cannot fail.
            let _ = head.read_until(b'\n', &mut text.partial);
            if text.partial.ends_with(b"\n") || text.partial.len() == LONGEST_LINE {
                text.end_line();
            }
        }
    }

    /// Takes in the last line, if that has no end.
    pub(crate) fn finish(mut self) -> Self {
        let open = self.0.iter_mut().filter(|text| !text.partial.is_empty());
        open.for_each(Text::end_line);
        self
    }

    /// Whether it holds the text that was sought, if any was.
    pub(crate) fn matches(&self) -> bool {
        self.0.iter().any(|text| text.sought.is_none())
    }

    /// Where the program said that it panicked.
    pub(crate) fn panics(&self) -> Vec<String> {
        self.0.iter().flat_map(|text| text.panics.clone()).collect()
    }

    /// Whether it is that of test harnesses which had no test to run.
    pub(crate) fn has_no_tests(&self) -> bool {
        self.0.iter().filter_map(|text| text.tests).max() == Some(0)
    }

    fn comparisons(&self) -> Option<[&Comparison; 2]> {
        let [stdout, stderr] = &self.0;
        Some([stdout.comparison.as_ref()?, stderr.comparison.as_ref()?])
    }

    /// `None` unless it is to be compared.
    pub(crate) fn digests(&self) -> Option<[Digest; 2]> {
        Some(self.comparisons()?.map(Comparison::digest))
    }

    /// The first line in which this and `other` differ, as each has it, unless that comes too late
    /// to have been kept.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<[&'a str; 2]> {
        let mut pairs = self.comparisons()?.into_iter().zip(other.comparisons()?);
        pairs.find_map(|(this, other)| this.first_difference(other))
    }

    /// The messages of the first panic and the last, or else the last lines. The first may have set
    /// off the others, or the program may have caught it.
    pub fn complaint(&self) -> Vec<&str> {
        if let Some(text) = self.0.iter().find(|text| !text.messages.is_empty()) {
            return text.messages.iter().flatten().map(String::as_str).collect();
        }
        let lines = Vec::from_iter(self.0.iter().flat_map(|text| &text.last_lines));
        let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
        last.iter().map(|line| line.as_str()).collect()
    }
}

impl Text {
    fn end_line(&mut self) {
        const NOISE: [&str; 2] = ["note: run with", "stack backtrace:"];
        if let Some(comparison) = &mut self.comparison {
            comparison.push(&self.partial);
        }
        let line = String::from_utf8_lossy(&self.partial);
        let line = line.trim_end_matches('\n');
        self.sought.take_if(|text| line.contains(&**text));
        let panic = line.contains(PANICKED).then(|| line.split_once(PANICKED));
        if let Some((_, place)) = panic.flatten()
            && self.panics.len() < MOST_PANICS
            && !self.panics.iter().any(|known| known == place)
        {
            self.panics.push(place.into());
            self.messages.truncate(1);
            self.messages.push(Vec::new());
            self.is_in_message = true;
        }
        if let Some(count) = harness::tests_run(line) {
            self.tests = Some(self.tests.unwrap_or(0).saturating_add(count));
        }

        let is_informative = !line.is_empty() && !NOISE.iter().any(|it| line.starts_with(it));
        if let Some(message) = self.messages.last_mut().filter(|_| self.is_in_message) {
            message.extend(is_informative.then(|| line.to_owned()));
            self.is_in_message = is_informative && message.len() < MOST_LINES;
        }
        if is_informative {
            let is_full = self.last_lines.len() == MOST_LINES;
            let oldest = is_full.then(|| self.last_lines.pop_front());
            let mut newest = oldest.flatten().unwrap_or_default();
            line.clone_into(&mut newest);
            self.last_lines.push_back(newest);
        }
        self.partial.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(stdout: &str, stderr: &str) -> Output {
        let mut output = Output::new(true, None);
        output.push(Channel::Stdout, stdout.as_bytes());
        output.push(Channel::Stderr, stderr.as_bytes());
        output.finish()
    }

    fn are_same(one: &str, other: &str) -> bool {
        output(one, "").digests() == output(other, "").digests()
    }

    #[test]
    fn a_panic_says_more_than_the_last_lines() {
        let panic = "\nthread 'main' panicked at a.rs:1:1:\nlost\nnote: run with this\nlater\n";
        assert_eq!(
            output("early\n", panic).complaint(),
            ["thread 'main' panicked at a.rs:1:1:", "lost"]
        );
        let busy = output(&"busy\n".repeat(50), "\ngave up\n");
        assert_eq!(busy.complaint().len(), MOST_LINES);
        assert_eq!(busy.complaint()[MOST_LINES - 1], "gave up");
    }

    #[test]
    fn a_panic_that_was_caught_does_not_hide_the_last() {
        let panic = |line: u32| format!("\nthread 't' panicked at a.rs:{line}:1:\nat {line}\n");
        let shown = output(&[1, 1, 2, 3, 1].map(panic).concat(), "");
        let texts = Vec::from_iter(shown.complaint().into_iter().skip(1).step_by(2));
        assert_eq!(texts, ["at 1", "at 3"]);
    }

    #[test]
    fn the_pieces_that_it_comes_in_do_not_matter() {
        let text = format!("short\n{}\nopen", "long".repeat(LONGEST_LINE));
        let mut pieced = Output::new(true, None);
        for piece in text.as_bytes().chunks(7) {
            pieced.push(Channel::Stdout, piece);
        }
        assert_eq!(pieced.finish().digests(), output(&text, "").digests());
        assert!(!are_same(&text, &format!("{text}\n")));
    }

    #[test]
    fn the_first_line_that_differs_is_found() {
        let (one, other) = (output("a\nb\nc\n", ""), output("a\nc\nb\n", ""));
        assert_eq!(one.first_difference(&other), Some(["b", "c"]));
        assert_eq!(one.first_difference(&output("a\n", "")), Some(["b", ""]));
    }

    #[test]
    fn what_the_harness_varies_is_no_difference() {
        let report = |tests: [&str; 2], id: u32, time: &str| {
            let verdicts = tests.map(|name| format!("test {name} ... ok <{time}>\n"));
            let panic = format!("thread 'x' ({id}) panicked at a.rs:1:1:");
            let shown = tests.map(|name| format!("---- {name} stdout ----\n1\n2\n{panic}\n\n"));
            format!(
                "\nrunning 2 tests\n{}\nsuccesses:\n\n{}\nsuccesses:\n    a\n    b\n\n\
                 test result: ok. 2 passed; 0 failed; finished in {time}\n",
                verdicts.concat(),
                shown.concat()
            )
        };
        let first = report(["a", "b"], 7, "0.01s");
        assert!(are_same(&first, &report(["b", "a"], 8, "0.25s")));
        assert!(!are_same(&first, &report(["a", "c"], 7, "0.01s")));
        assert!(!are_same(&first, &first.replacen("1\n2\n", "2\n1\n", 1)));
        assert!(!are_same("test a ... ok\nx\n", "x\ntest a ... ok\n"));
    }

    #[test]
    fn one_harness_with_a_test_is_enough() {
        let summary = |passed| format!("test result: ok. {passed} passed; 0 failed; 3 ignored\n");
        assert!(output(&summary(0), "").has_no_tests());
        assert!(!output(&(summary(2) + &summary(0)), "").has_no_tests());
        assert!(!output("hello\n", "").has_no_tests());
    }
}
