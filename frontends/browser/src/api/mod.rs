//! The page's questions, and who answers each. `page/types.d.ts` describes the same messages.

mod annotations;
mod compare;
mod json;
mod lists;
mod motion;
mod overview;
mod values;

use std::sync::Mutex;

use anyhow::{Context, Result};
use reprise_debugger::types::StreamId;
use serde::{Deserialize, Serialize};

use self::compare::Comparison;
use self::lists::{Point, Query};
use self::motion::{At, Move};
use self::values::Opened;
use crate::http::{Response, Status};
use crate::listing::Listings;
use crate::run::{Recording, Run};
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

/// The answer to a question that has failed.
#[derive(Serialize)]
struct Refusal {
    error: String,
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
            Ok(message) => (self.dispatch(message)).unwrap_or_else(|error| {
                reply(Refusal {
                    error: error.to_string(),
                })
            }),
            Err(error) => Response::refusal(Status::BadRequest, error.to_string()),
        }
    }

    fn dispatch(&self, Message { run, question }: Message) -> Result<Response> {
        let run = self.runs.get(run).context("there is no such run")?;
        let timeline = run.timeline.clone();
        let listing = |id| lock(&self.listings).get(id);
        let comparison = || (self.comparison.as_ref()).context("there is only one run");
        Ok(match question {
            Question::Runs => {
                let runs = self.runs.iter().map(overview::describe);
                reply(runs.collect::<Result<Vec<_>>>()?)
            }
            Question::Move { at, to } => reply(
                run.stepper
                    .ask(move |it| motion::go(it, &timeline, at, to))?,
            ),
            Question::Progress => reply(run.stepper.progress()),
            Question::Interrupt => {
                run.stepper.interrupt();
                reply(())
            }
            Question::Values {
                at,
                watches,
                opened,
            } => reply(
                run.stepper
                    .ask(move |it| values::read(it, &at, &watches, &opened))?,
            ),
            Question::Source { file } => {
                reply(run.stepper.ask(move |it| annotations::source(it, &file))?)
            }
            Question::Scope { file, line } => reply(
                run.stepper
                    .ask(move |it| values::in_scope(it, file, line))?,
            ),
            Question::Check { point } => {
                reply(run.stepper.ask(move |it| lists::check(it, &point))?)
            }
            Question::Counts { file, stream } => reply(
                run.annotator
                    .ask(move |it| annotations::counts(it, &file, stream))?,
            ),
            Question::Landmarks => reply(
                run.annotator
                    .ask(move |it| annotations::landmarks(it, &timeline))?,
            ),
            Question::Waits { turns } => reply(
                run.annotator
                    .ask(move |it| annotations::waits(it, &timeline, &turns))?,
            ),
            Question::Blockers { at } => reply(
                run.annotator
                    .ask(move |it| annotations::blockers(it, &timeline, &at))?,
            ),
            Question::List { query } => reply(query.start(run, &mut lock(&self.listings))),
            Question::Rows { id, from, count } => reply(lists::rows(&listing(id)?, from, count)),
            Question::Dots { id, from } => {
                Response::new("application/octet-stream", lists::dots(&listing(id)?, from))
            }
            Question::Status { id } => reply(lists::status(&listing(id)?)),
            Question::Seek { id, moment } => reply(lists::seek(&listing(id)?, &timeline, &moment)?),
            Question::Stop { id } => {
                listing(id)?.stop();
                reply(())
            }
            Question::Forget { id } => {
                lock(&self.listings).forget(id);
                reply(())
            }
            Question::Diff => reply(comparison()?.diff()?),
            Question::Unequal { points } => reply(comparison()?.unequal(&points)?),
            Question::Explain => reply(comparison()?.explain()?),
            Question::Experiments => reply(comparison()?.analyst.progress()),
            Question::Abandon => {
                comparison()?.analyst.interrupt();
                reply(())
            }
        })
    }
}

fn reply(answer: impl Serialize) -> Response {
    let body = serde_json::to_vec(&answer).expect("every key is text or a number");
    Response::new("application/json", body)
}
