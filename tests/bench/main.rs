//! The benchmark. Whatever it compares, it runs by turns, so that a slow spell of the machine
//! touches both sides of a ratio.

mod costs;
mod meter;
mod rules;
mod statistics;
mod travel;
mod why;
mod workloads;

use anyhow::Result;
use clap::Parser;

/// Measures what recording, replaying, printing, hunting and stepping cost.
///
/// Run it with --release: reprise is built in the same profile as this command.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    workloads: workloads::Options,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Only times the start of a recording and of a question, print points, hunts and large mappings
    Costs,
    /// Only times print points on the types of common crates
    Rules,
    /// Only times `why`, on a short run and on a long one
    Why,
    /// Only times the moves of `reprise replay`, and measures what its checkpoints take
    Travel(travel::Options),
}

fn main() -> Result<()> {
    let Options { part, workloads } = Options::parse();
    match part {
        Some(Part::Costs) => costs::run(None),
        Some(Part::Rules) => rules::run(),
        Some(Part::Why) => why::run(),
        Some(Part::Travel(options)) => travel::run(&options),
        None if workloads.is_partial() => workloads::run(&workloads),
        None => {
            workloads::run(&workloads)?;
            costs::run(workloads.rr.as_deref())?;
            rules::run()?;
            why::run()?;
            travel::run(&travel::Options::brief())
        }
    }
}
