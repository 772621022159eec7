//! `reprise gdb` under a real gdb, and `reprise dap` under VS Code's own test client.

mod dap;
mod gdb;
mod manners;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use reprise_tests::{Fixture, Profile, Sandbox, Watched, rustc};

fn fixture(name: &str) -> Fixture {
    Fixture::new(format!("tests/editors/fixtures/{name}.rs"))
}

/// A recording of a fixture.
struct Case {
    sandbox: Sandbox,
    fixture: Fixture,
    program: PathBuf,
    trace: PathBuf,
    /// What the program itself printed.
    printed: String,
}

impl Case {
    fn new(name: &str, arguments: &[&str]) -> Self {
        let fixture = fixture(name);
        let program = fixture.build(Profile::Debug);
        Self::record(Sandbox::new(), fixture, program, arguments)
    }

    /// The ledger, built within the sandbox, so that a test may change its source and its binary.
    fn of_own_copy() -> Self {
        let sandbox = Sandbox::new();
        let source = sandbox.copy(fixture("ledger").source());
        // The compiler is the one that the repository's folder selects.
        let mut rustc = Watched::new(rustc());
        rustc.args(["-g", "--edition=2024", "--out-dir"]);
        (rustc.arg(sandbox.work_dir()).arg(&source).run()).assert_success();
        let program = source.with_extension("");
        let case = Self::record(sandbox, Fixture::new(source), program, &[]);
        fs::remove_file(&case.program).unwrap();
        case
    }

    fn record(sandbox: Sandbox, fixture: Fixture, program: PathBuf, arguments: &[&str]) -> Self {
        let recording = sandbox.record(&program, arguments);
        assert!(recording.trace.exists(), "{}", recording.outcome);
        Self {
            printed: recording.outcome.stdout_text(),
            trace: recording.trace,
            sandbox,
            fixture,
            program,
        }
    }

    /// Every process that the test started has its folder in the sandbox.
    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let is_ours = |process: &Path| {
            fs::read_link(process.join("cwd")).is_ok_and(|it| it.starts_with(self.sandbox.root()))
        };
        let start = Instant::now();
        while let Some(process) = (fs::read_dir("/proc").unwrap().flatten())
            .map(|entry| entry.path())
            .find(|process| is_ours(process))
        {
            let command = fs::read_to_string(process.join("cmdline"));
            assert!(start.elapsed() < Duration::from_secs(30), "{command:?}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
