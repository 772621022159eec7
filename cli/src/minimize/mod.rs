//! `reprise minimize`: the least that a failure needs.

mod schedule;
mod tests;

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Find the smallest set of other tests that makes one test fail
    Tests(tests::Args),
    /// Find the fewest preemptions that still fail, and the two accesses that race
    Schedule(schedule::Args),
    /// The second process of `minimize tests`
    #[command(hide = true)]
    Supervise(tests::supervisor::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.what {
        What::Tests(args) => tests::run(args),
        What::Schedule(args) => schedule::run(args),
        What::Supervise(args) => tests::supervisor::serve(args),
    }
}
