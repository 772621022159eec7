//! The long checks, and the table in `docs/flaky-tests.md`. Run them with `--ignored --nocapture`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use reprise_tests::{Profile, Sandbox, cargo, tests_dir};

use crate::{assert_caught, hunt, minimize, race_names, races, verdict};

const SEEDS: u64 = 20;

/// The mean number of schedules that SURW takes, as published with it.
const SURW: [(&str, u64); 7] = [
    ("account", 6),
    ("deadlock01", 2),
    ("stack", 5),
    ("wronglock", 7),
    ("twostage_20", 6),
    ("twostage_100", 454),
    ("reorder_10", 17),
];

/// Each program in `tests/races/crate-bugs`, with the crate at fault and its first fixed version.
const CRATE_BUGS: [(&str, &str, &str); 4] = [
    ("tokio-blocking", "tokio", "1.52.1"),
    ("moka-compute", "moka", "0.12.14"),
    ("crossbeam-channel-drop", "crossbeam-channel", "0.5.15"),
    ("rayon-broadcast", "rayon-core", "1.10.1"),
];

#[test]
#[ignore = "takes minutes"]
fn every_race_is_found_under_every_seed() {
    println!("| Program | Debug: runs | seconds | Release: runs | seconds |");
    for name in race_names() {
        let figures = Profile::ALL.map(|profile| {
            let find = |seed| {
                let options = format!("--seed {seed} --runs 1000");
                let found = verdict(&Sandbox::new(), &options, races(profile), &name);
                assert_eq!(found["failed"], true, "{name} {profile:?} {options}");
                ["runs", "seconds"].map(|field| found[field].as_f64().unwrap())
            };
            let (runs, seconds): (Vec<_>, Vec<_>) = (0..SEEDS).map(|it| find(it).into()).unzip();
            let mean = |all: &[f64]| all.iter().sum::<f64>() / SEEDS as f64;
            let most = runs.iter().copied().fold(0.0, f64::max);
            (mean(&runs), most, mean(&seconds))
        });
        let cells = figures.map(|(mean, most, time)| format!("{mean:.1} ({most}) | {time:.2}"));
        println!("| {name} | {} |", cells.join(" | "));
        if let Some(&(_, surw)) = SURW.iter().find(|(known, _)| *known == name) {
            assert!(
                figures.iter().all(|&(mean, ..)| mean <= 3.0 * surw as f64),
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn no_twin_raises_an_alarm() {
    let sandbox = Sandbox::new();
    for (name, profile) in race_names()
        .iter()
        .flat_map(|name| Profile::ALL.map(|it| (name, it)))
    {
        let mut twin = hunt(
            &sandbox,
            "--runs 1000",
            races(profile),
            &format!("{name} fixed"),
        );
        twin.limit(Duration::from_secs(900)).run().assert_success();
    }
}

/// Builds a copy of a program, with `version` of the crate at fault if there is one.
fn build(name: &str, fix: Option<(&str, &str)>) -> PathBuf {
    let from = tests_dir().join("races/crate-bugs").join(name);
    let root = cargo::target_dir()
        .join("crate-bugs")
        .join(fix.map_or("broken", |_| "fixed"));
    let folder = root.join(name);
    fs::create_dir_all(folder.join("src")).unwrap();
    for file in ["Cargo.toml", "Cargo.lock", "src/main.rs"] {
        fs::copy(from.join(file), folder.join(file)).unwrap();
    }
    let run = |arguments: &[&str]| {
        let mut command = cargo::command();
        command.current_dir(&folder).env("CARGO_TARGET_DIR", &root);
        assert!(command.args(arguments).status().unwrap().success());
    };
    if let Some((dependency, version)) = fix {
        run(&["add", "--quiet", &format!("{dependency}@={version}")]);
    }
    run(&["build", "--quiet"]);
    root.join("debug").join(name)
}

#[test]
#[ignore = "takes minutes, and downloads crates"]
fn races_that_shipped_are_found_and_their_fixes_hold() {
    for (name, dependency, version) in CRATE_BUGS {
        let sandbox = Sandbox::new();
        let found = verdict(&sandbox, "", build(name, None), "");
        assert_caught(&sandbox, &found);
        let least = minimize::answer(&sandbox, &found);
        let fixed = verdict(&sandbox, "", build(name, Some((dependency, version))), "");
        assert_eq!(fixed["failed"], false, "{name}: {fixed}");
        let (runs, preemptions) = (&found["runs"], &least["preemptions"]);
        let (seconds, sound) = (found["seconds"].as_f64().unwrap(), &fixed["runs"]);
        println!("| {name} | {runs} | {seconds:.1} | {preemptions} | {sound} |");
        if dependency == "moka" {
            assert_eq!(preemptions, 1);
            assert!(
                least["race"].to_string().contains("value_initializer.rs"),
                "{least}"
            );
        }
    }
}
