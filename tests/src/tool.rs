//! Finds the programs that some tests need and a machine may lack, such as gdb.

use std::env;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;

/// The program `name` on the `PATH`. Without it, says that the test is skipped.
///
/// # Panics
///
/// If it is missing and `REPRISE_TEST_REQUIRE_TOOLS` is set, so that CI skips nothing.
#[track_caller]
pub fn tool(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join(name));
    let found = candidates.find(|path| is_executable(path));
    if found.is_none() {
        assert!(
            env::var_os("REPRISE_TEST_REQUIRE_TOOLS").is_none(),
            "`{name}` is not on the PATH, and REPRISE_TEST_REQUIRE_TOOLS is set"
        );
        skip(&format!("`{name}` is not on the PATH"));
    }
    found
}

/// Says that the running test is skipped, and why.
pub fn skip(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // The harness would capture `eprintln!`, and hide it since the test passes.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {reason}");
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
