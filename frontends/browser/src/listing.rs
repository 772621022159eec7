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
/// A row's text is cut to this many bytes. The variables show all of a long value.
const LONGEST_TEXT: usize = 2000;
/// Older listings are dropped, since a tab that crashes never releases its own.
const MOST_LISTINGS: usize = 32;

#[derive(Clone, Serialize)]
pub struct Row {
    #[serde(rename = "moment")]
    pub position: Position,
    pub time: Time,
    pub thread: ThreadId,
    /// Which print point, or which channel.
    pub series: u8,
    pub text: Box<str>,
}

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// What the reader should know, such as why the list stops short.
    pub notes: Vec<String>,
    pub stage: Stage,
    bytes: usize,
    is_unwanted: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Queued,
    Running,
    Done,
}

/// A worker's handle for adding rows to a listing. Dropping it marks the listing as done.
pub struct ListingWriter {
    listing: Arc<Mutex<Listing>>,
    timeline: Arc<Timeline>,
}

impl ListingWriter {
    /// Adds a row. Fails once the listing is unwanted or too large.
    pub fn push(&self, row: &command::Row, series: u8) -> Result<(), Error> {
        let (position, thread, text) = row.summary();
        let text: Box<str> = match text.floor_char_boundary(LONGEST_TEXT) {
            end if end < text.len() => format!("{}…", &text[..end]).into(),
            _ => text.into(),
        };
        let mut listing = lock(&self.listing);
        if listing.is_unwanted {
            return Err(Error::Interrupted);
        }
        listing.bytes += size_of::<Row>() + text.len();
        if listing.bytes > MOST_BYTES {
            let why =
                "the rest is left out, to save memory\nhelp: a condition narrows a print point";
            return Err(Error::Refused(why.into()));
        }
        listing.rows.push(Row {
            time: self.timeline.time(position.moment),
            position,
            thread,
            series,
            text,
        });
        Ok(())
    }

    pub fn note(&self, note: impl Into<String>) {
        lock(&self.listing).notes.push(note.into());
    }

    /// Returns whether the list is still wanted.
    fn begin(&self) -> bool {
        let mut listing = lock(&self.listing);
        listing.stage = Stage::Running;
        !listing.is_unwanted
    }
}

impl Drop for ListingWriter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.note("the rest is missing: reprise has hit a bug of its own");
        }
        lock(&self.listing).stage = Stage::Done;
    }
}

/// A listing, and the worker that fills it.
#[derive(Clone)]
pub struct Entry {
    pub listing: Arc<Mutex<Listing>>,
    pub worker: Arc<Worker>,
}

impl Entry {
    /// Stops the worker from adding rows. Those so far are kept.
    pub fn stop(&self) {
        // While this is locked, the worker cannot move on to another's job.
        let mut listing = lock(&self.listing);
        listing.is_unwanted = true;
        if listing.stage == Stage::Running {
            self.worker.interrupt();
        }
    }
}

#[derive(Default)]
pub struct Listings {
    entries: BTreeMap<u64, Entry>,
    made: u64,
}

impl Listings {
    /// Has `worker` fill a new listing, and returns its number.
    pub fn start(
        &mut self,
        worker: &Arc<Worker>,
        timeline: &Arc<Timeline>,
        fill: impl FnOnce(&mut Session, &ListingWriter) -> Result<()> + Send + 'static,
    ) -> u64 {
        let writer = ListingWriter {
            listing: Arc::default(),
            timeline: timeline.clone(),
        };
        let entry = Entry {
            listing: writer.listing.clone(),
            worker: worker.clone(),
        };
        worker.post(move |session| {
            if writer.begin()
                && let Err(error) = session.and_then(|session| fill(session, &writer))
            {
                writer.note(error.to_string());
            }
        });
        self.made += 1;
        self.entries.insert(self.made, entry);
        if self.entries.len() > MOST_LISTINGS {
            (self.entries.pop_first()).inspect(|(_, oldest)| oldest.stop());
        }
        self.made
    }

    pub fn get(&self, id: u64) -> Result<Entry> {
        let entry = self.entries.get(&id).cloned();
        entry.context("this list has made room for those of other tabs\nhelp: reload the page")
    }

    pub fn forget(&mut self, id: u64) {
        self.entries.remove(&id).inspect(Entry::stop);
    }
}
