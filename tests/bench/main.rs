//! Times the workloads natively, recorded and replayed, and prints the ratios.

mod statistics;
mod travel;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use reprise_tests::workloads::{COMPUTE, SYSTEM};
use reprise_tests::{Ending, Outcome, Profile, Sandbox, cargo};

use statistics::{Spread, geometric_mean};

/// Times the workloads natively, recorded and replayed, in debug and release builds.
///
/// Run it with --release: reprise is built in the same profile as this command.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    other: Option<Other>,
    /// The workloads to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(COMPUTE.iter().chain(&SYSTEM)))]
    workloads: Vec<String>,
    /// How often to run each
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Scale each workload to run natively for about this many milliseconds
    #[arg(long, default_value_t = 2000)]
    millis: u64,
    /// Run only this build of the workloads
    #[arg(long, value_parser = ["debug", "release"])]
    build: Option<String>,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Times the moves of `reprise replay`, and measures what its checkpoints take
    Travel(travel::Options),
}

/// One native run, one recording and its replay. They run back to back, so that a slow spell of
/// the machine touches both sides of a ratio.
struct Round {
    native_seconds: f64,
    record_ratio: f64,
    replay_ratio: f64,
    trace_megabytes: f64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(Other::Travel(options)) = &options.other {
        return travel::run(options);
    }
    let wanted =
        |name: &&str| options.workloads.is_empty() || options.workloads.iter().any(|it| it == name);
    for profile in Profile::ALL {
        if options
            .build
            .as_ref()
            .is_some_and(|build| build != profile.name())
        {
            continue;
        }
        let binary = cargo::build_crate("workloads", profile).map_err(Error::msg)?;
        println!(
            "\n{} build; wall time, median (least-most) of {} rounds\n",
            profile.name(),
            options.rounds
        );
        print_line(
            [
                "Workload",
                "Scale",
                "Native",
                "Record/native",
                "Replay/native",
                "Trace",
            ]
            .map(String::from),
        );
        print_line([11, 5, 7, 19, 19, 8].map(|width| "-".repeat(width)));
        let mut compute = Vec::new();
        for name in COMPUTE.into_iter().chain(SYSTEM).filter(wanted) {
            let ratios = measure(&binary, name, &options)?;
            compute.extend(COMPUTE.contains(&name).then_some(ratios));
        }
        if compute.len() == COMPUTE.len() {
            let [record, replay] =
                [0, 1].map(|side| geometric_mean(compute.iter().map(|ratios| ratios[side])));
            println!(
                "\nGeometric mean of the compute workloads: record {record:.2}, replay {replay:.2}"
            );
        }
    }
    Ok(())
}

/// Prints the workload's line, and returns its median ratios: recording, then replay.
fn measure(binary: &Path, name: &str, options: &Options) -> Result<[f64; 2]> {
    let scale = scale_for(binary, name, Duration::from_millis(options.millis))?.to_string();
    let rounds: Vec<Round> = (0..options.rounds)
        .map(|_| round(binary, &[name, &scale]))
        .collect::<Result<_>>()?;
    let spread = |figure: fn(&Round) -> f64| Spread::of(rounds.iter().map(figure));
    let (record, replay) = (
        spread(|round| round.record_ratio),
        spread(|round| round.replay_ratio),
    );
    print_line([
        name.into(),
        scale,
        format!("{:.2} s", spread(|round| round.native_seconds).median),
        record.to_string(),
        replay.to_string(),
        format!("{:.1} MB", spread(|round| round.trace_megabytes).median),
    ]);
    Ok([record.median, replay.median])
}

/// The scale at which a workload runs natively for about `time`. The first guess is low where
/// start-up takes long, so it is corrected once.
fn scale_for(binary: &Path, name: &str, time: Duration) -> Result<f64> {
    let mut scale = 1.0_f64;
    for _ in 0..2 {
        let run = Sandbox::new()
            .command(binary)
            .args([name, &scale.to_string()])
            .run();
        scale = (scale * time.div_duration_f64(succeeded(run)?.elapsed))
            .round()
            .max(1.0);
    }
    Ok(scale)
}

fn round(binary: &Path, args: &[&str]) -> Result<Round> {
    let sandbox = Sandbox::new();
    let native = succeeded(sandbox.command(binary).args(args).run())?;
    let recording = sandbox.record(binary, args);
    let recorded = succeeded(recording.outcome)?;
    let replayed = succeeded(sandbox.verify(&recording.trace))?;
    for other in [&recorded, &replayed] {
        ensure!(
            other.stdout == native.stdout,
            "the checksums differ\n{native}\n{other}"
        );
    }
    Ok(Round {
        native_seconds: native.elapsed.as_secs_f64(),
        record_ratio: recorded.elapsed.div_duration_f64(native.elapsed),
        replay_ratio: replayed.elapsed.div_duration_f64(native.elapsed),
        trace_megabytes: fs::metadata(&recording.trace)?.len() as f64 / 1e6,
    })
}

fn succeeded(outcome: Outcome) -> Result<Outcome> {
    ensure!(outcome.ending == Ending::Exit(0), "a run failed\n{outcome}");
    Ok(outcome)
}

fn print_line([name, scale, native, record, replay, trace]: [String; 6]) {
    println!(
        "| {name:<11} | {scale:>5} | {native:>7} | {record:>19} | {replay:>19} | {trace:>8} |"
    );
}
