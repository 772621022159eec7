//! The page, driven in Chromium by the scripts in `scenarios`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reprise_tests::{Fixture, Profile, Sandbox, Watched, npm, rustc, tests_dir, tool};
use serde_json::{Value, json};

use crate::fixture;
use crate::server::serve;

/// This folder, with its Node packages installed. `None` if there is no Node.
fn package() -> Option<PathBuf> {
    let folder = tests_dir().join("tests/browser");
    npm::install(&folder).map(|_| folder)
}

struct Stage {
    sandbox: Sandbox,
    chromium: PathBuf,
    package: PathBuf,
}

impl Stage {
    fn new() -> Option<Self> {
        Some(Self {
            chromium: tool("chromium")?,
            package: package()?,
            sandbox: Sandbox::new(),
        })
    }

    /// Plays a scenario on some traces, and tells it the `facts` that it needs.
    #[track_caller]
    fn play(&self, scenario: &str, traces: &[&Path], facts: Value) {
        serve(&self.sandbox, traces, |server| {
            let mut node = self.sandbox.command("node");
            node.arg(self.package.join(format!("scenarios/{scenario}.js")));
            node.arg(&self.chromium)
                .args([&server.url, &facts.to_string()]);
            let outcome = node.limit(Duration::from_secs(600)).run();
            print!("{}", outcome.assert_success().stdout_text());
        });
    }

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

fn lines(fixture: &Fixture, markers: &[&str]) -> Value {
    let line = |&marker: &&str| (marker.to_owned(), fixture.line(marker).into());
    Value::Object(markers.iter().map(line).collect())
}

fn tickets_lines() -> Value {
    let markers = ["first", "call", "read", "write", "push", "report", "assert"];
    lines(&fixture("tickets.rs"), &markers)
}

#[test]
fn the_code_is_typed_and_formatted() {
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
