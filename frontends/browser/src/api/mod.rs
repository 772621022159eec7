//! The page's questions, and who answers each. `page/types.d.ts` describes the same messages.

mod compare;
mod lists;
mod overview;
mod standing;
mod survey;
mod values;

use std::sync::Mutex;

use anyhow::{Context, Result};
use reprise_abi::StreamId;
use reprise_debuginfo::Place;
use serde::Deserialize;
use serde_json::{Value, json};

use self::compare::Comparison;
use self::lists::{Point, Query};
use self::standing::{At, Move};
use self::values::Opened;
use crate::Recording;
use crate::http::{Response, Status};
use crate::listing::Listings;
use crate::run::Run;
use crate::worker::lock;

#[derive(Deserialize)]
struct Message {
    /// Which run it is about.
    #[serde(default)]
    run: usize,
    #[serde(flatten)]
    question: Question,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
enum Question {
    Runs,
    Move {
        at: Option<At>,
        to: Move,
    },
    Progress,
    Interrupt,
    Values {
        at: At,
        watches: Vec<String>,
        opened: Vec<Opened>,
    },
    Source {
        file: String,
    },
    Scope {
        file: String,
        line: u32,
    },
    Check {
        point: Point,
    },
    Counts {
        file: String,
        stream: StreamId,
    },
    Landmarks,
    Waits {
        turns: Vec<usize>,
    },
    Blockers {
        at: At,
    },
    List {
        query: Query,
    },
    Rows {
        id: u64,
        from: usize,
        count: usize,
    },
    Dots {
        id: u64,
        from: usize,
    },
    Status {
        id: u64,
    },
    Seek {
        id: u64,
        moment: String,
    },
    Stop {
        id: u64,
    },
    Forget {
        id: u64,
    },
    Diff,
    Unequal {
        points: Vec<Point>,
    },
    Explain,
    Experiments,
    Abandon,
}

pub struct Api {
    /// Of two runs, one that passed comes first.
    runs: Vec<Run>,
    comparison: Option<Comparison>,
    listings: Mutex<Listings>,
}

impl Api {
    pub fn new(recordings: impl Iterator<Item = Recording>) -> Result<Self> {
        let mut runs = recordings.map(Run::open).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(Run::has_failed);
        let pair = runs.first_chunk();
        Ok(Self {
            comparison: pair.map(Comparison::new).transpose()?,
            runs,
            listings: Mutex::default(),
        })
    }

    /// A question that has no answer, such as a mistyped expression, is still a good request.
    pub fn answer(&self, body: &[u8]) -> Response {
        match serde_json::from_slice(body) {
            Ok(message) => (self.dispatch(message))
                .unwrap_or_else(|error| reply(&json!({"error": error.to_string()}))),
            Err(error) => Response::refusal(Status::BadRequest, error.to_string()),
        }
    }

    fn dispatch(&self, Message { run, question }: Message) -> Result<Response> {
        let run = self.runs.get(run).context("there is no such run")?;
        let timeline = run.timeline.clone();
        let listing = |id| lock(&self.listings).get(id);
        let comparison = || (self.comparison.as_ref()).context("there is only one run");
        let answer = match question {
            Question::Runs => (self.runs.iter())
                .map(overview::describe)
                .collect::<Result<_>>()?,
            Question::Move { at, to } => {
                (run.stepper).ask(move |it| standing::go(it, &timeline, at, to))?
            }
            Question::Progress => run.stepper.progress().into(),
            Question::Interrupt => {
                run.stepper.interrupt();
                Value::Null
            }
            Question::Values {
                at,
                watches,
                opened,
            } => (run.stepper).ask(move |it| values::read(it, &at, &watches, &opened))?,
            Question::Source { file } => run.stepper.ask(move |it| survey::source(it, &file))?,
            Question::Scope { file, line } => {
                (run.stepper).ask(move |it| values::in_scope(it, file, line))?
            }
            Question::Check { point } => run.stepper.ask(move |it| lists::check(it, &point))?,
            Question::Counts { file, stream } => {
                (run.surveyor).ask(move |it| survey::counts(it, &file, stream))?
            }
            Question::Landmarks => {
                (run.surveyor).ask(move |it| survey::landmarks(it, &timeline))?
            }
            Question::Waits { turns } => {
                (run.surveyor).ask(move |it| survey::waits(it, &timeline, &turns))?
            }
            Question::Blockers { at } => {
                (run.surveyor).ask(move |it| survey::blockers(it, &timeline, &at))?
            }
            Question::List { query } => query.start(run, &mut lock(&self.listings)).into(),
            Question::Rows { id, from, count } => lists::rows(&listing(id)?, from, count),
            Question::Dots { id, from } => {
                let bytes = lists::dots(&listing(id)?, from);
                return Ok(Response::new("application/octet-stream", bytes));
            }
            Question::Status { id } => lists::status(&listing(id)?),
            Question::Seek { id, moment } => lists::seek(&listing(id)?, &timeline, &moment)?,
            Question::Stop { id } => {
                listing(id)?.stop();
                Value::Null
            }
            Question::Forget { id } => {
                lock(&self.listings).forget(id);
                Value::Null
            }
            Question::Diff => comparison()?.diff()?,
            Question::Unequal { points } => comparison()?.unequal(&points)?,
            Question::Explain => comparison()?.explain()?,
            Question::Experiments => comparison()?.analyst.progress().into(),
            Question::Abandon => {
                comparison()?.analyst.interrupt();
                Value::Null
            }
        };
        Ok(reply(&answer))
    }
}

fn reply(answer: &Value) -> Response {
    Response::new("application/json", answer.to_string().into_bytes())
}

fn place(place: &Place) -> Value {
    json!({
        "function": place.function.as_deref(),
        "file": place.file.as_ref().map(|file| file.to_string_lossy()),
        "line": place.line,
        "isUser": place.is_user,
    })
}
