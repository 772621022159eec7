//! The `replay` and `log` subcommands, on real recordings.

mod checkpoints;
mod failures;
mod inputs;
mod libraries;
mod logging;
mod prompt;
mod pty;
mod results;
mod runtimes;
mod shapes;
mod stepping;
mod tasks;
mod terminal;
mod typed;
mod waiting;
mod watching;
mod what_if;

use std::path::{Path, PathBuf};

use reprise_tests::{Fixture, Outcome, Profile, Sandbox};
use serde_json::Value;

fn fixture(name: &str) -> Fixture {
    Fixture::new(format!("tests/debugger/fixtures/{name}.rs"))
}

/// A recording of the two tests of `shop.rs`, one after the other.
fn shop() -> Case {
    let tests = fixture("shop").flags(["--test"]);
    Case::record(tests, Profile::Debug, &["--test-threads=1"])
}

/// A recording of a fixture.
struct Case {
    sandbox: Sandbox,
    fixture: Fixture,
    trace: PathBuf,
    /// What the program itself printed.
    printed: String,
}

impl Case {
    fn new(name: &str, profile: Profile) -> Self {
        Self::record(fixture(name), profile, &[])
    }

    fn record(fixture: Fixture, profile: Profile, arguments: &[&str]) -> Self {
        Self::of(&fixture.build(profile), fixture, arguments)
    }

    /// A recording of any program, whose marked lines are in `fixture`.
    fn of(program: &Path, fixture: Fixture, arguments: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let recording = sandbox.record(program, arguments);
        assert!(recording.trace.exists(), "{}", recording.outcome);
        Self {
            printed: recording.outcome.stdout_text(),
            trace: recording.trace,
            sandbox,
            fixture,
        }
    }

    /// Puts the marked line in place of each word `@marker`.
    fn expand(&self, command: &str) -> String {
        self.fixture.expand(command)
    }

    /// The answers to commands that must all succeed.
    #[track_caller]
    fn run(&self, commands: &[impl AsRef<str>]) -> Vec<Value> {
        let commands: Vec<_> = commands.iter().map(|it| self.expand(it.as_ref())).collect();
        self.sandbox.replay(&self.trace, &commands)
    }

    /// The answers to commands of which at least one must fail.
    #[track_caller]
    fn run_failing(&self, commands: &[&str]) -> Vec<Value> {
        let commands: Vec<_> = commands.iter().map(|it| self.expand(it)).collect();
        let outcome = self.sandbox.try_replay(&self.trace, &commands);
        outcome.assert_exit(1).json()
    }

    /// The answer to the last of some commands that must all succeed.
    #[track_caller]
    fn ask(&self, commands: &[&str]) -> Value {
        self.run(commands).pop().expect("there is a command")
    }

    /// Runs commands. One that ends in ` => marker` must arrive at that line, and one that ends in
    /// ` == text` must print that value.
    #[track_caller]
    fn check(&self, script: &[&str]) {
        let command = |line: &&str| {
            let end = line
                .rfind(" => ")
                .or(line.rfind(" == ").filter(|_| line.starts_with("print")));
            line[..end.unwrap_or(line.len())].to_owned()
        };
        let answers = self.run(&script.iter().map(command).collect::<Vec<_>>());
        for (index, (line, answer)) in script.iter().zip(&answers).enumerate() {
            let context = format!("after {:?}: {answer}", &script[..=index]);
            match line[command(line).len()..].split_at_checked(4) {
                Some((" => ", marker)) => {
                    assert_eq!(answer["line"], self.fixture.line(marker), "{context}")
                }
                Some((_, value)) => assert_eq!(answer["value"], value, "{context}"),
                None => {}
            }
        }
    }

    #[track_caller]
    fn log(&self, location: &str, format: &str, options: &[&str]) -> Outcome {
        let options: Vec<_> = options.iter().map(|it| self.expand(it)).collect();
        let options: Vec<_> = options.iter().map(String::as_str).collect();
        (self.sandbox).log(&self.trace, &self.expand(location), format, &options)
    }
}

fn texts(hits: &Value) -> Vec<&str> {
    let hits = hits.as_array().expect("hits are a list").iter();
    hits.map(|hit| hit["text"].as_str().expect("a hit has text"))
        .collect()
}
