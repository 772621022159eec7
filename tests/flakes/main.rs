//! Measures `reprise hunt` on tests that were really flaky: does it make them fail, and say why?

mod catalog;
mod package;
mod score;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use reprise_tests::{Watched, cargo, network, reprise_bin};

use catalog::Flake;
use score::{Answer, Score};

/// A minute to hunt, and far more than it takes to find the cause.
const LIMIT: Duration = Duration::from_secs(600);

/// Hunts flaky tests of published crates with default settings, and prints whether each is found
/// and whether its cause agrees with the maintainers' fix. What agrees is model-labelled.
#[derive(Parser)]
struct Options {
    /// Hunt only the tests whose names contain one of these [default: all]
    names: Vec<String>,
    /// Where sources, builds, answers and traces go [default: target/flakes]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Leave out the tests that are held out
    #[arg(long)]
    tuning: bool,
    /// The seed of each hunt
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Build, but do not hunt
    #[arg(long)]
    build_only: bool,
    /// Do not put the tests in a network namespace of their own
    #[arg(long)]
    shared_network: bool,
}

impl Options {
    fn selects(&self, flake: &Flake) -> bool {
        let is_named = self.names.iter().any(|part| flake.name.contains(part));
        (is_named || self.names.is_empty()) && !(self.tuning && flake.held_out)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let default_dir = || cargo::target_dir().join("flakes");
    let dir = std::path::absolute(options.dir.clone().unwrap_or_else(default_dir))?;

    let (releases, mut built) = (catalog::all()?, Vec::new());
    for release in &releases {
        for flake in release.flakes.iter().filter(|it| options.selects(it)) {
            eprintln!("building {}", flake.name);
            let root = package::prepare(release, &dir)?;
            let test = package::build_test(release, flake, &root, &dir)?;
            built.push((flake, root, test));
        }
    }
    ensure!(
        !built.is_empty(),
        "no test has such a name; see tests/flakes/catalog.toml"
    );
    if options.build_only {
        return Ok(());
    }
    let reprise = reprise_bin();
    // Not before now, since building needs the registry.
    if !options.shared_network {
        network::keep_only_loopback()
            .context("cannot isolate the tests' network; pass --shared-network to do without")?;
    }

    let mut scores = Vec::new();
    for (flake, root, test) in built {
        eprintln!("hunting {}: {}", flake.name, flake.summary);
        let results = dir.join("results").join(&flake.name);
        fs::create_dir_all(&results)?;
        let mut command = Watched::new(reprise);
        command.current_dir(&root).env("CARGO_MANIFEST_DIR", &root);
        command.args(["hunt", "--json", "--seed", &options.seed.to_string(), "-o"]);
        command.arg(&results).arg("--").arg(test);
        command.arg("--exact").args(&flake.tests);
        scores.push(Score::new(flake, &root, answer(&mut command, &results)?));
    }
    score::print(&scores);
    Ok(())
}

/// Keeps what the hunt printed in `results`. A hunt that ends with an error counts as a miss.
fn answer(hunt: &mut Watched, results: &Path) -> Result<Answer> {
    let outcome = hunt.limit(LIMIT).run();
    fs::write(results.join("answer.json"), &outcome.stdout)?;
    fs::write(results.join("stderr"), &outcome.stderr)?;
    Ok(serde_json::from_slice(&outcome.stdout).unwrap_or_else(|_| {
        eprintln!("{outcome}");
        Answer::default()
    }))
}
