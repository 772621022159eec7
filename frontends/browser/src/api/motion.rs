//! Moves the session for the page, and describes where it has stopped.

use anyhow::Result;
use reprise_debugger::Direction::{Backward, Forward};
use reprise_debugger::command::{Command, Reply};
use reprise_debugger::timeline::{Point, Time, Timeline};
use reprise_debugger::types::{Frame, Location, StreamId, ThreadId};
use reprise_debugger::{Answer, Change, Failure, Motion, Selection, Session, StopReason};
use serde::{Deserialize, Serialize};

/// A stack that has overflowed is sent only this far past the selected frame.
const MOST_FRAMES: usize = 300;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Move {
    Stay,
    Start,
    End,
    /// That of the run, or of one of its tests.
    Failure {
        test: Option<String>,
    },
    Time {
        time: Time,
        thread: ThreadId,
    },
    /// To its first line.
    Thread {
        thread: ThreadId,
    },
    Task {
        time: Time,
        stream: StreamId,
        task: usize,
    },
    Step {
        back: bool,
    },
    Next {
        back: bool,
    },
    Finish {
        back: bool,
    },
    Line {
        back: bool,
        file: String,
        line: u32,
    },
    Origin {
        expression: String,
        follow: bool,
    },
}

/// Where a move has led.
#[derive(Serialize)]
pub struct Stop {
    #[serde(flatten)]
    point: Point,
    stream: StreamId,
    frame: usize,
    frames: Vec<Frame>,
    depth: usize,
    news: Option<News>,
}

/// What the page tells the user about a move.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum News {
    Remark {
        text: String,
    },
    Failure {
        what: String,
        text: Option<String>,
    },
    Origin {
        expression: String,
        change: Option<Change>,
        copies: usize,
        by: Option<String>,
        whole: bool,
    },
}

pub fn go(
    session: &mut Session,
    timeline: &Timeline,
    at: Option<Selection>,
    to: Move,
) -> Result<Stop> {
    // Another tab, or the last question, may have left the session elsewhere.
    at.map_or(Ok(()), |at| session.select(&at))?;
    let news = make_move(session, timeline, to)?;
    let (position, frames) = (session.position(), session.frames());
    Ok(Stop {
        point: timeline.point(position, session.thread()),
        stream: position.moment.stream,
        frame: session.frame_index(),
        frames: frames[..frames.len().min(session.frame_index() + MOST_FRAMES)].to_vec(),
        depth: frames.len(),
        news,
    })
}

fn make_move(session: &mut Session, timeline: &Timeline, to: Move) -> Result<Option<News>> {
    let travel = |motion, back| Command::Travel(motion, if back { Backward } else { Forward }, 1);
    // A program without debug info has no lines, and is still worth a look.
    let remark = |error: reprise_debugger::Error| News::Remark {
        text: error.to_string(),
    };
    let command = match to {
        Move::Stay => Command::Stay,
        Move::Start => return Ok(session.goto_first_line(timeline, Forward).err().map(remark)),
        Move::End => {
            return Ok(session
                .goto_first_line(timeline, Backward)
                .err()
                .map(remark));
        }
        Move::Time { time, thread } => {
            session.goto_time(timeline, time, thread)?;
            Command::Stay
        }
        Move::Thread { thread } => session
            .goto_thread(timeline, thread)
            .map(|()| Command::Stay)?,
        Move::Task { time, stream, task } => {
            session.goto_task(timeline, (stream, task), time)?;
            Command::Stay
        }
        Move::Failure { test } => {
            session.goto_process(session.streams()[0])?;
            Command::Panic(test)
        }
        Move::Step { back: false } | Move::Next { back: false }
            if awaits_exec(session, timeline) =>
        {
            session.goto_thread(timeline, session.thread())?;
            Command::Stay
        }
        Move::Step { back } => travel(Motion::Step, back),
        Move::Next { back } => travel(Motion::Next, back),
        Move::Finish { back } => travel(Motion::Finish, back),
        Move::Line { back, file, line } => {
            let file = file.into();
            travel(Motion::UntilAt(Location::Line { file, line }), back)
        }
        Move::Origin { expression, follow } => Command::Origin { expression, follow },
    };
    Ok(news(session.answer(command)?))
}

/// Whether the selected thread is a child that has yet to become its own program. Its next line is
/// in that one.
fn awaits_exec(session: &Session, timeline: &Timeline) -> bool {
    let life = timeline.threads.get(&session.thread());
    life.is_some_and(|it| it.stream != session.position().moment.stream)
        && !session.frames().iter().any(|frame| frame.place.is_user)
}

fn news(answer: Answer<Reply>) -> Option<News> {
    Some(match answer.value {
        Reply::Failed(failed) => {
            let (what, text) = match failed.failure {
                Failure::Panic(message) => ("panicked".into(), message),
                ending => (ending.to_string(), None),
            };
            News::Failure { what, text }
        }
        Reply::Origin { expression, origin } => News::Origin {
            expression,
            change: origin.change,
            copies: origin.copies.len(),
            by: origin.writer.describe(),
            whole: answer.caveats.is_empty(),
        },
        Reply::Arrived(arrived) => {
            let headline = match arrived.stop {
                Some(StopReason::Interrupted) => "Stopped".into(),
                _ => (arrived.edge.map(|it| it.to_string()))
                    .or(arrived.returned.map(|it| it.to_string()))?,
            };
            let text = [vec![headline], answer.notes].concat().join("; ");
            News::Remark { text }
        }
        _ => return None,
    })
}
