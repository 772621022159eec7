//! Which processes run side by side. `tests/programs` checks that those replay.

use std::thread::available_parallelism;

use reprise_tests::{Profile, Sandbox, cargo, skip};

fn runs_in_parallel(program: &str, options: &[&str]) -> bool {
    let recording = Sandbox::new().record_with(options, |command| {
        let command = command.env("REPRISE_LOG", "reprise_recorder::parallel=trace");
        command.arg(cargo::programs(Profile::Debug)).arg(program)
    });
    let outcome = recording.outcome.assert_success();
    outcome.stderr_text().contains("in parallel")
}

#[test]
fn processes_that_only_compute_do() {
    if available_parallelism().unwrap().get() < 2 {
        return skip("it takes two processors");
    }
    assert!(runs_in_parallel("parallel::children_compute", &[]));
}

#[test]
fn none_do_that_share_memory_or_that_a_seed_schedules() {
    assert!(!runs_in_parallel("parallel::children_share_memory", &[]));
    assert!(!runs_in_parallel(
        "parallel::children_compute",
        &["--seed", "1"]
    ));
}
