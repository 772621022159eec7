//! Starts listings, and reads from them.

use anyhow::Result;
use reprise_debugger::command::{Command, Update};
use reprise_debugger::timeline::Timeline;
use reprise_debugger::types::{Channel, Location};
use reprise_debugger::{Hit, Position, PrintPoint, Session};
use serde::{Deserialize, Serialize};

use super::motion::At;
use crate::listing::{Entry, ListingWriter, Listings, Row, Stage};
use crate::run::Run;
use crate::worker::lock;

/// No answer holds more rows.
const MOST_ROWS: usize = 1000;
/// Nor more dots, so that the page is never busy with one for long.
const MOST_DOTS: usize = 1 << 18;

#[derive(Deserialize)]
pub struct Point {
    file: String,
    line: u32,
    format: String,
    condition: String,
}

impl Point {
    pub fn parse(&self) -> Result<PrintPoint> {
        let location = Location::Line {
            file: self.file.as_str().into(),
            line: self.line,
        };
        let condition = Some(self.condition.trim()).filter(|text| !text.is_empty());
        Ok(PrintPoint::new(location, &self.format, condition)?)
    }
}

/// Checks a print point, and returns the line that it resolves to.
pub fn check(session: &Session, point: &Point) -> Result<u32> {
    let log = session.prepare_log(&[point.parse()?], None)?;
    Ok(log.sites()[0].line)
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Query {
    Prints { points: Vec<Point> },
    Output,
    History { at: At, expression: String },
}

impl Query {
    pub fn start(self, run: &Run, listings: &mut Listings) -> u64 {
        let worker = match self {
            Self::Output => &run.annotator,
            _ => &run.lister,
        };
        listings.start(worker, &run.timeline, move |session, out| match self {
            Self::Prints { points } => prints(session, &points, out),
            Self::Output => fill(session, Command::Output(String::new()), out, |_| 0),
            Self::History { at, expression } => {
                at.restore(session)?;
                fill(session, Command::History(expression), out, |_| 0)
            }
        })
    }
}

/// A point that is wrong for this run is left out, and the others still print.
fn prints(session: &mut Session, points: &[Point], out: &ListingWriter) -> Result<()> {
    let (mut usable, mut series) = (Vec::new(), Vec::new());
    for (number, point) in (0..=u8::MAX).zip(points) {
        let prepare = || {
            let parsed = point.parse()?;
            let log = session.prepare_log(std::slice::from_ref(&parsed), None)?;
            anyhow::Ok((parsed, log.sites()[0].clone()))
        };
        match prepare() {
            Ok((parsed, site)) => {
                usable.push(parsed);
                series.push((site.file, site.line, number));
            }
            Err(error) => out.note(format!("line {}: {error}", point.line)),
        }
    }
    let series_of = |hit: &Hit| {
        let own = (series.iter()).find(|(file, line, _)| *line == hit.line && *file == hit.file);
        own.map_or(0, |it| it.2)
    };
    fill(session, Command::Log(usable, None), out, series_of)
}

/// Puts the rows and the notes of a command in a listing.
fn fill(
    session: &mut Session,
    command: Command,
    out: &ListingWriter,
    series_of: impl Fn(&Hit) -> u8,
) -> Result<()> {
    let mut listener = |update: Update<'_>| match update {
        Update::Note(text) => {
            out.note(text);
            Ok(())
        }
        Update::Hits(_, hits) => (hits.iter())
            .try_for_each(|it| out.push(it.position, it.thread, series_of(it), &it.text)),
        Update::Values(_, values) => {
            (values.iter()).try_for_each(|it| out.push(it.moment.into(), it.thread, 0, &it.text))
        }
        Update::Output(_, lines) => lines.iter().try_for_each(|line| {
            let series = (line.channel == Channel::Stderr).into();
            out.push(line.moment.into(), line.thread, series, &line.text)
        }),
    };
    session.execute(command, &mut listener)?;
    Ok(())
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
        bytes.extend((row.time as f64).to_le_bytes());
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
    let now = (
        timeline.time(position.moment).unwrap_or_default().0,
        position.moment,
    );
    let listing = lock(&entry.listing);
    let rows = &listing.rows;
    let before = rows.partition_point(|row| (row.time, row.position.moment) < now);
    let at = rows[before..].partition_point(|row| row.position.moment == position.moment);
    Ok(RowIndex { before, at })
}
