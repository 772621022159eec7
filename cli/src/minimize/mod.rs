//! `reprise minimize`: the least that a failure needs.

mod schedule;
mod tests;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the smallest set of other tests that makes one test fail
    Tests(tests::Args),
    /// Find the fewest preemptions that still fail, and the two accesses that race
    Schedule(schedule::Args),
    /// The second process of `minimize tests`
    #[command(hide = true)]
    Supervise(tests::supervisor::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Tests(args) => tests::run(args),
        Command::Schedule(args) => schedule::run(args),
        Command::Supervise(args) => tests::supervisor::serve(args),
    }
}
