//! A run that does not end is never a success, and its output takes no room.

use reprise_tests::checks::{assert_no_process_left, assert_says, stored};
use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::json;

use crate::{assert_caught, hunt, verdict};

fn hangs() -> Fixture {
    Fixture::new("tests/hunt/fixtures/hangs.rs")
}

#[track_caller]
fn assert_shown(options: &str, name: &str, phrase: &str) {
    let (sandbox, options) = (Sandbox::new(), format!("--time 0.1 {options}"));
    let outcome = hunt(&sandbox, &options, hangs().build(Profile::Debug), name).run();
    assert_says(
        &outcome,
        1,
        &[" did not end, with", "hangs or is slow", phrase],
    );
    assert_eq!(stored(&sandbox), ["hangs-fail"]);
}

#[test]
fn a_busy_loop_is_shown() {
    assert_shown("", "busy", &hangs().location("spin"));
}

#[test]
fn a_wait_beside_a_heartbeat_is_shown() {
    assert_shown("", "heartbeat", &hangs().location("receive"));
}

#[test]
fn a_wait_for_the_outside_is_shown_by_any_job() {
    assert_shown("--jobs 2", "server", &hangs().location("accept"));
}

#[test]
fn endless_printing_is_shown() {
    assert_shown("--strategy native", "chatty", "print_megabytes");
}

#[test]
fn a_first_run_that_hangs_is_kept_with_a_later_one_that_passes() {
    let (sandbox, program) = (Sandbox::new(), hangs().build(Profile::Debug));
    let found = verdict(&sandbox, "--time 5", program, "only_at_first");
    assert_eq!(found["kind"], "timeout");
    assert_eq!(found["caveats"][0]["kind"], "unfinished");
    assert_caught(&sandbox, &found);
}

/// Under this seed it is the first run that loses an update.
#[track_caller]
fn assert_hang_has_cause(options: &str) {
    let (sandbox, program) = (Sandbox::new(), hangs().build(Profile::Debug));
    let found = verdict(
        &sandbox,
        &format!("--seed 1 {options}"),
        program,
        "lost_update",
    );
    let (cause, sites) = (&found["cause"], &found["cause"]["sites"]);
    assert_eq!(
        json!([
            found["kind"],
            cause["proven"],
            sites[0]["line"],
            sites[1]["line"]
        ]),
        json!(["timeout", true, hangs().line("load"), hangs().line("store")]),
        "{found}"
    );
    assert_caught(&sandbox, &found);
}

#[test]
fn a_run_that_times_out_has_a_cause() {
    assert_hang_has_cause("--timeout 3");
}

#[test]
fn a_first_run_that_does_not_end_has_a_cause_if_others_pass() {
    assert_hang_has_cause("--time 0.1");
}

#[test]
fn a_recheck_of_a_hang_names_its_cause() {
    let (sandbox, program) = (Sandbox::new(), hangs().build(Profile::Debug));
    let found = verdict(&sandbox, "--seed 1 --timeout 1", program, "lost_update");
    let mut command = sandbox.reprise("recheck");
    command.args(["--json", found["fail"].as_str().unwrap()]);
    let again = command.run().assert_exit(1).json().remove(0);
    assert_eq!(again["caveats"], json!([]), "{again}");
    assert_eq!(again["cause"]["summary"], found["cause"]["summary"]);
}

#[test]
fn a_run_that_is_only_slowed_by_its_switch_points_has_not_hung() {
    let program = hangs().build(Profile::Debug);
    let found = verdict(
        &Sandbox::new(),
        "--time 0.1 --strategy random",
        program,
        "many_calls",
    );
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn a_program_that_only_recording_makes_too_slow_has_not_failed() {
    let (sandbox, program) = (Sandbox::new(), hangs().build(Profile::Debug));
    let outcome = hunt(
        &sandbox,
        "--time 0.1 --strategy native",
        program,
        "many_stops",
    )
    .run();
    assert_says(&outcome, 2, &["when it is not recorded", "raise --time"]);
    assert_eq!(stored(&sandbox), [""; 0]);
}

#[test]
fn a_wait_in_vain_is_a_hang_though_an_unrecorded_run_passes() {
    assert_shown("", "hangs_when_hunted", &hangs().location("receive"));
}

#[test]
fn a_child_in_a_group_of_its_own_is_not_left_behind() {
    let (sandbox, program) = (Sandbox::new(), hangs().build(Profile::Debug));
    let outcome = hunt(&sandbox, "--time 0.1", program, "starts_a_server").run();
    assert_says(&outcome, 1, &[&hangs().location("accept")]);
    assert_no_process_left(&sandbox);
}

#[test]
fn long_output_is_not_held_in_memory() {
    let program = hangs().build(Profile::Debug);
    let found = verdict(
        &Sandbox::new(),
        "--runs 1 --timeout 1000 --same-output",
        program,
        "long_output",
    );
    assert_eq!(found["failed"], false, "{found}");
}

#[test]
fn all_of_a_long_output_is_compared() {
    let (options, program) = ("--runs 2 --same-output", hangs().build(Profile::Debug));
    let found = verdict(&Sandbox::new(), options, program, "differs_in_the_middle");
    assert_eq!(found["kind"], "output");
}
