//! A process's panics: who caught each, and which only repeat another.
//!
//! All this is read from stacks and messages, so it rests on the names that std gives its functions.

use std::rc::Rc;

use reprise_abi::{Address, Gpr, Memory, Moment, StreamId, ThreadId};
use reprise_runtimes::{libtest, stdlib, tokio};
use reprise_symbols::Frame;
use rustc_hash::FxHashMap;

use crate::process::{Filter, Next, Process, Scan};
use crate::stack::name;
use crate::{Caveat, Result, runtimes};

/// A test that failed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FailedTest {
    /// Its name, as the harness gives it.
    #[serde(rename = "test")]
    pub name: String,
    /// The process that ran it.
    #[serde(skip)]
    pub stream: StreamId,
    /// The panic that caused that. There is none if it returned an error, or was meant to panic.
    #[serde(rename = "moment", serialize_with = "crate::caveat::as_text_or_null")]
    pub panic: Option<Moment>,
    /// That panic's message.
    pub message: Option<String>,
}

pub(crate) struct Panic {
    pub moment: Moment,
    pub thread: ThreadId,
    pub message: Option<String>,
    catcher: Catcher,
    /// Whether it passes on another's payload, by `resume_unwind`.
    is_resumed: bool,
}

/// Where unwinding will stop.
#[derive(Clone, PartialEq, Eq)]
enum Catcher {
    /// Outside `main`, which ends the process.
    Runtime,
    /// In the test harness, around a test that has one of these names.
    Harness(Vec<String>),
    /// At the root of a thread or a task, for whoever joins it.
    Joiner,
    /// In the program's own `catch_unwind`, or a library's.
    Program,
}

/// All the panics of one process, in order.
pub(crate) struct Panics {
    pub all: Vec<Panic>,
    /// The tests that the harness lists as failed. Only it knows which were meant to panic.
    failed_tests: Option<Vec<String>>,
    /// Why some may be missing. Every answer that uses them repeats it.
    pub caveat: Option<Caveat>,
}

/// The panics of the streams that have been searched.
pub(crate) type KnownPanics = FxHashMap<StreamId, Rc<Panics>>;

/// Like [`Panics::of`], but searches each stream of the recording only once.
pub(crate) fn recall(known: &mut KnownPanics, process: &mut Process) -> Result<Rc<Panics>> {
    if process.replay.what_if_origin().is_some() {
        return Panics::of(process).map(Rc::new);
    }
    if let Some(panics) = known.get(&process.stream()) {
        process.monitor.add_caveats(panics.caveat.clone());
        process.jump_to_end()?;
        return Ok(panics.clone());
    }
    let panics = Rc::new(Panics::of(process)?);
    known.insert(process.stream(), panics.clone());
    Ok(panics)
}

impl Panics {
    /// Runs the whole stream, and leaves it at its end.
    pub fn of(process: &mut Process) -> Result<Self> {
        let (entries, caveat) = runtimes::entries(process.program(), &stdlib::PANIC);
        process.monitor.add_caveats(caveat.clone());
        let filter = Filter::at(entries);
        let mut all = Vec::new();
        let writes = process.listen(|process| {
            let visit = |process: &mut Process, is_last: bool| {
                all.extend((!is_last).then(|| Panic::here(process)));
                Ok(Next::<()>::Continue)
            };
            process
                .scan(Scan::until(None).live(), &filter, visit)
                .map(drop)
        })?;
        let output: Vec<u8> = writes.into_iter().flat_map(|write| write.bytes).collect();
        let output = String::from_utf8_lossy(&output);
        let names = output
            .rsplit_once(libtest::FAILURES_HEADING)
            .map(|(_, names)| {
                let names = names
                    .lines()
                    .map_while(|line| line.strip_prefix(libtest::FAILURE_INDENT));
                names.map(str::to_owned).collect()
            });
        Ok(Self {
            all,
            failed_tests: names,
            caveat,
        })
    }

    pub fn last(&self) -> Option<&Panic> {
        self.all.last()
    }

    /// The cause of the panic that ended `main`, or else of the first that failed a test.
    pub fn fatal(&self) -> Option<&Panic> {
        let in_test = self.all.iter().position(|it| self.test_of(it).is_some());
        let in_main = self
            .all
            .iter()
            .rposition(|it| it.catcher == Catcher::Runtime);
        Some(self.first_cause(in_main.or(in_test)?))
    }

    /// The test that a panic has failed.
    fn test_of<'a>(&self, panic: &'a Panic) -> Option<&'a String> {
        let Catcher::Harness(functions) = &panic.catcher else {
            return None;
        };
        let failed = self.failed_tests.as_ref();
        (functions.iter()).find(|it| failed.is_none_or(|all| all.contains(it)))
    }

    /// Those that panicked, in that order, and then the others.
    pub(crate) fn failed_tests(&self, stream: StreamId) -> Vec<FailedTest> {
        let test = |name: &String, cause: Option<&Panic>| FailedTest {
            name: name.clone(),
            stream,
            panic: cause.map(|panic| panic.moment),
            message: cause.and_then(|panic| panic.message.clone()),
        };
        let mut tests = Vec::new();
        for (index, panic) in self.all.iter().enumerate() {
            let name = self.test_of(panic);
            tests.extend(name.map(|name| test(name, Some(self.first_cause(index)))));
        }
        for name in self.failed_tests.iter().flatten() {
            if tests.iter().all(|known| known.name != *name) {
                tests.push(test(name, None));
            }
        }
        tests
    }

    /// The cause of the last panic that ended a thread or a task, outside of tests.
    pub fn last_joined(&self) -> Option<&Panic> {
        let index = self
            .all
            .iter()
            .rposition(|it| it.catcher == Catcher::Joiner)?;
        self.failed_tests.is_none().then(|| self.first_cause(index))
    }

    /// The cause of a thread's last panic.
    pub fn last_on(&self, thread: ThreadId) -> Option<&Panic> {
        Some(self.first_cause(self.all.iter().rposition(|it| it.thread == thread)?))
    }

    /// Follows panics that only report an earlier one back to the first.
    fn first_cause(&self, mut index: usize) -> &Panic {
        let secondary = stdlib::SECONDARY_PANICS
            .into_iter()
            .chain([tokio::SECONDARY_PANIC]);
        loop {
            let (panic, earlier) = (&self.all[index], &self.all[..index]);
            let says = |text| panic.message.as_ref().is_some_and(|it| it.contains(text));
            let joined = |it: &Panic| it.catcher == Catcher::Joiner;
            let caught = |it: &Panic| it.catcher == Catcher::Program && it.thread == panic.thread;
            let cause = if panic.is_resumed || says(stdlib::PAYLOAD_TEXT) {
                // A pool of threads catches a panic on one, and resumes it on another.
                let anywhere = || {
                    earlier
                        .iter()
                        .rposition(|it| it.catcher == Catcher::Program)
                };
                (earlier.iter().rposition(|it| joined(it) || caught(it))).or_else(anywhere)
            } else {
                (earlier.iter().rposition(joined)).filter(|_| secondary.clone().any(says))
            };
            match cause {
                Some(cause) => index = cause,
                None => return panic,
            }
        }
    }
}

impl Panic {
    /// The panic that a process at the entry of `rust_panic` is about to raise.
    fn here(process: &Process) -> Self {
        let replay = &process.replay;
        let frames = process.frames(replay.thread()).unwrap_or_default();
        let payload = [Gpr::Rdi, Gpr::Rsi].map(|gpr| Address(replay.registers()[gpr]));
        Self {
            moment: replay.moment(),
            thread: replay.thread(),
            message: message(replay.memory(), payload),
            catcher: catcher(&frames),
            is_resumed: frames
                .iter()
                .any(|it| name(it).ends_with(stdlib::RESUME_UNWIND)),
        }
    }
}

/// The name that a frame's function would have as a test: without its crate, or a closure in it.
pub(crate) fn path(frame: &Frame) -> String {
    let parts = name(frame).split("::").skip(1);
    let parts: Vec<_> = parts.take_while(|part| !part.starts_with('{')).collect();
    parts.join("::")
}

fn catcher(frames: &[Frame]) -> Catcher {
    let is_catch =
        |frame: &Frame| (stdlib::CATCH_UNWIND.iter()).any(|prefix| name(frame).starts_with(prefix));
    let Some(catch) = frames.iter().position(is_catch) else {
        return Catcher::Runtime;
    };
    let owner = frames[catch..].iter().find(|frame| !is_catch(frame));
    let owner = owner.filter(|frame| !frame.place.is_user).map_or("", name);
    if owner.starts_with(stdlib::STARTUP) {
        Catcher::Runtime
    } else if owner.starts_with(libtest::PREFIX) {
        // A library's macro may have written the test, which is then not the user's code.
        let outermost = frames[..catch].iter().rfind(|it| it.place.is_user);
        let others = frames[..catch].iter().filter(|it| !it.place.is_user);
        Catcher::Harness(outermost.into_iter().chain(others).map(path).collect())
    } else if owner.starts_with(stdlib::THREADS) || owner.starts_with(tokio::TASKS) {
        Catcher::Joiner
    } else {
        Catcher::Program
    }
}

/// The text in a `&mut dyn PanicPayload`. std ships no debug info for its types, but each payload
/// that has text holds a pointer to it, followed by its length.
pub(crate) fn message(memory: &dyn Memory, [payload, vtable]: [Address; 2]) -> Option<String> {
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
