//! What only a replay can add to a timeline: the names of threads, panics, and the stretches
//! that run none of the user's code.

use std::collections::BTreeMap;
use std::ops::Range;

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Moment, ThreadId};

use super::{Time, Timeline};
use crate::panics::Panics;
use crate::process::Process;
use crate::{Arrival, Direction, Error, Motion, Result, Session};

/// A panic, caught or not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panicked {
    /// When it began to unwind.
    pub moment: Moment,
    /// The thread.
    pub thread: ThreadId,
    /// Its message, if that is text.
    pub message: Option<String>,
}

impl Session {
    /// The last name that each thread gave itself. The kernel takes 15 bytes of it.
    pub fn thread_names(&mut self, timeline: &Timeline) -> Result<BTreeMap<ThreadId, String>> {
        let mut calls = timeline.namings.clone();
        calls.sort();
        self.attempt(|session| {
            let mut names = BTreeMap::new();
            for group in calls.chunk_by(|a, b| a.0.stream == b.0.stream) {
                session.visit(group[0].0.stream, |process| {
                    for &(moment, thread) in group {
                        process.jump(moment)?;
                        names.extend(name_given(process).map(|name| (thread, name)));
                    }
                    Ok(())
                })?;
            }
            Ok(names)
        })
    }

    /// Every panic in the processes that have code of the user's.
    pub fn panics(&mut self) -> Result<Vec<Panicked>> {
        self.attempt(|session| {
            let mut all = Vec::new();
            for stream in session.streams() {
                if session.binaries.has_user_code(stream)? {
                    let panics = session.visit(stream, Panics::of)?;
                    all.extend(panics.all.into_iter().map(|panic| Panicked {
                        moment: panic.moment,
                        thread: panic.thread,
                        message: panic.message,
                    }));
                }
            }
            Ok(all)
        })
    }

    /// The stretches that may be long and are of little interest: before the user's first line,
    /// after the last, and the reporting of the first few `panics`, whose backtraces can take longer
    /// than all the rest. This moves the session.
    pub fn asides(&mut self, timeline: &Timeline, panics: &[Panicked]) -> Result<Vec<Range<Time>>> {
        const MOST_PANICS: usize = 8;
        let now = |session: &Self| timeline.time(session.position().moment).unwrap_or_default();
        match self.goto_first_line(timeline, Direction::Forward) {
            Err(Error::DebugInfo(_)) => return Ok(Vec::new()),
            outcome => outcome?,
        }
        let first = now(self);
        self.goto_first_line(timeline, Direction::Backward)?;
        let mut asides = vec![Time(0)..first, now(self)..timeline.end];
        for panic in panics.iter().take(MOST_PANICS) {
            self.goto(panic.moment.into())?;
            let reported = now(self);
            if !self.is_outside_user_code()
                && let Arrival::Done = self.travel(&Motion::Step, Direction::Backward, 1)?
            {
                asides.push(now(self)..reported);
            }
        }
        Ok(asides)
    }
}

/// The name that a process which stands at a `prctl` is about to give its thread.
fn name_given(process: &Process) -> Option<String> {
    const LONGEST: usize = 15;
    let [option, name, ..] = Call::from_registers(process.replay.registers()).args;
    (option as i32 == libc::PR_SET_NAME).then_some(())?;
    let name = process
        .replay
        .memory()
        .read_c_string(Address(name), LONGEST);
    Some(String::from_utf8_lossy(&name.ok()?).into_owned())
}
