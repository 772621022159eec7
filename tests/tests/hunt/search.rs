//! That a hunt repeats, and that a systematic one counts right.

use std::collections::BTreeSet;
use std::fs;

use reprise_tests::{Profile, Sandbox};
use serde_json::{Value, json};

use crate::{assert_caught, hunt, quirk, quirks, races, verdict};

#[test]
fn bounded_runs_as_many_schedules_as_arithmetic_says() {
    // Each thread takes three steps: its start and two additions. Either may go first. With one
    // preemption, that falls in one of 2 places; with two, the other thread's does too. In all
    // there are 6! / (3! 3!).
    for (option, bound, schedules) in [
        ("--preemptions 0", 0, 2),
        ("--preemptions 1", 1, 2 + 2 * 2),
        ("--preemptions 2", 2, 2 + 2 * 2 + 2 * 2 * 2),
        ("", 4, 20),
    ] {
        let verdict = quirk(
            &Sandbox::new(),
            &format!("--strategy bounded {option}"),
            "two_adds",
        );
        let found = json!([verdict["exhausted"], verdict["bound"], verdict["schedules"]]);
        assert_eq!(found, json!([true, bound, schedules]), "{option}");
    }
}

#[test]
fn shards_split_the_search() {
    let schedules = |options: &str| {
        let verdict = quirk(
            &Sandbox::new(),
            &format!("--strategy bounded {options}"),
            "two_adds",
        );
        assert_eq!(verdict["exhausted"], true);
        verdict["schedules"].as_u64().unwrap()
    };
    // Each runs the first schedule, from which all others depart.
    assert_eq!(schedules("--shard 1/2") + schedules("--shard 2/2"), 20 + 1);
    assert_eq!(schedules("--jobs 3"), 20 + 2);
}

#[test]
fn a_bound_of_no_preemptions_hides_a_lost_update() {
    let search = |bound| {
        quirk(
            &Sandbox::new(),
            &format!("--strategy bounded --preemptions {bound}"),
            "lost_update",
        )
    };
    assert_eq!(search(0)["exhausted"], true);
    assert_eq!(search(1)["preemptions"], 1);
}

#[test]
fn a_seed_gives_the_same_runs() {
    let sandbox = Sandbox::new();
    let course = |options: &str| {
        let found = verdict(&sandbox, options, races(Profile::Debug), "two_preemptions");
        ["seed", "runs", "schedules", "strategy"].map(|field| found[field].clone())
    };
    let first = course("--seed 5 --shard 2/3");
    assert_eq!(course("--seed 5 --shard 2/3"), first);
    assert_eq!(course(&format!("--seed {}", first[0])), first);
}

#[test]
fn feedback_reports_its_pairs_by_line() {
    let found = quirk(
        &Sandbox::new(),
        "--strategy feedback --seed 1 --runs 300",
        "lost_update",
    );
    let lines = |pair: &Value| json!([pair["write"]["line"], pair["read"]["line"]]);
    let pairs: Vec<_> = found["coverage"]
        .as_array()
        .unwrap()
        .iter()
        .map(lines)
        .collect();
    assert!(
        pairs.contains(&json!([quirks().line("store"), quirks().line("load")])),
        "{found}"
    );
}

#[test]
fn each_job_has_a_temporary_folder_that_goes_with_it() {
    let sandbox = Sandbox::new();
    assert_eq!(
        quirk(&sandbox, "--jobs 2 --runs 200", "log_tmpdir")["runs"],
        200
    );
    let log = fs::read_to_string(sandbox.work_dir().join("log")).unwrap();
    let folders: BTreeSet<_> = log.lines().collect();
    assert_eq!((log.lines().count(), folders.len()), (200, 2));
    assert!(folders.iter().all(|folder| !fs::exists(folder).unwrap()));
}

#[test]
fn a_second_hunt_takes_its_code_from_the_cache_and_makes_the_same_runs() {
    let (sandbox, program) = (Sandbox::new(), quirks().build(Profile::Debug));
    let [(first, cold), (second, warm)] = [(); 2].map(|()| {
        let mut command = hunt(&sandbox, "--json --seed 1", &program, "race_in_child");
        command.env("REPRISE_CACHE_DIR", sandbox.root().join("cache"));
        let outcome = command.env("REPRISE_LOG", "reprise_machine=trace").run();
        let verdict = outcome.assert_exit(1).json().remove(0);
        assert_caught(&sandbox, &verdict);
        (verdict, outcome.stderr_text().matches("translated").count())
    });
    assert_eq!(first["runs"], second["runs"]);
    assert_eq!(first["cause"]["summary"], second["cause"]["summary"]);
    assert!(2 * warm < cold, "{warm} translations after {cold}");
}
