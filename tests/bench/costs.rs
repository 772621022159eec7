//! The costs that do not grow with the run: of starting a recording, of a print, of a run in a hunt.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result};
use reprise_tests::{Fixture, Profile, Sandbox, Watched, cargo, reprise_bin};

use crate::meter::{measure, peer};
use crate::statistics::Spread;

const HITS: u32 = 1_000_000;

pub fn run(rr: Option<&Path>) -> Result<()> {
    println!("\n| What | Median (least-most) |\n|---|---|");
    start_up(rr)?;
    prints()?;
    hunt()
}

/// The seconds that each of some commands takes beyond the first. `reset` starts each round.
fn beyond_first(
    commands: &mut [Watched],
    rounds: usize,
    reset: impl Fn(),
) -> Result<Vec<Vec<f64>>> {
    let mut added = vec![Vec::new(); commands.len() - 1];
    for _ in 0..rounds {
        reset();
        let base = measure(&mut commands[0])?.seconds();
        for (command, samples) in commands[1..].iter_mut().zip(&mut added) {
            samples.push(measure(command)?.seconds() - base);
        }
    }
    Ok(added)
}

fn start_up(rr: Option<&Path>) -> Result<()> {
    let sandbox = Sandbox::new();
    let tests = Fixture::new("../examples/middle/src/main.rs").flags(["--test"]);
    let (binary, cache) = (tests.build(Profile::Debug), sandbox.root().join("cache"));
    let mut commands = vec![sandbox.command(&binary)];
    for keep in ["all", "all", "failed"] {
        let mut command = sandbox.reprise("record");
        command.env("REPRISE_CACHE_DIR", &cache);
        command.args(["--keep", keep]).arg(&binary);
        commands.push(command);
    }
    commands.extend(rr.map(|rr| {
        let mut command = peer(&sandbox, rr, "record");
        command.arg(&binary);
        command
    }));
    commands.iter_mut().for_each(|it| _ = it.arg("two_are"));
    let names = [
        "Recording a small test, the first time",
        "Again",
        "Again, not kept",
        "Under rr",
    ];
    let empty_cache = || _ = fs::remove_dir_all(&cache);
    for (name, seconds) in names
        .iter()
        .zip(beyond_first(&mut commands, 21, empty_cache)?)
    {
        println!(
            "| {name} | {:.0} ms added |",
            Spread::of(seconds.iter().map(|it| it * 1e3))
        );
    }
    Ok(())
}

fn prints() -> Result<()> {
    const POINTS: [&[&str]; 5] = [
        &["hot::main", "x"],
        &["work", "{i}", "--if", "i == 999999"],
        &["work", "{i}", "--if", r#"name == "name-7""#],
        &["work", "{i} {op:?}"],
        &["work", "{name} {items:?}"],
    ];
    let sandbox = Sandbox::new();
    let program = Fixture::new("tests/debugger/fixtures/hot.rs").build(Profile::Debug);
    let trace = sandbox.record(program, &[&HITS.to_string()]).trace;
    let mut commands = POINTS.map(|point| {
        let mut command = sandbox.command("sh");
        command.args(["-c", r#"exec "$0" log "$@" >/dev/null"#]);
        command.arg(reprise_bin()).arg(&trace).args(point);
        command
    });
    for (point, seconds) in POINTS[1..]
        .iter()
        .zip(beyond_first(&mut commands, 5, || ())?)
    {
        let each = Spread::of(seconds.iter().map(|it| it * 1e6 / f64::from(HITS)));
        println!("| `log {}` | {each} µs a hit |", point.join(" "));
    }
    Ok(())
}

fn hunt() -> Result<()> {
    let races = cargo::build_crate("races", Profile::Debug).map_err(Error::msg)?;
    let rate = |_| {
        let sandbox = Sandbox::new();
        let mut hunt = sandbox.reprise("hunt");
        hunt.args(["--runs", "300", "--json", "--"]).arg(&races);
        let run = measure(hunt.args(["deadlock01", "fixed"]))?;
        let runs = run.outcome.json()[0]["runs"].as_f64();
        Ok(runs.context("the hunt has not counted its runs")? / run.seconds())
    };
    let rates: Vec<_> = (0..5).map(rate).collect::<Result<_>>()?;
    println!(
        "| Hunting two threads | {:.0} runs a second |",
        Spread::of(rates)
    );
    Ok(())
}
