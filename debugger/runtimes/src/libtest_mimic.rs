//! libtest-mimic, the harness of tests that are made at run time, as by datatest-stable. Its output
//! and its exit status are [libtest's](crate::libtest).

use crate::Function;

/// The start of the paths of its functions.
pub const PREFIX: &str = "libtest_mimic::";
/// Its entry point. A program that has it is a test binary.
pub const MAIN: Function = Function {
    runtime: "libtest-mimic",
    name: "libtest_mimic::run",
    matches: |symbol| symbol == "libtest_mimic::run",
    is_implied_by: |symbol| symbol.starts_with("libtest_mimic::printer::"),
};
/// Runs one trial, and catches its panic.
pub const RUN_TRIAL: &str = "libtest_mimic::run_single";
/// Expressions for the name of that trial in the caller's frame: on a worker, or on the main thread.
pub const TRIAL_NAMES: [&str; 2] = ["trial.info.name", "test.info.name"];

/// What it prints of a trial that has panicked.
pub fn panic_report(trial: &str, message: &str) -> String {
    format!("\n---- {trial} ----\ntest panicked: {message}\n\n")
}
