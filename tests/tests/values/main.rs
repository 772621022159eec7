//! Values, expressions and formats. The oracle is the program itself: what it prints is what the
//! debugger must show.

mod accuracy;
mod builds;
mod calls;
mod crates;
mod damage;
mod expressions;
mod generator;
mod lifetimes;
mod moves;
mod optimised;
mod oracle;
mod own_code;
mod returns;
mod scopes;

use std::path::{Path, PathBuf};

use reprise_tests::checks::matches;
use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::Value;

use crate::oracle::assert_logs_what_it_prints;

fn fixture(name: &str) -> Fixture {
    Fixture::new(Path::new("tests/values/fixtures").join(name))
}

/// A recording of a fixture, to ask about its marked lines.
struct Recorded {
    sandbox: Sandbox,
    fixture: Fixture,
    trace: PathBuf,
    stdout: String,
}

impl Recorded {
    #[track_caller]
    fn new(fixture: Fixture, profile: Profile) -> Self {
        let sandbox = Sandbox::new();
        let recording = sandbox.record(fixture.build(profile), &[]);
        let stdout = recording.outcome.assert_success().stdout_text();
        Self {
            sandbox,
            fixture,
            trace: recording.trace,
            stdout,
        }
    }

    /// Runs commands, which may fail, at the first hit of a marked line.
    #[track_caller]
    fn ask(&self, marker: &str, commands: impl IntoIterator<Item = String>) -> Vec<Value> {
        let mut script = format!("break {}\ncontinue\n", self.fixture.location(marker));
        commands
            .into_iter()
            .for_each(|command| script += &(command + "\n"));
        let outcome = self
            .sandbox
            .reprise("replay")
            .arg(&self.trace)
            .arg("--json")
            .stdin(script.as_str())
            .run();
        let answers = outcome.json();
        assert_eq!(answers.len(), script.lines().count(), "{outcome}");
        assert_eq!(answers[1]["line"], self.fixture.line(marker), "{outcome}");
        answers[2..].to_vec()
    }

    /// The value of each expression at a marked line, or else `error: ` and the message.
    #[track_caller]
    fn print<'a>(
        &self,
        marker: &str,
        expressions: impl IntoIterator<Item = &'a str>,
    ) -> Vec<String> {
        let answers = self.ask(
            marker,
            expressions
                .into_iter()
                .map(|expression| format!("print {expression}")),
        );
        let text = |answer: &Value| match answer["value"].as_str() {
            Some(value) => value.to_owned(),
            None => format!(
                "error: {}",
                answer["error"].as_str().expect("a failure has a message")
            ),
        };
        answers.iter().map(text).collect()
    }

    /// Checks each expression against a pattern, in which `*` stands for any text.
    #[track_caller]
    fn assert_prints(&self, marker: &str, cases: &[(&str, &str)]) {
        let values = self.print(marker, cases.iter().map(|&(expression, _)| expression));
        let wrong = cases
            .iter()
            .zip(values)
            .filter(|((_, pattern), value)| !matches(pattern, "*", value));
        let wrong: Vec<_> = wrong
            .map(|((expression, pattern), value)| {
                format!("{expression}\n  gives    {value:.400}\n  expected {pattern}")
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    /// `name = value` for each variable at a marked line.
    #[track_caller]
    fn locals(&self, marker: &str) -> Vec<String> {
        let answers = self.ask(marker, ["locals".to_owned()]);
        let text = |field: &Value| field.as_str().expect("a string").to_owned();
        let locals = answers[0]["locals"]
            .as_array()
            .expect("a list of variables")
            .iter();
        locals
            .map(|local| format!("{} = {}", text(&local["name"]), text(&local["value"])))
            .collect()
    }
}

#[test]
fn types_of_the_language() {
    for profile in Profile::ALL {
        assert_logs_what_it_prints(fixture("language.rs"), profile);
    }
}

#[test]
fn types_of_the_standard_library() {
    for profile in Profile::ALL {
        assert_logs_what_it_prints(fixture("library.rs"), profile);
    }
}

#[test]
fn format_specs() {
    for profile in Profile::ALL {
        assert_logs_what_it_prints(fixture("specs.rs"), profile);
    }
}
