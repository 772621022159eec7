//! All that is known of a run without replaying it.

use anyhow::Result;
use reprise_abi::syscall::Call;
use reprise_debugger::is_failure;
use reprise_debugger::timeline::{Lane, Mark, MarkKind, Pause, Timeline, Turn};
use reprise_trace::{Ending, FileKind, StreamInfo, Trace};
use serde_json::{Value, json};

use crate::run::Run;

pub fn describe(run: &Run) -> Result<Value> {
    let mut answer = run.stepper.ask(|session| Ok(catalog(session.trace())))?;
    let timeline = &run.timeline;
    let marks = timeline.marks().iter();
    answer["name"] = run.recording.name.as_str().into();
    answer["ending"] = reprise_words::ending(run.ending).into();
    answer["outcome"] = json!(match run.ending {
        None => "cut",
        Some(_) if run.has_failed() => "fail",
        Some(_) => "pass",
    });
    answer["end"] = timeline.end().0.into();
    answer["lanes"] = timeline.lanes().map(lane).collect();
    answer["marks"] = marks.filter_map(|it| mark(timeline, it)).collect();
    answer["turns"] = turns(timeline.turns());
    Ok(answer)
}

fn catalog(trace: &Trace) -> Value {
    let process = |stream: &StreamInfo| {
        let words = stream.arguments.iter().map(|word| word.to_string_lossy());
        json!({"stream": stream.id.0, "pid": stream.pid.0, "arguments": words.collect::<Value>()})
    };
    let sources = trace.files().filter(|file| file.kind == FileKind::Source);
    json!({
        "folder": trace.header().folder.to_string_lossy(),
        "files": sources.map(|file| file.path.to_string_lossy()).collect::<Value>(),
        "processes": trace.streams().iter().map(process).collect::<Value>(),
    })
}

fn lane(lane: &Lane) -> Value {
    json!({
        "thread": lane.thread.0,
        "stream": lane.stream.0,
        "parent": lane.parent.map(|parent| parent.0),
        "born": lane.born.0,
        "died": lane.died.map(|died| died.0),
    })
}

fn mark(timeline: &Timeline, mark: &Mark) -> Option<Value> {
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
    Some(json!({
        "kind": kind,
        "text": text,
        "moment": mark.moment.to_string(),
        "time": timeline.time(mark.moment)?.0,
        "thread": mark.thread.0,
    }))
}

/// In columns, since there may be millions.
fn turns(turns: &[Turn]) -> Value {
    let mut pauses = vec![Pause::Ready];
    let mut number = |turn: &Turn| {
        let known = pauses.iter().position(|&pause| pause == turn.pause);
        known.unwrap_or_else(|| {
            pauses.push(turn.pause);
            pauses.len() - 1
        })
    };
    let pause: Value = turns.iter().map(&mut number).collect();
    let call = |pause| match pause {
        Pause::Blocked(Some(number)) => Call {
            number,
            args: [0; 6],
        }
        .to_string(),
        Pause::Blocked(None) | Pause::Ready => String::new(),
    };
    json!({
        "start": turns.iter().map(|turn| turn.start.0).collect::<Value>(),
        "thread": turns.iter().map(|turn| turn.thread.0).collect::<Value>(),
        "pause": pause,
        "calls": pauses.into_iter().map(call).collect::<Value>(),
    })
}
