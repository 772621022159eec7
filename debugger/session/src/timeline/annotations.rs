//! What only a replay can add to a timeline: the names of threads, panics, the stretches that run
//! none of the user's code, and what blocked threads wait for.

use std::collections::BTreeMap;
use std::path::Path;

use reprise_abi::syscall::Call;
use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_runtimes::blocking;
use reprise_symbols::{Frame, Place};
use serde::Serialize;

use super::{Marker, MarkerKind, Time, Timeline};
use crate::error::refuse;
use crate::panics::Panics;
use crate::process::Process;
use crate::stack::{name, users_place};
use crate::{Direction, Error, Motion, Result, Session, StopReason};

/// What helps a reader to find their way along a timeline.
#[derive(Debug, Serialize)]
pub struct Landmarks {
    /// The last name that each thread gave itself.
    pub names: BTreeMap<ThreadId, String>,
    /// Every panic in the processes that have code of the user's.
    pub panics: Vec<Marker>,
    /// The stretches that may be long and are of little interest: before the user's first line,
    /// after the last, and the reporting of panics, whose backtraces can take longer than all the rest.
    pub overheads: Vec<[Time; 2]>,
}

/// What a thread that is in a system call is there for.
#[derive(Debug, Serialize)]
pub struct Waiting {
    /// A word or two, such as `Mutex`, `join` or `sleep`. Failing that, the name of the call.
    pub what: String,
    /// Where, in the user's code if any is on the stack.
    pub place: Place,
}

impl Session {
    /// Finds a timeline's landmarks. This moves the session.
    pub fn landmarks(&mut self, timeline: &Timeline) -> Result<Landmarks> {
        self.depend_on_whole_run();
        let mut names = BTreeMap::new();
        for stream in self.streams() {
            names.extend(self.thread_names(stream, None)?);
        }
        let panics = self.panic_markers(timeline)?;
        Ok(Landmarks {
            names,
            overheads: self.overheads(timeline, &panics)?,
            panics,
        })
    }

    /// What its thread waits for after each of the timeslices with these numbers.
    pub fn waits_after(&mut self, timeline: &Timeline, numbers: &[usize]) -> Result<Vec<Waiting>> {
        let stop = |&number: &usize| Some(timeline.timeslices.get(number)?.stop);
        match numbers.iter().map(stop).collect::<Option<Vec<_>>>() {
            Some(stops) => self.look_at(&stops, waiting),
            None => refuse!("there is no such timeslice"),
        }
    }

    /// How often a process hit each line of a file. This moves the session into that process.
    pub fn line_counts_in(&mut self, stream: StreamId, file: &Path) -> Result<BTreeMap<u32, u64>> {
        self.depend_on_whole_run();
        if self.process.stream() != stream {
            self.goto_process(stream)?;
        }
        self.line_counts(&file.into())
    }

    /// What `look` sees at each of some moments. It replays each process once, and stays where it is.
    fn look_at<T>(&mut self, moments: &[Moment], look: fn(&Process) -> T) -> Result<Vec<T>> {
        let mut sorted: Vec<_> = moments.iter().copied().zip(0_usize..).collect();
        sorted.sort();
        self.attempt(|session| {
            let mut found = BTreeMap::new();
            for group in sorted.chunk_by(|a, b| a.0.stream == b.0.stream) {
                session.visit(group[0].0.stream, |process| {
                    for &(moment, index) in group {
                        process.jump(moment)?;
                        found.insert(index, look(process));
                    }
                    Ok(())
                })?;
            }
            Ok(found.into_values().collect())
        })
    }

    fn panic_markers(&mut self, timeline: &Timeline) -> Result<Vec<Marker>> {
        self.attempt(|session| {
            let mut all = Vec::new();
            for stream in session.streams() {
                if session.binaries.has_user_code(stream)? {
                    let panics = session.visit(stream, Panics::of)?;
                    all.extend(panics.all.into_iter().map(|panic| Marker {
                        kind: MarkerKind::Panic,
                        text: panic.message.unwrap_or_default(),
                        point: timeline.point(panic.moment, panic.thread),
                    }));
                }
            }
            Ok(all)
        })
    }

    fn overheads(&mut self, timeline: &Timeline, panics: &[Marker]) -> Result<Vec<[Time; 2]>> {
        const MOST_PANICS: usize = 8;
        let now = |session: &Self| timeline.time(session.position().moment);
        match self.goto_first_line(timeline, Direction::Forward) {
            Err(Error::DebugInfo(_)) => return Ok(Vec::new()),
            outcome => outcome?,
        }
        let first = now(self);
        self.goto_first_line(timeline, Direction::Backward)?;
        let mut overheads = vec![[Time(0), first], [now(self), timeline.end]];
        for Marker { point, .. } in panics.iter().take(MOST_PANICS) {
            self.goto(point.moment)?;
            if !self.is_outside_user_code()
                && let StopReason::Done = self.travel(&Motion::Step, Direction::Backward, 1)?
            {
                overheads.push([now(self), point.time]);
            }
        }
        Ok(overheads)
    }
}

fn waiting(process: &Process) -> Waiting {
    let frames = process.frames(process.replay.thread()).unwrap_or_default();
    let callees = frames.split(|frame| frame.place.is_user).next();
    let call = || Call::from_registers(process.replay.registers()).to_string();
    Waiting {
        what: recognise(callees.unwrap_or_default()).map_or_else(call, String::from),
        place: users_place(frames.iter().map(|frame| &frame.place)),
    }
}

fn recognise(frames: &[Frame]) -> Option<&'static str> {
    let is_running = |part: &&str| frames.iter().any(|frame| name(frame).contains(part));
    let (what, _) = (blocking::LABELS.iter()).find(|(_, parts)| parts.iter().any(is_running))?;
    Some(what)
}
