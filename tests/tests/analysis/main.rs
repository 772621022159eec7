//! `reprise diff` and `reprise explain`, on the examples and on small programs of their own.

mod diff;
mod examples;
mod explain;

use std::path::{Path, PathBuf};

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Outcome, Profile, Sandbox};
use serde_json::Value;

/// Two recordings, in a sandbox of their own.
struct Pair {
    sandbox: Sandbox,
    traces: [PathBuf; 2],
}

impl Pair {
    /// Records `program` once with each line of arguments.
    fn of(program: &Path, lines: [&str; 2]) -> Self {
        let sandbox = Sandbox::new();
        let traces = lines.map(|line| {
            sandbox
                .record(program, &line.split(' ').collect::<Vec<_>>())
                .trace
        });
        Self { sandbox, traces }
    }

    fn of_quirks(lines: [&str; 2]) -> Self {
        Self::of(&quirks().build(Profile::Debug), lines)
    }

    fn run(&self, subcommand: &str, options: &[&str]) -> Outcome {
        self.sandbox
            .reprise(subcommand)
            .args(&self.traces)
            .args(options)
            .run()
    }

    /// The objects of a `diff` that ends with this status.
    #[track_caller]
    fn diff(&self, options: &[&str], status: i32) -> Vec<Value> {
        self.run("diff", &[options, &["--json"]].concat())
            .assert_exit(status)
            .json()
    }

    /// The answer of an `explain` that finds a cause.
    #[track_caller]
    fn explain(&self, options: &[&str]) -> Value {
        self.run("explain", &[options, &["--json"]].concat())
            .assert_success()
            .json()
            .remove(0)
    }
}

fn quirks() -> Fixture {
    Fixture::new("tests/analysis/fixtures/quirks.rs")
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects
        .iter()
        .filter(|object| object["kind"] == kind)
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("it is text")
}

/// A variable, as `name: pass -> fail`.
fn change(variable: &Value) -> String {
    let [name, pass, fail] = ["variable", "pass", "fail"].map(|field| text(&variable[field]));
    format!("{name}: {pass} -> {fail}")
}

/// The causes of each link of a chain.
fn causes(explanation: &Value) -> Vec<String> {
    let link = |link: &Value| {
        items(&link["causes"])
            .iter()
            .map(change)
            .collect::<Vec<_>>()
            .join(", ")
    };
    items(&explanation["chain"]).iter().map(link).collect()
}
