//! What the page loads in the background: sources, line counts, panics and waits.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reprise_debugger::timeline::{Panicked, Timeline, Waiting};
use reprise_debugger::types::{FileKind, StreamId, ThreadId};
use reprise_debugger::{Holder, Reason, Session, Wait};
use serde::Serialize;

use super::json::{LanePoint, Marker, PlaceJson};
use super::motion::At;

pub fn source(session: &Session, file: &str) -> Result<String> {
    Ok(session.binaries().source(&path_of(session, file)?)?)
}

/// A downloaded crate's files are read from the disk, and no name may climb out of their folder.
fn path_of(session: &Session, file: &str) -> Result<PathBuf> {
    let mut stored = (session.trace().files()).filter(|it| it.kind == FileKind::Source);
    if let Some(stored) = stored.find(|it| it.path.to_string_lossy() == file) {
        return Ok(stored.path.clone());
    }
    let climbs = (Path::new(file).components()).any(|part| part == Component::ParentDir);
    ensure!(!climbs, reprise_debugger::Error::NoSource(file.into()));
    Ok(file.into())
}

pub fn counts(session: &mut Session, file: &str, stream: StreamId) -> Result<BTreeMap<u32, u64>> {
    if session.position().moment.stream != stream {
        session.goto_process(stream)?;
    }
    Ok(session.line_counts(&path_of(session, file)?.into())?)
}

#[derive(Serialize)]
pub struct Landmarks {
    names: BTreeMap<ThreadId, String>,
    panics: Vec<Marker>,
    asides: Vec<[u64; 2]>,
}

pub fn landmarks(session: &mut Session, timeline: &Timeline) -> Result<Landmarks> {
    let names = session.thread_names(timeline)?;
    let mark = |panic: Panicked| Marker {
        kind: "panic",
        text: panic.message.unwrap_or_default(),
        point: LanePoint::new(timeline, panic.moment, panic.thread),
    };
    let panics = session.panics()?;
    let asides = session.asides(timeline, &panics)?.into_iter();
    Ok(Landmarks {
        names,
        panics: panics.into_iter().map(mark).collect(),
        asides: asides.map(|it| [it.start.0, it.end.0]).collect(),
    })
}

#[derive(Serialize)]
pub struct WaitJson {
    what: String,
    place: PlaceJson,
}

/// What the thread waits for after each of these timeslices.
pub fn waits(session: &mut Session, timeline: &Timeline, turns: &[usize]) -> Result<Vec<WaitJson>> {
    let stop = |&turn: &usize| Some(timeline.turns().get(turn)?.stop);
    let stops: Option<Vec<_>> = turns.iter().map(stop).collect();
    let waits = session.waiting_at(&stops.context("there is no such turn")?)?;
    let wait = |wait: Waiting| WaitJson {
        what: wait.what,
        place: (&wait.place).into(),
    };
    Ok(waits.into_iter().map(wait).collect())
}

/// A thread that waits for others.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Blocked {
    Join {
        thread: ThreadId,
        joins: ThreadId,
    },
    Lock {
        thread: ThreadId,
        lock: &'static str,
        holders: Vec<LanePoint>,
    },
}

/// Who waits for whom at a moment.
pub fn blockers(session: &mut Session, timeline: &Timeline, at: &At) -> Result<Vec<Blocked>> {
    at.restore(session)?;
    let holder = |it: &Holder| LanePoint::new(timeline, it.moment, it.thread).at(&it.place);
    let wait = |Wait { thread, reason, .. }| match reason {
        Reason::Join(joins) => Blocked::Join { thread, joins },
        Reason::Lock { kind, holders, .. } => Blocked::Lock {
            thread,
            lock: kind,
            holders: holders.iter().map(holder).collect(),
        },
    };
    Ok(session.waits()?.into_iter().map(wait).collect())
}
