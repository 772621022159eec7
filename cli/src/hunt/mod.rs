//! `reprise hunt`: reruns a program under varied schedules until it fails.

mod evidence;
mod jobs;
mod keep;
mod report;
mod settings;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use reprise_hunt::Command;

pub use self::jobs::hunt;
pub use self::keep::OutputFolder;
pub use self::settings::Settings;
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
  1      a run failed, or none came to its end
  2      reprise itself failed, or no test ran
  128+N  signal N ended the hunt";

pub fn run(args: Args) -> Result<ExitCode> {
    let command = Command {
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
    let mut hunt = hunt(std::slice::from_ref(&command), &args.settings)?;
    let kept = hunt.keep(&output_folder, &store::short_name(&command.program))?;
    if args.json {
        hunt.warn();
        writeln!(io::stdout(), "{}", hunt.to_json(kept.as_ref())?)?;
    } else {
        hunt.tell(kept.as_ref());
    }
    Ok(ExitCode::from(match kept {
        Some(_) => 1,
        None => hunt.status_without_failure(),
    }))
}
