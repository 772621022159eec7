//! The tasks that are alive at the present moment, each read from its future or from its thread.

use reprise_abi::{Address, Memory, Moment, ThreadId};
use reprise_runtimes::futures::Permits;
use reprise_runtimes::{executors, smol, stdlib, tokio};
use reprise_symbols::names::AWAITEE;
use reprise_symbols::registers::Known;
use reprise_symbols::{Frame, Place, Program};
use reprise_values::value::{Context, Object};
use reprise_values::variables::{Scope, future_type};
use rustc_hash::FxHashMap;

use super::functions::OwnedType;
use super::futures::{Awaited, Futures, Reader, Resource, Within};
use super::history::{History, Record, is_tokio};
use super::parts::{behind, number, part, target};
use super::{TaskKind, TaskState};
use crate::process::Process;
use crate::stack::{Paged, name};
use crate::{CaveatKind, Thread, hang};

/// A task that has not finished, or the future that a thread has given to `block_on`.
pub struct Live {
    /// That of a root is 0.
    pub number: usize,
    pub kind: TaskKind,
    pub state: TaskState,
    /// The thread that last polled it, or else spawned it.
    pub thread: ThreadId,
    /// The frames of its poll, innermost first, if one is under way.
    pub frames: Vec<Frame>,
    /// `None` if the user's code in it is running, or its type is not known.
    pub futures: Option<Futures>,
    /// What its thread waits for inside the poll, as in `to lock a mutex`.
    pub blocked: Option<String>,
    /// For a root, the task or the root whose poll has called its `block_on`.
    pub enclosing: Option<usize>,
    /// For a root, where the user's code has made that call.
    pub caller: Option<Place>,
    /// Whether nothing can wake it, though it waits.
    pub has_no_waker: bool,
}

/// All that are alive: the roots, and then the tasks by their numbers.
pub struct Snapshot {
    pub now: Moment,
    pub tasks: Vec<Live>,
    /// The position in `tasks` of the one with each header.
    pub by_header: FxHashMap<Address, usize>,
    /// Where each resource was found: the position of its task, and the place in that.
    owners: FxHashMap<Resource, Vec<(usize, Within)>>,
}

impl Live {
    /// `task 3`, or what stands for that in a root.
    pub fn name(&self) -> String {
        super::name(self.thread, Some(self.task()))
    }

    /// The task that its waits count for.
    pub fn task(&self) -> usize {
        self.enclosing.unwrap_or(self.number)
    }

    pub fn runs_users_code(&self) -> bool {
        self.frames.iter().any(|it| it.place.is_user)
    }

    /// What it waits for. One that has been woken waits for none of that any more.
    pub fn leaves(&self) -> &[(Within, Awaited)] {
        match &self.futures {
            Some(futures) if self.state == TaskState::Waiting => &futures.leaves,
            _ => &[],
        }
    }

    /// The user's innermost place around one of its `async` frames, or else on its thread.
    pub fn place(&self, frame: Option<usize>) -> Place {
        let suspended = self
            .futures
            .iter()
            .flat_map(|futures| (futures.stack(frame)).map(|it| &futures.frames[it].point.place));
        let running = self.frames.iter().map(|it| &it.place);
        crate::stack::users_place(suspended.chain(running).chain(&self.caller))
    }

    /// Where it stands, if it waits in several places in the first.
    pub fn main_place(&self) -> Place {
        let first = self.futures.as_ref().and_then(|it| it.leaves.first());
        self.place(first.and_then(|(within, _)| within.frame))
    }

    /// Whether something that was found in it is in a future which is kept, but not polled.
    pub fn is_stalled(&self, within: Within) -> bool {
        let frame = self.futures.as_ref().zip(within.frame);
        frame.is_some_and(|(futures, at)| !futures.frames[at].within.is_polled)
    }
}

impl Snapshot {
    pub fn owners(&self, resource: Resource) -> &[(usize, Within)] {
        self.owners.get(&resource).map_or(&[], |it| it)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Live> {
        self.tasks.iter().take_while(|it| it.number == 0)
    }

    /// The position of a task, or of the root of a thread.
    pub fn position(&self, thread: ThreadId, task: Option<usize>) -> Option<usize> {
        match task {
            Some(1..) => self
                .tasks
                .binary_search_by_key(&task, |it| Some(it.number))
                .ok(),
            _ => self.roots().position(|it| it.thread == thread),
        }
    }

    /// The end of a sentence that begins "It waits for".
    pub fn describe(&self, live: &Live, awaited: &Awaited) -> String {
        let text = match awaited {
            Awaited::Permits { of, semaphore, .. } => match of {
                Permits::Channel => format!("room in the full channel at {semaphore}"),
                Permits::Semaphore => format!("a permit of the Semaphore at {semaphore}"),
                _ => format!("the {} at {semaphore}", of.name()),
            },
            Awaited::Task(header) => match self.by_header.get(header) {
                Some(&other) => format!("the end of {}", self.tasks[other].name()),
                None => "the end of a task".into(),
            },
            Awaited::Message { channel, .. } => format!("a message on the channel at {channel}"),
            Awaited::Reply { channel } => format!("a value on the oneshot channel at {channel}"),
            Awaited::Notice { notify } => format!("the Notify at {notify}"),
            Awaited::Plain(text) => return (*text).into(),
            Awaited::Unknown(name) => format!("a `{name}`"),
        };
        match live.has_no_waker {
            true => text + ", which has not kept the waker, so that nothing can wake it",
            false => text,
        }
    }
}

impl Process {
    /// Reads the tasks where the replay stands.
    pub(super) fn snapshot(&self, history: &History, threads: &[Thread]) -> Snapshot {
        let memory = Paged::new(self.replay.memory());
        let mut look = Look {
            cx: Context::new(self.program(), Known::NONE, &memory),
            reader: Reader::default(),
            now: self.replay.moment(),
            history,
        };
        let (mut tasks, mut by_header) = (Vec::new(), FxHashMap::default());
        for thread in threads {
            tasks.extend(look.roots(thread));
        }
        for (number, record) in (1..).zip(&history.records) {
            if let Some(live) = look.task(number, record, threads) {
                by_header.insert(record.header, tasks.len());
                tasks.push(live);
            }
        }
        let mut owners = FxHashMap::<_, Vec<_>>::default();
        for (index, live) in tasks.iter().enumerate() {
            for &(within, resource) in live.futures.iter().flat_map(|it| &it.resources) {
                owners.entry(resource).or_default().push((index, within));
            }
            if let Some(gap) = live.futures.as_ref().and_then(|it| it.gap) {
                let text = format!("a part of a task's future is left out, since {gap}");
                self.add_caveat(CaveatKind::Lost, text);
            }
        }
        Snapshot {
            now: look.now,
            tasks,
            by_header,
            owners,
        }
    }
}

struct Look<'a> {
    cx: Context<'a>,
    reader: Reader,
    now: Moment,
    history: &'a History,
}

impl Look<'_> {
    fn task(&mut self, number: usize, record: &Record, threads: &[Thread]) -> Option<Live> {
        (record.is_alive(self.now) && !record.is_worker()).then_some(())?;
        let (cx, executor, header) = (&self.cx, record.executor, record.header);
        let cell = record.design.as_ref().map(|it| it.cell.at(header));
        let word = match is_tokio(executor) {
            true => {
                let is_same = self.history.poll_of(header, cx.machine.memory) == record.poll;
                cx.machine
                    .memory
                    .read_u64(header)
                    .ok()
                    .filter(|_| is_same)?
            }
            false => (cell.and_then(|it| self::number(cx, it, "state"))).unwrap_or(0),
        };
        let last = record.polls_until(self.now).last();
        let open = last.filter(|it| it.end.is_none_or(|end| self.now < end));
        let state = match (word & executor.running != 0, open) {
            _ if word & executor.over != 0 => return None,
            // Its runtime is dropping it.
            (true, None) => return None,
            (true, Some(_)) => TaskState::Running,
            _ if word & executor.notified != 0 || last.is_none() => TaskState::Ready,
            _ => TaskState::Waiting,
        };
        let poll = open.filter(|_| state == TaskState::Running);
        let thread = poll.and_then(|poll| threads.iter().find(|it| it.id == poll.thread));
        let is_inside = |it: &&Frame| it.cfa <= poll.map(|poll| poll.frame);
        let frames = thread.iter().flat_map(|it| &it.frames);
        let frames: Vec<_> = frames.take_while(is_inside).cloned().collect();

        let is_blocking = record.design.as_ref().is_some_and(|it| it.is_blocking);
        let future = cell.zip(record.design.as_ref()).and_then(|(cell, design)| {
            let Some(future) = &design.future else {
                return part(cx, cell, "stage");
            };
            let [vtable, layout, offset] = smol::FUTURE_OFFSET;
            let layout = behind(cx, behind(cx, cell, vtable)?, layout)?;
            Some(future.at(header + self::number(cx, layout, offset)?))
        });
        Some(Live {
            number,
            kind: last.map_or(TaskKind::New, |_| TaskKind::Spawned),
            state,
            thread: last.map_or(record.born.1, |it| it.thread),
            futures: future.and_then(|it| self.read(&[it], &frames)),
            blocked: thread
                .filter(|_| !is_blocking)
                .and_then(|it| blocked(it, &frames)),
            enclosing: None,
            caller: None,
            has_no_waker: is_tokio(executor)
                && state == TaskState::Waiting
                && tokio::has_no_waker(word),
            frames,
        })
    }

    /// One for each call of `block_on` that the user's code on this thread is in.
    fn roots(&mut self, thread: &Thread) -> Vec<Live> {
        let (mut roots, mut start) = (Vec::new(), 0);
        for run in (thread.frames).chunk_by(|a, b| a.place.is_user == b.place.is_user) {
            let variables = |it: &Frame| executors::root_variables(name(it));
            let is_host = |it: &Frame| !it.place.is_user && variables(it).is_some();
            if let Some(host) = run.iter().position(is_host) {
                let pointers = run.iter().filter(|it| is_host(it)).map(|frame| {
                    let names = variables(frame).into_iter().flatten();
                    Vec::from_iter(names.filter_map(|it| self.pointed_to(frame, it)))
                });
                let futures = pointers.into_iter().find(|it| !it.is_empty());
                roots.push(self.root(thread, start + host, &futures.unwrap_or_default()));
            }
            start += run.len();
        }
        roots.reverse();
        for root in roots.iter_mut().skip(1) {
            root.enclosing.get_or_insert(0);
        }
        roots
    }

    fn root(&mut self, thread: &Thread, host: usize, futures: &[(OwnedType, Address)]) -> Live {
        let inside = &thread.frames[..host];
        let task = inside.iter().rposition(|it| self.history.is_polling(it));
        let frames = &inside[task.unwrap_or(0)..];
        let is_running = frames.iter().any(|it| it.place.is_user);
        let futures: Vec<_> = futures.iter().map(|(ty, at)| ty.at(*at)).collect();
        let outside = &thread.frames[host..];
        let is_in_task = outside.iter().any(|it| self.history.is_polling(it));
        Live {
            number: 0,
            kind: TaskKind::Root,
            state: match is_running {
                true => TaskState::Running,
                false => TaskState::Waiting,
            },
            thread: thread.id,
            futures: (!futures.is_empty())
                .then(|| self.read(&futures, frames))
                .flatten(),
            blocked: blocked(thread, frames).filter(|_| is_running && task.is_none()),
            frames: frames.iter().filter(|_| is_running).cloned().collect(),
            enclosing: (self.history.task_at(thread.id, self.now))
                .filter(|_| is_in_task && task.is_none()),
            caller: outside
                .iter()
                .map(|it| &it.place)
                .find(|it| it.is_user)
                .cloned(),
            has_no_waker: false,
        }
    }

    /// What a variable of a frame points to, if it is an exclusive reference, pinned or not.
    fn pointed_to(&self, frame: &Frame, name: &str) -> Option<(OwnedType, Address)> {
        with_variable(
            self.cx.program,
            self.cx.machine.memory,
            frame,
            name,
            |cx, it| {
                let pointer = it.ty.name.strip_prefix("core::pin::Pin<");
                pointer
                    .unwrap_or(&it.ty.name)
                    .starts_with("&mut ")
                    .then_some(())?;
                let future = target(cx, it)?;
                owned(future.concrete(cx).unwrap_or(future))
            },
        )
    }

    /// Reads futures whose poll may be under way in a library's `frames`. Where such a frame is
    /// `async`, its future is out of date, and the frame has what it awaits.
    fn read(&mut self, roots: &[Object<'_>], frames: &[Frame]) -> Option<Futures> {
        let (program, memory) = (self.cx.program, self.cx.machine.memory);
        let (mut running, mut awaitees) = (Vec::new(), Vec::new());
        for (index, frame) in frames.iter().enumerate() {
            (!frame.place.is_user).then_some(())?;
            if stdlib::is_drop_glue(name(frame)) {
                return Some(Futures::default());
            }
            if let Some(future) = future_of(program, frame) {
                let cx = Context::new(program, frame.registers(), memory);
                running.push((Scope::in_frame(program, frame).future(&cx)?, future));
                let awaitee = with_variable(program, memory, frame, AWAITEE, |_, it| owned(it));
                awaitees.extend(awaitee.filter(|_| index > 0));
            }
        }
        let awaitees = awaitees.iter().rev().map(|(ty, at)| ty.at(*at));
        let roots = roots.iter().copied().chain(awaitees);
        Some(self.reader.read(&self.cx, roots, running))
    }
}

fn owned(object: Object<'_>) -> Option<(OwnedType, Address)> {
    Some((OwnedType::new(object.ty), object.at.address()?))
}

/// Shows `look` a variable of a frame.
pub fn with_variable<T>(
    program: &Program,
    memory: &dyn Memory,
    frame: &Frame,
    name: &str,
    look: impl for<'a> FnOnce(&Context<'a>, Object<'a>) -> Option<T>,
) -> Option<T> {
    let variable = Scope::in_frame(program, frame).find(name)?;
    let cx = Context::new(program, frame.registers(), memory);
    look(&cx, variable.object(&cx)).filter(|_| !variable.is_unverified)
}

/// The name of the type of future that a frame polls, if it is the body of `async` code.
pub fn future_of(program: &Program, frame: &Frame) -> Option<String> {
    let image = program.image_at(frame.lookup_pc)?;
    let (unit, function) = (image.module.dwarf()).function_at(image.linked(frame.lookup_pc))?;
    let scope = Some(&function[frame.scope.index]).filter(|it| it.is_coroutine(unit))?;
    let future = future_type(image, &unit.entry(scope.offset)?);
    Some(future.map(|it| it.name.clone()).unwrap_or_default())
}

/// What a thread waits for within these frames of a poll, unless the runtime means it to.
fn blocked(thread: &Thread, frames: &[Frame]) -> Option<String> {
    let user = frames.iter().position(|it| it.place.is_user)?;
    let may_block = |it: &Frame| tokio::MAY_BLOCK.iter().any(|part| name(it).contains(part));
    let is_meant = frames[..user].iter().any(may_block)
        || frames
            .iter()
            .any(|it| name(it).contains(tokio::MAY_BLOCK[0]));
    (thread.in_call && !is_meant).then(|| hang::awaited(thread))?
}
