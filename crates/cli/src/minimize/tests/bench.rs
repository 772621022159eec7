//! Runs the victim with chosen company, each time from the same files.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use reprise_analysis::delta::Outcome;
use reprise_hunt::company::{Arrangement, Footprints, Leftovers};
use reprise_trace::Trace;
use tempfile::TempDir;

use crate::libtest::{Arguments, Results};
use crate::record::OUR_ERROR;
use crate::signals::StopRequest;

const THREADS: &str = "--test-threads";
/// The harness's options that choose tests or change what it prints, which is for us to do.
const OVERRULED: [&str; 15] = [
    "--color",
    "--exact",
    "--exclude-should-panic",
    "--format",
    "--ignored",
    "--include-ignored",
    "--list",
    "--logfile",
    "--no-capture",
    "--nocapture",
    "--quiet",
    "--shuffle",
    "--shuffle-seed",
    "--skip",
    "-q",
];
/// More threads than this make each switch less likely to matter.
const MOST_THREADS: usize = 32;
/// How often the culprits are recorded, in the hope of a failure.
const RECORDINGS: usize = 30;
const SHORTEST_NAP: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// The user has asked us to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted by {0}")]
pub struct Interrupted(pub Signal);

/// A test binary, and the place where its runs leave their files.
pub struct Bench {
    binary: PathBuf,
    options: Vec<OsString>,
    has_threads_option: bool,
    /// Every test, in the harness's order.
    all: Vec<String>,
    victim: String,
    timeout: Duration,
    folder: TempDir,
    leftovers: Leftovers,
    request: StopRequest,
}

impl Bench {
    pub fn new(
        binary: &Path,
        arguments: &Arguments,
        all: Vec<String>,
        victim: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let request = StopRequest::listen(&Arc::default())?;
        let folder = crate::store::scratch_folder()?;
        Ok(Self {
            binary: std::path::absolute(binary)?,
            options: arguments.options_without(&OVERRULED),
            has_threads_option: arguments.has(THREADS),
            all,
            victim: victim.into(),
            timeout,
            folder,
            leftovers: Leftovers::default(),
            request,
        })
    }

    /// The arrangements to try, the most repeatable first.
    pub fn arrangements(&self) -> Vec<Arrangement> {
        use Arrangement::{Beforehand, Chaos, OneByOne, Together};
        match self.has_threads_option {
            true => vec![Together, Beforehand, Chaos],
            false => vec![OneByOne, Beforehand, Together, Chaos],
        }
    }

    /// Learns which files must be put back after each run. Returns those that the victim found.
    pub fn survey(&mut self, others: &[String]) -> Result<Vec<PathBuf>> {
        let (trace, mut footprints) = (self.trace(), Footprints::default());
        self.empty_scratch()?;
        self.record(
            std::slice::from_ref(&self.victim),
            Arrangement::OneByOne,
            &trace,
            &mut footprints,
        )?;
        self.leftovers = Leftovers::survey(&footprints, &self.scratch());
        if !self.leftovers.is_empty() {
            self.restore()?;
            self.record(others, Arrangement::OneByOne, &trace, &mut footprints)?;
            self.leftovers.learn(&footprints);
        }
        Ok(self.leftovers.found().map(PathBuf::from).collect())
    }

    /// Runs the victim once with `company`.
    pub fn run(&self, company: &[String], arrangement: Arrangement) -> Result<Outcome> {
        let trace = self.trace();
        let trace = (arrangement == Arrangement::Chaos).then_some(&*trace);
        self.trial(company, arrangement, |tests| {
            self.start(tests, arrangement, trace)
        })
    }

    /// Records the victim with `company` into `trace`, until it fails or it is time to give up.
    pub fn examine(
        &self,
        company: &[String],
        arrangement: Arrangement,
        trace: &Path,
    ) -> Result<(Footprints, Outcome)> {
        let mut last = (Footprints::default(), Outcome::Unresolved);
        for attempt in 0..RECORDINGS {
            // The recorder's usual schedule is the same each time.
            let arrangement = match arrangement {
                Arrangement::Together if attempt > 0 => Arrangement::Chaos,
                other => other,
            };
            let mut recorded = Vec::new();
            let outcome = self.trial(company, arrangement, |tests| {
                let path = match tests.contains(&self.victim) {
                    true => trace.to_owned(),
                    false => self.trace(),
                };
                let results = self.start(tests, arrangement, Some(&path));
                recorded.push((path, self.in_order(tests)));
                results
            })?;
            if outcome == Outcome::Fail || attempt + 1 == RECORDINGS {
                let is_separate = arrangement == Arrangement::Beforehand;
                for (path, tests) in recorded.iter().take(if is_separate { 2 } else { 1 }) {
                    last.0.add(Rc::new(Trace::open(path)?), tests)?;
                }
                if is_separate {
                    last.0.keep_files();
                }
                last.1 = outcome;
                break;
            }
        }
        Ok(last)
    }

    /// Where `path` would be without the temporary folder that each run is given.
    pub fn usual_path(&self, path: &str) -> PathBuf {
        let within = Path::new(path).strip_prefix(self.scratch());
        within.map_or(path.into(), |rest| env::temp_dir().join(rest))
    }

    fn trial(
        &self,
        company: &[String],
        arrangement: Arrangement,
        mut start: impl FnMut(&[String]) -> Result<Results>,
    ) -> Result<Outcome> {
        self.restore()?;
        let mut tests = vec![self.victim.clone()];
        match arrangement {
            // With no names, the harness would run everything.
            Arrangement::Beforehand if !company.is_empty() => drop(start(company)?),
            _ => tests.extend_from_slice(company),
        }
        let has_failed = match start(&tests)?.passed(&self.victim) {
            Some(has_passed) => !has_passed,
            None if tests.len() == 1 => true,
            // The process crashed or hung. That is the victim's only if the others do not alone.
            None => {
                self.restore()?;
                if !start(company)?.is_complete() {
                    return Ok(Outcome::Unresolved);
                }
                true
            }
        };
        Ok(if has_failed {
            Outcome::Fail
        } else {
            Outcome::Pass
        })
    }

    fn record(
        &self,
        tests: &[String],
        arrangement: Arrangement,
        trace: &Path,
        footprints: &mut Footprints,
    ) -> Result<()> {
        self.start(tests, arrangement, Some(trace))?;
        Ok(footprints.add(Rc::new(Trace::open(trace)?), &self.in_order(tests))?)
    }

    /// Runs one process of `tests` to its end, and records it if there is a `trace`.
    fn start(
        &self,
        tests: &[String],
        arrangement: Arrangement,
        trace: Option<&Path>,
    ) -> Result<Results> {
        let mut command = Command::new(&self.binary);
        if let Some(trace) = trace {
            // In an empty file's place, a trace that a timeout cuts short would be lost.
            let _ = fs::remove_file(trace);
            command = Command::new(env::current_exe()?);
            command.args(["record", "-o"]).arg(trace);
            command.args((arrangement == Arrangement::Chaos).then_some("--chaos"));
            command.arg("--").arg(&self.binary);
        }
        let threads = match arrangement {
            _ if self.has_threads_option => None,
            Arrangement::Together => None,
            Arrangement::Chaos => Some(tests.len().min(MOST_THREADS)),
            _ => Some(1),
        };
        command
            .args(&self.options)
            .args(threads.map(|it| format!("{THREADS}={it}")));
        command.args(["--include-ignored", "--exact"]).args(tests);
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.folder.path().join(name));
        command
            .env("TMPDIR", self.scratch())
            .env("RUST_BACKTRACE", "0")
            .env_remove("RUST_TEST_SHUFFLE")
            .env_remove("RUST_TEST_SHUFFLE_SEED")
            .stdin(Stdio::null())
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?);
        let status = self.wait(&mut command)?;
        let text = |path| fs::read(path).map(|it| String::from_utf8_lossy(&it).into_owned());
        if trace.is_some_and(|trace| !trace.exists()) && status.code() == Some(OUR_ERROR.into()) {
            let complaint = text(stderr)?;
            bail!(
                "{}",
                complaint
                    .rsplit("error: ")
                    .next()
                    .unwrap_or_default()
                    .trim()
            );
        }
        Ok(Results(text(stdout)?))
    }

    /// Runs `command` until it ends or must be ended, and then ends all that it started.
    fn wait(&self, command: &mut Command) -> Result<ExitStatus> {
        let mut child = command
            .process_group(0)
            .spawn()
            .context("cannot start the tests")?;
        let (start, group) = (Instant::now(), Pid::from_raw(child.id() as i32));
        // Until the child is reaped, its number cannot pass to another group.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        while waitid(Id::Pid(group), flags) == Ok(WaitStatus::StillAlive)
            && start.elapsed() < self.timeout
            && self.request.signal().is_none()
        {
            thread::sleep((start.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP));
        }
        let _ = killpg(group, Signal::SIGKILL);
        let status = child.wait()?;
        match self.request.signal() {
            Some(signal) => Err(Interrupted(signal).into()),
            None => Ok(status),
        }
    }

    fn restore(&self) -> Result<()> {
        self.empty_scratch()?;
        (self.leftovers.restore())
            .map_err(|(path, error)| anyhow!("cannot put back {}: {error}", path.display()))
    }

    fn empty_scratch(&self) -> Result<()> {
        let _ = fs::remove_dir_all(self.scratch());
        Ok(fs::create_dir_all(self.scratch())?)
    }

    fn in_order(&self, tests: &[String]) -> Vec<String> {
        self.all
            .iter()
            .filter(|it| tests.contains(it))
            .cloned()
            .collect()
    }

    /// The tests' `TMPDIR`.
    fn scratch(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    /// A place for a trace that is not kept.
    fn trace(&self) -> PathBuf {
        self.folder.path().join("trace")
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // If this could fail, it would have failed before, and said so.
        let _ = self.leftovers.restore();
    }
}
