//! Runs one test binary natively, records it, verifies the trace, and keeps the logs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use reprise_tests::{Ending, Outcome, Watched};

use crate::build::TestBinary;
use crate::catalog::Suite;

/// How to run test binaries.
pub struct Runner {
    /// The recorder, unless only the native half is wanted.
    pub reprise: Option<&'static Path>,
    pub chaos: bool,
    pub limit: Duration,
    pub results: PathBuf,
}

/// One run of a test binary.
pub struct TestRun {
    pub passed: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    pub ending: Ending,
    pub elapsed: Duration,
}

/// A recorded run, and how its replay went.
pub struct Recorded {
    pub run: TestRun,
    pub verified: bool,
    pub verify_time: Duration,
}

/// All that was learnt about one test binary.
pub struct Comparison {
    pub binary: String,
    pub logs: PathBuf,
    pub native: TestRun,
    pub recorded: Option<Recorded>,
}

impl Comparison {
    /// Whether the trace verifies, and all that succeeds natively succeeds recorded.
    pub fn is_faithful(&self) -> bool {
        let success = Ending::Exit(0);
        self.recorded
            .as_ref()
            .is_none_or(|Recorded { run, verified, .. }| {
                *verified
                    && self.native.passed.is_subset(&run.passed)
                    && (run.ending == success || self.native.ending != success)
            })
    }
}

impl Runner {
    /// An empty folder for the logs and traces of `binary`.
    pub fn fresh_logs(&self, suite: &Suite, binary: &TestBinary) -> Result<PathBuf> {
        let logs = self.results.join(suite.name).join(&binary.name);
        if logs.exists() {
            fs::remove_dir_all(&logs)?;
        }
        fs::create_dir_all(&logs)?;
        Ok(logs)
    }

    /// `program`, in the folder and environment that cargo would give `binary`.
    pub fn command(&self, program: &Path, binary: &TestBinary) -> Watched {
        let mut command = Watched::new(program);
        command
            .current_dir(&binary.package)
            .env("CARGO_MANIFEST_DIR", &binary.package)
            .limit(self.limit);
        command
    }

    /// Runs `binary` in each way. Its trace is kept only if something went wrong.
    pub fn run(&self, suite: &Suite, binary: &TestBinary) -> Result<Comparison> {
        eprintln!("running {} {}", suite.name, binary.name);
        let logs = self.fresh_logs(suite, binary)?;
        let trace = logs.join("run.trace");
        let skip = || suite.arguments();
        let command = |program: &Path| self.command(program, binary);
        let logged = |name: &str, outcome: Outcome| {
            fs::write(
                logs.join(name),
                [&outcome.stdout[..], &outcome.stderr].concat(),
            )
            .map(|()| outcome)
        };

        let native = logged("native.log", command(&binary.path).args(skip()).run())?;
        let mut recorded = None;
        if let Some(reprise) = self.reprise {
            let mut record = command(reprise);
            record
                .args(["record", "-o"])
                .arg(&trace)
                .args(self.chaos.then_some("--chaos"));
            record.arg("--").arg(&binary.path).args(skip());
            let recording = logged("record.log", record.run())?;
            let replay = logged(
                "verify.log",
                command(reprise)
                    .args(["verify", "--output"])
                    .arg(&trace)
                    .run(),
            )?;
            recorded = Some(Recorded {
                run: TestRun::new(&recording),
                // A trace that is cut short replays up to the cut, which proves too little.
                verified: recording.ending != Ending::Hang
                    && replay.ending == Ending::Exit(0)
                    && replay.stdout == recording.stdout,
                verify_time: replay.elapsed,
            });
        }

        let comparison = Comparison {
            binary: binary.name.clone(),
            logs,
            native: TestRun::new(&native),
            recorded,
        };
        if comparison.is_faithful() && trace.exists() {
            fs::remove_file(trace)?;
        }
        Ok(comparison)
    }
}

impl TestRun {
    pub fn new(outcome: &Outcome) -> Self {
        let stdout = outcome.stdout_text();
        Self {
            passed: tests_marked(&stdout, "ok"),
            failed: tests_marked(&stdout, "FAILED"),
            ending: outcome.ending,
            elapsed: outcome.elapsed,
        }
    }
}

/// The names in libtest's `test NAME ... VERDICT` lines. Output of child processes is not captured,
/// so it may stand before a line, or push the verdict onto a later one.
fn tests_marked(stdout: &str, verdict: &str) -> BTreeSet<String> {
    let mut marked = BTreeSet::new();
    let mut pending = None;
    for line in stdout.lines() {
        if let Some((head, _)) = line.split_once(" ... ") {
            pending = head.split_once("test ");
        }
        if line.ends_with(verdict)
            && let Some((_, name)) = pending.take()
        {
            marked.insert(name.trim_end_matches(" - should panic").to_owned());
        }
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_verdicts_among_other_output() {
        let stdout = "running 5 tests\n\
            test plain_test - should panic ... ok\n\
            test broken ... FAILED\n\
            test slow ... ignored\n\
            noisetest split ... more noise\nok\n\
            test unfinished ... ";
        assert_eq!(
            Vec::from_iter(tests_marked(stdout, "ok")),
            ["plain_test", "split"]
        );
        assert_eq!(Vec::from_iter(tests_marked(stdout, "FAILED")), ["broken"]);
    }
}
