//! The page with one run, driven in a browser by the scripts in `scenarios`.

use std::fs;
use std::path::PathBuf;

use reprise_tests::{Fixture, Profile, Watched, cargo, rustc};
use serde_json::{Value, json};

use crate::fixture;
use crate::stage::{Stage, lines, package};

impl Stage {
    /// Records the flaky test until it passes, or until it fails.
    fn tickets(&self, should_pass: bool) -> PathBuf {
        let test = fixture("tickets.rs")
            .flags(["--test"])
            .build(Profile::Debug);
        let record = |seed: u32| {
            let options = ["--chaos", "--seed", &seed.to_string()];
            (self.sandbox).record_with(&options, |command| command.arg(&test).arg("--nocapture"))
        };
        let mut recordings = (1..1000).map(record);
        let found =
            recordings.find(|it| it.outcome.stdout_text().contains("1 passed") == should_pass);
        found.expect("the test is flaky").trace
    }
}

fn tickets_lines() -> Value {
    let markers = ["first", "call", "read", "write", "push", "report", "assert"];
    lines(&fixture("tickets.rs"), &markers)
}

#[test]
fn the_code_is_typed_linted_and_formatted() {
    let Some(package) = package() else { return };
    let mut npm = Watched::new("npm");
    npm.args(["run", "check"]).current_dir(package);
    npm.run().assert_success();
}

#[test]
fn clicks_alone_lead_from_a_failing_test_to_its_cause() {
    let Some(stage) = Stage::new() else { return };
    stage.play("cause", &[&stage.tickets(false)], tickets_lines());
}

#[test]
fn keys_the_timeline_and_the_address_move_through_time() {
    let Some(stage) = Stage::new() else { return };
    stage.play("travel", &[&stage.tickets(false)], tickets_lines());
}

#[test]
fn two_runs_are_compared() {
    let Some(stage) = Stage::new() else { return };
    let [pass, fail] = [true, false].map(|should_pass| stage.tickets(should_pass));
    stage.play("compare", &[&fail, &pass], tickets_lines());
}

#[test]
fn markup_in_a_trace_stays_text() {
    const NAME: &str = "<img src=x onerror=document.title='ran'>";
    let Some(stage) = Stage::new() else { return };
    let (sandbox, fixture) = (&stage.sandbox, fixture("markup.rs"));
    let source = sandbox.write(&format!("{NAME}.rs"), fs::read(fixture.source()).unwrap());
    let mut rustc = sandbox.command(rustc());
    rustc.args(["-g", "--edition=2024", "--crate-name=markup"]);
    rustc.arg(source).run().assert_success();
    let trace = sandbox.work_dir().join(format!("{NAME}.trace"));
    fs::rename(sandbox.record("./markup", &[NAME]).trace, &trace).unwrap();
    stage.play(
        "markup",
        &[&trace],
        json!({"name": NAME, "print": fixture.line("print")}),
    );
}

#[test]
fn a_failed_test_opens_on_why_and_a_click_leads_to_the_defect() {
    let Some(stage) = Stage::new() else { return };
    let postage = fixture("postage.rs").flags(["--test"]);
    let trace = stage.record(&postage, &["--test-threads=1"]);
    let markers = ["defect", "branch", "assert", "price", "cheap"];
    stage.play("why", &[&trace], lines(&postage, &markers));
}

#[test]
fn tasks_have_lanes_with_their_waits_and_cancellations() {
    const CRATE: &str = "tests/debugger/fixtures/waiting";
    let Some(stage) = Stage::new() else { return };
    let program = cargo::built(CRATE, Profile::Debug);
    let trace = stage.sandbox.record(program, &["faults", "aborted"]).trace;
    let source = Fixture::new(format!("{CRATE}/src/faults.rs"));
    stage.play("tasks", &[&trace], lines(&source, &["halfway", "abort"]));
}

fn long(scenario: &str, rounds: &str) {
    let Some(stage) = Stage::new() else { return };
    let long = fixture("long.rs");
    let trace = stage.record(&long, &[rounds]);
    stage.play(scenario, &[&trace], lines(&long, &["print", "hit"]));
}

#[test]
fn a_long_string_opens_and_wraps() {
    long("whole", "1");
}

#[test]
fn a_console_says_when_the_server_has_gone() {
    long("gone", "20000");
}

fn pair(scenario: &str, is_dark: bool) {
    let Some(stage) = Stage::new() else { return };
    let pair = fixture("pair.rs");
    let mut facts = lines(&pair, &["change", "comment", "list", "panic"]);
    facts["isDark"] = is_dark.into();
    stage.play(scenario, &[&stage.record(&pair, &[])], facts);
}

#[test]
fn a_note_stays_with_its_line_and_outlasts_a_reload() {
    pair("notes", false);
}

#[test]
fn back_undoes_only_a_move() {
    pair("back", false);
}

#[test]
fn names_print_points_keys_and_help_hold_no_surprise() {
    pair("details", false);
}

#[test]
fn the_light_page_is_legible_at_any_width() {
    pair("looks", false);
}

#[test]
fn the_dark_page_is_legible_at_any_width() {
    pair("looks", true);
}

#[test]
fn the_name_of_a_child_leads_to_its_first_line() {
    let Some(stage) = Stage::new() else { return };
    let parent = fixture("parent.rs");
    let trace = stage.record(&parent, &[]);
    stage.play("child", &[&trace], lines(&parent, &["first", "second"]));
}

fn crowd(switches: u32) {
    let Some(stage) = Stage::new() else { return };
    let fixture = fixture("crowd.rs");
    let recording = (stage.sandbox).record(fixture.build(Profile::Debug), &[&switches.to_string()]);
    let facts = json!({"switches": switches, "hit": fixture.line("hit")});
    stage.play("crowd", &[&recording.trace], facts);
}

#[test]
fn only_what_is_in_sight_is_drawn() {
    crowd(2_000);
}

#[test]
#[ignore = "slow: cargo test --test browser -- --ignored --nocapture"]
fn a_million_hits_and_a_hundred_thousand_switches() {
    crowd(100_000);
}
