//! Finding what made a run fail, and the user's frame there.

mod harness;

use reprise_abi::{Moment, StreamId};
use reprise_runtimes::stdlib;
use reprise_symbols::Frame;
use reprise_trace::Ending;

use crate::panics::{KnownPanics, Panic, recall};
use crate::process::Process;
use crate::stack::name;
use crate::{Direction, Error, Motion, Result, Session, Thread};

/// What made a run fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A panic, with its message if that is text.
    Panic(Option<String>),
    /// A signal, a hang, or an exit with an error that no panic led to.
    Ending(Ending),
}

impl Failure {
    /// `panic`, or the kind of the ending.
    pub fn kind(&self) -> &'static str {
        match *self {
            Self::Panic(_) => "panic",
            Self::Ending(ending) => reprise_words::TaggedEnding::from(Some(ending)).kind,
        }
    }

    pub(crate) fn is_hang(&self) -> bool {
        matches!(self, Self::Ending(Ending::Deadlock | Ending::Timeout))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Panic(Some(message)) => write!(f, "panicked: {message}"),
            Self::Panic(None) => write!(f, "panicked"),
            Self::Ending(ending) => f.write_str(&reprise_words::ending(Some(*ending))),
        }
    }
}

/// How well something explains a failure, from the best down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The process or a test ended by it.
    Direct,
    /// A thread ended by it, and later the process gave up.
    Indirect,
    /// The process exited with an error or was told to stop, and no panic explains it.
    Weak,
}

/// A moment that may be the cause of the failure.
struct Candidate {
    evidence: Evidence,
    moment: Moment,
    failure: Failure,
}

impl Session {
    /// Goes to what made the run fail, and selects the user's frame there. If the present process
    /// only passes on a child's failure, as `cargo` and shells do, that is in the child.
    pub fn goto_failure(&mut self) -> Result<Failure> {
        let Candidate {
            moment, failure, ..
        } = self.attempt(Self::best_candidate)?;
        if failure == Failure::Ending(harness::TESTS_FAILED)
            && let Some(test) = self.failed_tests_of(moment.stream)?.first()
            && let outcome @ (Ok(_) | Err(Error::Interrupted)) = self.goto_test(test)
        {
            return outcome;
        }
        self.goto(moment.into())?;
        if let Failure::Ending(ending) = failure {
            self.find_user_code(ending)?;
        }
        Ok(failure)
    }

    fn best_candidate(&mut self) -> Result<Candidate> {
        if self.is_what_if() {
            self.process.jump_to_end()?;
        }
        let present = self.process.stream();
        let (mut candidates, mut error) = (Vec::new(), Error::NoFailure);
        for stream in [present].into_iter().chain(self.failed_others()?) {
            let ending = self.ending(stream)?;
            let is_foreign = !self.binaries.has_user_code(stream)?;
            match self.with_panics(stream, |known, process| candidate(known, process, ending)) {
                Ok(candidate) if candidate.evidence == Evidence::Direct && !is_foreign => {
                    return Ok(candidate);
                }
                Ok(candidate) => candidates.push((is_foreign, candidate)),
                Err(Error::NoFailure) => {}
                Err(survived @ Error::Survived(_)) => error = survived,
                Err(error) => return Err(error),
            }
        }
        let best =
            (candidates.into_iter()).min_by_key(|(is_foreign, it)| (*is_foreign, it.evidence));
        best.map(|(_, candidate)| candidate).ok_or(error)
    }

    pub(crate) fn with_panics<T>(
        &mut self,
        stream: StreamId,
        action: impl FnOnce(&mut KnownPanics, &mut Process) -> Result<T>,
    ) -> Result<T> {
        let mut known = std::mem::take(&mut self.panics);
        let outcome = self.visit(stream, |process| action(&mut known, process));
        self.panics = known;
        outcome
    }

    /// The other streams that failed, latest first. If the run passed, they were meant to.
    fn failed_others(&self) -> Result<Vec<StreamId>> {
        let mut failed = Vec::new();
        if (self.trace().summary()).is_none_or(|summary| is_failure(summary.ending)) {
            for stream in self.streams().into_iter().rev() {
                if stream != self.process.stream() && self.ending(stream)?.is_some_and(is_failure) {
                    failed.push(stream);
                }
            }
        }
        Ok(failed)
    }

    /// At the end of a process, the running thread need not be in the code that is to blame.
    fn find_user_code(&mut self, ending: Ending) -> Result<()> {
        let frames = self.frames();
        let first_user = |frames: &[Frame]| frames.iter().position(|it| it.place.is_user);
        // A panic hook that ends the process only reports the failure.
        if let Some(hook) = frames
            .iter()
            .position(|it| name(it).ends_with(stdlib::PANIC_HOOK))
            && let Some(user) = first_user(&frames[hook..])
        {
            return self.select_frame(hook + user);
        }
        match ending {
            Ending::Killed(_) => Ok(()),
            Ending::Exited(_) if first_user(frames).is_some() => Ok(()),
            // `main` has returned an error.
            Ending::Exited(_) => match self.travel(&Motion::Step, Direction::Backward, 1) {
                Ok(crate::StopReason::Done) => Ok(()),
                _ => self.goto(self.last_moment().into()),
            },
            _ => {
                // A thread that waits for another to end is a victim, and no part of the cause.
                let joins = |it: &Frame| {
                    name(it).contains(stdlib::JOIN_HANDLE) || name(it).ends_with(stdlib::SCOPE)
                };
                let rank = |thread: Thread| {
                    let callees = &thread.frames[..first_user(&thread.frames)?];
                    Some((callees.iter().any(joins), !thread.is_running, thread.id))
                };
                let best = self.threads().into_iter().filter_map(rank).min();
                best.map_or(Ok(()), |(.., thread)| self.select_thread(thread))
            }
        }
    }
}

/// Whether an ending is a failure of its process.
pub fn is_failure(ending: Ending) -> bool {
    !matches!(
        ending,
        Ending::Exited(0) | Ending::Replaced | Ending::Outlived
    )
}

fn candidate(
    known: &mut KnownPanics,
    process: &mut Process,
    ending: Option<Ending>,
) -> Result<Candidate> {
    let last = process.replay.last_moment();
    let by_ending = |evidence, ending| Candidate {
        evidence,
        moment: last,
        failure: Failure::Ending(ending),
    };
    let by_panic = |evidence, panic: &Panic| Candidate {
        evidence,
        moment: panic.moment,
        failure: Failure::Panic(panic.message.clone()),
    };
    let found = match ending {
        Some(ending @ Ending::Killed(libc::SIGABRT)) => {
            let panics = recall(known, process)?;
            let panic = (panics.last_on(process.replay.thread()))
                .filter(|_| is_within(process, &stdlib::CANNOT_UNWIND));
            panic.map_or(by_ending(Evidence::Direct, ending), |it| {
                by_panic(Evidence::Direct, it)
            })
        }
        Some(
            ending @ Ending::Killed(
                libc::SIGHUP | libc::SIGINT | libc::SIGKILL | libc::SIGPIPE | libc::SIGTERM,
            ),
        ) => by_ending(Evidence::Weak, ending),
        Some(
            ending @ (Ending::Deadlock
            | Ending::Timeout
            | Ending::Killed(_)
            | Ending::Interrupted(_)),
        ) => {
            // The way to the end is also the search for a panic that has led to this.
            recall(known, process)?;
            by_ending(Evidence::Direct, ending)
        }
        Some(Ending::Exited(0) | Ending::Replaced | Ending::Outlived) => {
            let last = recall(known, process)?.last().map(|panic| panic.moment);
            return Err(last.map_or(Error::NoFailure, Error::Survived));
        }
        Some(Ending::Exited(_)) | None => {
            let panics = recall(known, process)?;
            let by_hook = ending.filter(|_| is_within(process, &[stdlib::PANIC_HOOK]));
            (by_hook.map(|ending| by_ending(Evidence::Direct, ending)))
                .or(panics.fatal().map(|it| by_panic(Evidence::Direct, it)))
                .or(panics
                    .last_joined()
                    .map(|it| by_panic(Evidence::Indirect, it)))
                .or(ending.map(|ending| by_ending(Evidence::Weak, ending)))
                .ok_or(Error::NoFailure)?
        }
    };
    Ok(found)
}

/// Whether the running thread is inside one of these functions.
fn is_within(process: &Process, functions: &[&str]) -> bool {
    let frames = process.frames(process.replay.thread()).unwrap_or_default();
    (frames.iter()).any(|frame| functions.iter().any(|it| name(frame).ends_with(it)))
}
