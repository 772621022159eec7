//! A folder and a trace store for one test, and the `reprise` commands that run in them.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::cargo::target_dir;
use crate::{Ending, Outcome, Watched, reprise_bin, skip, tool};

/// A temporary working folder with its own `REPRISE_DIR` and `TMPDIR`. It is removed when dropped,
/// unless `REPRISE_TEST_KEEP` is set and the test has failed. All share one cache, as a user's runs do.
#[derive(Debug)]
pub struct Sandbox {
    root: TempDir,
    recordings: Cell<u32>,
}

/// A finished `reprise record`.
#[derive(Debug)]
pub struct Recording {
    /// The trace that it was told to write.
    pub trace: PathBuf,
    /// Its exit status and output.
    pub outcome: Outcome,
}

impl Sandbox {
    /// An empty sandbox.
    pub fn new() -> Self {
        let root = TempDir::with_prefix("reprise-test-").expect("creates a temporary folder");
        for folder in ["work", "store", "tmp"] {
            fs::create_dir(root.path().join(folder)).expect("creates a folder in the sandbox");
        }
        Self {
            root,
            recordings: Cell::new(0),
        }
    }

    /// The folder that holds everything: working folder, store, temporary files and traces.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// The working folder of every command.
    pub fn work_dir(&self) -> PathBuf {
        self.root().join("work")
    }

    /// The trace store, `REPRISE_DIR`.
    pub fn store(&self) -> PathBuf {
        self.root().join("store")
    }

    /// Writes a file in the working folder, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work_dir().join(name);
        fs::write(&path, contents).expect("writes a file in the sandbox");
        path
    }

    /// Copies a file into the working folder, and returns the copy's path.
    #[track_caller]
    pub fn copy(&self, file: &Path) -> PathBuf {
        // Were this process to write the copy, a child forked by another test could inherit the
        // open descriptor, and running the copy would fail with ETXTBSY.
        self.command("cp").arg(file).arg(".").run().assert_success();
        self.work_dir()
            .join(file.file_name().expect("a file has a name"))
    }

    /// Any program, set up to run in the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Watched {
        let mut command = Watched::new(program);
        command
            .current_dir(self.work_dir())
            .env("REPRISE_DIR", self.store())
            .env("REPRISE_CACHE_DIR", target_dir().join("reprise-cache"))
            .env("TMPDIR", self.root().join("tmp"))
            .env("RUST_BACKTRACE", "0")
            .env("NO_COLOR", "1");
        command
    }

    /// `reprise SUBCOMMAND`, set up to run in the sandbox.
    pub fn reprise(&self, subcommand: &str) -> Watched {
        let mut command = self.command(reprise_bin());
        command.arg(subcommand);
        command
    }

    /// A shell that runs `script`, with `reprise` for `$0`, and with the store on a disk of its own
    /// that holds `kilobytes`. That disk is gone afterwards. Skips the test if it cannot be had.
    pub fn on_small_disk(&self, kilobytes: u32, script: &str) -> Option<Watched> {
        let unshare = tool("unshare")?;
        let shell = |script: &str| {
            let mount = format!(r#"mount -t tmpfs -o size={kilobytes}k disk "$REPRISE_DIR""#);
            let mut command = self.command(&unshare);
            command.args(["-Urm", "sh", "-ec", &format!("{mount}; set +e; {script}")]);
            command.arg(reprise_bin());
            command
        };
        if shell("true").run().ending != Ending::Exit(0) {
            skip("this system lets no user mount a disk of their own");
            return None;
        }
        Some(shell(script))
    }

    /// Records `program` with `args`. The caller checks the exit status.
    #[track_caller]
    pub fn record(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Recording {
        self.record_with(&[], |command| command.arg(program).args(args))
    }

    /// Runs `reprise record -o TRACE OPTIONS --`, after `finish` has added the program and whatever
    /// else it needs, such as stdin.
    #[track_caller]
    pub fn record_with(
        &self,
        options: &[&str],
        finish: impl FnOnce(&mut Watched) -> &mut Watched,
    ) -> Recording {
        self.recordings.set(self.recordings.get() + 1);
        let trace = self.root().join(format!("{}.trace", self.recordings.get()));
        let mut command = self.reprise("record");
        command.arg("-o").arg(&trace).args(options).arg("--");
        let outcome = finish(&mut command).run();
        Recording { trace, outcome }
    }

    /// Runs `reprise verify TRACE --output`.
    #[track_caller]
    pub fn verify(&self, trace: &Path) -> Outcome {
        self.reprise("verify").arg(trace).arg("--output").run()
    }

    /// Asserts that the trace verifies, and that the replay prints exactly the recorded stdout.
    /// Returns the outcome of `verify`.
    #[track_caller]
    pub fn assert_replays(&self, recording: &Recording) -> Outcome {
        let replay = self.verify(&recording.trace);
        replay
            .assert_success()
            .assert_same_stdout(&recording.outcome);
        replay
    }

    /// Runs `reprise log TRACE LOCATION FORMAT OPTIONS`.
    #[track_caller]
    pub fn log(&self, trace: &Path, location: &str, format: &str, options: &[&str]) -> Outcome {
        self.reprise("log")
            .arg(trace)
            .args([location, format])
            .args(options)
            .run()
    }

    /// Runs `reprise replay TRACE --json -x COMMAND…`, whether or not the commands succeed.
    #[track_caller]
    pub fn try_replay(&self, trace: &Path, commands: &[impl AsRef<str>]) -> Outcome {
        let options = commands.iter().flat_map(|command| ["-x", command.as_ref()]);
        self.reprise("replay")
            .arg(trace)
            .arg("--json")
            .args(options)
            .run()
    }

    /// Runs REPL commands that must all succeed, and returns the JSON answer to each.
    #[track_caller]
    pub fn replay(&self, trace: &Path, commands: &[impl AsRef<str>]) -> Vec<Value> {
        let outcome = self.try_replay(trace, commands);
        let answers = outcome.assert_success().json();
        assert!(
            answers.len() == commands.len(),
            "expected one answer to each command\n{outcome}"
        );
        answers
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("REPRISE_TEST_KEEP").is_some() {
            self.root.disable_cleanup(true);
            eprintln!("kept {}", self.root().display());
        }
    }
}
