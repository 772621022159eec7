//! `reprise why`: the backward slice from a failure.

mod failures;
mod generated;
mod generator;
mod interpreter;
mod origins;
mod prelude;
mod routes;
mod syntax;
mod workers;

use std::path::PathBuf;

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Outcome, Profile, Sandbox};
use serde_json::Value;

fn fixture(name: &str) -> Fixture {
    Fixture::new(format!("tests/why/fixtures/{name}.rs"))
}

/// A recording of a fixture.
struct Case {
    sandbox: Sandbox,
    fixture: Fixture,
    trace: PathBuf,
    recording: Outcome,
}

impl Case {
    fn new(name: &str, argument: &str) -> Self {
        Self::record(fixture(name), Profile::Debug, argument)
    }

    fn record(fixture: Fixture, profile: Profile, arguments: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("numbers", "0123456789");
        let trace = sandbox.root().join("why.trace");
        let mut record = sandbox.reprise("record");
        record.arg("-o").arg(&trace).arg("--");
        record
            .arg(fixture.build(profile))
            .args(arguments.split(' '));
        let recording = record.env("NUMBER", "123").run();
        assert!(trace.exists(), "{recording}");
        Self {
            sandbox,
            fixture,
            trace,
            recording,
        }
    }

    fn run(&self, options: &[&str]) -> Outcome {
        let options = options.iter().map(|it| self.fixture.expand(it));
        (self.sandbox.reprise("why").arg(&self.trace).args(options)).run()
    }

    #[track_caller]
    fn why(&self, options: &[&str]) -> Value {
        let outcome = self.run(&[options, &["--json"]].concat());
        outcome.assert_success().json().remove(0)
    }

    #[track_caller]
    fn replay(&self, commands: &[&str]) -> Vec<Value> {
        let commands = Vec::from_iter(commands.iter().map(|it| self.fixture.expand(it)));
        self.sandbox.replay(&self.trace, &commands)
    }

    /// The index of the first step on a marked line.
    fn rank(&self, answer: &Value, marker: &str) -> Option<usize> {
        let line = self.fixture.line(marker);
        (items(&answer["steps"]).iter()).position(|step| step["line"] == line)
    }

    #[track_caller]
    fn step<'a>(&self, answer: &'a Value, marker: &str) -> &'a Value {
        match self.rank(answer, marker) {
            Some(index) => &answer["steps"][index],
            None => panic!("no step is on the line `{marker}`: {answer:#}"),
        }
    }

    /// Checks that an answer is whole, has the first lines and lacks the others.
    #[track_caller]
    fn assert_slice(&self, answer: &Value, present: &[&str], absent: &[&str]) {
        present.iter().for_each(|it| _ = self.step(answer, it));
        for marker in absent {
            assert_eq!(
                self.rank(answer, marker),
                None,
                "`{marker}` is in {answer:#}"
            );
        }
        assert_eq!(
            (&answer["complete"], &answer["caveats"]),
            (&true.into(), &Value::Null)
        );
    }
}
