//! What a print point costs on a small value that is shown by a rule.

use anyhow::{Context, Error, Result};
use reprise_tests::{Fixture, Sandbox, cargo, reprise_bin, tests_dir};

use crate::meter::measure;
use crate::statistics::Spread;

const FOLDER: &str = "tests/values/fixtures/crates";
const HITS: u32 = 200_000;
const ROUNDS: usize = 5;
const VALUES: [&str; 15] = [
    "plain",
    "json",
    r#"json["a"]"#,
    "error",
    "bytes",
    "headers",
    "uri",
    "id",
    "time",
    "ordered",
    "small",
    "shared",
    "mutex",
    "rx",
    "*rx",
];

pub fn run() -> Result<()> {
    let mut build = cargo::command();
    build.current_dir(tests_dir().join(FOLDER));
    build.args(["build", "--locked", "--example=hot", "--target-dir"]);
    let built = cargo::artifacts(build.arg(cargo::target_dir().join("crates")));
    let built = built.map_err(Error::msg)?;
    let program = built.iter().find_map(|it| it["executable"].as_str());
    let program = program.context("cargo has built no example")?;
    let location = Fixture::new(format!("{FOLDER}/examples/hot.rs")).location("hit");

    // With one hit, a log costs only the reading of the debug info.
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let once = sandboxes[0].record(program, &["1"]).trace;
    let often = sandboxes[1].record(program, &[&HITS.to_string()]).trace;
    println!("\n| Print point | µs of CPU a hit: median (least-most) |\n|---|---|");
    for value in VALUES {
        let seconds = |trace| {
            let mut log = sandboxes[0].command("sh");
            log.args(["-c", r#"exec "$0" log "$@" >/dev/null"#]);
            log.arg(reprise_bin()).arg(trace).arg(&location);
            let run = measure(log.arg(format!("{{{value}:?}}")))?;
            Ok::<_, Error>(run.cpu.as_secs_f64())
        };
        let each = |_| Ok((seconds(&often)? - seconds(&once)?) * 1e6 / f64::from(HITS));
        let costs: Vec<_> = (0..ROUNDS).map(each).collect::<Result<_>>()?;
        println!("| `{value}` | {:.1} |", Spread::of(costs));
    }
    Ok(())
}
