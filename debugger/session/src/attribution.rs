//! Whom a thread's work is put down to: its own name, and the test that it belongs to.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_runtimes::libtest;
use reprise_symbols::Program;
use reprise_trace::{Effect, Kind, Trace};
use reprise_words as words;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::caveat::as_text_or_null;
use crate::events::each_event;
use crate::{OutputLine, Result, Session};

/// What a thread is known by, besides its number. It displays as what follows that number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ThreadName {
    /// The name that it has given itself.
    #[serde(rename = "thread_name", serialize_with = "as_text_or_null")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<Arc<str>>,
    /// The test that it runs, or whose threads have started it.
    #[serde(serialize_with = "as_text_or_null")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Arc<str>>,
}

/// For each thread of a test, the one on which the harness has started that test.
pub(crate) type TestThreads = FxHashMap<ThreadId, ThreadId>;

impl ThreadName {
    /// Whether the thread or its test has this name.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.own.as_deref() == Some(name) || self.test.as_deref() == Some(name)
    }
}

/// ` (worker in transfers)`, with a test's modules left out.
impl fmt::Display for ThreadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = self.own.as_deref().map(words::printable);
        let test = self.test.as_deref().and_then(|it| it.rsplit("::").next());
        match (own, test.map(words::printable)) {
            (None, None) => Ok(()),
            (Some(own), None) => write!(f, " ({own})"),
            (None, Some(test)) => write!(f, " (in {test})"),
            (_, Some(test)) if self.own == self.test => write!(f, " ({test})"),
            (Some(own), Some(test)) => write!(f, " ({own} in {test})"),
        }
    }
}

impl Session {
    /// The threads of a process that have a name or a test by `until`, or else by its end.
    pub(crate) fn attribute_threads(
        &mut self,
        stream: StreamId,
        until: Option<Moment>,
    ) -> Result<FxHashMap<ThreadId, ThreadName>> {
        let names = self.thread_names(stream, until)?.into_iter();
        let names = FxHashMap::<_, Arc<str>>::from_iter(names.map(|(id, it)| (id, it.into())));
        if names.is_empty() {
            return Ok(FxHashMap::default());
        }
        let tests = self.test_threads(stream)?;
        let name = |thread: &ThreadId| ThreadName {
            own: names.get(thread).cloned(),
            test: tests.get(thread).and_then(|it| names.get(it)).cloned(),
        };
        let threads = names.keys().chain(tests.keys());
        Ok(threads.map(|it| (*it, name(it))).collect())
    }

    /// The harness holds back what a test prints, and writes it later under a heading.
    pub(crate) fn attribute_captured_output(&mut self, lines: &mut [OutputLine]) -> Result<()> {
        let mut sections = FxHashMap::<_, Arc<str>>::default();
        for line in lines {
            let writer = (line.moment.stream, line.thread);
            if let Some(test) = libtest::captured_test(&line.text)
                && !self.test_threads(writer.0)?.is_empty()
            {
                sections.insert(writer, test.into());
            } else if libtest::AFTER_CAPTURED.contains(&&*line.text) {
                sections.remove(&writer);
            }
            line.name.test = sections.get(&writer).cloned();
        }
        Ok(())
    }

    fn test_threads(&mut self, stream: StreamId) -> Result<Rc<TestThreads>> {
        if let Some(known) = self.commands.test_threads.get(&stream) {
            return Ok(known.clone());
        }
        let program = self.binaries.program(stream)?;
        let tests = test_threads(self.trace(), stream, &program)?;
        let known = self.commands.test_threads.entry(stream);
        Ok(known.or_insert(tests.into()).clone())
    }
}

/// libtest starts one thread for each test, from its first. Any other program has no tests.
pub(crate) fn test_threads(
    trace: &Trace,
    stream: StreamId,
    program: &Program,
) -> Result<TestThreads> {
    let (mut tests, mut running) = (TestThreads::default(), ThreadId::default());
    if (program
        .function_symbols()
        .with(libtest::ENTRY, libtest::is_entry))
    .is_empty()
    {
        return Ok(tests);
    }
    each_event(trace, stream, |event| {
        if let Kind::Start { thread, .. } | Kind::Switch { to: thread, .. } = event.kind {
            running = thread;
        }
        for effect in &event.effects {
            if let Effect::Spawn(child, ..) = *effect {
                tests.insert(child, tests.get(&running).copied().unwrap_or(child));
            }
        }
    })?;
    Ok(tests)
}
