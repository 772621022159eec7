//! What all lists share: each row gets the names of its thread and its task, and may be left out.

use std::collections::BTreeSet;
use std::sync::Arc;

use reprise_abi::{Moment, StreamId, ThreadId};
use reprise_trace::Kind;
use reprise_words as words;
use rustc_hash::FxHashMap;

use crate::error::refuse;
use crate::tasks::TaskNamer;
use crate::{Caveat, CaveatKind, Result, Session, ThreadName};

/// Which rows of a list are wanted. By default, all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowFilter {
    /// No more than so many.
    pub limit: Option<usize>,
    /// Only those of the thread with this number, or of the threads and tests with this name. If
    /// none has just that name, a part of one will do.
    pub thread: Option<String>,
    /// Only those of this async task.
    pub task: Option<usize>,
}

/// A row that belongs to a thread.
pub(super) trait Attributed {
    /// Its moment and its thread, and where that thread's name and task go.
    fn attribution(&mut self) -> (Moment, ThreadId, &mut ThreadName, &mut Option<usize>);
}

/// The threads that a word stands for.
pub(super) enum Threads {
    Numbered(Vec<ThreadId>),
    Named(BTreeSet<Arc<str>>),
}

/// Applies a [`RowFilter`] to a list, as that is being made.
pub(super) struct Selector<'a> {
    names: FxHashMap<(StreamId, ThreadId), ThreadName>,
    tasks: &'a mut TaskNamer,
    threads: Option<Threads>,
    task: Option<usize>,
    /// How many more rows the limit allows.
    room: usize,
    /// Whether the limit has left out a row.
    pub has_overflowed: bool,
}

impl Threads {
    pub fn holds(&self, thread: ThreadId, name: &ThreadName) -> bool {
        match self {
            Self::Numbered(threads) => threads.contains(&thread),
            Self::Named(names) => names.iter().any(|it| name.is(it)),
        }
    }
}

impl Selector<'_> {
    /// Whether the filter lets through any row of this thread.
    pub fn admits(&self, stream: StreamId, thread: ThreadId) -> bool {
        let name = self.names.get(&(stream, thread)).cloned();
        (self.threads.as_ref()).is_none_or(|it| it.holds(thread, &name.unwrap_or_default()))
    }

    /// Names the next rows of the list, and keeps those that are wanted.
    pub fn select(&mut self, rows: &mut Vec<impl Attributed>) -> Result<()> {
        rows.retain_mut(|row| {
            let (moment, thread, name, _) = row.attribution();
            if let Some(known) = self.names.get(&(moment.stream, thread)) {
                name.clone_from(known);
            }
            (self.threads.as_ref()).is_none_or(|it| it.holds(thread, name))
        });
        let rows_to_name = rows.iter_mut().map(Attributed::attribution);
        (self.tasks).name(rows_to_name.map(|(moment, thread, _, task)| (moment, thread, task)))?;
        if let Some(task) = self.task {
            rows.retain_mut(|row| row.attribution().3.unwrap_or(0) == task);
        }
        self.has_overflowed |= rows.len() > self.room;
        rows.truncate(self.room);
        self.room -= rows.len();
        Ok(())
    }
}

impl Session {
    /// Lends `list` a selector for the rows of some processes.
    pub(super) fn selecting<T>(
        &mut self,
        streams: &[StreamId],
        filter: &RowFilter,
        list: impl FnOnce(&mut Self, &mut Selector<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut names = FxHashMap::default();
        for &stream in BTreeSet::from_iter(streams) {
            let threads = self.attribute_threads(stream, None)?.into_iter();
            names.extend(threads.map(|(thread, name)| ((stream, thread), name)));
        }
        let threads = (filter.thread.as_deref())
            .map(|word| self.threads_called(word, streams, names.values()))
            .transpose()?;
        self.naming_tasks(streams, |session, tasks| {
            let mut selector = Selector {
                names,
                tasks,
                threads,
                task: filter.task,
                room: filter.limit.unwrap_or(usize::MAX),
                has_overflowed: false,
            };
            let outcome = list(session, &mut selector);
            if let Some(limit) = filter.limit.filter(|_| selector.has_overflowed) {
                let text = format!("`--limit {limit}` has left out the rest");
                (session.monitor).add_caveat(Caveat::new(CaveatKind::Limit, text));
            }
            outcome
        })
    }

    /// Those of some processes that a number or a name stands for.
    pub(super) fn threads_called<'a>(
        &self,
        word: &str,
        streams: &[StreamId],
        names: impl Iterator<Item = &'a ThreadName>,
    ) -> Result<Threads> {
        const MOST_LISTED: usize = 10;
        if let Ok(number) = word.parse() {
            return Ok(Threads::Numbered(vec![ThreadId(number)]));
        }
        let names = BTreeSet::from_iter(names.flat_map(|it| [&it.own, &it.test]).flatten());
        let those = |test: &dyn Fn(&str) -> bool| {
            let fitting = BTreeSet::from_iter(names.iter().filter(|it| test(it)).copied().cloned());
            (!fitting.is_empty()).then_some(Threads::Named(fitting))
        };
        let exact = those(&|it| it.strip_suffix(word).is_some_and(is_module_path));
        if exact.is_none() && word == "main" {
            return self.first_threads(streams).map(Threads::Numbered);
        }
        if let Some(threads) = exact.or_else(|| those(&|it| it.contains(word))) {
            return Ok(threads);
        }
        let listed = names
            .iter()
            .take(MOST_LISTED)
            .map(|it| words::printable(it));
        let more = (names.len() > MOST_LISTED).then(|| "…".into());
        let known = Vec::from_iter(["main".into()].into_iter().chain(listed).chain(more));
        refuse!(
            "no thread or test is called `{word}`\nhelp: give a number, or one of: {}",
            known.join(", ")
        )
    }

    fn first_threads(&self, streams: &[StreamId]) -> Result<Vec<ThreadId>> {
        let mut threads = Vec::new();
        for &stream in streams {
            let events = self.trace().events(stream)?;
            if let Some(&Kind::Start { thread, .. }) = events.peek().map(|it| &it.kind) {
                threads.push(thread);
            }
        }
        Ok(threads)
    }
}

/// Whether it is what may stand before the last part of a test's name.
fn is_module_path(start: &str) -> bool {
    start.is_empty() || start.ends_with("::")
}
