//! The costs that do not grow with the run: of starting a recording, of a question, of a print, of
//! a line on a terminal, of a run in a hunt, of a mapping.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Error, Result};
use reprise_tests::{Fixture, Profile, Sandbox, Watched, cargo, reprise_bin};

use crate::meter::{measure, peer};
use crate::statistics::Spread;

const HITS: u32 = 1_000_000;

pub fn run(rr: Option<&Path>) -> Result<()> {
    println!("\n| What | Median (least-most) |\n|---|---|");
    start_up(rr)?;
    question()?;
    prints()?;
    terminal()?;
    hunts()?;
    mappings()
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

/// A one-shot question about a run of a tokio server, which is too short to matter itself.
fn question() -> Result<()> {
    let workloads = cargo::build_crate("workloads", Profile::Debug).map_err(Error::msg)?;
    let sandbox = Sandbox::new();
    let trace = sandbox.record(workloads, &["echo", "0"]).trace;
    let mut log = sandbox.reprise("log");
    log.arg(trace).args(["workloads::system::echo", "{scale}"]);
    let times = (0..7).map(|_| Ok(measure(&mut log)?.seconds() * 1e3));
    let times = Spread::of(times.collect::<Result<Vec<_>>>()?);
    println!("| One `log` of a tokio server's run | {times:.0} ms |");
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

/// The `lines` workload, printing to a terminal that is read as fast as can be.
fn terminal() -> Result<()> {
    let workloads = cargo::build_crate("workloads", Profile::Debug).map_err(Error::msg)?;
    let reader = Fixture::new("tests/recording/fixtures/reader.c").build(Profile::Debug);
    let sandbox = Sandbox::new();
    let seconds = |recorder: &[&OsStr]| {
        let mut command = sandbox.command(&reader);
        command.args(["terminal", "."]).args(recorder);
        measure(command.arg(&workloads).args(["lines", "5"])).map(|it| it.seconds())
    };
    let record = [reprise_bin().as_os_str(), "record".as_ref()];
    let ratios = (0..5).map(|_| Ok(seconds(&record)? / seconds(&[])?));
    let ratio = Spread::of(ratios.collect::<Result<Vec<_>>>()?);
    println!("| Recording `lines` to a terminal | {ratio} of the native time |");
    Ok(())
}

/// Each hunt's rate over ten seconds, and that as a share of a shell loop's.
fn hunts() -> Result<()> {
    const RUNS: u32 = 300;
    const LOOP: &str = r#"n=$1; shift; while [ $((n -= 1)) -ge 0 ]; do "$@" || exit; done"#;
    let hunted = || Fixture::new("bench/fixtures/hunted.rs");
    let workloads = cargo::build_crate("workloads", Profile::Debug).map_err(Error::msg)?;
    let tests = hunted().flags(["--test"]).build(Profile::Debug);
    let cases: [(_, _, &[&str]); 4] = [
        ("two threads", hunted().build(Profile::Debug), &[]),
        ("a tokio server on two workers", workloads, &["echo", "0"]),
        ("a test that starts a child", tests.clone(), &["a_child"]),
        ("one whose child has threads", tests, &["itself"]),
    ];
    for (name, program, args) in cases {
        let round = |_| {
            let (sandbox, runs) = (Sandbox::new(), RUNS.to_string());
            let mut shell = sandbox.command("sh");
            let native = measure(
                shell
                    .args(["-c", LOOP, "sh", &runs])
                    .arg(&program)
                    .args(args),
            )?;
            let mut hunt = sandbox.reprise("hunt");
            hunt.args(["--time", "10", "--json", "--"]).arg(&program);
            let hunt = measure(hunt.args(args))?;
            let runs = hunt.outcome.json()[0]["runs"].as_f64();
            let rate = runs.context("the hunt has not counted its runs")? / hunt.seconds();
            Ok((rate, rate * native.seconds() / f64::from(RUNS)))
        };
        let (rates, shares): (Vec<_>, Vec<_>) = (0..3).map(round).collect::<Result<_>>()?;
        let (rate, share) = (Spread::of(rates), Spread::of(shares));
        println!("| Hunting {name} | {rate:.0} runs a second, {share} of a shell loop's |");
    }
    Ok(())
}

/// Large mappings of which ten pages are touched.
fn mappings() -> Result<()> {
    let program = Fixture::new("bench/fixtures/mappings.c").build(Profile::Debug);
    let sandbox = Sandbox::new();
    let (file, trace) = (sandbox.root().join("noise"), sandbox.root().join("trace"));
    io::copy(
        &mut File::open("/dev/urandom")?.take(1 << 30),
        &mut File::create(&file)?,
    )?;
    for (name, case, megabytes) in [
        ("Mapping 1 GB of a file", "reads", "1024"),
        (
            "Writing to a file under a shared mapping of 100 MB",
            "writes",
            "100",
        ),
        ("Forking beside 1 GB of shared memory", "forks", "1024"),
        ("Beside 10 GB", "forks", "10240"),
    ] {
        let mut record = sandbox.reprise("record");
        record.arg("-o").arg(&trace).arg(&program);
        let run = measure(record.args([case, megabytes]).arg(&file))?;
        let (seconds, memory) = (run.seconds(), run.peak_megabytes);
        let size = trace.metadata()?.len() >> 20;
        println!("| {name} | {seconds:.2} s, {memory:.0} MB of memory, a trace of {size} MB |");
    }
    Ok(())
}
