//! Finding what made a run fail: of all its panics, the one that was neither caught nor an echo.

use reprise_abi::{Address, Gpr, Memory, Moment, StreamId, ThreadId};
use reprise_debuginfo::Frame;
use reprise_trace::Ending;

use crate::process::{Filter, Process};
use crate::{Direction, Error, Motion, Result, Session, lines};

const SIGABRT: i32 = 6;

/// What made a run fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A panic, with its message if that is text.
    Panic(Option<String>),
    /// A signal, a hang, or an exit with an error that no panic led to.
    Ending(Ending),
}

#[derive(Clone)]
struct Panic {
    moment: Moment,
    thread: ThreadId,
    message: Option<String>,
    catcher: Catcher,
    /// Whether it passes on another's payload, by `resume_unwind`.
    is_resumed: bool,
}

/// Where unwinding will stop.
#[derive(Clone, PartialEq, Eq)]
enum Catcher {
    /// Outside `main`, which ends the process.
    Runtime,
    /// In the test harness, around the test of this name.
    Harness(String),
    /// At the root of a thread or a task, for whoever joins it.
    Joiner,
    /// In the program's own `catch_unwind`, or a library's.
    Program,
}

impl Session {
    /// Goes to what made the run fail, and selects the user's frame there. If the present process
    /// only passes on a child's status, as `cargo` and shells do, that is in the child.
    pub fn goto_failure(&mut self) -> Result<Failure> {
        let present = self.process.stream();
        let overall = self.trace().summary().map(|summary| summary.ending);
        let others = self.trace().streams().iter().rev().map(|stream| stream.id);
        let others = others.filter(|&other| other != present && overall != Some(Ending::Exited(0)));
        let streams: Vec<_> = [present].into_iter().chain(others).collect();

        let (moment, failure) = self.attempt(|session| {
            let (mut exit, mut error) = (None, Error::NoFailure);
            for stream in streams {
                let ending = session.ending(stream)?;
                if stream != present && !ending.is_some_and(is_failure) {
                    continue;
                }
                match session.visit(stream, |process| process.failure(ending)) {
                    Ok(found @ (_, Failure::Ending(Ending::Exited(_)))) => {
                        exit = exit.or(Some(found))
                    }
                    Err(Error::NoFailure) => {}
                    Err(survived @ Error::Survived(_)) => error = survived,
                    found => return found,
                }
            }
            exit.ok_or(error)
        })?;
        self.goto(moment.into())?;
        if let Failure::Ending(ending) = failure {
            self.find_user_code(ending, moment.stream)?;
        }
        Ok(failure)
    }

    /// At the end of a process, the running thread need not be in the user's code.
    fn find_user_code(&mut self, ending: Ending, stream: StreamId) -> Result<()> {
        let has_user = |frames: &[Frame]| frames.iter().any(|frame| frame.place.is_user);
        match ending {
            _ if has_user(self.frames()) && ending != Ending::Deadlock => Ok(()),
            Ending::Killed(_) => Ok(()),
            // `main` has returned an error.
            Ending::Exited(_) => {
                self.travel(&Motion::Step, Direction::Backward, 1)?;
                match has_user(self.frames()) && self.process.stream() == stream {
                    true => Ok(()),
                    false => self.goto(self.last_moment().into()),
                }
            }
            _ => {
                // A thread that waits for another to end is a victim, and no part of the cause.
                let joins = |frame: &Frame| {
                    name(frame).contains("JoinInner") || name(frame).ends_with("scoped::scope")
                };
                let threads = self.threads().into_iter();
                let waiting = threads.filter(|thread| has_user(&thread.frames));
                let rank = |thread: &crate::Thread| {
                    let mut callees = thread
                        .frames
                        .iter()
                        .take_while(|frame| !frame.place.is_user);
                    (callees.any(joins), !thread.is_running)
                };
                (waiting.min_by_key(rank)).map_or(Ok(()), |thread| self.select_thread(thread.id))
            }
        }
    }
}

fn is_failure(ending: Ending) -> bool {
    !matches!(
        ending,
        Ending::Exited(0) | Ending::Replaced | Ending::Outlived
    )
}

impl Process {
    fn failure(&mut self, ending: Option<Ending>) -> Result<(Moment, Failure)> {
        let last = self.replay.last_moment();
        let failure = ending.filter(|&ending| is_failure(ending));
        if let Some(ending) = failure
            && !matches!(ending, Ending::Exited(_) | Ending::Killed(SIGABRT))
        {
            return Ok((last, Failure::Ending(ending)));
        }

        self.replay.keep_output(true);
        let panics = self.panics();
        let output: Vec<u8> = (self.replay.take_output().into_iter())
            .flat_map(|write| write.bytes)
            .collect();
        self.replay.keep_output(false);
        let panics = panics?;

        let fatal = match ending {
            Some(Ending::Killed(_)) => self.panic_that_aborted(&panics),
            Some(Ending::Exited(0)) => None,
            _ => fatal_panic(&panics, &String::from_utf8_lossy(&output)),
        };
        match (fatal.map(|index| first_cause(&panics, index)), failure) {
            (Some(panic), _) => Ok((panic.moment, Failure::Panic(panic.message.clone()))),
            (None, Some(ending)) => Ok((last, Failure::Ending(ending))),
            (None, None) => {
                Err((panics.last()).map_or(Error::NoFailure, |it| Error::Survived(it.moment)))
            }
        }
    }

    /// Runs the whole stream. std keeps `rust_panic` out of line so that debuggers can stop there.
    fn panics(&mut self) -> Result<Vec<Panic>> {
        let is_entry = |name: &str| name.rsplit("::").next() == Some("rust_panic");
        let entries = self.program().symbols(is_entry).into_iter();
        let filter = Filter::new(lines::fixed(entries.map(|at| lines::probe(at, None))));
        self.jump(self.replay.first_moment())?;
        self.replay.take_output();
        let mut panics = Vec::new();
        while self.run(&filter, None, 1)? {
            let replay = &self.replay;
            let frames = self.frames(replay.thread()).unwrap_or_default();
            let payload = [Gpr::Rdi, Gpr::Rsi].map(|gpr| Address(replay.registers()[gpr]));
            panics.push(Panic {
                moment: replay.moment(),
                thread: replay.thread(),
                message: message(replay.memory(), payload),
                catcher: catcher(&frames),
                is_resumed: frames
                    .iter()
                    .any(|frame| name(frame).ends_with("resume_unwind")),
            });
        }
        Ok(panics)
    }

    /// At the end of a process that aborted: the panic that could not unwind, if that was why.
    fn panic_that_aborted(&self, panics: &[Panic]) -> Option<usize> {
        const SIGNS: [&str; 3] = ["rust_panic", "panic_cannot_unwind", "panic_in_cleanup"];
        let thread = self.replay.thread();
        let is_sign = |frame: &Frame| SIGNS.iter().any(|sign| name(frame).ends_with(sign));
        self.frames(thread)?.iter().find(|frame| is_sign(frame))?;
        panics.iter().rposition(|panic| panic.thread == thread)
    }
}

fn name(frame: &Frame) -> &str {
    frame.place.function.as_deref().unwrap_or_default()
}

fn catcher(frames: &[Frame]) -> Catcher {
    let is_catch = |frame: &Frame| {
        let name = name(frame);
        [
            "std::panicking::catch_unwind",
            "std::panicking::try",
            "std::panic::catch_unwind",
            "__rust_try",
        ]
        .iter()
        .any(|prefix| name.starts_with(prefix))
    };
    let Some(catch) = frames.iter().position(is_catch) else {
        return Catcher::Runtime;
    };
    let owner = frames[catch..].iter().find(|frame| !is_catch(frame));
    let owner = owner.filter(|frame| !frame.place.is_user).map_or("", name);
    if owner.starts_with("std::rt::") {
        Catcher::Runtime
    } else if owner.starts_with("test::") {
        let test = frames[..catch].iter().rfind(|frame| frame.place.is_user);
        let path = test.map_or("", name).split("::").skip(1);
        let path: Vec<_> = path.take_while(|part| !part.starts_with('{')).collect();
        Catcher::Harness(path.join("::"))
    } else if owner.starts_with("std::thread::") || owner.starts_with("tokio::runtime::task::") {
        Catcher::Joiner
    } else {
        Catcher::Program
    }
}

/// The panic that failed a process. Only the harness knows which tests were meant to panic, and it
/// lists those that failed.
fn fatal_panic(panics: &[Panic], output: &str) -> Option<usize> {
    let failures = output.rsplit_once("\nfailures:\n").map(|(_, names)| names);
    let failed =
        |test: &str| failures.is_none_or(|names| names.lines().any(|line| line.trim() == test));
    let in_test = |panic: &Panic| matches!(&panic.catcher, Catcher::Harness(test) if failed(test));
    (panics
        .iter()
        .rposition(|panic| panic.catcher == Catcher::Runtime))
    .or_else(|| panics.iter().position(in_test))
    .or_else(|| {
        let in_thread = |panic: &Panic| panic.catcher == Catcher::Joiner;
        panics
            .iter()
            .rposition(in_thread)
            .filter(|_| failures.is_none())
    })
}

/// Follows echoes back to the panic that they repeat.
fn first_cause(panics: &[Panic], mut index: usize) -> &Panic {
    const ECHOES: [&str; 4] = [
        "Any { .. }",
        "JoinError::Panic",
        "a scoped thread panicked",
        "PoisonError",
    ];
    loop {
        let panic = &panics[index];
        let says = |echo| {
            panic
                .message
                .as_ref()
                .is_some_and(|text| text.contains(echo))
        };
        let latest = |wanted: &dyn Fn(&Panic) -> bool| panics[..index].iter().rposition(wanted);
        let joined = || latest(&|earlier| earlier.catcher == Catcher::Joiner);
        let cause = match panic.is_resumed {
            true => latest(&|_| true),
            false if says(ECHOES[0]) => joined().or_else(|| latest(&|_| true)),
            false => joined().filter(|_| ECHOES.into_iter().any(says)),
        };
        match cause {
            Some(cause) => index = cause,
            None => return panic,
        }
    }
}

/// The text in a `&mut dyn PanicPayload`. std ships no debug info for its types, but each payload
/// that has text holds a pointer to it, followed by its length.
fn message(memory: &dyn Memory, [payload, vtable]: [Address; 2]) -> Option<String> {
    const LARGEST_PAYLOAD: u64 = 32;
    const LONGEST_TEXT: u64 = 1 << 20;
    let size = memory
        .read_u64(vtable + 8)
        .ok()
        .filter(|&size| size <= LARGEST_PAYLOAD)?;
    (1..size / 8).rev().find_map(|word| {
        let pointer = memory.read_u64(payload + 8 * (word - 1)).ok()?;
        let len = memory.read_u64(payload + 8 * word).ok()?;
        (1..LONGEST_TEXT).contains(&len).then_some(())?;
        let text = String::from_utf8(memory.read_vec(Address(pointer), len).ok()?).ok()?;
        (!text.contains('\0')).then_some(text)
    })
}
