//! The test harness that `cargo test` links in.

use crate::Function;

/// The start of the paths of its functions.
pub const PREFIX: &str = "test::";
/// Any of its entry points. A program that has one is a test binary.
pub const MAIN: Function = Function {
    runtime: "libtest",
    name: "test::test_main",
    matches: is_entry,
    is_implied_by: |symbol| symbol.starts_with("test::console::"),
};

/// How the names of the [entries](is_entry) start.
pub const ENTRY: &str = "test_main";

/// Whether a function is one that the `main` of a test binary calls. Their names vary by release.
pub fn is_entry(path: &str) -> bool {
    (path.strip_prefix(PREFIX)).is_some_and(|it| it.starts_with(ENTRY))
}

/// The start of the name of the function that is given what a test has returned.
pub const CHECK_RESULT: &str = "test::assert_test_result";

/// Its exit status when a test has failed.
pub const FAILED_STATUS: i32 = 101;
/// What it prints before the names of the failed tests.
pub const FAILURES_HEADING: &str = "\nfailures:\n";
/// The lines that end the captured output of the last test.
pub const AFTER_CAPTURED: [&str; 2] = ["failures:", "successes:"];
/// What it prints before each of the names of the failed tests.
pub const FAILURE_INDENT: &str = "    ";
/// How its last line begins.
pub const SUMMARY: &str = "\ntest result: ";
/// What it adds to the name of a `#[should_panic]` test.
pub const SHOULD_PANIC: &str = " - should panic";
/// What `--list` prints after the name of a test, and of a benchmark.
pub const LIST_SUFFIXES: [&str; 2] = [": test", ": benchmark"];

/// The variable that says how many tests run at once.
pub const THREADS_VARIABLE: &str = "RUST_TEST_THREADS";
/// The variable that lets the output of tests through.
pub const NO_CAPTURE_VARIABLE: &str = "RUST_TEST_NOCAPTURE";
/// The options that do the same.
pub const NO_CAPTURE_OPTIONS: [&str; 2] = ["--nocapture", "--no-capture"];
/// The options that take a value.
pub const OPTIONS_WITH_VALUE: [&str; 7] = [
    "--color",
    "--format",
    "--logfile",
    "--shuffle-seed",
    "--skip",
    "--test-threads",
    "-Z",
];

/// The test whose captured output follows this line, if it is such a heading.
pub fn captured_test(line: &str) -> Option<&str> {
    line.strip_prefix("---- ")?.strip_suffix(" stdout ----")
}
