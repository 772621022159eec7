//! proptest, which catches the failures of a test while it shrinks the input, and then panics itself.

/// A part of the message of that panic. The last failure before it was on that input.
pub const REPORT: &str = "minimal failing input: ";

/// Whether a function makes the error that a failed `prop_assert!` returns.
pub fn is_failure(symbol: &str) -> bool {
    let rest = symbol.strip_prefix("proptest::test_runner::errors::TestCaseError::fail");
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::<"))
}
