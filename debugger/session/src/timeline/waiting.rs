//! Says what a blocked thread waits for, from its stack.

use reprise_abi::Moment;
use reprise_abi::syscall::Call;
use reprise_runtimes::blocking;
use reprise_symbols::{Frame, Place};

use crate::process::Process;
use crate::stack::{name, users_place};
use crate::{Result, Session};

/// What a thread that is in a system call is there for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// A word or two, such as `Mutex`, `join` or `sleep`. Failing that, the name of the call.
    pub what: String,
    /// Where, in the user's code if any is on the stack.
    pub place: Place,
}

impl Session {
    /// What the running thread is about to wait for at each of some moments, such as the
    /// [`stop`](super::Turn::stop)s of turns. The session stays where it is.
    pub fn waiting_at(&mut self, moments: &[Moment]) -> Result<Vec<Waiting>> {
        let mut sorted: Vec<_> = moments.iter().copied().zip(0_usize..).collect();
        sorted.sort();
        self.attempt(|session| {
            let mut found = Vec::new();
            for group in sorted.chunk_by(|a, b| a.0.stream == b.0.stream) {
                session.visit(group[0].0.stream, |process| {
                    for &(moment, index) in group {
                        process.jump(moment)?;
                        found.push((index, waiting(process)));
                    }
                    Ok(())
                })?;
            }
            found.sort_by_key(|&(index, _)| index);
            Ok(found.into_iter().map(|(_, waiting)| waiting).collect())
        })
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
