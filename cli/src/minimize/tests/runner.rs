//! Runs the victim with a chosen set of other tests, each time from the same files.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use reprise_analysis::delta::Outcome;
use reprise_hunt::polluters::{Arrangement, ResourceLog};
use reprise_trace::Trace;

use super::supervisor::{Run, Supervisor};
use crate::libtest::{Arguments, Results};
use crate::record::OUR_ERROR;

const THREADS: &str = "--test-threads";
/// The harness's options that choose tests or change its output. The user's are dropped.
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
/// How often the polluters are recorded, in the hope of a failure.
const RECORDINGS: usize = 30;

/// Runs tests of one binary, and undoes their changes to files between runs.
pub struct TestRunner {
    binary: PathBuf,
    options: Vec<OsString>,
    has_threads_option: bool,
    /// Every test, in the harness's order.
    all: Vec<String>,
    victim: String,
    timeout: Duration,
    supervisor: Supervisor,
}

impl TestRunner {
    pub fn new(
        binary: &Path,
        arguments: &Arguments,
        all: Vec<String>,
        victim: &str,
        timeout: Duration,
    ) -> Result<Self> {
        Ok(Self {
            binary: std::path::absolute(binary)?,
            options: arguments.options_without(&OVERRULED),
            has_threads_option: arguments.has(THREADS),
            all,
            victim: victim.into(),
            timeout,
            supervisor: Supervisor::start()?,
        })
    }

    /// The arrangements to try, the most repeatable first.
    pub fn arrangements(&self) -> Vec<Arrangement> {
        use Arrangement::{Chaos, Parallel, Separate, Serial};
        match self.has_threads_option {
            true => vec![Parallel, Separate, Chaos],
            false => vec![Serial, Separate, Parallel, Chaos],
        }
    }

    /// The files that the victim reads when it runs alone, and that are there before any test.
    pub fn files_found(&mut self) -> Result<Vec<PathBuf>> {
        let (trace, tests) = (self.trace(), [self.victim.clone()]);
        self.restore()?;
        self.start(&tests, Arrangement::Serial, Some(&trace))?;
        self.restore()?;
        let mut resources = ResourceLog::default();
        resources.add(Rc::new(Trace::open(&trace)?), &tests)?;
        let found = resources.files_found().into_iter();
        Ok(found.filter(|it| it.is_file()).map(Into::into).collect())
    }

    /// Runs the victim once with the tests `others`.
    pub fn run(&mut self, others: &[String], arrangement: Arrangement) -> Result<Outcome> {
        let trace = self.trace();
        let trace = (arrangement == Arrangement::Chaos).then_some(&*trace);
        self.run_victim(others, arrangement, |runner, tests| {
            runner.start(tests, arrangement, trace)
        })
    }

    /// Records the victim with `others` into `trace`, until it fails or it is time to give up.
    pub fn record_failure(
        &mut self,
        others: &[String],
        arrangement: Arrangement,
        trace: &Path,
    ) -> Result<(ResourceLog, Outcome)> {
        let mut attempt = 0;
        loop {
            // The recorder's usual schedule is the same each time.
            let arrangement = match arrangement {
                Arrangement::Parallel if attempt > 0 => Arrangement::Chaos,
                other => other,
            };
            let mut recorded = Vec::new();
            let outcome = self.run_victim(others, arrangement, |runner, tests| {
                let path = match tests.contains(&runner.victim) {
                    true => trace.to_owned(),
                    false => runner.trace(),
                };
                let results = runner.start(tests, arrangement, Some(&path));
                recorded.push((path, runner.in_order(tests)));
                results
            })?;
            attempt += 1;
            if outcome == Outcome::Fail || attempt == RECORDINGS {
                let is_separate = arrangement == Arrangement::Separate;
                let mut resources = ResourceLog::default();
                for (path, tests) in recorded.iter().take(if is_separate { 2 } else { 1 }) {
                    resources.add(Rc::new(Trace::open(path)?), tests)?;
                }
                if is_separate {
                    resources.keep_files();
                }
                return Ok((resources, outcome));
            }
        }
    }

    /// Where `path` would be without the temporary folder that each run is given.
    pub fn usual_path(&self, path: &str) -> PathBuf {
        let within = Path::new(path).strip_prefix(self.supervisor.scratch());
        within.map_or(path.into(), |rest| env::temp_dir().join(rest))
    }

    fn run_victim(
        &mut self,
        others: &[String],
        arrangement: Arrangement,
        mut start: impl FnMut(&mut Self, &[String]) -> Result<Results>,
    ) -> Result<Outcome> {
        self.restore()?;
        let mut tests = vec![self.victim.clone()];
        match arrangement {
            // With no names, the harness would run everything.
            Arrangement::Separate if !others.is_empty() => drop(start(self, others)?),
            _ => tests.extend_from_slice(others),
        }
        Ok(match start(self, &tests)?.passed(&self.victim) {
            Some(true) => Outcome::Pass,
            // The process crashed or hung. That is the victim's only if the others do not alone.
            None if tests.len() > 1 => {
                self.restore()?;
                match start(self, others)?.is_complete() {
                    true => Outcome::Fail,
                    false => Outcome::Unresolved,
                }
            }
            _ => Outcome::Fail,
        })
    }

    /// Runs one process of `tests` to its end, and records it if there is a `trace`.
    fn start(
        &mut self,
        tests: &[String],
        arrangement: Arrangement,
        trace: Option<&Path>,
    ) -> Result<Results> {
        let mut command: Vec<OsString> = Vec::new();
        if let Some(trace) = trace {
            // In an empty file's place, a trace that a timeout cuts short would be lost.
            let _ = fs::remove_file(trace);
            command.extend([env::current_exe()?.into(), "record".into()]);
            command.extend((arrangement == Arrangement::Chaos).then(|| "--chaos".into()));
            command.extend(["-o".into(), trace.into(), "--".into()]);
        }
        command.push(self.binary.clone().into());
        let threads = match arrangement {
            _ if self.has_threads_option => None,
            Arrangement::Parallel => None,
            Arrangement::Chaos => Some(tests.len().min(MOST_THREADS)),
            _ => Some(1),
        };
        command.extend(self.options.iter().cloned());
        command.extend(threads.map(|it| format!("{THREADS}={it}").into()));
        command.extend(["--include-ignored".into(), "--exact".into()]);
        command.extend(tests.iter().map(Into::into));
        let code = self.supervisor.run(Run {
            command,
            is_recorded: trace.is_some(),
            timeout: self.timeout,
        })?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|it| self.supervisor.folder().join(it));
        let text = |path| fs::read(path).map(|it| String::from_utf8_lossy(&it).into_owned());
        if trace.is_some_and(|trace| !trace.exists()) && code == Some(OUR_ERROR.into()) {
            let complaint = text(stderr)?;
            let last = complaint.rsplit("error: ").next().unwrap_or_default();
            bail!("{}", last.trim());
        }
        Ok(Results(text(stdout)?))
    }

    /// Makes the files as they were before any test ran.
    pub fn restore(&mut self) -> Result<()> {
        self.supervisor.undo()
    }

    fn in_order(&self, tests: &[String]) -> Vec<String> {
        Vec::from_iter(self.all.iter().filter(|it| tests.contains(it)).cloned())
    }

    /// A place for a trace that is not kept.
    fn trace(&self) -> PathBuf {
        self.supervisor.folder().join("trace")
    }
}
