//! Moves the session for the page, and describes where it has arrived.

use anyhow::Result;
use reprise_debugger::command::{Command, Reply, StopReason};
use reprise_debugger::timeline::{Time, Timeline};
use reprise_debugger::types::{Location, StreamId, ThreadId};
use reprise_debugger::{Caveat, Direction, Failure, Motion, Origin, Position, Session, Writer};
use serde::{Deserialize, Serialize};

use super::json::PlaceJson;

/// A stack that has overflowed is sent only this far past the selected frame.
const MOST_FRAMES: usize = 300;

/// The moment, thread and frame that the page has selected.
#[derive(Deserialize)]
pub struct At {
    moment: String,
    thread: Option<ThreadId>,
    frame: Option<usize>,
}

impl At {
    /// Another tab, or the last question, may have left the session elsewhere.
    pub fn restore(&self, session: &mut Session) -> Result<()> {
        let position = self.moment.parse()?;
        if position != session.position() || self.thread.is_none() || self.frame.is_none() {
            session.goto(position)?;
        }
        if let Some(thread) = self.thread.filter(|&it| it != session.thread()) {
            session.select_thread(thread)?;
        }
        Ok((self.frame).map_or(Ok(()), |frame| session.select_frame(frame))?)
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Move {
    Stay,
    Start,
    End,
    Failure,
    Time { time: u64, thread: ThreadId },
    Step { back: bool },
    Next { back: bool },
    Finish { back: bool },
    Line { back: bool, file: String, line: u32 },
    Origin { expression: String, follow: bool },
}

/// Where a move has led.
#[derive(Serialize)]
pub struct Arrival {
    moment: Position,
    time: u64,
    stream: StreamId,
    thread: ThreadId,
    frame: usize,
    frames: Vec<PlaceJson>,
    depth: usize,
    news: Option<News>,
    caveats: Vec<Caveat>,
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
        change: Option<[String; 2]>,
        copies: usize,
        by: Option<String>,
    },
}

pub fn go(session: &mut Session, timeline: &Timeline, at: Option<At>, to: Move) -> Result<Arrival> {
    if let Some(at) = &at {
        at.restore(session)?;
    }
    session.take_caveats();
    let news = match to {
        Move::Stay => None,
        Move::Start => edge(session, timeline, Direction::Forward),
        Move::End => edge(session, timeline, Direction::Backward),
        Move::Failure => {
            session.goto_process(session.trace().streams()[0].id)?;
            Some(failure(session.goto_failure()?))
        }
        Move::Time { time, thread } => {
            session.goto_time(timeline, Time(time), thread)?;
            None
        }
        Move::Step { back } => travel(session, at, &Motion::Step, back)?,
        Move::Next { back } => travel(session, at, &Motion::Next, back)?,
        Move::Finish { back } => travel(session, at, &Motion::Finish, back)?,
        Move::Line { back, file, line } => {
            let file = file.into();
            let motion = Motion::UntilAt(Location::Line { file, line });
            travel(session, at, &motion, back)?
        }
        Move::Origin { expression, follow } => Some(origin(
            session.goto_origin(&expression, follow)?,
            expression,
        )),
    };
    Ok(arrival(session, timeline, news))
}

/// A program without debug info has no lines, and is still worth a look.
fn edge(session: &mut Session, timeline: &Timeline, inward: Direction) -> Option<News> {
    let error = session.goto_first_line(timeline, inward).err()?;
    Some(News::Remark {
        text: error.to_string(),
    })
}

/// A motion that finds nothing leaves the page where it was, since the edge has nothing to show.
fn travel(
    session: &mut Session,
    from: Option<At>,
    motion: &Motion,
    back: bool,
) -> Result<Option<News>> {
    let direction = match back {
        true => Direction::Backward,
        false => Direction::Forward,
    };
    let way = if back { "earlier" } else { "later" };
    let command = Command::Travel(motion.clone(), direction, 1);
    let answer = session.execute(command, &mut |_| Ok(()))?;
    let Reply::Arrived(arrived) = answer.value else {
        unreachable!("a motion arrives");
    };
    let text = match (arrived.edge, arrived.out_of_lines) {
        (_, Some(thread)) => format!("Thread {thread} has no {way} line to go to"),
        (Some(_), None) => format!("This process does not run that line any {way}"),
        _ if arrived.stop == Some(StopReason::Interrupted) => "Stopped".to_owned(),
        _ => return Ok(None),
    };
    let text = [vec![text], answer.notes].concat().join("; ");
    from.map_or(Ok(()), |from| from.restore(session))?;
    Ok(Some(News::Remark { text }))
}

fn failure(failure: Failure) -> News {
    let (what, text) = match failure {
        Failure::Panic(message) => ("panicked".into(), message),
        Failure::Ending(ending) => (reprise_words::ending(Some(ending)), None),
    };
    News::Failure { what, text }
}

fn origin(origin: Origin, expression: String) -> News {
    let by = match origin.writer {
        Writer::Instruction => None,
        Writer::Kernel(call) => Some(format!("the kernel, in {call}")),
        Writer::Outside => Some("a signal or another process".into()),
    };
    News::Origin {
        expression,
        change: origin.change.map(|change| [change.old, change.new]),
        copies: origin.copies.len(),
        by,
    }
}

fn arrival(session: &Session, timeline: &Timeline, news: Option<News>) -> Arrival {
    let (position, frames) = (session.position(), session.frames());
    let shown = frames.iter().take(session.frame_index() + MOST_FRAMES);
    Arrival {
        moment: position,
        time: timeline.time(position.moment).unwrap_or_default().0,
        stream: position.moment.stream,
        thread: session.thread(),
        frame: session.frame_index(),
        frames: shown.map(|frame| (&frame.place).into()).collect(),
        depth: frames.len(),
        news,
        caveats: session.take_caveats(),
    }
}
