//! `reprise record`: runs a program, and keeps a trace of it.

mod destination;
pub mod hang;
pub mod program;
pub mod sources;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use reprise_cpu::Cpu;
use reprise_recorder::{Outcome, Request, Schedule};
use reprise_trace::{Ending, Header, Summary, Writer};

pub use self::destination::{Destination, Pair};
use self::program::Unrunnable;
use crate::{say, store, words};

/// Our own statuses are those of `timeout` and `env`, which programs seldom use themselves.
const HUNG: u8 = 124;
pub const OUR_ERROR: u8 = 125;

#[derive(clap::Args)]
#[command(after_help = STATUSES)]
pub struct Args {
    /// Write the trace to this file, and not to the store
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Switch threads at random, to bring out races
    #[arg(long)]
    chaos: bool,
    /// The seed for --chaos, which it implies [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// End the run after this many seconds, and show where each thread is
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    timeout: Option<Duration>,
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Keep {
    /// Every run
    All,
    /// Every run but one that exits with status 0
    Failed,
}

/// Reads the value of an option such as `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().map(Duration::try_from_secs_f64);
    let duration = duration.and_then(Result::ok).filter(|time| !time.is_zero());
    duration.ok_or("expected a number of seconds above zero, such as 30 or 0.5")
}

pub fn run(args: Args) -> ExitCode {
    ExitCode::from(record(args).map_or_else(
        |error| {
            say::error(format_args!("{error:#}"));
            error.downcast_ref().map_or(OUR_ERROR, Unrunnable::status)
        },
        status_of,
    ))
}

fn record(args: Args) -> Result<Ending> {
    let seed = args.seed.or(args.chaos.then(|| fastrand::u32(..).into()));
    let request = Request {
        program: program::find(&args.command[0])?,
        arguments: args.command,
        schedule: seed.map_or(Schedule::Fair, |seed| Schedule::Chaos { seed }),
        timeout: args.timeout,
    };
    let destination = Destination::choose(args.output.as_deref(), &request.program)?;
    let mut writer = Writer::create(destination.draft(), header(&request, seed))?;
    let Outcome {
        mut summary,
        binaries,
    } = reprise_recorder::record(&request, &mut writer)
        .map_err(|error| program::blame(error, &request.program))?;

    // One more Ctrl-C must not cost the trace its end.
    let requests_to_stop = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    requests_to_stop.thread_block()?;
    let ending = summary.ending;
    if args.keep == Keep::Failed && ending == Ending::Exited(0) {
        summary.warnings.iter().for_each(say::warning);
        return Ok(ending);
    }
    let doubts = sources::store(&request.program, binaries, &mut writer)?;
    summary.warnings.extend(doubts);
    writer.finish(summary.clone())?;
    let path = destination.keep()?;

    summary.warnings.iter().for_each(say::warning);
    if matches!(ending, Ending::Deadlock | Ending::Timeout) {
        // The trace is safe now, and the report takes as long as the run computed.
        requests_to_stop.thread_unblock()?;
        explain_hang(&path, ending);
    }
    announce(&path, &summary, seed);
    Ok(ending)
}

fn header(request: &Request, seed: Option<u64>) -> Header {
    Header {
        command: request.arguments.clone(),
        environment: env::vars_os().collect(),
        folder: env::current_dir().unwrap_or_default().into(),
        started: SystemTime::now(),
        cpu: Cpu::host().model(),
        recorder: env!("CARGO_PKG_VERSION").into(),
        seed,
    }
}

fn explain_hang(trace: &Path, ending: Ending) {
    say::error(match ending {
        Ending::Deadlock => "deadlock: every thread waits, and nothing is left to wake one",
        _ => "the run is past its timeout; replaying it to see where each thread is",
    });
    match hang::report(trace) {
        Ok(paragraphs) => say::details(format_args!("\n{}\n", paragraphs.join("\n\n"))),
        Err(error) => say::warning(format_args!("cannot replay the run: {error:#}")),
    }
}

fn announce(path: &Path, summary: &Summary, seed: Option<u64>) {
    let ending = words::ending(Some(summary.ending));
    let duration = words::duration(summary.duration);
    let schedule = seed.map_or(String::new(), |seed| format!(", with --seed {seed}"));
    let trace = words::quoted(store::handle(path));
    say::status(format_args!(
        "{ending} after {duration}{schedule}; debug it with `reprise replay {trace}`"
    ));
}

fn status_of(ending: Ending) -> u8 {
    match ending {
        Ending::Exited(status) => status as u8,
        Ending::Killed(signal) | Ending::Interrupted(signal) => 128 | signal as u8,
        Ending::Deadlock | Ending::Timeout => HUNG,
        // A stream can end in these ways, but not a whole run.
        Ending::Replaced | Ending::Outlived => OUR_ERROR,
    }
}
