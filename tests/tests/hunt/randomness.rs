//! Random bytes in a hunt: new enough for names, and yet a failure that needs them can be had again.

use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::Value;

use crate::{assert_caught, verdict};

#[track_caller]
fn hunted(sandbox: &Sandbox, options: &str, name: &str) -> Value {
    let program = Fixture::new("tests/hunt/fixtures/randomness.rs").build(Profile::Debug);
    verdict(sandbox, options, program, name)
}

#[test]
fn names_never_collide_under_any_strategy_or_seed() {
    let sandbox = Sandbox::new();
    for strategy in [
        "auto", "auto", "bounded", "random", "pct", "delay", "feedback",
    ] {
        let found = hunted(
            &sandbox,
            &format!("--seed 1 --runs 25 --strategy {strategy}"),
            "name",
        );
        assert_eq!(found["failed"], false, "{found}");
    }
    assert!(!sandbox.work_dir().join("collision").exists());
}

#[test]
fn nor_do_they_while_a_failure_is_made_simpler() {
    let sandbox = Sandbox::new();
    assert_caught(
        &sandbox,
        &hunted(&sandbox, "--seed 1 --runs 300", "name_and_race"),
    );
    assert!(!sandbox.work_dir().join("collision").exists());
}

#[test]
fn names_made_of_hash_seeds_raise_no_alarm() {
    let sandbox = Sandbox::new();
    for strategy in ["auto", "auto", "bounded"] {
        let options = format!("--seed 1 --runs 25 --strategy {strategy}");
        let found = hunted(&sandbox, &options, "name_from_hasher");
        assert_eq!(found["failed"], false, "{found}");
    }
}

#[test]
fn a_seed_repeats_the_order_of_hash_tables() {
    let output = || {
        let sandbox = Sandbox::new();
        let found = hunted(
            &sandbox,
            "--seed 3 --runs 500 --strategy random",
            "hash_order",
        );
        assert_caught(&sandbox, &found);
        found["runs"].clone()
    };
    assert_eq!([output(), output()], [output(), output()]);
}

#[test]
fn a_failure_that_needs_its_bytes_gets_them_again() {
    let sandbox = Sandbox::new();
    let found = hunted(&sandbox, "--runs 2000 --strategy random", "unlucky");
    assert_caught(&sandbox, &found);
    let mut minimize = sandbox.reprise("minimize");
    minimize.args(["schedule", "--json", found["fail"].as_str().unwrap()]);
    let answer = minimize.run().assert_success().json().remove(0);
    // The bytes decide, so no two steps may get the blame.
    assert_eq!(answer["race"], Value::Null, "{answer}");
    assert_eq!(answer["preemptions"], 0, "{answer}");
}
