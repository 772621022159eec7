//! The `reprise` command. A subcommand is a module with its `Args` and its `run`.

#![forbid(unsafe_code)]

mod cargo;
mod dap;
mod diff;
mod doctor;
mod dump;
mod environment;
mod explain;
mod gdb;
mod hang;
mod help;
mod hunt;
mod info;
mod inputs;
mod libtest;
mod limits;
mod log;
mod ls;
mod mcp;
mod minimize;
mod print;
mod recheck;
mod record;
mod replay;
mod report;
mod rm;
mod store;
mod sweep;
mod verify;
mod view;
mod why;

use std::env;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use reprise_terminal::say;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Record a run of a Rust program, then debug it forward and backward, as often as you like.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
To get started:
  reprise test                               run the tests, and keep a trace of each failure
  reprise why                                see which lines led to the newest failure
  reprise test --until-failure NAME          rerun a flaky test until it fails
  reprise record -- target/debug/app ARGS    run the program, and keep a trace of it
  reprise replay                             debug the newest trace";

#[derive(Subcommand)]
enum Command {
    /// Run a program, and keep a trace of it
    Record(record::Args),
    /// Build and record a package's tests, and keep the failures
    #[command(after_help = cargo::TEST_EXAMPLES)]
    Test(cargo::Args),
    /// Build and record a package's binary
    #[command(after_help = cargo::RUN_EXAMPLES)]
    Run(cargo::Args),
    /// Record one binary on behalf of cargo or nextest
    Runner(cargo::RunnerArgs),
    /// Rerun a program under varied schedules until it fails
    Hunt(hunt::Args),
    /// Hunt each test of a workspace, and list the flaky ones by cause
    Sweep(sweep::Args),
    /// Force the cause of a failure again, to see whether a fix holds
    Recheck(recheck::Args),
    /// Replay a whole trace, and check that it does what was recorded
    Verify(verify::Args),
    /// List the lines that a failure or a value depends on
    Why(why::Args),
    /// Debug a trace, forward and backward
    Replay(replay::Args),
    /// Print values at a line, for every time that it ran
    Log(log::Args),
    /// Show where two runs part
    Diff(diff::Args),
    /// Find the chain of causes and effects that makes one of two runs fail
    Explain(explain::Args),
    /// Find the fewest tests, or thread switches, that a failure needs
    #[command(subcommand)]
    Minimize(minimize::Command),
    /// Debug a trace in gdb
    Gdb(gdb::Args),
    /// Serve an editor, by the Debug Adapter Protocol
    #[command(after_help = "An editor runs this, and talks to it on stdin and stdout.")]
    Dap,
    /// Serve a coding agent, by the Model Context Protocol
    Mcp(mcp::Args),
    /// Print what failed and why, as Markdown
    Report(report::Args),
    /// See a trace in the browser
    View(view::Args),
    /// List what a run took from outside: files, variables, clocks, sockets and more
    Inputs(inputs::Args),
    /// List the traces in the store
    Ls(ls::Args),
    /// Show what a trace holds
    Info(info::Args),
    /// Delete traces
    Rm(rm::Args),
    /// Check that this machine can record and replay
    Doctor(doctor::Args),
    /// Show a trace's events, or the code that the engine runs
    #[command(subcommand)]
    Dump(dump::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command
    Man {
        /// Write a page for each command into this folder, such as ~/.local/share/man/man1
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

impl Command {
    /// `matches` are those of the subcommand.
    fn run(self, matches: &ArgMatches) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(args),
            Self::Test(args) => cargo::run("test", args).map(ExitCode::from),
            Self::Run(args) => cargo::run("run", args).map(ExitCode::from),
            Self::Runner(args) => cargo::runner(args).map(ExitCode::from),
            Self::Hunt(args) => hunt::run(args),
            Self::Sweep(args) => sweep::run(args),
            Self::Recheck(args) => recheck::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Why(args) => why::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Log(args) => log::run(args, matches),
            Self::Diff(args) => diff::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Minimize(args) => minimize::run(args),
            Self::Gdb(args) => gdb::run(args),
            Self::Dap => dap::run(),
            Self::Mcp(args) => mcp::run(args),
            Self::Report(args) => report::run(args),
            Self::View(args) => view::run(args),
            Self::Inputs(args) => inputs::run(args),
            Self::Ls(args) => ls::run(args),
            Self::Info(args) => info::run(args),
            Self::Rm(args) => rm::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Dump(args) => dump::run(args),
            Self::Completions { shell } => help::completions(Cli::command(), shell),
            Self::Man { output } => help::man(Cli::command(), output),
        }
    }
}

/// Sends what the engine does to stderr, if `REPRISE_LOG` asks for that.
fn start_log() {
    match env::var("REPRISE_LOG").map(|filter| filter.parse::<Targets>()) {
        Ok(Ok(filter)) => {
            let lines = tracing_subscriber::fmt::layer().with_writer(say::escape::stderr);
            tracing_subscriber::registry()
                .with(lines)
                .with(filter)
                .init();
        }
        Ok(Err(error)) => say::warning(format_args!(
            "REPRISE_LOG is ignored: {error}\nhelp: give a level, as in `debug` or `reprise_recorder=trace`"
        )),
        Err(_) => {}
    }
}

fn main() -> ExitCode {
    reprise_machine::Allocator::reserve();
    let cli = Cli::command();
    let words = cargo::separate_options(env::args_os().collect(), &cli);
    // The usual status for an error would pass for the program's own.
    let error_status = match words.get(1).and_then(|it| it.to_str()) {
        Some("record" | "runner") => record::OUR_ERROR,
        _ => 2,
    };
    limits::guard(error_status);
    let parsed = cli.try_get_matches_from(words);
    let (cli, matches) = match parsed.and_then(|it| Ok((Cli::from_arg_matches(&it)?, it))) {
        Ok(both) => both,
        Err(error) if error.use_stderr() => {
            let _ = error.print();
            return ExitCode::from(error_status);
        }
        Err(help) => help.exit(),
    };
    start_log();
    let matches = matches.subcommand().map_or(&matches, |(_, own)| own);
    cli.command.run(matches).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        let kind = error.downcast_ref().map(io::Error::kind);
        if kind == Some(io::ErrorKind::BrokenPipe) && error_status != record::OUR_ERROR {
            return ExitCode::SUCCESS;
        }
        say::error(limits::with_advice(format!("{error:#}")));
        let unrunnable = error
            .downcast_ref()
            .filter(|_| error_status == record::OUR_ERROR);
        ExitCode::from(unrunnable.map_or(error_status, record::program::Unrunnable::status))
    })
}
