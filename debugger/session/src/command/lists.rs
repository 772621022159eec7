//! The commands that ask something of the whole run, and list what they find.

use std::collections::VecDeque;
use std::path::Path;

use reprise_abi::syscall::Call;
use reprise_abi::{StreamId, ThreadId};
use reprise_trace::Kind;
use reprise_words as words;
use serde::Serialize;

use super::{CallRow, Listener, Reply, SourceLine, Update};
use crate::{
    Assignment, Caveat, CaveatKind, Hit, OutputLine, Position, PrintPoint, Result, Session,
    Undecided,
};

/// A row of a list that is shown as it grows.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Row {
    /// Of `log`.
    Hit(Hit),
    /// Of `calls`.
    Call(CallRow),
    /// Of `history`.
    Value(Assignment),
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

    /// The async task that it was in, for the rows that tell.
    pub fn task(&self) -> Option<usize> {
        match self {
            Self::Hit(it) => it.task,
            Self::Output(it) => it.task,
            Self::Call(_) | Self::Value(_) => None,
        }
    }
}

/// Some events of the present process.
#[derive(Debug, Serialize)]
pub struct Events {
    /// In order.
    pub hits: Vec<EventRow>,
    /// How many of them lie in the past.
    #[serde(skip)]
    pub past: usize,
}

/// An event of the trace, in words.
#[derive(Debug, Serialize)]
pub struct EventRow {
    /// When.
    pub moment: Position,
    /// The thread that was running.
    pub thread: ThreadId,
    /// What.
    pub text: String,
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
    /// Passes the rows that `find` finds on to the listener, and makes them those that `hit N`
    /// chooses from. The rows so far can be gone to even if the rest was interrupted.
    pub(super) fn list_rows(
        &mut self,
        noun: &'static str,
        listener: Listener<'_>,
        find: impl FnOnce(&mut Self, RowSink<'_>) -> Result<()>,
    ) -> Result<Reply> {
        self.announce_notes(listener)?;
        let mut positions = Vec::new();
        let outcome = find(self, &mut |rows| {
            let first = positions.len() + 1;
            positions.extend(rows.iter().map(|row| row.summary().0));
            listener(Update::Rows(first, rows))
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
        listener: Listener<'_>,
    ) -> Result<Reply> {
        let log = self.prepare_log(points, only)?;
        for (point, site) in points.iter().zip(log.sites()) {
            self.note_site(&point.location, site);
        }
        let streams: Vec<_> = log
            .sites()
            .iter()
            .flat_map(|it| it.streams.clone())
            .collect();
        self.list_rows("hit", listener, |session, sink| {
            let undecided = session.naming_tasks(&streams, |session, namer| {
                session.run_log(log, |mut hits: Vec<Hit>| {
                    let rows = hits.iter_mut();
                    namer.name(rows.map(|it| (it.position.moment, it.thread, &mut it.task)))?;
                    sink(hits.into_iter().map(Row::Hit).collect())
                })
            })?;
            if let Some(Undecided {
                count,
                first,
                error,
            }) = undecided
            {
                let hits = words::count(count, "hit");
                let text = format!(
                    "left out {hits} where the condition has no value, first at {first}: {error}"
                );
                (session.monitor).add_caveat(Caveat::new(CaveatKind::Unevaluated, text));
            }
            Ok(())
        })
    }

    pub(super) fn list_values(&mut self, place: &str, listener: Listener<'_>) -> Result<Reply> {
        self.list_rows("value", listener, |session, sink| {
            let sink = |values: Vec<_>| sink(values.into_iter().map(Row::Value).collect());
            if let Some(freed) = session.history(place, sink)? {
                session.note(format!("its memory is freed at {freed}"));
            }
            Ok(())
        })
    }

    pub(super) fn list_output(&mut self, text: &str, listener: Listener<'_>) -> Result<Reply> {
        self.list_rows("line", listener, |session, sink| {
            let mut lines = session.output()?;
            lines.retain(|line| line.text.contains(text));
            let streams: Vec<_> = lines.iter().map(|it| it.moment.stream).collect();
            session.naming_tasks(&streams, |_, namer| {
                namer.name(
                    lines
                        .iter_mut()
                        .map(|it| (it.moment, it.thread, &mut it.task)),
                )
            })?;
            sink(lines.into_iter().map(Row::Output).collect())
        })
    }

    /// The events that hold `text`. With none, those near the present.
    pub(super) fn list_events(&mut self, text: &str) -> Result<Events> {
        const EACH_SIDE: usize = 10;
        self.depend_on_whole_run();
        let now = self.position().moment;
        let (mut past, mut future) = (VecDeque::new(), Vec::new());
        self.events(|event| {
            if !matches!(text, "" | "all") && !describe(&event.kind).contains(text) {
                return;
            }
            if event.moment < now {
                past.push_back(event);
            } else if !text.is_empty() || future.len() < EACH_SIDE {
                future.push(event);
            }
            if text.is_empty() && past.len() > EACH_SIDE {
                past.pop_front();
            }
        })?;
        let rows = past.iter().chain(&future).map(|event| EventRow {
            moment: event.moment.into(),
            thread: event.thread,
            text: describe(&event.kind),
        });
        let (hits, past): (Vec<_>, _) = (rows.collect(), past.len());
        self.commands.bookmarks.hits = hits.iter().map(|row| row.moment).collect();
        Ok(Events { hits, past })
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

fn describe(kind: &Kind) -> String {
    match *kind {
        Kind::Start { .. } => "start".into(),
        Kind::Syscall { number, result } => {
            let call = Call {
                number,
                args: [0; 6],
            };
            match result {
                -4095..0 => format!("{call} = {}", words::errno(-result as i32)),
                0x1000_0000.. => format!("{call} = {result:#x}"),
                _ => format!("{call} = {result}"),
            }
        }
        Kind::Instruction => "input from the processor".into(),
        Kind::Switch { to, .. } => format!("switch to thread {to}"),
        Kind::Signal { number, .. } => format!("signal {}", words::signal(number)),
        Kind::Outside => "memory changed from outside".into(),
        Kind::FarReturn => "far return".into(),
        Kind::End(ending) => format!("end: {}", words::ending(Some(ending))),
    }
}
