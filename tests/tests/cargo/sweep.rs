//! `reprise sweep`, and the GitHub Action's scripts, on the package in `repository`.

use std::fs;
use std::path::PathBuf;

use reprise_tests::checks::{assert_says, items, stored};
use reprise_tests::{Fixture, Outcome, Sandbox, Watched, checkout, reprise_bin, tests_dir};
use serde_json::Value;

const SOURCE: &str = "tests/cargo/repository/crates/till/src/lib.rs";
const TESTS: &str = "tests/cargo/repository/crates/till/tests/till.rs";

/// Copies the repository to the working folder, and gives the package's folder.
fn package(sandbox: &Sandbox) -> PathBuf {
    let mut copy = sandbox.command("cp");
    copy.arg("-r")
        .arg(tests_dir().join("tests/cargo/repository/crates"));
    copy.arg(".").run().assert_success();
    sandbox.work_dir().join("crates/till")
}

fn in_package(sandbox: &Sandbox, mut command: Watched) -> Watched {
    command.current_dir(sandbox.work_dir().join("crates/till"));
    command.env("CARGO_TARGET_DIR", sandbox.root().join("target"));
    command
}

fn sweep(sandbox: &Sandbox, line: &str) -> Outcome {
    let mut command = in_package(sandbox, sandbox.reprise("sweep"));
    command.args(["--seed", "1"]).args(line.split(' ')).run()
}

fn statuses(result: &Value) -> Vec<String> {
    let status = |it: &Value| format!("{} {}", it["test"], it["status"]).replace('"', "");
    items(&result["tests"]).iter().map(status).collect()
}

#[test]
fn a_sweep_goes_on_after_a_find_and_its_failures_can_be_rechecked() {
    let sandbox = Sandbox::new();
    let package = package(&sandbox);
    let outcome = sweep(&sandbox, "--runs 30 --json --junit sweep.xml");
    let result = outcome.assert_exit(1).json().remove(0);
    let mut found = statuses(&result);
    found[..2].sort();
    assert_eq!(
        found,
        [
            "null flaky",
            "racy flaky",
            "hostile failed",
            "pair_first passed",
            "pair_second passed",
            "sound passed"
        ]
    );
    let racy = items(&result["tests"])
        .iter()
        .find(|it| it["test"] == "racy");
    let cause = &racy.unwrap()["cause"];
    assert_eq!(cause["sites"][0]["line"], Fixture::new(TESTS).line("race"));
    let junit = fs::read_to_string(package.join("sweep.xml")).unwrap();
    assert!(
        junit.contains(r#"tests="6" failures="3" skipped="0""#),
        "{junit}"
    );

    // The other tests of the binary still fail, so this passes only if it runs `racy` alone.
    let file = package.join("tests/till.rs");
    let racing = fs::read_to_string(&file).unwrap();
    let fixed = racing.replace("store(before + 1,", "fetch_add(1 + before * 0,");
    fs::write(file, fixed).unwrap();
    let mut recheck = in_package(&sandbox, sandbox.reprise("recheck"));
    let outcome = recheck.args(["--time", "1", "till-racy-fail"]).run();
    outcome.assert_success();
}

#[test]
fn the_shards_of_a_sweep_take_each_test_once_and_bad_input_costs_no_time() {
    let sandbox = Sandbox::new();
    package(&sandbox);
    let shard = |part| {
        let line = format!("pair --runs 1 --json --shard {part}/3");
        statuses(&sweep(&sandbox, &line).assert_success().json()[0])
    };
    assert_eq!(
        [1, 2, 3].map(shard).concat(),
        ["pair_second passed", "pair_first passed"]
    );
    assert_says(&sweep(&sandbox, "absent"), 2, &["no test to hunt"]);
    assert_says(&sweep(&sandbox, "--junit no/folder"), 2, &["cannot write"]);
    assert_says(&sweep(&sandbox, "--doc"), 2, &["--until-failure"]);
    assert_eq!(stored(&sandbox), [""; 0]);
}

/// What a runner makes of one step of the action.
struct Step {
    status: Option<i32>,
    /// The lines of its output that the runner obeys.
    commands: Vec<String>,
    summary: String,
    traces: PathBuf,
}

fn run_action(sandbox: &Sandbox, inputs: &[(&str, &str)]) -> Step {
    let [summary, outputs] = ["summary", "outputs"].map(|it| sandbox.write(it, ""));
    let bin = reprise_bin().parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let mut step = in_package(sandbox, sandbox.command(checkout().join("action/run")));
    step.env("PATH", path)
        .env("RUNNER_TEMP", sandbox.root())
        .env("GITHUB_WORKSPACE", sandbox.work_dir())
        .env("GITHUB_STEP_SUMMARY", &summary)
        .env("GITHUB_OUTPUT", &outputs);
    for (name, value) in inputs {
        step.env(name, value);
    }
    let outcome = step.run();
    let (mut commands, mut resume) = (Vec::new(), None);
    for line in outcome.stdout_text().lines().map(str::trim_start) {
        match (&resume, line.strip_prefix("::stop-commands::")) {
            (Some(awaited), _) if awaited == line => resume = None,
            (None, Some(token)) => resume = Some(format!("::{token}::")),
            (None, None) if !line.is_empty() => commands.push(line.into()),
            _ => {}
        }
    }
    assert_eq!((resume, &*outcome.stderr_text()), (None, ""), "{outcome}");
    let outputs = fs::read_to_string(outputs).unwrap();
    Step {
        status: outcome.ending.status(),
        commands,
        summary: fs::read_to_string(summary).unwrap(),
        traces: outputs.trim().strip_prefix("traces=").unwrap().into(),
    }
}

#[test]
fn the_action_explains_each_failure_and_keeps_a_tests_text_as_text() {
    let sandbox = Sandbox::new();
    let package = package(&sandbox);
    fs::write(package.join("unlucky"), "").unwrap();
    let arguments = "--\nhostile racy $(touch${IFS}expanded) *";
    let step = run_action(&sandbox, &[("INPUT_ARGUMENTS", arguments)]);
    assert_eq!(step.status, Some(101));
    assert!(!package.join("expanded").exists());
    assert!(step.traces.join("till-racy-fail.trace").exists());

    let summary = &step.summary;
    let headings = Vec::from_iter(summary.lines().filter(|it| it.starts_with('#')));
    assert_eq!(
        headings,
        [
            "### `hostile` failed: exit status 101",
            "### `racy` is flaky"
        ]
    );
    for phrase in [
        "````text\n",
        "| # <img src=x>\n| ::error::forged\n",
        "It fails if",
    ] {
        assert!(summary.contains(phrase), "{summary}");
    }

    let commands = &step.commands;
    let count = |start: &str| commands.iter().filter(|it| it.starts_with(start)).count();
    let at = |file, line| format!("::warning file=crates/till/{file},line={line},");
    let fault = at("src/lib.rs", Fixture::new(SOURCE).line("fault"));
    let race = at("tests/till.rs", Fixture::new(TESTS).line("race"));
    let errors = "::error file=crates/till/tests/till.rs,";
    assert_eq!(
        [&fault, &race, errors].map(count),
        [1, 1, 2],
        "{commands:#?}"
    );
    assert_eq!(
        count("::warning file=") + 2,
        commands.len(),
        "{commands:#?}"
    );
    assert!(
        commands[0].contains("%0A::error::forged%0A"),
        "{commands:#?}"
    );
}

#[test]
fn the_action_sweeps() {
    let sandbox = Sandbox::new();
    package(&sandbox);
    let inputs = [("INPUT_COMMAND", "sweep"), ("INPUT_ARGUMENTS", "racy")];
    let step = run_action(&sandbox, &inputs);
    assert_eq!(step.status, Some(1));
    let phrase = "### Flaky, by cause: order\n\n`racy` in `till`";
    assert!(step.summary.contains(phrase), "{}", step.summary);
    assert!(step.commands[0].contains("title=racy is flaky::"));
}
