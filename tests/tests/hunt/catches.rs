//! What a hunt finds, and what it leaves alone.

use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{assert_catches, assert_caught, quirk, quirks, race_names, races, verdict};

#[test]
fn every_race_is_found_and_its_twin_passes() {
    // A hundred threads take too long, and show nothing that twenty do not.
    for name in race_names()
        .into_iter()
        .filter(|name| name != "twostage_100")
    {
        let (sandbox, program) = (Sandbox::new(), races(Profile::Debug));
        let found = verdict(&sandbox, "--seed 1 --runs 1000", program, &name);
        assert_caught(&sandbox, &found);
        let twin = verdict(
            &sandbox,
            "--seed 1 --runs 24",
            program,
            &format!("{name} fixed"),
        );
        assert_eq!(twin["failed"], false, "{name}: {twin}");
    }
}

#[test]
fn each_strategy_that_directs_finds_a_lost_update() {
    for strategy in ["random", "pct", "bounded", "delay", "feedback"] {
        let sandbox = Sandbox::new();
        let found = quirk(
            &sandbox,
            &format!("--seed 1 --runs 300 --strategy {strategy}"),
            "lost_update",
        );
        assert_caught(&sandbox, &found);
        assert_eq!(
            (&found["kind"], &found["strategy"]),
            (&"exit".into(), &strategy.into())
        );
    }
}

#[test]
fn an_update_in_one_unlocked_instruction_is_lost_too() {
    let (sandbox, program) = (Sandbox::new(), quirks().build(Profile::Release));
    assert_caught(
        &sandbox,
        &verdict(&sandbox, "--seed 1 --runs 100", program, "lost_update"),
    );
}

#[test]
fn neither_symbols_nor_rust_are_needed() {
    let stripped = quirks().flags(["-Cstrip=symbols"]).build(Profile::Release);
    let counter = Fixture::new("tests/hunt/fixtures/counter.c");
    let fixed_in_place = counter.clone().flags(["-static"]);
    for program in [
        stripped,
        counter.build(Profile::Debug),
        fixed_in_place.build(Profile::Release),
    ] {
        let sandbox = Sandbox::new();
        assert_caught(
            &sandbox,
            &verdict(&sandbox, "--seed 1 --runs 1000", program, "lost_update"),
        );
    }
}

#[test]
fn a_thread_races_with_what_its_parent_does_next() {
    assert_catches("--seed 1 --runs 30", "with_parent");
}

#[test]
fn a_race_after_long_loops_is_found() {
    assert_catches("--seed 1 --runs 300", "long_loops");
}

#[test]
fn processes_race_for_a_file() {
    assert_catches("--seed 1 --runs 100", "two_processes");
}

#[test]
fn no_spin_wait_hangs_a_hunt() {
    for name in ["spin", "spin_yield", "spin_sleep", "spin_counting"] {
        let verdict = quirk(&Sandbox::new(), "--seed 1 --runs 12", name);
        assert_eq!(
            (&verdict["failed"], &verdict["runs"]),
            (&false.into(), &12.into()),
            "{name}"
        );
    }
}

#[test]
fn a_yield_need_not_switch() {
    assert_catches("--seed 1 --runs 200", "yields_alone");
}

#[test]
fn output_that_varies_is_a_failure_only_on_request() {
    let sandbox = Sandbox::new();
    assert_eq!(quirk(&sandbox, "--runs 10", "hash_order")["failed"], false);
    let found = quirk(&sandbox, "--seed 1 --runs 50 --same-output", "hash_order");
    assert_eq!(found["kind"], "output");
    let output = |side: &str| {
        sandbox
            .verify(found[side].as_str().unwrap().as_ref())
            .assert_success()
            .stdout
            .clone()
    };
    assert_ne!(output("fail"), output("pass"));
}

#[test]
fn a_file_that_passes_from_run_to_run_is_named() {
    let sandbox = Sandbox::new();
    let counter = sandbox.work_dir().canonicalize().unwrap().join("counter");
    let leftovers = |name| quirk(&sandbox, "--runs 3", name)["leftovers"].clone();
    assert_eq!(leftovers("counter_file"), serde_json::json!([counter]));
    assert_eq!(leftovers("fresh_file"), serde_json::json!([]));
}
