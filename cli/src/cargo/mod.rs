//! `reprise test` and `reprise run`. cargo does the building and choosing, and starts
//! `reprise runner` in place of each binary, so that all it knows of a package still holds.

mod config;
mod doctest;
mod exchange;
mod launch;
mod line;
mod names;
mod rebuild;
mod runner;
mod summary;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use reprise_debugger::is_failure;
use reprise_terminal::{say, signals};
use reprise_trace::{Ending, Trace};
use reprise_words as words;

use self::exchange::{Exchange, HuntTarget, Plan, Report};
use self::launch::Cargo;
use self::line::CargoOptions;
pub use self::line::separate_options;
pub use self::rebuild::Build;
pub use self::runner::{Args as RunnerArgs, run as runner};
use crate::hunt::{self, OutputFolder, Settings};
use crate::record::{self, Keep, RecordOptions};
use crate::store;

/// What `cargo test` exits with after a test fails.
const TEST_FAILED: u8 = 101;

const ONLY_DOCTESTS: &str = "there are only doctests to hunt\nhelp: add `--doc` to hunt those";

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
#[command(
    mut_arg("timeout", |it| it.help("End a run after this many seconds, as a failure")),
    mut_arg("seed", |it| it.help("The seed of the hunt; without one, it implies --chaos")),
    mut_arg("jobs", |it| it.help("Make this many runs of a hunt at once; without one, cargo's option")),
)]
pub struct Args {
    /// Rerun under varied schedules until a run fails; --runs, --time and the like imply it
    #[arg(long)]
    until_failure: bool,
    #[command(flatten)]
    settings: Settings,
    /// Switch threads at random in the one run, to bring out races
    #[arg(long, conflicts_with = "until_failure")]
    chaos: bool,
    /// Which runs to keep a trace of [default: failed for `test`, all for `run`]
    #[arg(long, value_name = "RUNS", conflicts_with = "until_failure")]
    keep: Option<Keep>,
    /// Append the path of each kept trace to this file, one to a line
    #[arg(long, value_name = "FILE")]
    trace_list: Option<PathBuf>,
    /// Arguments for cargo, and after `--` for the binary
    #[arg(value_name = "CARGO ARGS")]
    cargo: Vec<OsString>,
}

/// Gives the status to exit with.
pub fn run(subcommand: &str, mut args: Args) -> Result<u8> {
    let is_hunt = args.until_failure || args.settings.implies_hunt();
    if let Some(jobs) = args.settings.jobs.filter(|_| !is_hunt) {
        args.cargo.insert(0, format!("--jobs={jobs}").into());
    }
    let list = TraceList::open(args.trace_list.as_deref())?;
    let output_folder = OutputFolder::prepare(None)?;
    let options = CargoOptions::of(subcommand, &args.cargo);
    let mut cargo = Cargo::new(subcommand, &args.cargo, &options)?;
    let is_test = subcommand == "test";
    let plan = Plan {
        is_test,
        is_for_hunt: is_hunt,
        hunts_doctests: is_hunt && options.has_only_doctests,
        users_runner: cargo.users_runner.clone(),
        record_options: RecordOptions {
            chaos: args.chaos,
            seed: args.settings.seed,
            timeout: args.settings.timeout,
            keep_env: args.settings.keep_env,
        },
        keep: (args.keep).unwrap_or(if is_test { Keep::Failed } else { Keep::All }),
    };
    let exchange = Exchange::open(&plan, &mut cargo.command)?;
    let (status, request) = cargo.run()?;
    let reports = exchange.reports(request.unwrap_or(Signal::SIGTERM))?;
    // A signal may end us in what follows, so the folder goes now unless it holds the doctests.
    let _copies = (plan.hunts_doctests && status.success()).then_some(exchange);

    let mut traces = kept_traces(&reports);
    if is_test && status.success() && plan.keep == Keep::Failed {
        // Whatever failed was meant to, as a `should_panic` doctest is.
        traces.drain(..).try_for_each(fs::remove_file)?;
    }
    list.append(&traces)?;
    // A program that is run may well be meant to end by Ctrl-C.
    if let Some(signal) = request.filter(|_| is_test || is_hunt) {
        return Ok(interrupted(signal, &traces));
    }
    let has_run = status.success() && !options.runs_nothing;
    if has_run && is_hunt {
        let targets: Vec<_> = reports.iter().filter_map(Report::hunt_target).collect();
        if targets.is_empty() {
            bail!(nothing_ran(&reports).unwrap_or(ONLY_DOCTESTS));
        }
        let names = Vec::from_iter(targets.iter().map(|it| it.name.as_str()));
        let command = |it: &&HuntTarget| it.to_command(args.settings.keep_env);
        let commands = targets.iter().map(command).collect::<Result<Vec<_>>>()?;
        let distinct = Vec::from_iter(names.chunk_by(|a, b| a == b).map(|it| it[0]));
        say::status(format!(
            "hunting {}",
            words::clipped(&distinct.join(", "), 200)
        ));
        let build = Build::new(subcommand, args.cargo.clone())?;
        let hunt = hunt::hunt(
            &commands,
            &names,
            Some(build),
            &args.settings,
            &output_folder,
        )?;
        hunt.show();
        let Some(kept) = &hunt.kept else {
            return Ok(hunt.status_without_failure());
        };
        list.append(&kept.traces.paths())?;
        return Ok(match kept.report.ending {
            _ if is_test => TEST_FAILED,
            // Only its output was wrong.
            Ending::Exited(0) => 1,
            ending => record::status_of(ending),
        });
    }

    traces.iter().try_for_each(|trace| summary::show(trace))?;
    if !status.success() && reports.is_empty() {
        say::status("cargo failed, and nothing was recorded");
    } else if has_run && let Some(problem) = nothing_ran(&reports) {
        say::warning(problem);
    }
    Ok(signals::shell_status(status))
}

fn ending(trace: &Path) -> Option<Ending> {
    Some(Trace::open(trace).ok()?.summary()?.ending)
}

/// The traces that the runners have kept, with those of failures first.
fn kept_traces(reports: &[Report]) -> Vec<PathBuf> {
    let trace = |report: &Report| match report {
        Report::Ran { trace } => trace.clone().map(PathBuf::from),
        _ => None,
    };
    let mut traces: Vec<_> = reports.iter().filter_map(trace).collect();
    traces.sort_by_cached_key(|path| !ending(path).is_none_or(is_failure));
    traces
}

fn interrupted(signal: Signal, traces: &[PathBuf]) -> u8 {
    let names: Vec<_> = traces.iter().map(|it| store::handle(it)).collect();
    let kept = match names.last() {
        None => "no trace is kept".into(),
        Some(last) => format!(
            "kept {}\nhelp: `reprise replay {}`, then `end` and `threads`, shows how far it got",
            words::command(&names),
            words::quoted(last)
        ),
    };
    say::status(format_args!("interrupted by {signal}; {kept}"));
    signals::status(signal as i32)
}

/// The message for when cargo has succeeded, and yet nothing was recorded.
fn nothing_ran(reports: &[Report]) -> Option<&'static str> {
    if reports.is_empty() {
        return Some(
            "cargo ran no binary through reprise\n\
             help: check the filter",
        );
    }
    let is_idle = |report| matches!(report, &Report::NoTests);
    reports.iter().all(is_idle).then_some(
        "no test ran: the filter matches none, or only ignored ones\n\
         help: `cargo test -- --list` shows their names",
    )
}

/// The file of `--trace-list`, to which the path of each kept trace is appended.
pub struct TraceList(Option<File>);

impl TraceList {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file = File::options().append(true).create(true).open(path);
            file.with_context(|| format!("cannot write the list {}", path.display()))
        };
        Ok(Self(path.map(open).transpose()?))
    }

    pub fn append(&self, traces: &[PathBuf]) -> Result<()> {
        if let Some(mut file) = self.0.as_ref() {
            for trace in traces {
                let path = std::path::absolute(trace)?;
                file.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
            }
        }
        Ok(())
    }
}
