//! The questions that a session answers while the page waits. Each answer goes with its caveats.

use anyhow::Result;
use reprise_debugger::timeline::{Point, Timeline};
use reprise_debugger::types::{Branch, Location, Outline, StreamId, Style, ThreadId};
use reprise_debugger::{Holder, Reason, Selection, Session, Wait};
use serde::{Deserialize, Serialize};

use super::lists::PrintForm;
use super::motion::{self, Move};
use super::reply::reply_with;
use crate::http::Response;

/// A page is slow to lay out more text than this.
const WHOLE: Style = Style {
    pretty: true,
    limit: 1 << 20,
};

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
pub enum SessionQuestion {
    Move {
        at: Option<Selection>,
        to: Move,
    },
    /// The whole panel of variables at once, so that a step redraws it once.
    Values {
        at: Selection,
        watches: Vec<String>,
        opened: Vec<Opened>,
    },
    /// All the text of a row of variables.
    Whole {
        at: Selection,
        branch: Branch,
    },
    Source {
        file: String,
    },
    /// The names that a print point on a line can use.
    Scope {
        file: String,
        line: u32,
    },
    /// The line that a print point resolves to, if it makes sense there.
    Check {
        point: PrintForm,
    },
    Counts {
        file: String,
        stream: StreamId,
    },
    Landmarks,
    Waits {
        turns: Vec<usize>,
    },
    Tasks,
    /// Each is a process, a task and the index of a poll.
    TaskWaits {
        polls: Vec<(StreamId, usize, usize)>,
    },
    /// Who waits for whom.
    Blockers {
        at: Selection,
    },
}

/// A row that is open, and which of its children are on show.
#[derive(Deserialize)]
pub struct Opened {
    #[serde(flatten)]
    branch: Branch,
    from: u64,
    to: u64,
}

#[derive(Serialize)]
struct Panel {
    locals: Rows,
    watches: Vec<Rows>,
    children: Vec<Rows>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Rows {
    Read(Vec<Outline>),
    Error(String),
}

/// A thread that waits for others.
#[derive(Serialize)]
#[serde(untagged)]
enum Blocked {
    Join {
        thread: ThreadId,
        joins: ThreadId,
    },
    Lock {
        thread: ThreadId,
        lock: &'static str,
        holders: Vec<Point>,
    },
}

impl SessionQuestion {
    /// Whether it may take a replay of the whole run, for which a step should not have to wait.
    pub fn is_slow(&self) -> bool {
        use SessionQuestion::*;
        matches!(
            self,
            Counts { .. } | Landmarks | Waits { .. } | Tasks | TaskWaits { .. } | Blockers { .. }
        )
    }

    pub fn answer(self, session: &mut Session, timeline: &Timeline) -> Result<Response> {
        session.take_caveats();
        Ok(match self {
            Self::Move { at, to } => reply_with(motion::go(session, timeline, at, to)?, session),
            Self::Values {
                at,
                watches,
                opened,
            } => {
                session.select(&at)?;
                reply_with(panel(session, &watches, &opened), session)
            }
            Self::Whole { at, branch } => {
                session.select(&at)?;
                reply_with(session.outline_text(&branch, WHOLE)?, session)
            }
            Self::Source { file } => {
                reply_with(session.source(session.source_named(&file)?)?, session)
            }
            Self::Scope { file, line } => {
                let file = file.into();
                reply_with(
                    session.variables_at(&Location::Line { file, line })?,
                    session,
                )
            }
            Self::Check { point } => reply_with(session.site_of(&point.parse()?)?.line, session),
            Self::Counts { file, stream } => {
                let file = session.source_named(&file)?.to_owned();
                reply_with(session.line_counts_in(stream, &file)?, session)
            }
            Self::Landmarks => reply_with(session.landmarks(timeline)?, session),
            Self::Waits { turns } => reply_with(session.waits_after(timeline, &turns)?, session),
            Self::Tasks => reply_with(session.task_lanes(timeline)?, session),
            Self::TaskWaits { polls } => {
                let wait = |&(stream, task, poll): &_| session.task_wait(stream, task, poll);
                let waits = polls.iter().map(wait).collect::<Result<Vec<_>, _>>()?;
                reply_with(waits, session)
            }
            Self::Blockers { at } => {
                session.select(&at)?;
                reply_with(blockers(session, timeline)?, session)
            }
        })
    }
}

fn panel(session: &mut Session, watches: &[String], opened: &[Opened]) -> Panel {
    let rows = |rows: reprise_debugger::Result<_>| {
        rows.map_or_else(|error| Rows::Error(error.to_string()), Rows::Read)
    };
    let locals = rows(session.outline_locals());
    let watch = |text: &String| rows(session.outline(text).map(|row| vec![row]));
    let watches = watches.iter().map(watch).collect();
    let children = |it: &Opened| rows(session.outline_children(&it.branch, it.from..it.to));
    Panel {
        locals,
        watches,
        children: opened.iter().map(children).collect(),
    }
}

fn blockers(session: &mut Session, timeline: &Timeline) -> Result<Vec<Blocked>> {
    let holder = |it: &Holder| timeline.point(it.moment, it.thread).at(&it.place);
    let wait = |Wait { thread, reason, .. }| match reason {
        Reason::Join { joins } => Some(Blocked::Join { thread, joins }),
        Reason::Lock { kind, holders, .. } => Some(Blocked::Lock {
            thread,
            lock: kind,
            holders: holders.iter().map(holder).collect(),
        }),
        Reason::Other { .. } => None,
    };
    Ok(session.waits()?.into_iter().filter_map(wait).collect())
}
