//! tokio's tasks, and where each is waiting.
//!
//! Nothing here knows the layout of a future. A task is found by its polls, and its stack is the
//! one that it had when it last ran a line of the user's. That holds in optimised builds too.

mod root;

use reprise_abi::{Address, Gpr, Memory, Moment, ThreadId};
use reprise_expr::Inspector;
use reprise_replayer::{Capture, Probe};
use reprise_runtimes::tokio;
use reprise_symbols::{Frame, Place};
use rustc_hash::FxHashMap;

use crate::process::{Filter, Pass, Process, Scan};
use crate::{Caveat, CaveatKind, Direction, Result, Session, limits, lines, runtimes};

/// A task that has not finished.
#[derive(Clone, Debug, serde::Serialize)]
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
    /// When it last came to a line of the user's.
    #[serde(serialize_with = "crate::caveat::as_text")]
    pub moment: Moment,
    /// The user's frames then, innermost first.
    #[serde(rename = "frames")]
    pub stack: Vec<Place>,
}

/// How a task was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// A thread is polling it.
    Running,
    /// It has been woken, and is in a queue.
    Ready,
    /// Nothing has woken it.
    Waiting,
}

/// What the scan has seen of one task.
struct TaskRecord {
    number: usize,
    first_seen: (Moment, ThreadId),
    /// The latest polls.
    polls: Vec<(Moment, ThreadId)>,
}

/// The tasks that exist at the present moment, found by a scan from the start.
struct TaskTable {
    now: Moment,
    /// The tasks whose memory has not been freed.
    records: FxHashMap<Address, TaskRecord>,
    /// The instances of tokio's `poll`, sorted, and where they have returned to.
    polls: Vec<Address>,
    returns: Vec<Address>,
    /// Whether a task's header is laid out as expected.
    is_understood: bool,
}

impl TaskTable {
    /// Whether a frame has called tokio's `poll`. That may have left by a jump, with no frame of its own.
    fn is_polling(&self, frame: &Frame) -> bool {
        !frame.is_inlined && self.returns.contains(&frame.pc)
    }
}

impl Session {
    /// The oldest tasks that run the user's code, `most` at most, and how many were not looked at.
    pub fn tasks(&mut self, most: usize) -> Result<(Vec<Task>, usize)> {
        let (now, threads) = (self.position().moment, self.threads());
        self.attempt(|Self { process, .. }| {
            let (task_table, mut live) = (process.task_table(now)?, Vec::new());
            for (&header, record) in &task_table.records {
                let memory = process.replay.memory();
                match memory.read_u64(header) {
                    // It was freed by inlined code, and its memory has a new use.
                    Ok(_)
                        if task_table.is_understood
                            && !is_task(header, memory, &task_table.polls) => {}
                    Ok(word) if word & tokio::COMPLETE != 0 => {}
                    Ok(word) if word & tokio::RUNNING != 0 => {
                        live.push((record, TaskState::Running))
                    }
                    Ok(word) if word & tokio::NOTIFIED != 0 => {
                        live.push((record, TaskState::Ready))
                    }
                    Ok(_) => live.push((record, TaskState::Waiting)),
                    Err(_) => {}
                }
            }
            live.sort_by_key(|(record, _)| record.number);
            let (mut tasks, mut live) = (Vec::new(), live.into_iter());
            for thread in &threads {
                tasks.extend(process.root(thread, &task_table)?);
            }
            tasks.truncate(most);
            while tasks.len() < most
                && let Some((record, state)) = live.next()
            {
                tasks.extend(process.task(record, state, &task_table)?);
            }
            Ok((tasks, live.len()))
        })
    }
}

impl Process {
    /// Runs up to `now`.
    fn task_table(&mut self, now: Moment) -> Result<TaskTable> {
        let [polls, deallocs] = [&tokio::POLL, &tokio::DEALLOC].map(|function| {
            let (entries, caveat) = runtimes::entries(self.program(), function);
            self.monitor.add_caveats(caveat);
            entries
        });
        let spawns = self.program().symbols(tokio::is_spawn);
        let [poll_probe, spawn_probe] = [Gpr::Rdi, Gpr::Rsi].map(task_probe);
        let at = |probe: &Probe, address| Probe {
            address,
            ..probe.clone()
        };
        let probes = polls.iter().chain(&deallocs).map(|&it| at(&poll_probe, it));
        let probes = probes.chain(spawns.iter().map(|&it| at(&spawn_probe, it)));
        let filter = Filter::new(lines::fixed(probes));

        let (mut records, mut returns, mut count) = (FxHashMap::default(), Vec::new(), 0);
        let mut is_understood = false;
        if !polls.is_empty() {
            let scan = Scan::until(now).from(self.replay.first_moment());
            self.scan_hits(scan, &filter, |hit| {
                let (registers, pc) = (hit.registers(), hit.moment.pc);
                let is_poll = polls.binary_search(&pc).is_ok();
                let header = Address(registers[if is_poll { Gpr::Rdi } else { Gpr::Rsi }]);
                if deallocs.binary_search(&pc).is_ok() {
                    records.remove(&Address(registers[Gpr::Rdi]));
                } else if is_poll || is_task(header, &hit.record.memory(&spawn_probe), &polls) {
                    let record = records.entry(header).or_insert_with(|| {
                        count += 1;
                        TaskRecord {
                            number: count,
                            first_seen: (hit.moment, hit.thread),
                            polls: Vec::new(),
                        }
                    });
                    if is_poll {
                        record
                            .polls
                            .drain(..usize::from(record.polls.len() == limits::POLLS));
                        record.polls.push((hit.moment, hit.thread));
                        let memory = hit.record.memory(&poll_probe);
                        is_understood = is_understood || is_due(header, &memory, &polls);
                        let back = memory.read_u64(registers.sp()).map(Address);
                        returns.extend(back.ok().filter(|it| !returns.contains(it)));
                    }
                }
            })?;
        }
        if !returns.is_empty() && !is_understood {
            let caveat = Caveat::runtime(tokio::POLL.runtime, "its tasks have another header");
            self.monitor.add_caveat(caveat);
        }
        Ok(TaskTable {
            now,
            records,
            polls,
            returns,
            is_understood,
        })
    }

    /// A task that has not been polled, if the user's code has spawned it.
    fn unpolled_task(&mut self, record: &TaskRecord) -> Result<Option<Task>> {
        let (moment, thread) = record.first_seen;
        self.seek(moment)?;
        let spawner = self.places().pop().filter(|place| place.is_user);
        Ok(spawner.map(|spawner| Task {
            number: record.number,
            kind: TaskKind::New,
            state: TaskState::Ready,
            thread,
            moment,
            stack: vec![spawner],
        }))
    }

    /// The user's part of the frames of a poll.
    fn await_stack(&self, frames: &[Frame], state: TaskState) -> Vec<Place> {
        let own: Vec<_> = frames.iter().filter(|it| it.place.is_user).collect();
        // A task that waits has returned from all its ordinary functions.
        let is_async = |it: &&Frame| {
            Inspector::new(self.program(), it, self.replay.memory())
                .future()
                .is_some()
        };
        let first = own
            .iter()
            .position(is_async)
            .filter(|_| state != TaskState::Running);
        own[first.unwrap_or(0)..]
            .iter()
            .map(|it| it.place.clone())
            .collect()
    }

    fn task(
        &mut self,
        record: &TaskRecord,
        state: TaskState,
        task_table: &TaskTable,
    ) -> Result<Option<Task>> {
        let now = task_table.now;
        if record.polls.is_empty() {
            return self.unpolled_task(record);
        }
        for &(poll, thread) in record.polls.iter().rev() {
            self.seek(poll)?;
            let cfa = self.replay.registers().sp() + 8;
            self.run_to_return(now)?;

            let own_lines = Filter::new(self.user_probes.clone()).on(thread);
            let is_here = self.replay.thread() == thread
                && self.places().first().is_some_and(|it| it.is_user);
            let moment = match self.replay.moment() {
                here if here == now && is_here => Some(now),
                _ => self.search(Direction::Backward, &own_lines, |pass: Pass| {
                    Some(pass.moment)
                })?,
            };
            let Some(moment) = moment.filter(|&moment| moment > poll) else {
                continue;
            };
            let frames = self.frames(thread).unwrap_or_default();
            // Each worker thread is a task too, and the others run inside it.
            let root = frames.iter().position(|it| task_table.is_polling(it));
            let Some(root) = root.filter(|&at| frames[..at].iter().any(|it| it.cfa == Some(cfa)))
            else {
                return Ok(None);
            };
            return Ok(Some(Task {
                number: record.number,
                kind: TaskKind::Spawned,
                state,
                thread,
                moment,
                stack: self.await_stack(&frames[..root], state),
            }));
        }
        if record.polls.len() == limits::POLLS {
            let text = format!(
                "tasks whose last {} polls ran none of your code are left out",
                limits::POLLS
            );
            self.add_caveat(CaveatKind::Limit, text);
        }
        Ok(None)
    }
}

/// Copies the return address, the header that `register` points to, and the start of its vtable.
fn task_probe(register: Gpr) -> Probe {
    let mut probe = lines::probe(Address::NULL, None);
    let header = tokio::VTABLE_OFFSET as usize + 8;
    probe.captures = vec![
        Capture::new(Probe::register(register), 0, header as u16),
        Capture::new(Probe::register(Gpr::Rsp), 0, 8),
    ];
    let vtable = probe.start_of(0) + tokio::VTABLE_OFFSET as usize;
    probe.captures.push(Capture::new(vtable, 0, 8));
    probe
}

/// Whether a header is that of a task which has been woken and not yet run, as at its first poll.
fn is_due(header: Address, memory: &dyn Memory, polls: &[Address]) -> bool {
    let flags = tokio::RUNNING | tokio::COMPLETE | tokio::NOTIFIED;
    is_task(header, memory, polls)
        && memory
            .read_u64(header)
            .is_ok_and(|it| it & flags == tokio::NOTIFIED)
}

/// An optimiser may have put something else in the argument's register.
fn is_task(header: Address, memory: &dyn Memory, polls: &[Address]) -> bool {
    let poll = (memory.read_u64(header + tokio::VTABLE_OFFSET))
        .and_then(|table| memory.read_u64(Address(table)));
    poll.is_ok_and(|poll| polls.binary_search(&Address(poll)).is_ok())
}
