//! Async tasks: where each waits, for what, and for whom.
//!
//! A scan for the calls that poll tasks gives their [history]. What a task that is not being polled
//! is doing is read from its [future](futures), whose type is in the debug info of such a call.

mod cancellations;
mod cycle;
mod functions;
mod futures;
mod history;
mod lanes;
mod locks;
mod naming;
mod parts;
mod permits;
mod root_wake;
mod snapshot;
mod spans;
mod travel;

use std::rc::Rc;

use reprise_abi::{Moment, ThreadId};
use reprise_expr::{Inspector, Local};
use reprise_runtimes::{executors, tracing};
use reprise_symbols::registers::Known;
use reprise_symbols::{Frame, Place};
use reprise_values::Style;
use reprise_values::value::Context;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use self::cancellations::{Cancellation, CancellationCause};
pub(crate) use self::functions::is_debug_build;
use self::futures::{Awaited, Futures, Resource};
pub(crate) use self::history::{History, KnownTasks};
pub use self::lanes::{TaskLane, TaskLanes};
pub use self::locks::Locks;
pub(crate) use self::naming::TaskNamer;
use self::snapshot::{Live, Snapshot};
pub use self::spans::Span;
use self::spans::SpanKey;
use crate::process::Process;
use crate::{CaveatKind, Result, Session, limits, stack};

/// How the values of variables begin that a task no longer has.
const GONE: [&str; 2] = ["<moved", "<dropped"];

/// A task that has not finished.
#[derive(Clone, Debug, Serialize)]
pub struct Task {
    /// Its place among the spawned tasks, from 1. That of a root is 0.
    #[serde(rename = "task")]
    pub number: usize,
    /// How it was started.
    pub kind: TaskKind,
    /// What it is doing.
    pub state: TaskState,
    /// The thread that last polled it.
    pub thread: ThreadId,
    /// When it last came to a line of the user's, or else was last polled.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// The user's frames, innermost first. A task that is in none has those of libraries.
    pub frames: Vec<TaskFrame>,
    /// The other futures that it polls meanwhile, as in a `select!`, each up to where it forks off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Vec<TaskFrame>>,
    /// The end of a sentence that begins "It waits for". One that runs freely has none.
    pub waits_for: Option<String>,
    /// Its `tracing` spans, outermost first.
    pub spans: Vec<Span>,
    /// The call that spawned it.
    pub spawned: Option<Spawn>,
    /// The later tasks that wait at the same places for the same kinds of thing, if they are folded in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alike: Vec<usize>,
}

/// A call that a task is in.
#[derive(Clone, Debug, Serialize)]
pub struct TaskFrame {
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
    /// Its variables. While it waits, those that it has kept.
    pub locals: Vec<Local>,
}

/// The call that spawned a task.
#[derive(Clone, Debug, Serialize)]
pub struct Spawn {
    /// When.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The task that did, if any.
    pub task: Option<usize>,
    /// Where, in the user's code if it can be.
    #[serde(flatten)]
    pub place: Place,
}

/// How a task was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskKind {
    /// It was spawned, and has been polled.
    Spawned,
    /// It has only been spawned. Its thread, moment and stack are those of that call.
    New,
    /// It is the future that a thread has given to `block_on`.
    #[serde(rename = "block_on")]
    Root,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// A thread is polling it.
    Running,
    /// It has been woken, and is in a queue.
    Ready,
    /// Nothing has woken it.
    Waiting,
}

/// How a thread is called, or the task on it, or with 0 its root.
pub fn name(thread: ThreadId, task: Option<usize>) -> String {
    match task {
        None => format!("thread {thread}"),
        Some(0) => format!("the future of thread {thread}"),
        Some(task) => format!("task {task}"),
    }
}

impl Session {
    /// The oldest tasks, `most` at most, and how many are left out. If there are more than that,
    /// those that are alike count as one.
    pub fn tasks(&mut self, most: usize) -> Result<(Vec<Task>, usize)> {
        self.list_live_tasks(most, true)
    }

    /// Likewise. Without `with_lines`, a task's moment is that of its last poll, which takes no search.
    pub(crate) fn list_live_tasks(
        &mut self,
        most: usize,
        with_lines: bool,
    ) -> Result<(Vec<Task>, usize)> {
        self.attempt(|session| {
            let (history, snapshot) = session.snapshot()?;
            let mut groups = group(&snapshot, &history, most);
            let rest = groups.split_off(most.min(groups.len()));
            let process = &mut session.process;
            // All that needs the present moment is read before the replay leaves it.
            let read = |group: &Vec<&Live>| process.read_task(group, &snapshot);
            let (mut tasks, keys): (Vec<_>, Vec<_>) = groups.iter().map(read).unzip();
            let all_keys: Vec<_> = keys.iter().flatten().collect();
            let mut spans = process.spans(&all_keys, snapshot.now)?.into_iter();
            for ((task, group), keys) in tasks.iter_mut().zip(&groups).zip(&keys) {
                task.spans = spans.by_ref().take(keys.len()).collect();
                process.add_past(task, group[0], &history, with_lines)?;
            }
            tasks.retain(|it| it.kind != TaskKind::Root || !it.frames.is_empty());
            Ok((tasks, rest.iter().map(Vec::len).sum()))
        })
    }

    /// The tasks at the session's position. The replay ends up there.
    fn snapshot(&mut self) -> Result<(Rc<History>, Snapshot)> {
        let now = self.position().moment;
        let history = self.task_history(Some(now))?;
        self.process.jump(now)?;
        let threads = self.threads();
        let mut frames = threads.iter().flat_map(|it| &it.frames);
        if frames.any(|it| executors::is_of_thread_pool(stack::name(it))) {
            let text = "the tasks of futures' `ThreadPool` are not known, and so are left out";
            self.process.add_caveat(CaveatKind::Runtime, text);
        }
        let snapshot = self.process.snapshot(&history, &threads);
        Ok((history, snapshot))
    }
}

/// Each task alone if there are no more than `most`, and else with those that are like it.
fn group<'a>(snapshot: &'a Snapshot, history: &History, most: usize) -> Vec<Vec<&'a Live>> {
    let (mut groups, mut known) = (Vec::<Vec<_>>::new(), FxHashMap::default());
    for live in &snapshot.tasks {
        let is_foldable = snapshot.tasks.len() > most && live.state != TaskState::Running;
        let key = history.get(live.number).zip(live.futures.as_ref());
        let key = key.filter(|_| is_foldable).map(|(record, futures)| {
            let points = Vec::from_iter(futures.frames.iter().map(|it| Rc::as_ptr(&it.point)));
            let leaves = futures
                .leaves
                .iter()
                .map(|(_, it)| std::mem::discriminant(it));
            (
                record.poll,
                live.kind,
                live.state,
                points,
                Vec::from_iter(leaves),
            )
        });
        let index = key.map_or(groups.len(), |it| *known.entry(it).or_insert(groups.len()));
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(live);
    }
    groups
}

impl Process {
    /// What the present says of the first task of a group, and its spans.
    fn read_task(&self, group: &[&Live], snapshot: &Snapshot) -> (Task, Vec<SpanKey>) {
        let (live, program, memory) = (group[0], self.program(), self.replay.memory());
        let (mut stacks, spans) = match &live.futures {
            Some(futures) => (self.suspended_stacks(futures), futures.spans.clone()),
            None => {
                let own = live.frames.iter().filter(|it| it.place.is_user);
                let frames = own.map(|frame| {
                    let locals = Inspector::new(program, frame, memory).locals(Style::BRIEF);
                    let mut locals = locals.unwrap_or_default();
                    locals.retain(|it| !GONE.iter().any(|gone| it.value.text.starts_with(gone)));
                    let place = frame.place.clone();
                    TaskFrame { place, locals }
                });
                let is_span = |it: &&Frame| tracing::is_instrumented_poll(stack::name(it));
                let spans = live
                    .frames
                    .iter()
                    .rev()
                    .filter(is_span)
                    .filter_map(|frame| {
                        snapshot::with_variable(program, memory, frame, "self", |cx, it| {
                            SpanKey::of(cx, parts::target(cx, it)?)
                        })
                    });
                (vec![frames.collect()], spans.collect())
            }
        };
        let task = Task {
            number: live.number,
            kind: live.kind,
            state: live.state,
            thread: live.thread,
            moment: snapshot.now,
            branches: stacks.split_off(stacks.len().min(1)),
            frames: stacks.pop().unwrap_or_default(),
            waits_for: waits_for(live, snapshot),
            spans: Vec::new(),
            spawned: None,
            alike: group[1..].iter().map(|it| it.number).collect(),
        };
        (task, spans.into_iter().take(limits::BRANCHES).collect())
    }

    /// The deepest stack of the polled frames, and then what each other has of its own.
    fn suspended_stacks(&self, futures: &Futures) -> Vec<Vec<TaskFrame>> {
        let polled = (0..futures.frames.len()).filter(|&it| futures.frames[it].within.is_polled);
        let users = |at| Vec::from_iter(futures.users_stack(Some(at)));
        let mut stacks: Vec<_> = polled.clone().map(users).collect();
        if stacks.iter().all(Vec::is_empty) {
            stacks = polled.map(|at| futures.stack(Some(at)).collect()).collect();
        }
        stacks.sort_by_key(|it| std::cmp::Reverse(it.len()));
        let mut is_shown = vec![false; futures.frames.len()];
        for stack in &mut stacks {
            stack.retain(|&it| !std::mem::replace(&mut is_shown[it], true));
        }
        stacks.retain(|it| !it.is_empty());
        if stacks.len() > limits::BRANCHES {
            let text = format!(
                "of the futures that a task polls, {} are shown",
                limits::BRANCHES
            );
            self.add_caveat(CaveatKind::Limit, text);
            stacks.truncate(limits::BRANCHES);
        }
        let cx = Context::new(self.program(), Known::NONE, self.replay.memory());
        let frame = |&at: &usize| {
            let frame = &futures.frames[at];
            let place = frame.point.place.clone();
            let locals = place.is_user.then(|| frame.locals(&cx, Style::BRIEF));
            let locals = locals.unwrap_or_default();
            TaskFrame { place, locals }
        };
        let frames = |stack: &Vec<usize>| stack.iter().map(frame).collect();
        stacks.iter().map(frames).collect()
    }

    /// Adds a task's spawn and its last line. If its future cannot be read, that line gives its stack.
    fn add_past(
        &mut self,
        task: &mut Task,
        live: &Live,
        history: &History,
        with_lines: bool,
    ) -> Result<()> {
        let (now, record) = (task.moment, history.get(task.number));
        task.spawned = self.spawn_of(history, task.number)?;
        let frame = |place| TaskFrame {
            place,
            locals: Vec::new(),
        };
        if let Some(record) = record.filter(|_| live.state != TaskState::Running) {
            let last = record.polls_until(now).last();
            task.moment = last.map_or(record.born.0, |it| it.start);
        }
        if task.kind == TaskKind::New {
            task.frames = Vec::from_iter(task.spawned.clone().map(|it| frame(it.place)));
            return Ok(());
        }
        let is_unread = live.futures.is_none();
        if live.runs_users_code() || !with_lines && !is_unread {
            return Ok(());
        }
        let line = match record {
            Some(record) => self.last_line_of_task(record, now, limits::POLLS)?,
            None => self.last_line_of_root(history, task.thread, now)?,
        };
        task.moment = line.unwrap_or(task.moment);
        if is_unread {
            let text = "the future of some tasks cannot be read in this build, so their stack is \
                        that of the last line of yours that they ran, which they may have left";
            self.add_caveat(CaveatKind::Lost, text);
            if let Some(line) = line {
                self.seek(line)?;
                task.frames = self.async_places(history).into_iter().map(frame).collect();
            }
        }
        Ok(())
    }

    /// The user's frames of the poll that is under way, from the innermost that is `async`.
    fn async_places(&self, history: &History) -> Vec<Place> {
        let frames = self.frames(self.replay.thread()).unwrap_or_default();
        let is_outside = |it: &Frame| {
            let is_root = executors::root_variables(stack::name(it)).is_some();
            history.is_polling(it) || is_root && !it.place.is_user
        };
        let inside = frames.iter().take_while(|it| !is_outside(it));
        let own: Vec<_> = inside.filter(|it| it.place.is_user).collect();
        let first = (own.iter()).position(|it| snapshot::future_of(self.program(), it).is_some());
        let places = own[first.unwrap_or(0)..].iter();
        places.map(|it| it.place.clone()).collect()
    }
}

fn waits_for(live: &Live, snapshot: &Snapshot) -> Option<String> {
    const MOST: usize = 4;
    if live.state == TaskState::Ready {
        return Some("its turn to be polled".into());
    }
    if let Some(blocked) = &live.blocked {
        let thread = live.thread;
        return Some(format!(
            "thread {thread}, which it blocks while it waits {blocked}"
        ));
    }
    let mut texts = Vec::new();
    for (_, awaited) in live.leaves() {
        let mut text = snapshot.describe(live, awaited);
        if let Awaited::Permits { semaphore, .. } = awaited
            && let [(owner, _)] = snapshot.owners(Resource::Guard(*semaphore))
        {
            text += &format!(", which {} holds", snapshot.tasks[*owner].name());
        }
        if texts.len() == MOST {
            texts.push("more".into());
            break;
        }
        texts.extend((!texts.contains(&text)).then_some(text));
    }
    (!texts.is_empty()).then(|| texts.join(", and for "))
}
