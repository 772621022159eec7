//! `reprise recheck`: whether a failure comes back when its cause is forced.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use reprise_debugger::is_failure;
use reprise_hunt::SavedCause;
use reprise_terminal::say;
use reprise_trace::Ending;
use reprise_words as words;

use crate::cargo::Build;
use crate::hunt::{self, OutputFolder, Settings, is_recorded_build, recorded_command};
use crate::record::seconds;
use crate::store;

#[derive(clap::Args)]
#[command(after_help = NOTE)]
pub struct Args {
    /// Give up after this many seconds
    #[arg(long, value_name = "SECS", value_parser = seconds, default_value = "10")]
    time: Duration,
    /// Write the result as one JSON object
    #[arg(long)]
    json: bool,
    /// The trace of a run that failed [default: the newest trace]
    #[arg(value_name = "FAIL")]
    trace: Option<PathBuf>,
}

const NOTE: &str = "\
This runs the recorded command again, for real. If `reprise test` or `run` has found the
failure, cargo builds it first. The exit status is that of `reprise hunt`.";

pub fn run(args: Args) -> Result<ExitCode> {
    let trace = store::open(args.trace.as_ref())?;
    let handle = store::handle(trace.path());
    let (mut saved, summary) = (SavedCause::of(&trace), trace.summary());
    let ending = summary.map(|it| it.ending);
    // Only a hunt that compares output keeps a run that has ended well as a failure.
    let same_output = ending == Some(Ending::Exited(0)) && saved.is_some();
    if !same_output && !ending.is_some_and(is_failure) {
        bail!("the run in {handle} has not failed\nhelp: `reprise hunt` looks for one that does");
    }
    let (build, temporary) = (Build::of(&trace), store::scratch_folder()?);
    let rebuilt = build.as_ref().map(Build::repeat).transpose()?;
    let commands = match &rebuilt {
        Some(rebuilt) => rebuilt.commands.clone(),
        None => vec![recorded_command(&trace, temporary.path())?],
    };
    let is_same_build = is_recorded_build(&trace)?;
    let state = if is_same_build {
        "has not changed"
    } else {
        "has changed"
    };
    say::status(format_args!(
        "rechecking {}, which {state} since it failed",
        words::path(&commands[0].program)
    ));
    match &mut saved {
        Some(saved) => saved.is_same_build = is_same_build,
        None => say::warning(format_args!(
            "{handle} holds no cause, so this is an ordinary hunt"
        )),
    }
    let mut settings = Settings::default();
    (settings.time, settings.same_output) = (Some(args.time), same_output);
    settings.timeout = saved.as_ref().and_then(|it| it.timeout);
    (settings.is_recheck, settings.recheck) = (true, saved.map(Arc::new));
    // The first run has all the code to translate, however short the recheck is.
    settings.patience = Some(args.time.max(Duration::from_secs(60)));
    let name = build.as_ref().map_or_else(
        || store::short_name(&commands[0].program),
        |it| it.name.clone(),
    );
    let names = vec![name.as_str(); commands.len()];
    let folder = OutputFolder::prepare(None)?;
    hunt::hunt(&commands, &names, build, &settings, &folder)?.conclude(args.json)
}
