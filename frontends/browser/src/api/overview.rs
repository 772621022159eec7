//! All that is known of a run without replaying it.

use anyhow::Result;
use reprise_debugger::Caveat;
use reprise_debugger::command::{ProcessRow, SPECS};
use reprise_debugger::timeline::{Marker, Pause, Point, ThreadLife, Time, Timeline, Timeslice};
use reprise_debugger::types::ThreadId;
use reprise_hunt::{CauseSite, Verdict};
use serde::Serialize;

use crate::run::Run;

#[derive(Serialize)]
pub struct Overview<'a> {
    name: &'a str,
    ending: String,
    outcome: &'static str,
    cause: Option<Cause<'a>>,
    end: Time,
    lanes: Vec<&'a ThreadLife>,
    marks: &'a [Marker],
    turns: Columns,
    folder: String,
    files: Vec<String>,
    processes: Vec<ProcessRow>,
    /// The names of the prompt's commands. The page leaves out advice to use those.
    commands: Vec<&'static str>,
}

/// What a hunt has found.
#[derive(Serialize)]
struct Cause<'a> {
    summary: &'a str,
    proven: bool,
    /// Each with where it is on the timeline, if the run came to it.
    sites: Vec<(&'a CauseSite, Option<Point>)>,
    caveats: &'a [Caveat],
}

/// The threads' timeslices, in columns, since there may be millions.
#[derive(Serialize)]
struct Columns {
    start: Vec<Time>,
    thread: Vec<ThreadId>,
    /// Indexes into `calls`.
    pause: Vec<usize>,
    /// The system calls in which threads have blocked.
    calls: Vec<String>,
}

pub fn describe(run: &Run) -> Result<Overview<'_>> {
    let (folder, files, processes) = run.stepper.ask(|session| {
        let files = session.sources().map(|it| it.display().to_string());
        let folder = session.folder().display().to_string();
        Ok((folder, files.collect(), session.processes()?))
    })?;
    Ok(Overview {
        name: &run.recording.name,
        ending: reprise_words::ending(run.ending),
        outcome: match run.ending {
            None => "cut",
            Some(_) if run.has_failed() => "fail",
            Some(_) => "pass",
        },
        cause: (run.recording.verdict.as_ref()).map(|it| cause(it, &run.timeline)),
        end: run.timeline.end,
        lanes: run.timeline.threads.values().collect(),
        marks: &run.timeline.markers,
        turns: columns(&run.timeline.timeslices),
        folder,
        files,
        processes,
        commands: SPECS.iter().map(|it| it.name()).collect(),
    })
}

fn cause<'a>(Verdict { cause, caveats }: &'a Verdict, timeline: &Timeline) -> Cause<'a> {
    let point = |site: &CauseSite| Some(timeline.point(site.moment?, site.thread));
    Cause {
        summary: &cause.summary,
        proven: cause.proven,
        sites: cause.sites.iter().map(|it| (it, point(it))).collect(),
        caveats,
    }
}

fn columns(slices: &[Timeslice]) -> Columns {
    let mut pauses = vec![Pause::Ready];
    let number = |slice: &Timeslice| {
        let known = pauses.iter().position(|&pause| pause == slice.pause);
        known.unwrap_or_else(|| {
            pauses.push(slice.pause);
            pauses.len() - 1
        })
    };
    let call = |pause| match pause {
        Pause::Blocked(Some(call)) => call.to_string(),
        Pause::Blocked(None) | Pause::Ready => String::new(),
    };
    Columns {
        start: slices.iter().map(|slice| slice.start).collect(),
        thread: slices.iter().map(|slice| slice.thread).collect(),
        pause: slices.iter().map(number).collect(),
        calls: pauses.into_iter().map(call).collect(),
    }
}
