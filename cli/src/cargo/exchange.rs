//! The folder through which `reprise test` and `run` talk to the runners that cargo starts.
//!
//! It holds the plan, and a report from each runner, which that runner keeps locked while it lives.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::record::{Keep, RecordOptions, program};
use crate::store;

const VARIABLE: &str = "REPRISE_EXCHANGE";
const PLAN: &str = "plan";
const REPORT: &str = "report";

/// What each runner is to do.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Whether the binaries are tests.
    pub is_test: bool,
    /// Whether they are to be reported for a hunt, in place of being run.
    pub is_for_hunt: bool,
    /// Whether doctests are to be reported too, once they have passed.
    pub hunts_doctests: bool,
    /// The user's own runner, which goes in front of each.
    pub users_runner: Vec<OsString>,
    /// How to record them.
    pub record_options: RecordOptions,
    /// Which traces to keep.
    pub keep: Keep,
}

/// What became of one binary.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The filter left it no test to run.
    NoTests,
    /// It ran, and may have left a trace.
    Ran { trace: Option<OsString> },
    /// It is ready to be hunted.
    HuntTarget(HuntTarget),
}

impl Report {
    /// The command to hunt, if it is one.
    pub fn hunt_target(&self) -> Option<&HuntTarget> {
        match self {
            Self::HuntTarget(hunt_target) => Some(hunt_target),
            _ => None,
        }
    }
}

/// A command to hunt, just as cargo would have run it.
#[derive(Clone, Serialize, Deserialize)]
pub struct HuntTarget {
    /// What to name its traces after.
    pub name: String,
    /// The binary that cargo has built.
    pub binary: OsString,
    /// The tests that it would run, if it has the standard harness.
    pub tests: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Its working folder.
    pub folder: OsString,
}

impl HuntTarget {
    pub fn to_command(&self, keeps_environment: bool) -> Result<reprise_hunt::Command> {
        Ok(reprise_hunt::Command {
            disk_cache: crate::store::disk_cache(),
            program: program::find(&self.command[0])?,
            arguments: self.command.clone(),
            environment: self.environment.clone(),
            keeps_environment,
            folder: self.folder.clone().into(),
        })
    }
}

/// The shared folder, held by the process that starts cargo. Dropping this removes it.
pub struct Exchange {
    folder: TempDir,
}

impl Exchange {
    /// Makes `plan` known to the runners that `cargo` will start.
    pub fn open(plan: &Plan, cargo: &mut Command) -> Result<Self> {
        let folder = store::scratch_folder()?;
        let written = fs::write(folder.path().join(PLAN), serde_json::to_vec(plan)?);
        written.map_err(|error| unwritable(error.into()))?;
        cargo.env(VARIABLE, folder.path());
        Ok(Self { folder })
    }

    /// The reports, oldest first. A runner that has outlived cargo is sent `stop`, and waited for.
    pub fn reports(&self, stop: Signal) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for entry in fs::read_dir(self.folder.path())? {
            let path = entry?.path();
            let Some(runner) = runner_pid(&path) else {
                continue;
            };
            let file = File::open(&path)?;
            if file.try_lock().is_err() {
                let _ = kill(runner, stop);
                file.lock()?;
            }
            // A runner that could not finish has said why.
            if let Ok(report) = serde_json::from_slice(&fs::read(&path)?) {
                reports.push((file.metadata()?.modified()?, report));
            }
        }
        reports.sort_by_key(|(written, _)| *written);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }
}

/// A runner's view of the shared folder: its plan, and the file for its report.
pub struct Assignment {
    /// What it is to do.
    pub plan: Plan,
    folder: PathBuf,
    report: File,
}

impl Assignment {
    /// The plan, if `reprise test` or `run` is behind this process.
    pub fn plan() -> Result<Option<(Plan, PathBuf)>> {
        let Some(folder) = env::var_os(VARIABLE).map(PathBuf::from) else {
            return Ok(None);
        };
        let plan = fs::read(folder.join(PLAN)).context("the reprise that started cargo is gone")?;
        Ok(Some((serde_json::from_slice(&plan)?, folder)))
    }

    /// Creates and locks the report, so that the process that started cargo waits for this one.
    pub fn accept(plan: Plan, folder: PathBuf) -> Result<Self> {
        let prefix = format!("{REPORT}-{}-", process::id());
        let create = || -> Result<File> {
            let (file, _) = tempfile::NamedTempFile::with_prefix_in(prefix, &folder)?.keep()?;
            file.lock()?;
            Ok(file)
        };
        let report = create().map_err(unwritable)?;
        Ok(Self {
            plan,
            folder,
            report,
        })
    }

    /// A copy of `binary` that lasts as long as the exchange.
    pub fn preserve(&self, binary: &Path) -> Result<PathBuf> {
        let copy = || -> Result<PathBuf> {
            let folder = tempfile::tempdir_in(&self.folder)?.keep();
            let copy = folder.join(binary.file_name().unwrap_or_default());
            fs::hard_link(binary, &copy).or_else(|_| fs::copy(binary, &copy).map(drop))?;
            Ok(copy)
        };
        copy().map_err(unwritable)
    }

    /// Says what became of the binary.
    pub fn report(&self, report: &Report) -> Result<()> {
        let written = (&self.report).write_all(&serde_json::to_vec(report)?);
        written.map_err(|error| unwritable(error.into()))
    }
}

fn runner_pid(report: &Path) -> Option<Pid> {
    let name = report.file_name()?.to_str()?.strip_prefix(REPORT)?;
    Some(Pid::from_raw(name.split('-').nth(1)?.parse().ok()?))
}

fn unwritable(error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot write a temporary file: {error}\nhelp: set TMPDIR to a folder with room"
    )
}
