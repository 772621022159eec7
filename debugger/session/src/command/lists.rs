//! The commands that ask something of the whole run, and list what they find.

use std::collections::VecDeque;
use std::path::Path;

use reprise_abi::syscall::Call;
use reprise_abi::{StreamId, ThreadId};
use reprise_trace::Kind;
use reprise_words as words;
use serde::Serialize;

use super::{Listener, SourceLine, Update};
use crate::{Caveat, CaveatKind, Held, Hit, Position, PrintPoint, Result, Session, Undecided};

/// How long a list has turned out to be.
#[derive(Debug, Serialize)]
pub struct Listed {
    /// The number of its rows.
    #[serde(skip)]
    pub count: usize,
    /// What one is called.
    #[serde(skip)]
    pub noun: &'static str,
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

impl Undecided {
    /// What to say of these hits.
    pub fn caveat(&self) -> Caveat {
        let (hits, Self { first, error, .. }) = (words::count(self.count, "hit"), self);
        let text =
            format!("left out {hits} where the condition has no value, first at {first}: {error}");
        Caveat::new(CaveatKind::Unevaluated, text)
    }
}

impl Session {
    pub(super) fn list_hits(
        &mut self,
        points: &[PrintPoint],
        only: Option<StreamId>,
        listener: Listener<'_>,
    ) -> Result<Listed> {
        let log = self.prepare_log(points, only)?;
        for (point, site) in points.iter().zip(log.sites()) {
            self.remark_on(&point.location, site);
        }
        self.announce_notes(listener)?;
        let mut positions = Vec::new();
        let undecided = self.run_log(log, |hits: &[Hit]| {
            let first = positions.len() + 1;
            positions.extend(hits.iter().map(|hit| hit.position));
            listener(Update::Hits(first, hits))
        });
        // Those so far can be gone to, even if the rest was interrupted.
        let listed = self.remember(positions, "hit");
        if let Some(undecided) = undecided? {
            self.monitor.add_caveat(undecided.caveat());
        }
        Ok(listed)
    }

    pub(super) fn list_values(
        &mut self,
        expression: &str,
        listener: Listener<'_>,
    ) -> Result<Listed> {
        let mut positions = Vec::new();
        let lifetime = self.history(expression, |values: &[Held]| {
            let first = positions.len() + 1;
            positions.extend(values.iter().map(|held| Position::from(held.moment)));
            listener(Update::Values(first, values))
        });
        let lifetime = match lifetime {
            Err(error) if positions.is_empty() => return Err(error),
            lifetime => lifetime,
        };
        let listed = self.remember(positions, "value");
        if let Some(freed) = lifetime?.until {
            self.note(format_args!(
                "its memory is freed or reallocated at {freed}"
            ));
        }
        Ok(listed)
    }

    pub(super) fn list_output(&mut self, text: &str, listener: Listener<'_>) -> Result<Listed> {
        let mut lines = self.output()?;
        lines.retain(|line| line.text.contains(text));
        listener(Update::Output(1, &lines))?;
        Ok(self.remember(lines.iter().map(|it| it.moment.into()).collect(), "line"))
    }

    /// Makes these the rows that `hit N` chooses from.
    fn remember(&mut self, positions: Vec<Position>, noun: &'static str) -> Listed {
        let count = positions.len();
        self.commands.bookmarks.hits = positions;
        Listed { count, noun }
    }

    /// The events that hold `text`. With none, those near the present.
    pub(super) fn list_events(&mut self, text: &str) -> Result<Events> {
        const EACH_SIDE: usize = 10;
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
