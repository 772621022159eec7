//! The page's questions, and who answers each. `page/types.d.ts` describes the same messages.

mod compare;
mod counterpart;
mod lists;
mod motion;
mod overview;
mod reply;
mod session;
mod why;

use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Deserialize;

use self::compare::Comparison;
use self::lists::{PrintForm, Query};
use self::reply::reply;
use self::session::SessionQuestion;
use self::why::Inquiry;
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
    Progress,
    Interrupt,
    List {
        query: Query,
    },
    Rows {
        id: u64,
        from: usize,
        count: usize,
    },
    Text {
        id: u64,
        index: usize,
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
    Why {
        about: Inquiry,
        limit: usize,
    },
    StopWhy,
    /// Where the lines of a source file are in the other run's build.
    Counterpart {
        file: String,
    },
    IsOneBuild,
    Diff,
    Unequal {
        points: Vec<PrintForm>,
    },
    /// With a limit on its time, unless the usual will do.
    Explain {
        seconds: Option<u32>,
    },
    Experiments,
    Abandon,
    #[serde(untagged)]
    Session(SessionQuestion),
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

    pub fn answer(&self, body: &[u8]) -> Response {
        match serde_json::from_slice(body) {
            Ok(message) => self.dispatch(message).unwrap_or_else(reply::failure),
            Err(error) => Response::refusal(Status::BadRequest, error.to_string()),
        }
    }

    fn dispatch(&self, Message { run, question }: Message) -> Result<Response> {
        let other = self.runs.get(run ^ 1);
        let run = self.runs.get(run).context("there is no such run")?;
        let timeline = run.timeline.clone();
        let listing = |id| lock(&self.listings).get(id);
        let comparison = || (self.comparison.as_ref()).context("there is only one run");
        Ok(match question {
            Question::Runs => {
                let runs = self.runs.iter().map(overview::describe);
                reply(runs.collect::<Result<Vec<_>>>()?)
            }
            Question::Session(question) => {
                let worker = match question.is_slow() {
                    true => &run.annotator,
                    false => &run.stepper,
                };
                worker.ask(move |session| question.answer(session, &timeline))?
            }
            Question::Progress => reply(run.stepper.progress()),
            Question::Interrupt => {
                run.stepper.interrupt();
                reply(())
            }
            Question::List { query } => reply(query.start(run, &mut lock(&self.listings))),
            Question::Rows { id, from, count } => reply(listing(id)?.rows(from, count)),
            Question::Text { id, index } => reply(listing(id)?.text(index)?),
            Question::Dots { id, from } => {
                Response::new("application/octet-stream", listing(id)?.dots(from))
            }
            Question::Status { id } => reply(listing(id)?.status()),
            Question::Seek { id, moment } => reply(listing(id)?.seek(moment.parse()?)),
            Question::Stop { id } => {
                listing(id)?.stop();
                reply(())
            }
            Question::Forget { id } => {
                lock(&self.listings).forget(id);
                reply(())
            }
            Question::Why { about, limit } => {
                (run.slicer).ask(move |session| about.answer(session, &timeline, limit))?
            }
            Question::StopWhy => {
                run.slicer.interrupt();
                reply(())
            }
            Question::Counterpart { file } => {
                let other = other.context("there is only one run")?;
                reply(counterpart::find(run, other, file)?)
            }
            Question::IsOneBuild => reply(comparison()?.is_one_build()),
            Question::Diff => reply(comparison()?.diff()?),
            Question::Unequal { points } => reply(comparison()?.unequal(&points)?),
            Question::Explain { seconds } => reply(&*comparison()?.explain(seconds)?),
            Question::Experiments => reply(comparison()?.worker.progress()),
            Question::Abandon => {
                comparison()?.worker.interrupt();
                reply(())
            }
        })
    }
}
