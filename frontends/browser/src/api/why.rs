//! `why`, with its steps placed on the timeline.

use anyhow::Result;
use reprise_debugger::command::{Command, Question, Reply, Subject};
use reprise_debugger::timeline::{Time, Timeline};
use reprise_debugger::{Selection, Session, Step};
use serde::{Deserialize, Serialize};

use super::reply::reply_with;
use crate::http::Response;

/// What the page wants explained.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Inquiry {
    /// That of the run, or of one of its tests.
    Failure {
        test: Option<String>,
    },
    Value {
        at: Selection,
        expression: String,
    },
    Line {
        at: Selection,
    },
}

#[derive(Serialize)]
struct Slice {
    summary: String,
    steps: Vec<TimedStep>,
    omitted: usize,
    /// If it is of a failure, the names of all the tests that failed.
    tests: Vec<String>,
}

#[derive(Serialize)]
struct TimedStep {
    #[serde(flatten)]
    step: Step,
    time: Time,
}

impl Inquiry {
    pub fn answer(
        self,
        session: &mut Session,
        timeline: &Timeline,
        limit: usize,
    ) -> Result<Response> {
        let mut tests = Vec::new();
        let subject = match self {
            Self::Failure { test } => {
                session.goto_process(session.streams()[0])?;
                tests.extend(session.failed_tests()?.into_iter().map(|it| it.name));
                test.map_or(Subject::Failure, Subject::Test)
            }
            Self::Value { at, expression } => {
                session.select(&at).map(|()| Subject::Value(expression))?
            }
            Self::Line { at } => session.select(&at).map(|()| Subject::Line)?,
        };
        let limit = Some(limit);
        let Reply::Why(found) = session
            .answer(Command::Why(Question { subject, limit }))?
            .value
        else {
            unreachable!("`why` explains");
        };
        let timed = |step: Step| TimedStep {
            time: timeline.time(step.moment.moment),
            step,
        };
        let slice = Slice {
            summary: found.summary,
            steps: found.steps.into_iter().map(timed).collect(),
            omitted: found.omitted,
            tests,
        };
        Ok(reply_with(slice, session))
    }
}
