//! `reprise record`: runs a program, and keeps a trace of it.

mod destination;
pub mod program;
mod run;
mod sources;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use reprise_terminal::signals;
use reprise_trace::Ending;
use serde::{Deserialize, Serialize};

pub use self::destination::{Destination, Pair};
pub use self::run::{Kept, RecordOptions, Run, finish};

/// Our own statuses are those of `timeout` and `env`, which programs seldom use themselves.
const HUNG: u8 = 124;
pub const OUR_ERROR: u8 = 125;

#[derive(clap::Args)]
#[command(after_help = STATUSES)]
pub struct Args {
    /// Write the trace to this file, and not to the store
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    record_options: RecordOptions,
    /// Which runs to keep a trace of
    #[arg(long, value_name = "RUNS", default_value = "all")]
    keep: Keep,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

const STATUSES: &str = "\
The exit status is the program's, or else:
  124    a deadlock, or the timeout
  125    reprise itself failed
  126    the program cannot be run
  127    the program was not found
  128+N  signal N ended the run";

/// Which runs leave a trace.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Keep {
    /// Every run
    All,
    /// Every run but one that exits with status 0
    Failed,
}

impl Keep {
    /// Whether a run with this ending leaves a trace.
    pub fn wants(self, ending: Ending) -> bool {
        self == Self::All || ending != Ending::Exited(0)
    }
}

/// Reads the value of an option such as `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().map(Duration::try_from_secs_f64);
    let duration = duration.and_then(Result::ok).filter(|time| !time.is_zero());
    duration.ok_or("expected a number of seconds above zero, such as 30 or 0.5")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let choose = |program: &_| Destination::choose(args.output.as_deref(), program);
    let run = Run::record(args.command, args.record_options, args.keep, choose)?;
    let ending = run.ending();
    if let Some(kept) = run.keep_if(args.keep.wants(ending))? {
        kept.explain_hang();
        kept.announce();
    }
    Ok(ExitCode::from(status_of(ending)))
}

/// The exit status for a run with this ending.
pub fn status_of(ending: Ending) -> u8 {
    match ending {
        Ending::Exited(status) => status as u8,
        Ending::Killed(signal) | Ending::Interrupted(signal) => signals::status(signal),
        Ending::Deadlock | Ending::Timeout => HUNG,
        // A stream can end in these ways, but not a whole run.
        Ending::Replaced | Ending::Outlived => OUR_ERROR,
    }
}
