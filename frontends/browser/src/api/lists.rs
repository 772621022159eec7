//! Starts listings, and reads from them.

use anyhow::Result;
use reprise_debugger::command::{self, Command, Update};
use reprise_debugger::timeline::Timeline;
use reprise_debugger::types::{Channel, Location};
use reprise_debugger::{Position, PrintPoint, Selection, Session};
use serde::{Deserialize, Serialize};

use crate::listing::{Entry, ListingWriter, Listings, Row, Stage};
use crate::run::Run;
use crate::worker::lock;

/// No answer holds more rows.
const MOST_ROWS: usize = 1000;
/// Nor more dots, so that the page is never busy with one for long.
const MOST_DOTS: usize = 1 << 18;

/// A print point, as the user has entered it.
#[derive(Deserialize)]
pub struct PrintForm {
    file: String,
    line: u32,
    format: String,
    condition: String,
}

impl PrintForm {
    pub fn parse(&self) -> Result<PrintPoint> {
        let location = Location::Line {
            file: self.file.as_str().into(),
            line: self.line,
        };
        let condition = Some(self.condition.trim()).filter(|text| !text.is_empty());
        Ok(PrintPoint::new(location, &self.format, condition)?)
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Query {
    Prints { points: Vec<PrintForm> },
    Output,
    History { at: Selection, expression: String },
}

impl Query {
    pub fn start(self, run: &Run, listings: &mut Listings) -> u64 {
        let worker = match self {
            Self::Output => &run.annotator,
            _ => &run.lister,
        };
        listings.start(worker, &run.timeline, |it, out| self.fill(it, out))
    }

    /// Puts the rows and the notes of a command in a listing.
    fn fill(self, session: &mut Session, out: &ListingWriter) -> Result<()> {
        let mut sites = Vec::new();
        let command = match self {
            Self::Output => Command::Output(String::new()),
            Self::History { at, expression } => {
                session.select(&at)?;
                Command::History(expression)
            }
            Self::Prints { points } => {
                let mut usable = Vec::new();
                for (series, form) in (0..=u8::MAX).zip(points) {
                    match form.parse().and_then(|it| Ok((session.site_of(&it)?, it))) {
                        Ok((site, point)) => {
                            usable.push(point);
                            sites.push((site, series));
                        }
                        // A point that is wrong for this run is left out, and the others still print.
                        Err(error) => out.note(format!("line {}: {error}", form.line)),
                    }
                }
                Command::Log(usable, None)
            }
        };
        let series = |row: &command::Row| match row {
            command::Row::Hit(hit) => (sites.iter())
                .find(|(site, _)| site.line == hit.line && site.file == hit.file)
                .map_or(0, |&(_, series)| series),
            command::Row::Output(line) => (line.channel == Channel::Stderr).into(),
            command::Row::Value(_) | command::Row::Call(_) => 0,
        };
        session.execute(command, &mut |update| match update {
            Update::Note(text) => {
                out.note(text);
                Ok(())
            }
            Update::Rows(_, rows) => rows.iter().try_for_each(|row| out.push(row, series(row))),
        })?;
        Ok(())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListingStatus {
    count: usize,
    is_done: bool,
    progress: f64,
    notes: Vec<String>,
}

pub fn status(entry: &Entry) -> ListingStatus {
    let listing = lock(&entry.listing);
    let progress = match listing.stage {
        Stage::Queued => 0.0,
        Stage::Running => entry.worker.progress(),
        Stage::Done => 1.0,
    };
    ListingStatus {
        count: listing.rows.len(),
        is_done: listing.stage == Stage::Done,
        progress,
        notes: listing.notes.clone(),
    }
}

pub fn rows(entry: &Entry, from: usize, count: usize) -> Vec<Row> {
    let listing = lock(&entry.listing);
    let rest = listing.rows.get(from..).unwrap_or_default();
    rest.iter().take(count.min(MOST_ROWS)).cloned().collect()
}

/// What the timeline needs of each row, as two `f64`: its time, and `256 * thread + series`.
pub fn dots(entry: &Entry, from: usize) -> Vec<u8> {
    let listing = lock(&entry.listing);
    let mut bytes = Vec::new();
    for row in (listing.rows.get(from..).unwrap_or_default().iter()).take(MOST_DOTS) {
        let owner = 256 * u64::from(row.thread.0) + u64::from(row.series);
        bytes.extend((row.time.0 as f64).to_le_bytes());
        bytes.extend((owner as f64).to_le_bytes());
    }
    bytes
}

/// How many rows come before a position, and how many more are at it.
#[derive(Serialize)]
pub struct RowIndex {
    before: usize,
    at: usize,
}

pub fn seek(entry: &Entry, timeline: &Timeline, position: &str) -> Result<RowIndex> {
    let position: Position = position.parse()?;
    let now = (timeline.time(position.moment), position.moment);
    let listing = lock(&entry.listing);
    let rows = &listing.rows;
    let before = rows.partition_point(|row| (row.time, row.position.moment) < now);
    let at = rows[before..].partition_point(|row| row.position.moment == position.moment);
    Ok(RowIndex { before, at })
}
