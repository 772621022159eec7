//! What the page asks by itself, to fill in the source and the timeline.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reprise_abi::{StreamId, ThreadId};
use reprise_debugger::timeline::{Panicked, Timeline, Waiting};
use reprise_debugger::{Holder, Position, Reason, Session, Wait};
use reprise_trace::FileKind;
use serde_json::{Map, Value, json};

use super::{At, place};

pub fn source(session: &Session, file: &str) -> Result<Value> {
    Ok(session.binaries().source(&path_of(session, file)?)?.into())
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

pub fn counts(session: &mut Session, file: &str, stream: StreamId) -> Result<Value> {
    if session.position().moment.stream != stream {
        session.goto_process(stream)?;
    }
    let counts = session.line_counts(&path_of(session, file)?.into())?;
    Ok(json!(counts))
}

pub fn landmarks(session: &mut Session, timeline: &Timeline) -> Result<Value> {
    let names = session.thread_names(timeline)?.into_iter();
    let names: Map<_, _> =
        (names.map(|(thread, name)| (thread.to_string(), name.into()))).collect();
    let mark = |panic: Panicked| {
        let mut mark = spot(timeline, panic.moment, panic.thread);
        mark["kind"] = "panic".into();
        mark["text"] = panic.message.unwrap_or_default().into();
        mark
    };
    let panics = session.panics()?;
    let asides = session.asides(timeline, &panics)?.into_iter();
    Ok(json!({
        "names": names,
        "panics": panics.into_iter().map(mark).collect::<Value>(),
        "asides": asides.map(|it| json!([it.start.0, it.end.0])).collect::<Value>(),
    }))
}

/// What follows each of some turns.
pub fn waits(session: &mut Session, timeline: &Timeline, turns: &[usize]) -> Result<Value> {
    let stop = |&turn: &usize| Some(timeline.turns().get(turn)?.stop);
    let stops: Option<Vec<_>> = turns.iter().map(stop).collect();
    let waits = session.waiting_at(&stops.context("there is no such turn")?)?;
    let wait = |wait: Waiting| json!({"what": wait.what, "place": place(&wait.place)});
    Ok(waits.into_iter().map(wait).collect())
}

/// Who waits for whom at a moment.
pub fn blockers(session: &mut Session, timeline: &Timeline, at: &At) -> Result<Value> {
    at.restore(session)?;
    let holder = |holder: &Holder| {
        let mut spot = spot(timeline, holder.moment, holder.thread);
        spot["place"] = place(&holder.place);
        spot
    };
    let wait = |wait: Wait| match wait.reason {
        Reason::Join(other) => json!({"thread": wait.thread.0, "joins": other.0}),
        Reason::Lock { kind, holders, .. } => {
            let holders: Value = holders.iter().map(holder).collect();
            json!({"thread": wait.thread.0, "lock": kind, "holders": holders})
        }
    };
    Ok(session.waits()?.into_iter().map(wait).collect())
}

/// A point on a lane, that can be drawn and gone to.
pub fn spot(timeline: &Timeline, position: impl Into<Position>, thread: ThreadId) -> Value {
    let position = position.into();
    json!({
        "moment": position.to_string(),
        "time": timeline.time(position.moment).unwrap_or_default().0,
        "thread": thread.0,
    })
}
