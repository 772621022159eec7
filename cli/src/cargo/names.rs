//! What the trace of a test binary is called, and how nextest's attempts at a test become a pair.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reprise_trace::Trace;

use super::doctest;
use crate::libtest::Arguments;
use crate::store::{self, Store};

/// nextest sets this to the same value for all the tests of one run.
pub const RUN_ID: &str = "NEXTEST_RUN_ID";

/// The name for any doctest, since their binaries are all called the same.
pub const DOCTEST: &str = "doctest";

/// The binary's name and then its first filter, which under nextest is the test's name.
pub fn of_test(binary: &Path, arguments: &[OsString]) -> String {
    if doctest::is_one(binary) {
        return DOCTEST.into();
    }
    let name = store::short_name(binary);
    match Arguments::parse(arguments).filters.first() {
        Some(filter) => format!("{name}-{}", filter.display()),
        None => name,
    }
}

/// The trace of an earlier attempt at `command` in the same run of nextest.
pub fn earlier_failure(name: &str, command: &[OsString]) -> Option<PathBuf> {
    let run = (RUN_ID.into(), env::var_os(RUN_ID)?);
    let is_attempt = |path: &PathBuf| {
        Trace::open(path).is_ok_and(|trace| {
            let header = trace.header();
            header.command == command && header.environment.contains(&run)
        })
    };
    let failures = Store::find().ok()?.failures(name).ok()?;
    failures.into_iter().rev().find(is_attempt)
}
