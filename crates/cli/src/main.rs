//! The `reprise` command. Each subcommand is a module with its `Args` and its `run`.

#![forbid(unsafe_code)]

mod completions;
mod doctor;
mod info;
mod ls;
mod rm;
mod say;
mod store;
mod words;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Record a run of a Rust program, then debug it forward and backward, as often as you like.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
To get started:
  reprise record -- target/debug/app ARGS    run the program, and keep a trace of it
  reprise replay                             debug the newest trace";

#[derive(Subcommand)]
enum Command {
    /// List the traces in the store
    Ls(ls::Args),
    /// Show what a trace holds
    Info(info::Args),
    /// Delete traces
    Rm(rm::Args),
    /// Check that this machine can record and replay
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Ls(args) => ls::run(args),
            Self::Info(args) => info::run(args),
            Self::Rm(args) => rm::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        let kind = error.downcast_ref().map(io::Error::kind);
        if kind == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say::error(format_args!("{error:#}"));
        ExitCode::from(2)
    })
}
