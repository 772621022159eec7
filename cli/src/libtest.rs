//! The command line and the output of Rust's standard test harness.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use reprise_runtimes::libtest::{
    FAILURES_HEADING, LIST_SUFFIXES, NO_CAPTURE_OPTIONS, NO_CAPTURE_VARIABLE, OPTIONS_WITH_VALUE,
    SHOULD_PANIC, SUMMARY, THREADS_VARIABLE,
};

/// Whether `binary` has this harness. Any other would take `--list` as it pleases.
pub fn is_in(binary: &Path) -> bool {
    let has_variable =
        |bytes: Vec<u8>| memchr::memmem::find(&bytes, THREADS_VARIABLE.as_bytes()).is_some();
    fs::read(binary).is_ok_and(has_variable)
}

/// Has the tests of a command run one at a time if they print straight to its output, where their
/// lines would mix. A number of threads that the user has given still holds.
pub fn keep_output_apart(arguments: &[OsString], environment: &mut Vec<(OsString, OsString)>) {
    let variable = |wanted: &str| environment.iter().find(|(name, _)| name == wanted);
    // The option may be inside a script.
    let is_option = |word: &OsString| {
        let word = word.to_string_lossy();
        NO_CAPTURE_OPTIONS.iter().any(|it| word.contains(it))
    };
    let is_uncaptured = arguments.iter().any(is_option)
        || variable(NO_CAPTURE_VARIABLE).is_some_and(|(_, value)| value != "0");
    if is_uncaptured && variable(THREADS_VARIABLE).is_none() {
        environment.push((THREADS_VARIABLE.into(), "1".into()));
    }
}

/// Has a command run just these tests, in place of those that its filters match, unless there are none.
pub fn select(command: &mut Vec<OsString>, tests: &[String]) {
    if tests.is_empty() {
        return;
    }
    // A runner may stand before the binary.
    let is_binary = |word: &OsString| Path::new(word).is_file() && is_in(word.as_ref());
    let binary = command.iter().position(is_binary).unwrap_or(0);
    let arguments = Arguments::parse(&command.split_off(binary + 1));
    command.extend(arguments.options_without(&["--skip", "--exact"]));
    command.push("--exact".into());
    command.extend(tests.iter().map(Into::into));
}

/// The arguments of a test binary.
#[derive(Clone, Default)]
pub struct Arguments {
    /// Names of tests, or parts of them.
    pub filters: Vec<OsString>,
    /// Each option with its value, if that is a word of its own.
    options: Vec<Vec<OsString>>,
}

impl Arguments {
    /// Tells options from filters.
    pub fn parse(words: &[OsString]) -> Self {
        let (mut parsed, mut words) = (Self::default(), words.iter().cloned());
        while let Some(word) = words.next() {
            if word == "--" {
                parsed.filters.extend(&mut words);
            } else if word.as_bytes().starts_with(b"-") {
                let takes_value = OPTIONS_WITH_VALUE.iter().any(|option| word == *option);
                let value = takes_value.then(|| words.next()).flatten();
                parsed
                    .options
                    .push([word].into_iter().chain(value).collect());
            } else {
                parsed.filters.push(word);
            }
        }
        parsed
    }

    /// Whether the option `name` is given.
    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| is_named(&option[0], name))
    }

    /// The options but for those named, ready to be passed on.
    pub fn options_without(&self, names: &[&str]) -> Vec<OsString> {
        let is_kept = |option: &&Vec<OsString>| !names.iter().any(|it| is_named(&option[0], it));
        Vec::from_iter(self.options.iter().filter(is_kept).flatten().cloned())
    }

    /// The tests that `binary` would run with these arguments, in the order that it starts them.
    pub fn tests(&self, binary: &Path) -> io::Result<Vec<String>> {
        let mut tests = self.list(binary, None)?;
        if !self.has("--ignored") && !self.has("--include-ignored") {
            let ignored = self.list(binary, Some("--ignored"))?;
            tests.retain(|test| !ignored.contains(test));
        }
        Ok(tests)
    }

    fn list(&self, binary: &Path, extra: Option<&str>) -> io::Result<Vec<String>> {
        let output = Command::new(binary)
            .args(self.options_without(&["--format", "--logfile", "--list"]))
            .arg("--list")
            .args(extra)
            .args(&self.filters)
            .stdin(Stdio::null())
            .output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let text = format!("{}: {}", output.status, complaint.trim());
            return Err(io::Error::other(text));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let name = |line: &str| {
            let name = LIST_SUFFIXES.iter().find_map(|it| line.strip_suffix(it));
            name.map(String::from)
        };
        Ok(text.lines().filter_map(name).collect())
    }
}

fn is_named(word: &OsStr, name: &str) -> bool {
    word.as_bytes().split(|&byte| byte == b'=').next() == Some(name.as_bytes())
}

/// What the harness wrote to stdout.
pub struct Results(pub String);

impl Results {
    /// Whether it got as far as its summary.
    pub fn is_complete(&self) -> bool {
        self.0.contains(SUMMARY)
    }

    /// Whether `test` passed, if the run lasted long enough to say.
    pub fn passed(&self, test: &str) -> Option<bool> {
        if let Some((before, summary)) = self.0.rsplit_once(SUMMARY) {
            let failures = before
                .rsplit_once(FAILURES_HEADING)
                .map_or("", |(_, it)| it);
            let is_listed = failures.lines().any(|line| line.trim() == test);
            return Some(summary.starts_with("ok") || !is_listed);
        }
        self.0.lines().find_map(|line| {
            let (name, result) = line.strip_prefix("test ")?.split_once(" ... ")?;
            let is_it = name.trim_end_matches(SHOULD_PANIC) == test;
            (is_it && ["ok", "FAILED"].contains(&result)).then_some(result == "ok")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_an_option_is_no_filter() {
        let words = "--skip slow bank --test-threads=2 --exact -Z unstable-options shop";
        let parsed = Arguments::parse(&words.split(' ').map(Into::into).collect::<Vec<_>>());
        assert_eq!(parsed.filters, ["bank", "shop"]);
        assert!(parsed.has("--test-threads") && !parsed.has("--test"));
        let rest = parsed.options_without(&["--skip", "--test-threads"]);
        assert_eq!(rest, ["--exact", "-Z", "unstable-options"]);
    }

    #[test]
    fn results_are_read_from_a_whole_run_and_from_one_that_crashed() {
        let whole = "\nfailures:\n\nfailures:\n    a::b\n\ntest result: FAILED. 1 passed";
        let passed = |text: &str, test| Results(text.into()).passed(test);
        assert_eq!(
            [passed(whole, "a::b"), passed(whole, "b")],
            [Some(false), Some(true)]
        );
        let cut = "test a - should panic ... ok\ntest b ... FAILED\ntest c ... ";
        assert_eq!(
            ["a", "b", "c"].map(|it| passed(cut, it)),
            [Some(true), Some(false), None]
        );
    }
}
