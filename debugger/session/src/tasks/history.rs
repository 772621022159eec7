//! When each task of a process was spawned, polled and ended. It is scanned once, as far as needed.

use std::collections::BTreeMap;
use std::rc::Rc;

use reprise_abi::{Address, Gpr, Memory, Moment, StreamId, ThreadId};
use reprise_replayer::{Capture, Hit, Probe};
use reprise_runtimes::executors::{EXECUTORS, Executor, TaskStep};
use reprise_runtimes::tokio;
use reprise_symbols::{Frame, Program};
use rustc_hash::FxHashMap;

use super::functions::{self, Design};
use crate::process::{Filter, Next, Process, Scan};
use crate::{Caveat, Result, Session, lines};

/// The life of one task.
#[derive(Clone)]
pub struct Record {
    pub header: Address,
    pub executor: &'static Executor,
    /// The function that polls it, once that is known.
    pub poll: Option<Address>,
    /// `None` if that function has no types.
    pub design: Option<Rc<Design>>,
    /// When it was first seen, and where.
    pub born: (Moment, ThreadId),
    /// Whether that was as it was spawned.
    pub has_spawn: bool,
    pub polls: Vec<Poll>,
    pub aborted: Option<Moment>,
    pub ended: Option<Moment>,
}

/// One call of the function that polls a task.
#[derive(Clone, Copy)]
pub struct Poll {
    pub start: Moment,
    /// `None` if it lasts as far as the scan has come.
    pub end: Option<Moment>,
    pub thread: ThreadId,
    /// The canonical frame address of the call.
    pub frame: Address,
}

/// A thread's calls into tasks.
#[derive(Clone, Default)]
struct Visits {
    /// Those under way, outermost first: the task's number, and the call's frame.
    open: Vec<(usize, Address)>,
    /// Each moment from which the thread is in another task, or in none.
    changes: Vec<(Moment, Option<usize>)>,
}

/// The tasks of one process. A task's number is its position here, from 1.
#[derive(Clone, Default)]
pub struct History {
    pub records: Vec<Record>,
    threads: BTreeMap<ThreadId, Visits>,
    /// The latest task at each address.
    by_header: FxHashMap<Address, usize>,
    functions: Rc<[(Address, (TaskStep, &'static Executor))]>,
    designs: FxHashMap<Address, Option<Rc<Design>>>,
    /// Where polls have returned to.
    returns: Vec<Address>,
    last_hit: Option<Moment>,
    scanned: Option<Moment>,
    /// Whether a header of tokio's has been seen to be laid out as expected.
    is_understood: bool,
}

/// The history of each process that has been asked about, and the task that moves stay with.
#[derive(Default)]
pub struct KnownTasks {
    histories: FxHashMap<StreamId, Rc<History>>,
    pub selected: Option<(StreamId, usize)>,
}

impl Record {
    pub fn is_worker(&self) -> bool {
        self.design.as_ref().is_some_and(|it| it.is_worker)
    }

    pub fn is_alive(&self, now: Moment) -> bool {
        self.born.0 <= now && self.ended.is_none_or(|it| now < it)
    }

    /// The polls that have begun by `now`.
    pub fn polls_until(&self, now: Moment) -> &[Poll] {
        &self.polls[..self.polls.partition_point(|it| it.start <= now)]
    }
}

impl History {
    pub fn get(&self, number: usize) -> Option<&Record> {
        self.records.get(number.checked_sub(1)?)
    }

    /// The number of the task that a thread is in at a moment.
    pub fn task_at(&self, thread: ThreadId, moment: Moment) -> Option<usize> {
        let changes = &self.threads.get(&thread)?.changes;
        let after = changes.partition_point(|&(since, _)| since <= moment);
        let number = changes[..after].last()?.1?;
        (!self.get(number)?.is_worker()).then_some(number)
    }

    /// Whether a frame has called into a task. That may have left by a jump, with no frame of its own.
    pub fn is_polling(&self, frame: &Frame) -> bool {
        !frame.is_inlined && self.returns.contains(&frame.pc)
    }

    /// The entries of the functions that take this step.
    pub fn entries(&self, step: TaskStep) -> impl Iterator<Item = Address> {
        let taking = self.functions.iter().filter(move |(_, it)| it.0 == step);
        taking.map(|&(address, _)| address)
    }

    /// The function that polls the task of tokio's at `header`, if there is such a task.
    pub fn poll_of(&self, header: Address, memory: &dyn Memory) -> Option<Address> {
        let vtable = memory.read_u64(header + tokio::VTABLE_OFFSET).ok()?;
        let poll = Address(memory.read_u64(Address(vtable)).ok()?);
        (self.function(poll)?.0 == TaskStep::Poll).then_some(poll)
    }

    fn function(&self, entry: Address) -> Option<(TaskStep, &'static Executor)> {
        let index = self.functions.binary_search_by_key(&entry, |it| it.0);
        Some(self.functions[index.ok()?].1)
    }

    fn filter(&self) -> Filter {
        let entries = self
            .functions
            .iter()
            .filter(|(_, it)| it.0 != TaskStep::Wake);
        let entries = entries.map(|&(address, (step, _))| task_probe(address, step));
        let returns = self.returns.iter().map(|&it| lines::probe(it, None));
        Filter::new(lines::fixed(entries.chain(returns)))
    }

    /// Scans on to `until`, or else to the end.
    fn extend(&mut self, process: &mut Process, until: Option<Moment>) -> Result<()> {
        let from = self.scanned.max(self.last_hit);
        let scan = Scan::until(until).from(from.unwrap_or(process.replay.first_moment()));
        process.scan(scan, &self.filter(), |process, _| {
            let known = self.returns.len();
            let mut hits = process.replay.hits();
            // The rest of the batch lacks the hits of a probe that has only now become known.
            let news = hits.find(|hit| {
                if self.last_hit < Some(hit.moment) {
                    self.last_hit = Some(hit.moment);
                    self.note(process.program(), hit);
                }
                self.returns.len() > known
            });
            let moment = news.map(|hit| hit.moment);
            drop(hits);
            Ok(match moment {
                Some(moment) => {
                    process.seek(moment)?;
                    Next::Refilter(self.filter())
                }
                None => Next::<()>::Continue,
            })
        })?;
        self.scanned = Some(process.replay.moment());
        Ok(())
    }

    fn note(&mut self, program: &Program, hit: &Hit<'_>) {
        let (registers, pc) = (hit.registers(), hit.moment.pc);
        let Some((step, executor)) = self.function(pc) else {
            return self.leave(hit, registers.sp());
        };
        let probe = task_probe(pc, step);
        let (header, memory) = (
            Address(registers[argument(step)]),
            hit.record.memory(&probe),
        );
        let is_tokio = is_tokio(executor);
        let poll = match step {
            TaskStep::Poll => Some(pc),
            _ => self.poll_of(header, &memory).filter(|_| is_tokio),
        };
        // If the end of a task was inlined, all that shows of it is that its memory has a new use.
        let known = self.by_header.get(&header).copied().filter(|&number| {
            let record = &self.records[number - 1];
            record.ended.is_none() && record.poll.zip(poll).is_none_or(|(old, new)| old == new)
        });
        match (step, known) {
            (TaskStep::End, Some(number)) => self.records[number - 1].ended = Some(hit.moment),
            (TaskStep::Abort, Some(number)) => {
                self.records[number - 1].aborted.get_or_insert(hit.moment);
            }
            // An optimiser may have put something else in the argument's register.
            (TaskStep::Schedule { .. }, None) if poll.is_some() || !is_tokio => {
                let number = self.add(hit, header, executor, true);
                self.learn_design(program, number, poll);
            }
            (TaskStep::Poll, _) | (TaskStep::Shutdown, Some(_)) => {
                let number = known.unwrap_or_else(|| self.add(hit, header, executor, false));
                self.learn_design(program, number, poll);
                let flags = executor.running | executor.notified | executor.over;
                let state = memory.read_u64(header).map(|it| it & flags);
                self.is_understood |=
                    state == Ok(executor.notified) && self.poll_of(header, &memory).is_some();
                self.enter(hit, number, step == TaskStep::Poll);
                let back = memory.read_u64(registers.sp()).map(Address);
                let back = back.ok().filter(|it| !self.returns.contains(it));
                self.returns.extend(back);
            }
            _ => {}
        }
    }

    fn add(
        &mut self,
        hit: &Hit<'_>,
        header: Address,
        executor: &'static Executor,
        has_spawn: bool,
    ) -> usize {
        self.records.push(Record {
            header,
            executor,
            poll: None,
            design: None,
            born: (hit.moment, hit.thread),
            has_spawn,
            polls: Vec::new(),
            aborted: None,
            ended: None,
        });
        if let Some(old) = self.by_header.insert(header, self.records.len()) {
            self.records[old - 1].ended.get_or_insert(hit.moment);
        }
        self.records.len()
    }

    fn learn_design(&mut self, program: &Program, number: usize, poll: Option<Address>) {
        let record = &mut self.records[number - 1];
        if let (None, Some(poll)) = (record.poll, poll) {
            // The optimiser merges equal functions, and such a one has the types of only one.
            let copies = || self.functions.iter().filter(|it| it.0 == poll).count();
            let read = || Design::of(program, poll, record.executor).filter(|_| copies() == 1);
            let design = (self.designs.entry(poll)).or_insert_with(|| read().map(Rc::new));
            (record.poll, record.design) = (Some(poll), design.clone());
        }
    }

    fn enter(&mut self, hit: &Hit<'_>, number: usize, is_poll: bool) {
        let frame = hit.registers().sp() + 8;
        self.leave(hit, frame);
        let visits = self.threads.entry(hit.thread).or_default();
        visits.open.push((number, frame));
        visits.changes.push((hit.moment, Some(number)));
        self.records[number - 1]
            .polls
            .extend(is_poll.then_some(Poll {
                start: hit.moment,
                end: None,
                thread: hit.thread,
                frame,
            }));
    }

    /// Ends the thread's calls whose frames are not above `sp`.
    fn leave(&mut self, hit: &Hit<'_>, sp: Address) {
        let visits = self.threads.entry(hit.thread).or_default();
        while let Some((number, _)) = visits.open.pop_if(|&mut (_, frame)| frame <= sp) {
            let outer = visits.open.last().map(|&(number, _)| number);
            visits.changes.push((hit.moment, outer));
            // Another thread may have begun the next poll before this one has returned.
            let mut polls = self.records[number - 1].polls.iter_mut();
            if let Some(poll) = polls.rfind(|it| it.thread == hit.thread) {
                poll.end.get_or_insert(hit.moment);
            }
        }
    }
}

pub fn is_tokio(executor: &Executor) -> bool {
    executor.handle == tokio::EXECUTOR.handle
}

fn argument(step: TaskStep) -> Gpr {
    match step {
        TaskStep::Schedule { argument: 1 } => Gpr::Rsi,
        _ => Gpr::Rdi,
    }
}

/// Copies the return address, the task's header, and the start of its vtable.
fn task_probe(address: Address, step: TaskStep) -> Probe {
    let header = tokio::VTABLE_OFFSET as u16 + 8;
    let mut probe = lines::copying(address, argument(step), 0, header);
    let vtable = probe.start_of(0) + tokio::VTABLE_OFFSET as usize;
    probe.captures.extend([
        Capture::new(Probe::register(Gpr::Rsp), 0, 8),
        Capture::new(vtable, 0, 8),
    ]);
    probe
}

impl KnownTasks {
    /// The history of a recorded process up to `until`, or else to its end. The process may move.
    pub fn of(&mut self, process: &mut Process, until: Option<Moment>) -> Result<Rc<History>> {
        let history = self.histories.entry(process.stream()).or_default();
        let functions = task_functions(process.program());
        if functions.len() > history.functions.len() {
            *history = Rc::new(History {
                functions: functions.into(),
                ..History::default()
            });
        }
        let wanted = until.unwrap_or(process.replay.last_moment());
        if !history.functions.is_empty() && history.scanned.max(history.last_hit) < Some(wanted) {
            Rc::make_mut(history).extend(process, until)?;
        }
        Ok(history.clone())
    }

    /// What has been scanned of a process, if that reaches `until`.
    pub fn up_to(&self, until: Moment) -> Option<&Rc<History>> {
        (self.histories.get(&until.stream)).filter(|it| it.scanned >= Some(until))
    }
}

/// The functions by which tasks are followed. A program without them has no tasks.
pub fn task_functions(program: &Program) -> Vec<(Address, (TaskStep, &'static Executor))> {
    functions::find(program, |path| {
        let mut executors = EXECUTORS.into_iter();
        executors.find_map(|it| Some(((it.step)(path)?, it)))
    })
}

impl Session {
    /// The history of the present process up to `until`, or else to its end. The replay may move.
    pub(crate) fn task_history(&mut self, until: Option<Moment>) -> Result<Rc<History>> {
        let history = match self.process.replay.what_if_origin() {
            None => self.tasks.of(&mut self.process, until)?,
            Some(_) if task_functions(self.program()).is_empty() => Rc::default(),
            // A what-if can neither go back beyond its start, nor share what follows it.
            Some(origin) => {
                let mut recorded = Process::open(&self.binaries, origin.stream, &self.monitor)?;
                let mut history = KnownTasks::default().of(&mut recorded, Some(origin))?;
                let own = Rc::make_mut(&mut history);
                (own.scanned, own.last_hit) = (None, None);
                own.extend(&mut self.process, until)?;
                history
            }
        };
        let has = |test: fn(&str) -> bool| {
            !functions::find(self.program(), |it| test(it).then_some(())).is_empty()
        };
        let is_polled = |it: &Record| is_tokio(it.executor) && !it.polls.is_empty();
        let runtime = tokio::POLL.runtime;
        if !has(tokio::POLL.matches) && has(tokio::POLL.is_implied_by) {
            (self.monitor).add_caveat(Caveat::missing(runtime, tokio::POLL.name));
        } else if !history.is_understood && history.records.iter().any(is_polled) {
            (self.monitor).add_caveat(Caveat::runtime(runtime, "its tasks have another header"));
        }
        Ok(history)
    }
}
