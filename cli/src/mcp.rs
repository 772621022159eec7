//! `reprise mcp`: the commands as tools for a coding agent.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
#[command(after_help = "An agent runs this, and talks to it on stdin and stdout.")]
pub struct Args {
    /// Leave out the tools that run a program for real
    #[arg(long)]
    read_only: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    reprise_mcp::serve(args.read_only).map(|()| ExitCode::SUCCESS)
}
