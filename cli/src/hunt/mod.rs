//! `reprise hunt`: reruns a program under varied schedules until it fails.

mod jobs;
mod keep;
mod recorded;
mod report;
mod settings;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use reprise_hunt::Command;

pub use self::keep::{OutputFolder, Traces};
pub use self::recorded::{is_recorded_build, recorded_command};
pub use self::report::{Hunt, Kept};
pub use self::settings::Settings;
use crate::cargo::Build;
use crate::record::program;
use crate::{libtest, store};

#[derive(clap::Args)]
#[command(after_help = STATUSES)]
pub struct Args {
    /// Write fail.trace and pass.trace to this folder, and not to the store
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Write the result as one JSON object
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

const STATUSES: &str = "\
The exit status is:
  0      no run failed
  1      a run failed, or hung
  2      reprise itself failed, no test ran, or the program is too slow when recorded
  128+N  signal N ended the hunt";

pub fn run(args: Args) -> Result<ExitCode> {
    let command = Command {
        disk_cache: store::disk_cache(),
        program: program::find(&args.command[0])?,
        arguments: args.command,
        environment: env::vars_os().collect(),
        keeps_environment: args.settings.keep_env,
        folder: env::current_dir().context("cannot find the current folder")?,
    };
    if libtest::Arguments::parse(&command.arguments[1..]).has("--list")
        && libtest::is_in(&command.program)
    {
        bail!("with `--list`, a test binary runs no test\nhelp: leave that option out");
    }
    let output_folder = OutputFolder::prepare(args.output)?;
    let name = store::short_name(&command.program);
    hunt(&[command], &[&name], None, &args.settings, &output_folder)?.conclude(args.json)
}

/// Hunts the commands in turn until one fails, and keeps its traces under its one of the `names`.
/// `build` is what has made them, if cargo has.
pub fn hunt(
    commands: &[Command],
    names: &[&str],
    build: Option<Build>,
    settings: &Settings,
    to: &OutputFolder,
) -> Result<Hunt> {
    let (mut hunt, found) = jobs::run(commands, settings)?;
    if let Some((finding, index)) = found {
        let (output, seed) = (report::failure_output(&finding), hunt.seed);
        let lost = || format!("a run has failed with --seed {seed}, but its trace cannot be kept");
        let (name, program) = (names[index], &commands[index].program);
        let build = build.map(|it| it.named(name));
        let traces = to.keep(name, program, build, finding.fail, finding.pass);
        hunt.kept = Some(Kept {
            traces: traces.with_context(lost)?,
            report: finding.report,
            output,
        });
    }
    Ok(hunt)
}
