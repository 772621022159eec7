//! The commands that ask something of the whole run, and list what they find.

use std::path::Path;

use reprise_abi::{Moment, StreamId, ThreadId};
use serde::Serialize;

use super::filter::Attributed;
use super::{CallRow, Listener, Reply, RowFilter, SourceLine, Update};
use crate::{Error, HeldValue, Hit, OutputLine, Position, PrintPoint, Result, Session, ThreadName};

/// A row of a list that is shown as it grows.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Row {
    /// Of `log`.
    Hit(Hit),
    /// Of `calls`.
    Call(CallRow),
    /// Of `history`.
    Value(HeldValue),
    /// Of `output`.
    Output(OutputLine),
}

impl Row {
    /// What every row has: its position, its thread and its text.
    pub fn summary(&self) -> (Position, ThreadId, &str) {
        match self {
            Self::Hit(it) => (it.position, it.thread, &it.text),
            Self::Call(it) => (it.position, it.thread, &it.text),
            Self::Value(it) => (it.moment.into(), it.thread, &it.text),
            Self::Output(it) => (it.moment.into(), it.thread, &it.text),
        }
    }

    /// The name of its thread, and the async task that it was in.
    pub fn owner(&self) -> (&ThreadName, Option<usize>) {
        match self {
            Self::Hit(it) => (&it.name, it.task),
            Self::Call(it) => (&it.name, it.task),
            Self::Value(it) => (&it.name, it.task),
            Self::Output(it) => (&it.name, it.task),
        }
    }
}

impl Attributed for Row {
    fn attribution(&mut self) -> (Moment, ThreadId, &mut ThreadName, &mut Option<usize>) {
        match self {
            Self::Hit(it) => (it.position.moment, it.thread, &mut it.name, &mut it.task),
            Self::Call(it) => (it.position.moment, it.thread, &mut it.name, &mut it.task),
            Self::Value(it) => (it.moment, it.thread, &mut it.name, &mut it.task),
            Self::Output(it) => (it.moment, it.thread, &mut it.name, &mut it.task),
        }
    }
}

/// How often each line of a file ran.
#[derive(Debug, Serialize)]
pub struct LineCounts {
    /// For those that did, in order.
    pub counts: Vec<LineCount>,
    /// The whole file.
    #[serde(skip)]
    pub source: Vec<SourceLine>,
}

/// How often one line ran.
#[derive(Debug, Serialize)]
pub struct LineCount {
    /// Its number.
    pub line: u32,
    /// Its hits.
    pub count: u64,
}

/// Takes the next rows of a list.
pub(super) type RowSink<'a> = &'a mut dyn FnMut(Vec<Row>) -> Result<()>;

impl Session {
    /// Passes the rows that `find` finds in some processes on to the listener, and makes them those
    /// that `hit N` chooses from. The rows so far can be gone to even if the rest was interrupted.
    pub(super) fn list_rows(
        &mut self,
        noun: &'static str,
        streams: &[StreamId],
        filter: &RowFilter,
        listener: Listener<'_>,
        find: impl FnOnce(&mut Self, RowSink<'_>) -> Result<()>,
    ) -> Result<Reply> {
        self.announce_notes(listener)?;
        let mut positions = Vec::new();
        let outcome = self.selecting(streams, filter, |session, selector| {
            let outcome = find(session, &mut |mut rows| {
                selector.select(&mut rows)?;
                let first = positions.len() + 1;
                positions.extend(rows.iter().map(|row| row.summary().0));
                if !rows.is_empty() {
                    listener(Update::Rows(first, rows))?;
                }
                // An error is how a sink ends the search.
                match selector.has_overflowed {
                    true => Err(Error::Interrupted),
                    false => Ok(()),
                }
            });
            match outcome {
                Err(Error::Interrupted) if selector.has_overflowed => Ok(()),
                outcome => outcome,
            }
        });
        self.depend_on_whole_run();
        let count = positions.len();
        if outcome.is_ok() || count > 0 {
            self.commands.bookmarks.hits = positions;
        }
        outcome.map(|()| Reply::Listed { count, noun })
    }

    pub(super) fn list_hits(
        &mut self,
        points: &[PrintPoint],
        only: Option<StreamId>,
        filter: &RowFilter,
        listener: Listener<'_>,
    ) -> Result<Reply> {
        let log = self.prepare_log(points, only)?;
        for (point, site) in points.iter().zip(log.sites()) {
            self.note_site(&point.location, site);
        }
        let streams = Vec::from_iter(log.sites().iter().flat_map(|it| it.streams.clone()));
        self.list_rows("hit", &streams, filter, listener, |session, sink| {
            session.run_log(log, |hits| sink(hits.into_iter().map(Row::Hit).collect()))
        })
    }

    pub(super) fn list_values(
        &mut self,
        place: &str,
        filter: &RowFilter,
        listener: Listener<'_>,
    ) -> Result<Reply> {
        let streams = [self.process.stream()];
        self.list_rows("value", &streams, filter, listener, |session, sink| {
            let sink = |values: Vec<_>| sink(values.into_iter().map(Row::Value).collect());
            if let Some(freed) = session.history(place, sink)? {
                session.note(format!("its memory is freed at {freed}"));
            }
            Ok(())
        })
    }

    pub(super) fn list_output(
        &mut self,
        text: &str,
        filter: &RowFilter,
        listener: Listener<'_>,
    ) -> Result<Reply> {
        let mut lines = self.output()?;
        self.attribute_captured_output(&mut lines)?;
        let mut streams = Vec::from_iter(lines.iter().map(|it| it.moment.stream));
        streams.push(self.process.stream());
        streams.sort_unstable();
        streams.dedup();
        lines.retain(|line| line.text.contains(text));
        self.list_rows("line", &streams, filter, listener, |_, sink| {
            sink(lines.into_iter().map(Row::Output).collect())
        })
    }

    pub(super) fn count_lines(&mut self, file: Option<&Path>) -> Result<LineCounts> {
        self.depend_on_whole_run();
        let file = match file {
            Some(file) => self.program().source_file(file)?,
            None => self.present_line()?.0,
        };
        let source = SourceLine::all(&self.binaries.source(&file)?).collect();
        let counts = self.line_counts(&file)?.into_iter();
        let counts = counts
            .map(|(line, count)| LineCount { line, count })
            .collect();
        Ok(LineCounts { counts, source })
    }
}
