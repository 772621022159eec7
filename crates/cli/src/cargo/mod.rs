//! `reprise test` and `reprise run`. cargo does the building and choosing, and starts
//! `reprise runner` in place of each binary, so that all it knows of a package still holds.

mod doctest;
mod exchange;
mod launch;
mod line;
mod names;
mod runner;
mod summary;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use reprise_debugger::is_failure;
use reprise_trace::Trace;

use self::exchange::{Exchange, Plan, Report};
use self::launch::Cargo;
use self::line::Wishes;
pub use self::line::set_apart;
pub use self::runner::{Args as RunnerArgs, run as runner};
use crate::record::{Keep, Manner};
use crate::{say, words};

/// What `cargo test` exits with after a test fails.
const TEST_FAILED: u8 = 101;

pub const TEST_EXAMPLES: &str = "\
Examples:
  reprise test                              all the tests of this package
  reprise test -p bank --release transfer   any of `cargo test`'s arguments
  reprise test --until-failure transfer     rerun under varied schedules until it fails

The exit status is that of `cargo test`.";

pub const RUN_EXAMPLES: &str = "\
Examples:
  reprise run -- input.txt                  the package's binary, with an argument
  reprise run --release --example demo      any of `cargo run`'s arguments

The exit status is that of `cargo run`.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manner: Manner,
    /// Which runs to keep a trace of [default: failed for `test`, all for `run`]
    #[arg(long, value_name = "RUNS")]
    keep: Option<Keep>,
    /// Append the path of each kept trace to this file, one to a line
    #[arg(long, value_name = "FILE")]
    trace_list: Option<PathBuf>,
    /// Arguments for cargo, and after `--` for the binary
    #[arg(value_name = "CARGO ARGS")]
    cargo: Vec<OsString>,
}

pub fn test(args: Args) -> Result<ExitCode> {
    through_cargo("test", &args).map(ExitCode::from)
}

pub fn run(args: Args) -> Result<ExitCode> {
    through_cargo("run", &args).map(ExitCode::from)
}

fn through_cargo(subcommand: &str, args: &Args) -> Result<u8> {
    let is_test = subcommand == "test";
    let list = TraceList::open(args.trace_list.as_deref())?;
    let wishes = Wishes::of(subcommand, &args.cargo);
    let mut cargo = Cargo::new(subcommand, &args.cargo, &wishes)?;
    let plan = Plan {
        is_test,
        is_for_hunt: false,
        users_runner: cargo.users_runner.clone(),
        manner: args.manner,
        keep: (args.keep).unwrap_or(if is_test { Keep::Failed } else { Keep::All }),
    };
    let exchange = Exchange::open(&plan, &mut cargo.command)?;
    let (status, request) = cargo.run()?;
    let reports = exchange.reports(request.unwrap_or(Signal::SIGTERM))?;
    drop(exchange);

    let mut traces = kept_traces(&reports);
    if is_test && status.success() && plan.keep == Keep::Failed {
        // Whatever failed was meant to, as a `should_panic` doctest is.
        traces.drain(..).try_for_each(fs::remove_file)?;
    }
    list.append(&traces)?;
    if let Some(signal) = request.filter(|_| is_test) {
        return Ok(interrupted(signal, &traces));
    }
    traces.iter().try_for_each(|trace| summary::show(trace))?;

    let is_listing = args.cargo.iter().any(|word| word == "--list");
    if !status.success() && reports.is_empty() {
        say::status("cargo failed, and nothing was recorded");
    } else if status.success() && !wishes.runs_nothing && !is_listing {
        nothing_ran(&reports).inspect(|problem| say::warning(problem));
    }
    Ok(launch::shell_status(status))
}

/// Those of failures come first.
fn kept_traces(reports: &[Report]) -> Vec<PathBuf> {
    let trace = |report: &Report| match report {
        Report::Ran { trace } => trace.clone().map(PathBuf::from),
        _ => None,
    };
    let mut traces: Vec<_> = reports.iter().filter_map(trace).collect();
    traces.sort_by_cached_key(|path| {
        let ending = Trace::open(path)
            .ok()
            .and_then(|it| Some(it.summary()?.ending));
        !ending.is_none_or(is_failure)
    });
    traces
}

fn interrupted(signal: Signal, traces: &[PathBuf]) -> u8 {
    let names: Vec<_> = traces.iter().map(|it| crate::store::handle(it)).collect();
    let kept = match names.is_empty() {
        true => "no trace is kept".into(),
        false => format!("kept {}", words::command(&names)),
    };
    say::status(format_args!(
        "interrupted by {signal}; {kept}\nhelp: to keep the trace of a test that hangs, give --timeout"
    ));
    128 + signal as u8
}

/// What to say if cargo is content, and yet nothing was recorded.
fn nothing_ran(reports: &[Report]) -> Option<&'static str> {
    if reports.is_empty() {
        return Some(
            "cargo ran no binary through reprise\n\
             help: check the filter; a runner that is given with `--config` takes reprise's place",
        );
    }
    let is_idle = |report| matches!(report, &Report::NoTests);
    reports.iter().all(is_idle).then_some(
        "no test ran: the filter matches none, or only ignored ones\n\
         help: `cargo test -- --list` shows their names",
    )
}

/// Where a program that started us learns of the traces.
struct TraceList(Option<File>);

impl TraceList {
    fn open(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file = File::options().append(true).create(true).open(path);
            file.with_context(|| format!("cannot write the list {}", path.display()))
        };
        Ok(Self(path.map(open).transpose()?))
    }

    fn append(&self, traces: &[PathBuf]) -> Result<()> {
        if let Some(mut file) = self.0.as_ref() {
            for trace in traces {
                let path = std::path::absolute(trace)?;
                file.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
            }
        }
        Ok(())
    }
}
