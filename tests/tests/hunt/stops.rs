//! What a hunt does without a stop, or without translating again, must be what it would do with one.

use reprise_tests::{Fixture, Profile, Sandbox};

use crate::{assert_caught, hunt, verdict};

fn program() -> Fixture {
    Fixture::new("tests/hunt/fixtures/stops.rs")
}

/// How often the engine logs `word` in a hunt that finds nothing.
fn count(word: &str, runs: u32, name: &str) -> usize {
    let (sandbox, options) = (Sandbox::new(), format!("--seed 1 --runs {runs}"));
    let mut command = hunt(&sandbox, &options, program().build(Profile::Debug), name);
    command.env("REPRISE_CACHE_DIR", sandbox.root().join("cache"));
    let log = "reprise_machine=trace,reprise_recorder::directed=trace";
    let outcome = command.env("REPRISE_LOG", log).run();
    outcome.assert_success().stderr_text().matches(word).count()
}

#[test]
fn most_calls_of_a_thread_that_is_not_switched_from_make_no_stop() {
    let stops = count("halt=Call", 100, "seeks_often");
    assert!(stops < 100 * 500 / 2, "{stops}");
}

#[test]
fn a_race_between_two_such_calls_is_found_and_explained() {
    let (sandbox, binary) = (Sandbox::new(), program().build(Profile::Debug));
    // The first runs look at every call, and so the race comes only after those.
    let found = verdict(&sandbox, "--seed 1", binary, "shares_an_offset");
    assert_caught(&sandbox, &found);
    let summary = found["cause"]["summary"].as_str().unwrap();
    let names = |mark| summary.contains(&format!("stops.rs:{}", program().line(mark)));
    assert!(names("seek") && names("read"), "{summary}");
}

#[test]
fn the_signal_of_a_child_that_has_ended_repeats_no_step() {
    let (sandbox, binary) = (Sandbox::new(), program().build(Profile::Debug));
    let mut command = hunt(&sandbox, "--seed 1 --runs 30", binary, "outlives_child");
    let outcome = command.env("REPRISE_LOG", "reprise_hunt=trace").run();
    let log = outcome.assert_success().stderr_text();
    let steps = Vec::from_iter(
        log.lines()
            .filter_map(|it| it.split("step thread=1 ").nth(1)),
    );
    assert!(steps.len() > 100);
    assert_eq!(steps.windows(2).find(|it| it[0] == it[1]), None);
}

#[test]
fn the_clocks_never_go_back_whoever_reads_them() {
    let binary = program().build(Profile::Debug);
    let found = verdict(&Sandbox::new(), "--runs 100", binary, "reads_clocks");
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn a_forked_child_is_translated_in_the_first_runs_only() {
    let [few, many] = [5, 40].map(|runs| count("translated", runs, "forks"));
    assert!(many < few + few / 4, "{many} translations after {few}");
}

#[test]
fn a_child_whose_program_is_replaced_runs_the_new_code() {
    let binary = program().build(Profile::Debug);
    let found = verdict(&Sandbox::new(), "--runs 20", binary, "patches_child");
    assert_eq!(found["failed"], false, "{found}");
}
