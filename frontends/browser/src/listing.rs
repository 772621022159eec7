//! Lists of moments that grow while the page reads them: hits, output, and the values of a history.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use reprise_debugger::timeline::{Time, Timeline};
use reprise_debugger::types::ThreadId;
use reprise_debugger::{Error, Position, Session, command};
use serde::Serialize;

use crate::worker::{Worker, lock};

/// A list that would take more memory than this is cut off.
const MOST_BYTES: usize = 1 << 30;
/// In a page of rows, a text is cut to this many bytes. The whole of one can be asked for.
const LONGEST_TEXT: usize = 2000;
/// Older listings are dropped, since a tab that crashes never releases its own.
const MOST_LISTINGS: usize = 32;
/// No answer holds more rows.
const MOST_ROWS: usize = 1000;
/// Nor more dots, so that the page is never busy with one for long.
const MOST_DOTS: usize = 1 << 18;

#[derive(Serialize)]
pub struct Row {
    #[serde(rename = "moment")]
    position: Position,
    time: Time,
    thread: ThreadId,
    /// Which print point, or which channel.
    series: u8,
    text: Box<str>,
}

/// A list, shared by the worker that fills it and the requests that read it.
pub struct Listing {
    state: Mutex<State>,
    worker: Arc<Worker>,
    timeline: Arc<Timeline>,
}

#[derive(Default)]
struct State {
    rows: Vec<Row>,
    status: Status,
    bytes: usize,
    is_running: bool,
    is_unwanted: bool,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    count: usize,
    is_done: bool,
    progress: f64,
    /// What the reader should know, such as why the list stops short.
    notes: Vec<String>,
}

/// How many rows come before a position, and how many more are at it.
#[derive(Serialize)]
pub struct RowIndex {
    before: usize,
    at: usize,
}

impl Listing {
    /// Adds a row. Fails once the listing is unwanted or too large.
    pub fn push(&self, row: &command::Row, series: u8) -> Result<(), Error> {
        let (position, thread, text) = row.summary();
        let mut state = lock(&self.state);
        if state.is_unwanted {
            return Err(Error::Interrupted);
        }
        state.bytes += size_of::<Row>() + text.len();
        if state.bytes > MOST_BYTES {
            let why =
                "the rest is left out, to save memory\nhelp: a condition narrows a print point";
            return Err(Error::Refused(why.into()));
        }
        state.rows.push(Row {
            time: self.timeline.time(position.moment),
            position,
            thread,
            series,
            text: text.into(),
        });
        state.status.count += 1;
        Ok(())
    }

    pub fn note(&self, note: impl Into<String>) {
        lock(&self.state).status.notes.push(note.into());
    }

    /// Stops the worker from adding rows. Those so far are kept.
    pub fn stop(&self) {
        // While this is locked, the worker cannot move on to another's job.
        let mut state = lock(&self.state);
        state.is_unwanted = true;
        if state.is_running {
            self.worker.interrupt();
        }
    }

    pub fn status(&self) -> Status {
        let mut state = lock(&self.state);
        if state.is_running {
            state.status.progress = self.worker.progress();
        }
        state.status.clone()
    }

    pub fn rows(&self, from: usize, count: usize) -> Vec<Row> {
        let state = lock(&self.state);
        let rest = state.rows.iter().skip(from);
        let clipped = |row: &Row| Row {
            text: match row.text.floor_char_boundary(LONGEST_TEXT) {
                end if end < row.text.len() => format!("{}…", &row.text[..end]).into(),
                _ => row.text.clone(),
            },
            ..*row
        };
        rest.take(count.min(MOST_ROWS)).map(clipped).collect()
    }

    /// The whole text of a row.
    pub fn text(&self, index: usize) -> Result<Box<str>> {
        let text = lock(&self.state).rows.get(index).map(|it| it.text.clone());
        text.context("there is no such row")
    }

    /// What the timeline needs of each row, as two `f64`: its time, and `256 * thread + series`.
    pub fn dots(&self, from: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for row in lock(&self.state).rows.iter().skip(from).take(MOST_DOTS) {
            let owner = 256 * u64::from(row.thread.0) + u64::from(row.series);
            bytes.extend((row.time.0 as f64).to_le_bytes());
            bytes.extend((owner as f64).to_le_bytes());
        }
        bytes
    }

    pub fn seek(&self, Position { moment, .. }: Position) -> RowIndex {
        let (now, rows) = (self.timeline.time(moment), &lock(&self.state).rows);
        let before = rows.partition_point(|row| (row.time, row.position.moment) < (now, moment));
        let at = rows[before..].partition_point(|row| row.position.moment == moment);
        RowIndex { before, at }
    }
}

/// Marks a listing as done when its job ends, however that happens.
struct Running(Arc<Listing>);

impl Running {
    /// `None` if the listing is no longer wanted.
    fn begin(listing: Arc<Listing>) -> Option<Self> {
        lock(&listing.state).is_running = true;
        Some(Self(listing)).filter(|it| !lock(&it.0.state).is_unwanted)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            (self.0).note("the rest is missing: reprise has hit a bug of its own");
        }
        let mut state = lock(&self.0.state);
        state.is_running = false;
        state.status.is_done = true;
        state.status.progress = 1.0;
    }
}

#[derive(Default)]
pub struct Listings {
    by_number: BTreeMap<u64, Arc<Listing>>,
    made: u64,
}

impl Listings {
    /// Has `worker` fill a new listing, and returns its number.
    pub fn start(
        &mut self,
        worker: &Arc<Worker>,
        timeline: &Arc<Timeline>,
        fill: impl FnOnce(&mut Session, &Listing) -> Result<()> + Send + 'static,
    ) -> u64 {
        let listing = Arc::new(Listing {
            state: Mutex::default(),
            worker: worker.clone(),
            timeline: timeline.clone(),
        });
        self.made += 1;
        self.by_number.insert(self.made, listing.clone());
        worker.post(move |session| {
            if let Some(Running(listing)) = &Running::begin(listing)
                && let Err(error) = session.and_then(|session| fill(session, listing))
            {
                listing.note(error.to_string());
            }
        });
        if self.by_number.len() > MOST_LISTINGS {
            (self.by_number.pop_first()).inspect(|(_, oldest)| oldest.stop());
        }
        self.made
    }

    pub fn get(&self, id: u64) -> Result<Arc<Listing>> {
        let listing = self.by_number.get(&id).cloned();
        listing.context("this list has made room for those of other tabs\nhelp: reload the page")
    }

    pub fn forget(&mut self, id: u64) {
        self.by_number.remove(&id).inspect(|it| it.stop());
    }
}
