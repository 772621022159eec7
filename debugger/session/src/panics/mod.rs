//! A process's panics: who caught each, and which only repeat another.
//!
//! All this is read from stacks and messages, so it rests on the names that std gives its functions.

mod search;

use std::rc::Rc;

use reprise_abi::{Address, Memory, Moment, StreamId, ThreadId};
use reprise_runtimes::{libtest, libtest_mimic, stdlib, tokio};
use reprise_symbols::{Frame, Place};
use rustc_hash::FxHashMap;

use self::search::Search;
use crate::attribution::{TestThreads, test_threads};
use crate::process::{Filter, Next, Process, Scan};
use crate::stack::name;
use crate::{Caveat, Result, Thread, runtimes};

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
    /// When the harness called it, if its name is not that of a function.
    pub(crate) start: Option<Moment>,
}

/// One panic of a process.
#[derive(Clone)]
pub struct Panic {
    /// When it began to unwind.
    pub moment: Moment,
    /// On which thread.
    pub thread: ThreadId,
    /// The user's innermost line then, if there is one.
    pub place: Place,
    /// Its message, if that is text.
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
    /// In the test harness, around a test that has one of these names. None may be known.
    Harness(Vec<String>),
    /// At the root of a thread or a task, for whoever joins it.
    Joiner,
    /// In a library's `catch_unwind`.
    Library,
    /// In the program's own.
    Program,
}

/// All the panics of one process, in order.
pub(crate) struct Panics {
    pub all: Vec<Panic>,
    /// The tests that the harness lists as failed. Only it knows which were meant to panic.
    failed_tests: Option<Vec<String>>,
    /// libtest-mimic's trials, by name.
    trials: FxHashMap<String, Moment>,
    tests: TestThreads,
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
        let mut search = Search::new(process.program());
        let filter = Filter::at(entries.into_iter().chain(search.others.keys().copied()));
        let writes = process.listen(|process| {
            let visit = |process: &mut Process, is_last: bool| {
                if !is_last {
                    search.visit(process);
                }
                Ok(Next::<()>::Continue)
            };
            process
                .scan(Scan::until(None).live(), &filter, visit)
                .map(drop)
        })?;
        let output: Vec<u8> = writes.into_iter().flat_map(|write| write.bytes).collect();
        let output = String::from_utf8_lossy(&output);
        let names: Option<Vec<_>> =
            output
                .rsplit_once(libtest::FAILURES_HEADING)
                .map(|(_, names)| {
                    let names = names
                        .lines()
                        .map_while(|line| line.strip_prefix(libtest::FAILURE_INDENT));
                    names.map(str::to_owned).collect()
                });
        search.name_trials(names.as_deref().unwrap_or_default(), &output);
        Ok(Self {
            tests: match search.all.is_empty() {
                true => TestThreads::default(),
                false => test_threads(process.replay.trace(), process.stream(), process.program())?,
            },
            all: search.all,
            trials: search.trials,
            failed_tests: names,
            caveat,
        })
    }

    pub fn last(&self) -> Option<&Panic> {
        self.all.last()
    }

    /// The cause of the panic that ended `main`, or else of the first that failed a test.
    pub fn fatal(&self) -> Option<&Panic> {
        let is_nameless = |it: &Panic| it.catcher == Catcher::Harness(Vec::new());
        let in_test =
            (self.all.iter()).position(|it| self.test_of(it).is_some() || is_nameless(it));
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
            start: self.trials.get(name).copied(),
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
        self.failed_tests.is_none().then_some(())?;
        self.cause_of_last(|it| it.catcher == Catcher::Joiner)
    }

    /// The cause of a thread's last panic.
    pub fn last_on(&self, thread: ThreadId) -> Option<&Panic> {
        self.cause_of_last(|it| it.thread == thread)
    }

    /// The cause of the last panic that the program's own code did not catch, in a test that has
    /// yet to end. These threads are left.
    pub fn before_hang(&self, threads: &[Thread]) -> Option<&Panic> {
        let is_left = |test: &ThreadId| threads.iter().any(|it| it.id == *test);
        self.cause_of_last(|it| {
            it.catcher != Catcher::Program && self.tests.get(&it.thread).is_none_or(is_left)
        })
    }

    /// The cause of the last panic before `moment` that ended a thread or a task of this one's test.
    pub fn before_failure(&self, moment: Moment, thread: ThreadId) -> Option<&Panic> {
        self.cause_of_last(|it| {
            it.moment < moment && it.catcher == Catcher::Joiner && self.is_same_test(it, thread)
        })
    }

    fn cause_of_last(&self, fits: impl Fn(&Panic) -> bool) -> Option<&Panic> {
        Some(self.first_cause(self.all.iter().rposition(fits)?))
    }

    fn is_same_test(&self, panic: &Panic, thread: ThreadId) -> bool {
        self.tests.get(&panic.thread) == self.tests.get(&thread)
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
            let is_caught = |it: &Panic| matches!(it.catcher, Catcher::Program | Catcher::Library);
            let caught = |it: &Panic| is_caught(it) && it.thread == panic.thread;
            // Tests run side by side, but may share a lock or a pool of threads.
            let last = |fits: &dyn Fn(&Panic) -> bool| {
                let is_near = |it: &Panic| fits(it) && self.is_same_test(it, panic.thread);
                (earlier.iter().rposition(is_near)).or_else(|| earlier.iter().rposition(fits))
            };
            let cause = if panic.is_resumed || says(stdlib::PAYLOAD_TEXT) {
                // A pool of threads catches a panic on one, and resumes it on another.
                last(&|it| joined(it) || caught(it)).or_else(|| last(&is_caught))
            } else if let Some(quoted) = panic.quoted(earlier) {
                Some(quoted)
            } else {
                last(&joined).filter(|_| secondary.clone().any(says))
            };
            match cause {
                Some(cause) => index = cause,
                None => return panic,
            }
        }
    }
}

impl Panic {
    /// The panic that a process is about to raise, in one of libtest-mimic's trials or not.
    fn here(process: &Process, message: Option<String>, trial: Option<&String>) -> Self {
        let replay = &process.replay;
        let frames = process.frames(replay.thread()).unwrap_or_default();
        let own = frames.iter().find(|it| it.place.is_user);
        Self {
            moment: replay.moment(),
            place: own.map(|it| it.place.clone()).unwrap_or_default(),
            thread: replay.thread(),
            message,
            catcher: catcher(&frames, trial),
            is_resumed: frames
                .iter()
                .any(|it| name(it).ends_with(stdlib::RESUME_UNWIND)),
        }
    }

    /// The panic that this one reports, as a property test does once it has shrunk its input: the
    /// thread's last, if a library caught that and this one's message holds its message.
    fn quoted(&self, earlier: &[Self]) -> Option<usize> {
        let index = earlier.iter().rposition(|it| it.thread == self.thread)?;
        let (report, message) = (self.message.as_ref()?, earlier[index].message.as_ref()?);
        // An `unwrap` shows the message as a literal.
        let is_quoted = report.contains(message) || report.contains(&format!("{message:?}"));
        let is_cause = is_quoted && earlier[index].catcher == Catcher::Library;
        (is_cause && self.catcher != Catcher::Library).then_some(index)
    }
}

/// The name that a frame's function would have as a test: without its crate, or a closure in it.
pub(crate) fn path(frame: &Frame) -> String {
    let parts = name(frame).split("::").skip(1);
    let parts: Vec<_> = parts.take_while(|part| !part.starts_with('{')).collect();
    parts.join("::")
}

fn catcher(frames: &[Frame], trial: Option<&String>) -> Catcher {
    let is_catch =
        |frame: &Frame| (stdlib::CATCH_UNWIND.iter()).any(|prefix| name(frame).starts_with(prefix));
    let Some(catch) = frames.iter().position(is_catch) else {
        return Catcher::Runtime;
    };
    let owner = frames[catch..].iter().find(|frame| !is_catch(frame));
    let Some(owner) = owner.filter(|frame| !frame.place.is_user).map(name) else {
        return Catcher::Program;
    };
    if owner.starts_with(stdlib::STARTUP) {
        Catcher::Runtime
    } else if owner.starts_with(libtest::PREFIX) {
        // A library's macro may have written the test, which is then not the user's code.
        let outermost = frames[..catch].iter().rfind(|it| it.place.is_user);
        let others = frames[..catch].iter().filter(|it| !it.place.is_user);
        Catcher::Harness(outermost.into_iter().chain(others).map(path).collect())
    } else if owner.starts_with(libtest_mimic::PREFIX) {
        Catcher::Harness(trial.into_iter().cloned().collect())
    } else if owner.starts_with(stdlib::THREADS) || owner.starts_with(tokio::TASKS) {
        Catcher::Joiner
    } else {
        Catcher::Library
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
