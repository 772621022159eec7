//! `reprise view`: serves the browser view until it is interrupted.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use reprise_browser::{Recording, Viewer};
use reprise_hunt::Verdict;
use reprise_terminal::say;

use crate::store;

#[derive(clap::Args)]
pub struct Args {
    /// A path, or a name in the store [default: the newest]
    trace: Option<PathBuf>,
    /// Show another run of the same program with it
    #[arg(long, value_name = "TRACE")]
    compare: Option<PathBuf>,
    /// The port to listen on, at 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let first = recording(args.trace.as_deref())?;
    let other = args.compare.map(|other| recording(Some(&other)));
    let viewer = Viewer::bind(first, other.transpose()?, args.port.unwrap_or(0))?;
    say::status("open this address in a browser; Ctrl-C stops the server");
    writeln!(io::stdout(), "{}", viewer.url())?;
    viewer.serve()
}

fn recording(name: Option<&Path>) -> Result<Recording> {
    let trace = store::open(name)?;
    crate::environment::warn_of_stand_ins(&trace);
    store::first_stream(&trace)?;
    Ok(Recording {
        name: store::handle(trace.path()),
        path: trace.path().into(),
        verdict: Verdict::of(&trace),
    })
}
