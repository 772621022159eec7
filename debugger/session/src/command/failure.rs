//! `panic`: going to what failed, and choosing among failed tests.

use reprise_trace::Ending;
use serde::{Serialize, Serializer};

use super::{Arrived, Reply};
use crate::error::refuse;
use crate::{
    Direction, FailedTest, Failure, Locks, Motion, Result, Session, StopReason, is_failure,
};

/// The failure at which the session now stands.
#[derive(Debug, Serialize)]
pub struct Failed {
    /// What happened.
    #[serde(flatten)]
    pub failure: Failure,
    /// The name of the test that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// All the tests that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<FailedTest>,
    /// The place of this one among them.
    #[serde(skip)]
    pub chosen: Option<usize>,
    /// Who waits for whom, in a deadlock.
    #[serde(flatten)]
    pub locks: Option<Locks>,
}

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let message = match self {
            Self::Panic(Some(message)) => Some(("message", message.as_str())),
            _ => None,
        };
        to.collect_map([("failure", self.kind())].into_iter().chain(message))
    }
}

impl Session {
    pub(super) fn find_failure(&mut self, choice: Option<&str>) -> Result<Failed> {
        self.depend_on_whole_run();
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
        Ok(Failed {
            test: chosen.map(|index| tests[index].name.clone()),
            locks: is_deadlock.then(|| self.locks()).transpose()?,
            tests,
            chosen,
            failure,
        })
    }

    /// A `continue` that reaches the end of a failed process goes back to the failure, unless it has
    /// stopped there before and has begun there or later.
    pub(super) fn continue_to_failure(&mut self) -> Result<Reply> {
        let origin = self.position().moment;
        let arrived = self.move_by(Motion::Continue, Direction::Forward, 1)?;
        let is_ahead = (self.commands.bookmarks.failure).is_none_or(|at| origin < at);
        let has_failed = self.ending(self.process.stream())?.is_some_and(is_failure);
        if !(matches!(arrived.stop, Some(StopReason::End)) && has_failed && is_ahead) {
            return Ok(Reply::Arrived(arrived));
        }
        let failure = Some(self.goto_failure()?);
        self.commands.bookmarks.failure = Some(self.position().moment);
        Ok(Reply::Arrived(Arrived {
            failure,
            ..Arrived::default()
        }))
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
