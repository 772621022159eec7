//! `panic`: going to what failed, and choosing among failed tests.

use reprise_trace::Ending;
use serde::Serialize;

use super::Locks;
use crate::error::refuse;
use crate::{FailedTest, Failure, Position, Result, Session};

/// The failure at which the session now stands.
#[derive(Debug, Serialize)]
pub struct Failed {
    /// What happened.
    #[serde(skip)]
    pub failure: Failure,
    /// Its [kind](Failure::kind).
    #[serde(rename = "failure")]
    pub kind: &'static str,
    /// A panic's message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The test that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// All the tests that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<FailedTestRow>,
    /// The place of this one among them.
    #[serde(skip)]
    pub chosen: Option<usize>,
    /// Who waits for whom, in a deadlock.
    #[serde(flatten)]
    pub locks: Option<Locks>,
}

/// A test that failed.
#[derive(Debug, Serialize)]
pub struct FailedTestRow {
    /// Its name.
    pub test: String,
    /// Its panic, if it had one.
    pub moment: Option<Position>,
    /// That panic's message.
    pub message: Option<String>,
}

impl Session {
    pub(super) fn find_failure(&mut self, choice: Option<&str>) -> Result<Failed> {
        let (failure, tests, chosen);
        if let Some(choice) = choice {
            tests = self.failed_tests()?;
            let index = choose(&tests, choice)?;
            failure = self.undoably(|session| session.goto_test(&tests[index]))?;
            chosen = Some(index);
        } else {
            failure = self.undoably(Self::goto_failure)?;
            tests = self.failed_tests()?;
            let here = self.position().moment;
            let by_exit = matches!(failure, Failure::Ending(Ending::Exited(_)));
            chosen = tests.iter().position(|test| match test.panic {
                Some(moment) => moment == here,
                None => by_exit && test.stream == here.stream,
            });
        }
        let is_deadlock = failure == Failure::Ending(Ending::Deadlock);
        let row = |test: FailedTest| FailedTestRow {
            test: test.name,
            moment: test.panic.map(Position::from),
            message: test.message,
        };
        Ok(Failed {
            kind: failure.kind(),
            message: match &failure {
                Failure::Panic(message) => message.clone(),
                Failure::Ending(_) => None,
            },
            test: chosen.map(|index| tests[index].name.clone()),
            tests: tests.into_iter().map(row).collect(),
            locks: is_deadlock.then(|| self.locks()).transpose()?,
            chosen,
            failure,
        })
    }
}

/// The test with this number, or this name, or the only one whose name holds it.
fn choose(tests: &[FailedTest], choice: &str) -> Result<usize> {
    let count = tests.len();
    match choice.parse::<usize>() {
        _ if count == 0 => refuse!("no test has failed\nhelp: a bare `panic` finds other failures"),
        Ok(number) if (1..=count).contains(&number) => return Ok(number - 1),
        Ok(number) => refuse!("there is no failed test {number}: they go from 1 to {count}"),
        Err(_) => {}
    }
    let fitting = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
        (0..count).filter(|&at| fits(&tests[at].name)).collect()
    };
    let choices = [
        fitting(&|name| name == choice),
        fitting(&|name| name.ends_with(&format!("::{choice}"))),
        fitting(&|name| name.contains(choice)),
    ];
    match choices.iter().find(|it| !it.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        Some(_) => {
            refuse!("`{choice}` fits several failed tests\nhelp: `panic` lists them with numbers")
        }
        None => refuse!("no failed test is called `{choice}`\nhelp: `panic` lists them"),
    }
}
