//! `reprise sweep`: hunts each test of a workspace within a total time, and lists the flaky ones.

mod junit;
mod rounds;
mod subjects;
mod summary;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use reprise_terminal::{say, signals};
use reprise_words as words;

use self::summary::Status;
use crate::cargo::TraceList;
use crate::hunt::{OutputFolder, Settings};
use crate::{print, store};

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("time", |it| it.help("Share this many seconds among the tests [default: 300, unless --runs is given]")),
    mut_arg("runs", |it| it.help("Give each test at most this many runs")),
    mut_arg("shard", |it| it.help("Take part K of the tests, in N parts; K may count from 0 or from 1")),
)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Hunt the tests that failed in this trace, and build nothing; may be repeated
    #[arg(long, value_name = "TRACE", conflicts_with = "cargo")]
    failed_in: Vec<PathBuf>,
    /// Print one JSON object, and not Markdown
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Append the path of each flaky test's failing trace to this file, one to a line
    #[arg(long, value_name = "FILE")]
    trace_list: Option<PathBuf>,
    /// Arguments for `cargo test`, and after `--` for the test binaries
    #[arg(value_name = "CARGO ARGS")]
    cargo: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  reprise sweep --workspace --time 1800 > flaky.md      a nightly job
  reprise sweep --shard 2/4 --junit sweep.xml           a quarter of the tests
  reprise sweep --failed-in bank-fail                   the cause of each failure in a trace

The exit status is 0 if no run failed, 1 if one did, and 2 on an error.";

pub fn run(mut args: Args) -> Result<ExitCode> {
    // Nothing that can be refused is left until the time has been spent.
    let list = TraceList::open(args.trace_list.as_deref())?;
    let create = |path: &Path| {
        File::create(path).with_context(|| format!("cannot write {}", words::path(path)))
    };
    let junit = args.junit.as_deref().map(create).transpose()?;
    let (folder, temporary) = (OutputFolder::prepare(None)?, store::scratch_folder()?);

    let mut binaries = match args.failed_in.is_empty() {
        true => subjects::built(&args.cargo, args.settings.keep_env)?,
        false => subjects::failed_in(&args.failed_in, temporary.path())?,
    };
    ensure!(
        !binaries.is_empty(),
        "there is no test to hunt\nhelp: `cargo test -- --list` shows their names"
    );
    subjects::keep_shard(
        &mut binaries,
        args.settings.shard.take().unwrap_or_default(),
    );
    let sweep = rounds::run(&binaries, args.settings, &folder)?;

    let flaky = sweep.tests.iter().filter(|it| it.status == Status::Flaky);
    let traces = flaky.filter_map(|it| Some(it.kept.as_ref()?.traces.fail.clone()));
    list.append(&Vec::from_iter(traces))?;
    if let Some(mut file) = junit {
        file.write_all(&junit::report(&sweep)?)?;
    }
    match args.json {
        true => print::json(&sweep)?,
        false => print::lines([sweep.markdown()])?,
    }
    say::status(sweep.tally());
    if let Some(signal) = sweep.signal {
        return Ok(signals::status(signal as i32).into());
    }
    if !sweep.tests.is_empty() && sweep.count(Status::Skipped) == sweep.tests.len() {
        bail!("no test could be hunted");
    }
    let has_failure = sweep.tests.iter().any(|it| it.kept.is_some());
    Ok(u8::from(has_failure).into())
}
