//! One recorded run, from its start to the choice of whether its trace is kept.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use reprise_cpu::Cpu;
use reprise_recorder::{Outcome, Request, Schedule};
use reprise_terminal::say;
use reprise_trace::{Bulk, Ending, Header, Summary, Usage, Writer};
use reprise_words as words;
use serde::{Deserialize, Serialize};

use super::{Destination, Keep, program, seconds, sources};
use crate::{environment, hang, store};

/// A trace of more bytes than this is worth a warning.
const LARGE: u64 = 1 << 30;

/// How a program is run.
#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct RecordOptions {
    /// Switch threads at random, to bring out races
    #[arg(long)]
    pub chaos: bool,
    /// The seed for --chaos, which it implies [default: a random one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// End the run after this many seconds, and show where each thread is
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Store the value of every environment variable, and not only those that the run uses
    #[arg(long)]
    pub keep_env: bool,
}

/// A run that has ended. Its trace is removed unless it is kept.
pub struct Run {
    program: PathBuf,
    seed: Option<u64>,
    outcome: Outcome,
    writer: Writer,
    destination: Destination,
}

/// A run whose trace is complete.
pub struct Kept {
    /// The trace.
    pub path: PathBuf,
    ending: Ending,
    duration: Duration,
    seed: Option<u64>,
}

impl Run {
    /// Records `command` into the file that `choose` picks for its program. Only a run that `keep`
    /// wants can be kept. If that is every run and recording fails midway, the first part stays.
    pub fn record(
        command: Vec<OsString>,
        record_options: RecordOptions,
        keep: Keep,
        choose: impl FnOnce(&Path) -> Result<Destination>,
    ) -> Result<Self> {
        let random = || record_options.chaos.then(|| fastrand::u32(..).into());
        let seed = record_options.seed.or_else(random);
        let request = Request {
            program: program::find(&command[0])?,
            arguments: command,
            schedule: seed.map_or(Schedule::Fair, |seed| Schedule::Chaos { seed }),
            timeout: record_options.timeout,
        };
        let destination = choose(&request.program)?;
        let header = header(&request, seed, record_options.keep_env);
        let mut writer = match keep {
            Keep::All => Writer::create(destination.draft(), header)?,
            Keep::Failed => Writer::deferred(destination.draft(), header)?,
        };
        if let Some(disk_cache) = store::disk_cache() {
            writer.use_disk_cache(disk_cache);
        }
        writer.warn_beyond(LARGE, warn_of_size);
        let is_wanted = |ending| keep.wants(ending);
        let outcome = match reprise_recorder::record(&request, &mut writer, is_wanted) {
            Ok(outcome) => outcome,
            Err(error) if keep == Keep::All => {
                drop(writer);
                return Err(destination.salvage(program::explain(error, &request.program)));
            }
            Err(error) => return Err(program::explain(error, &request.program)),
        };
        // One more Ctrl-C must not cost the trace its end.
        requests_to_stop().thread_block()?;
        Ok(Self {
            program: request.program,
            seed,
            outcome,
            writer,
            destination,
        })
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        self.outcome.summary.ending
    }

    /// Stores the value of a variable, whether the run has used it or not.
    pub fn keep_variable(&mut self, name: &str) -> Result<()> {
        let withholding = self.writer.withholding();
        let unused = withholding.into_iter().flat_map(|it| it.unused());
        let ids = unused.filter(|(_, it)| it.name == name).map(|(id, _)| id);
        Ok(self.writer.note_usage(Usage::Read(ids.collect()))?)
    }

    /// Keeps the trace where it is, or else removes it.
    pub fn keep_if(self, is_wanted: bool) -> Result<Option<Kept>> {
        if is_wanted {
            return self.keep(None).map(Some);
        }
        // What the recorder warns of may still have changed the run.
        self.outcome.summary.warnings.iter().for_each(say::warning);
        Ok(None)
    }

    /// Completes the trace, and moves it to `new_name` if there is one.
    pub fn keep(self, new_name: Option<Destination>) -> Result<Kept> {
        let draft = self.destination.draft();
        let summary = match finish(self.writer, self.outcome, &self.program, draft) {
            Ok(summary) => summary,
            Err(error) => return Err(self.destination.salvage(error)),
        };
        summary.warnings.iter().for_each(say::warning);
        environment::warn_of_secrets([draft]);
        let path = match new_name {
            Some(name) => self.destination.keep_as(name)?,
            None => self.destination.keep()?,
        };
        Ok(Kept {
            path,
            ending: summary.ending,
            duration: summary.duration,
            seed: self.seed,
        })
    }
}

/// Adds the sources of `program` to the trace that is being written to `path`, and completes it.
pub fn finish(
    mut writer: Writer,
    outcome: Outcome,
    program: &Path,
    path: &Path,
) -> Result<Summary> {
    let mut summary = outcome.summary;
    let binaries = Vec::from_iter(outcome.binaries.iter().map(|(_, bytes)| bytes.clone()));
    (summary.warnings).extend(sources::store(program, outcome.binaries, &mut writer)?);
    environment::finish(writer, summary.clone(), path, &binaries)?;
    Ok(summary)
}

impl Kept {
    /// If the run hung, shows where each thread was.
    pub fn explain_hang(&self) {
        say::error(match self.ending {
            Ending::Deadlock => "deadlock: every thread waits, and nothing is left to wake one",
            Ending::Timeout => {
                "the run is past its timeout; replaying it to see where each thread is"
            }
            _ => return,
        });
        // The trace is safe now, and the report takes as long as the run computed.
        let _ = requests_to_stop().thread_unblock();
        match hang::report(&self.path) {
            Ok(paragraphs) => say::details(format_args!("\n{}\n", paragraphs.join("\n\n"))),
            Err(error) => say::warning(format_args!("cannot replay the run: {error:#}")),
        }
    }

    /// Says how the run ended, and how to debug it.
    pub fn announce(&self) {
        let ending = words::ending(Some(self.ending));
        let duration = words::duration(self.duration);
        let schedule = (self.seed).map_or(String::new(), |seed| format!(", with --seed {seed}"));
        let trace = words::quoted(store::handle(&self.path));
        say::status(format_args!(
            "{ending} after {duration}{schedule}; debug it with `reprise replay {trace}`"
        ));
    }
}

fn warn_of_size(bulk: Bulk<'_>) {
    let (what, help) = match bulk {
        Bulk::File(path) if path.as_os_str().is_empty() => {
            ("a file that the program maps".into(), "a smaller file")
        }
        Bulk::File(path) => (
            format!("{}, which the program maps", words::path(path)),
            "a smaller file",
        ),
        Bulk::Events => (
            "the program's system calls, with all that they read or map as shared".into(),
            "a shorter run, or less input",
        ),
    };
    say::warning(format_args!(
        "the trace has passed 1 GB; its largest part is {what}\nhelp: try {help}"
    ));
}

fn requests_to_stop() -> SigSet {
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])
}

fn header(request: &Request, seed: Option<u64>, keep_env: bool) -> Header {
    Header {
        command: request.arguments.clone(),
        environment: env::vars_os().filter(|_| keep_env).collect(),
        folder: env::current_dir().unwrap_or_default().into(),
        started: SystemTime::now(),
        cpu: Cpu::host().model(),
        recorder: env!("CARGO_PKG_VERSION").into(),
        seed,
    }
}
