//! Times the workloads natively, recorded and replayed, and under a peer.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use clap::builder::PossibleValuesParser;
use reprise_tests::workloads::{COMPUTE, SYSTEM};
use reprise_tests::{Profile, Sandbox, Watched, cargo};

use crate::meter::{Measured, measure, peer};
use crate::statistics::{Spread, geometric_mean};

/// A peer that takes this many times the native run is given up on.
const PATIENCE: u32 = 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Only time these workloads
    #[arg(value_parser = PossibleValuesParser::new(COMPUTE.iter().chain(&SYSTEM)))]
    workloads: Vec<String>,
    /// Only time this build of the workloads
    #[arg(long, value_parser = ["debug", "release"])]
    build: Option<String>,
    /// How often to run each
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Scale each workload to run natively for about this many milliseconds
    #[arg(long, default_value_t = 2000)]
    millis: u64,
    /// Also run each under this build of rr.soft
    #[arg(long, value_name = "PATH", value_parser = |path: &str| fs::canonicalize(path))]
    pub rr: Option<PathBuf>,
    /// In how many of the rounds to do that
    #[arg(long, default_value_t = 1, value_name = "N", requires = "rr")]
    rr_rounds: u32,
}

impl Options {
    pub fn is_partial(&self) -> bool {
        !self.workloads.is_empty() || self.build.is_some()
    }
}

/// One run of each kind, back to back.
struct Round {
    native: Measured,
    recorded: Measured,
    replayed: Measured,
    /// The bytes of the whole trace, and of its events alone.
    bytes: [u64; 2],
    /// The peer's seconds to record and to replay, where it got to the end.
    peer: [Option<f64>; 2],
}

pub fn run(options: &Options) -> Result<()> {
    let is_wanted =
        |name: &&str| options.workloads.is_empty() || options.workloads.iter().any(|it| it == name);
    let profiles = Profile::ALL.into_iter();
    for profile in profiles.filter(|it| {
        options
            .build
            .as_ref()
            .is_none_or(|build| build == it.name())
    }) {
        let binary = cargo::build_crate("workloads", profile).map_err(Error::msg)?;
        println!(
            "\nThe {} build: median (least-most) of {} rounds\n",
            profile.name(),
            options.rounds
        );
        let mut titles = vec![
            "Workload",
            "Native",
            "Record / native",
            "In CPU time",
            "Replay / record",
            "Memory",
            "Trace",
            "Its events",
        ];
        titles.extend(
            options
                .rr
                .iter()
                .flat_map(|_| ["rr record / native", "rr replay / native"]),
        );
        println!(
            "| {} |\n|{}",
            titles.join(" | "),
            "---|".repeat(titles.len())
        );
        let mut compute = Vec::new();
        for name in COMPUTE.into_iter().chain(SYSTEM).filter(is_wanted) {
            let ratio = report(&binary, name, options)?;
            compute.extend(COMPUTE.contains(&name).then_some(ratio));
        }
        if compute.len() == COMPUTE.len() {
            let mean = geometric_mean(compute.into_iter());
            println!("\nRecord / native for the compute workloads, geometric mean: {mean:.2}");
        }
    }
    Ok(())
}

/// Prints the workload's row, and gives its median ratio of recording to native.
fn report(binary: &Path, name: &str, options: &Options) -> Result<f64> {
    let scale = scale_for(binary, name, Duration::from_millis(options.millis))?.to_string();
    let rr = |index| options.rr.as_deref().filter(|_| index < options.rr_rounds);
    let rounds = (0..options.rounds).map(|index| round(binary, &[name, &scale], rr(index)));
    let rounds: Vec<_> = rounds.collect::<Result<_>>()?;
    let spread = |figure: fn(&Round) -> f64| Spread::of(rounds.iter().map(figure));
    let record = spread(|it| it.recorded.seconds() / it.native.seconds());
    let mut cells = vec![
        name.into(),
        format!("{:.1} s", spread(|it| it.native.seconds()).median),
        record.to_string(),
        format!(
            "{:.2}",
            spread(|it| it.recorded.cpu.div_duration_f64(it.native.cpu)).median
        ),
        spread(|it| it.replayed.seconds() / it.recorded.seconds()).to_string(),
        format!("{:.0} MB", spread(|it| it.recorded.peak_megabytes).median),
        format!("{:.1} MB", spread(|it| it.bytes[0] as f64 / 1e6).median),
        format!("{:.0} KB", spread(|it| it.bytes[1] as f64 / 1e3).median),
    ];
    for side in options.rr.iter().flat_map(|_| 0..2) {
        let ratios = rounds
            .iter()
            .filter_map(|it| Some(it.peer[side]? / it.native.seconds()));
        cells.push(match Vec::from_iter(ratios) {
            ratios if ratios.is_empty() => "no result".into(),
            ratios => Spread::of(ratios).to_string(),
        });
    }
    println!("| {} |", cells.join(" | "));
    Ok(record.median)
}

/// The scale at which a workload runs natively for about `time`. The first guess is low where
/// start-up takes long, so it is corrected once.
fn scale_for(binary: &Path, name: &str, time: Duration) -> Result<f64> {
    let mut scale = 1.0_f64;
    for _ in 0..2 {
        let run = measure(
            Sandbox::new()
                .command(binary)
                .args([name, &scale.to_string()]),
        )?;
        scale = (scale * time.as_secs_f64() / run.seconds())
            .round()
            .max(1.0);
    }
    Ok(scale)
}

fn round(binary: &Path, args: &[&str], rr: Option<&Path>) -> Result<Round> {
    let sandbox = Sandbox::new();
    let trace = sandbox.root().join("trace");
    let native = measure(sandbox.command(binary).args(args))?;
    let limit = PATIENCE * native.outcome.elapsed;
    let alike = |command: &mut Watched| {
        let run = measure(command.limit(limit))?;
        let (own, expected) = (&run.outcome, &native.outcome);
        ensure!(
            own.stdout == expected.stdout,
            "the checksums differ\n{expected}\n{own}"
        );
        Ok(run)
    };
    let recorded = alike(
        sandbox
            .reprise("record")
            .arg("-o")
            .arg(&trace)
            .arg(binary)
            .args(args),
    )?;
    let replayed = alike(sandbox.reprise("verify").arg(&trace).arg("--output"))?;
    let peer_record =
        rr.and_then(|rr| alike(peer(&sandbox, rr, "record").arg(binary).args(args)).ok());
    let rr = rr.filter(|_| peer_record.is_some());
    let peer_replay = rr.and_then(|rr| alike(peer(&sandbox, rr, "replay").arg("-a")).ok());
    Ok(Round {
        bytes: sizes(&fs::read(trace)?),
        peer: [peer_record, peer_replay].map(|run| run.map(|it| it.seconds())),
        native,
        recorded,
        replayed,
    })
}

/// See `docs/trace-format.md`.
fn sizes(trace: &[u8]) -> [u64; 2] {
    const FILES: u32 = 1;
    let (mut rest, mut events) = (&trace[12..], 0);
    while let Some(head) = rest.split_off(..24) {
        let word = |index: usize| u32::from_le_bytes(head.as_chunks().0[index]);
        rest = &rest[word(3) as usize..];
        events += if word(0) > FILES { 24 + word(3) } else { 0 };
    }
    [trace.len() as u64, events.into()]
}
