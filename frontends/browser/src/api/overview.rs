//! All that is known of a run without replaying it.

use std::ffi::OsString;

use anyhow::Result;
use reprise_debugger::is_failure;
use reprise_debugger::timeline::{Lane, Mark, MarkKind, Pause, Timeline, Turn};
use reprise_debugger::types::{Call, Ending, FileKind, Pid, StreamId, StreamInfo, ThreadId, Trace};
use serde::Serialize;

use super::json::{LanePoint, Marker};
use crate::run::Run;

#[derive(Serialize)]
pub struct Overview<'a> {
    name: &'a str,
    ending: String,
    outcome: &'static str,
    end: u64,
    lanes: Vec<LaneJson>,
    marks: Vec<Marker>,
    turns: Turns,
    #[serde(flatten)]
    catalog: Catalog,
}

/// The source files and the processes of a trace.
#[derive(Serialize)]
struct Catalog {
    folder: String,
    files: Vec<String>,
    processes: Vec<Process>,
}

#[derive(Serialize)]
struct Process {
    stream: StreamId,
    pid: Pid,
    #[serde(serialize_with = "reprise_words::lossy_words")]
    arguments: Vec<OsString>,
}

#[derive(Serialize)]
struct LaneJson {
    thread: ThreadId,
    stream: StreamId,
    parent: Option<ThreadId>,
    born: u64,
    died: Option<u64>,
}

/// The threads' timeslices, in columns, since there may be millions.
#[derive(Serialize)]
struct Turns {
    start: Vec<u64>,
    thread: Vec<ThreadId>,
    /// Indexes into `calls`.
    pause: Vec<usize>,
    /// The system calls in which threads have blocked.
    calls: Vec<String>,
}

pub fn describe(run: &Run) -> Result<Overview<'_>> {
    let timeline = &run.timeline;
    let marks = timeline.marks().iter();
    Ok(Overview {
        catalog: run.stepper.ask(|session| Ok(catalog(session.trace())))?,
        name: &run.recording.name,
        ending: reprise_words::ending(run.ending),
        outcome: match run.ending {
            None => "cut",
            Some(_) if run.has_failed() => "fail",
            Some(_) => "pass",
        },
        end: timeline.end().0,
        lanes: timeline.lanes().map(lane).collect(),
        marks: marks.filter_map(|it| mark(timeline, it)).collect(),
        turns: turns(timeline.turns()),
    })
}

fn catalog(trace: &Trace) -> Catalog {
    let process = |stream: &StreamInfo| Process {
        stream: stream.id,
        pid: stream.pid,
        arguments: stream.arguments.clone(),
    };
    let sources = trace.files().filter(|file| file.kind == FileKind::Source);
    Catalog {
        folder: trace.header().folder.to_string_lossy().into(),
        files: sources
            .map(|file| file.path.to_string_lossy().into())
            .collect(),
        processes: trace.streams().iter().map(process).collect(),
    }
}

fn lane(lane: &Lane) -> LaneJson {
    LaneJson {
        thread: lane.thread,
        stream: lane.stream,
        parent: lane.parent,
        born: lane.born.0,
        died: lane.died.map(|died| died.0),
    }
}

fn mark(timeline: &Timeline, mark: &Mark) -> Option<Marker> {
    let (kind, text) = match mark.kind {
        MarkKind::Signal(number) => ("signal", reprise_words::signal(number)),
        MarkKind::End(ending) => {
            let kind = match ending {
                Ending::Replaced => "exec",
                _ if is_failure(ending) => "failure",
                _ => "end",
            };
            (kind, reprise_words::ending(Some(ending)))
        }
        _ => return None,
    };
    let point = LanePoint::new(timeline, mark.moment, mark.thread);
    timeline
        .time(mark.moment)
        .map(|_| Marker { kind, text, point })
}

fn turns(turns: &[Turn]) -> Turns {
    let mut pauses = vec![Pause::Ready];
    let mut number = |turn: &Turn| {
        let known = pauses.iter().position(|&pause| pause == turn.pause);
        known.unwrap_or_else(|| {
            pauses.push(turn.pause);
            pauses.len() - 1
        })
    };
    let pause = turns.iter().map(&mut number).collect();
    let call = |pause| match pause {
        Pause::Blocked(Some(number)) => Call {
            number,
            args: [0; 6],
        }
        .to_string(),
        Pause::Blocked(None) | Pause::Ready => String::new(),
    };
    Turns {
        start: turns.iter().map(|turn| turn.start.0).collect(),
        thread: turns.iter().map(|turn| turn.thread).collect(),
        pause,
        calls: pauses.into_iter().map(call).collect(),
    }
}
