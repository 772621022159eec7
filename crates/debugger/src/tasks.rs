//! tokio's tasks, and where each is waiting.
//!
//! Nothing here knows the layout of a future. A task is found by its polls, and its stack is the
//! one that it had when it last ran a line of the user's. That holds in optimised builds too.

use reprise_abi::{Address, Gpr, Moment, ThreadId};
use reprise_debuginfo::{Frame, Place};
use rustc_hash::FxHashMap;

use crate::process::{Filter, LARGE_BATCH, Pass, Process};
use crate::stack::name;
use crate::{Direction, Result, Session, lines};

/// tokio calls these through a table, with a pointer to the task's word of state.
const POLL: &str = "tokio::runtime::task::raw::poll";
const DEALLOC: &str = "tokio::runtime::task::raw::dealloc";
const RUNNING: u64 = 1;
const COMPLETE: u64 = 2;
const NOTIFIED: u64 = 4;
/// How many polls back a task is searched for a line of the user's.
const MOST_POLLS: usize = 32;

/// A task that has begun, and has not finished.
#[derive(Clone, Debug)]
pub struct Task {
    /// Its place among the tasks that have been polled, from 1.
    pub number: usize,
    /// What it is doing.
    pub state: TaskState,
    /// The thread that last polled it.
    pub thread: ThreadId,
    /// When it last came to a line of the user's.
    pub moment: Moment,
    /// The user's frames then, innermost first.
    pub stack: Vec<Place>,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// A thread is polling it.
    Running,
    /// It has been woken, and is in a queue.
    Ready,
    /// Nothing has woken it.
    Waiting,
}

struct Life {
    number: usize,
    /// The latest polls.
    polls: Vec<(Moment, ThreadId)>,
}

impl Session {
    /// The oldest tasks that run the user's code, `most` at most, and how many were not looked at.
    pub fn tasks(&mut self, most: usize) -> Result<(Vec<Task>, usize)> {
        let now = self.position().moment;
        self.attempt(|Self { process, .. }| {
            let mut live = Vec::new();
            for (header, life) in process.lives(now)? {
                match process.replay.memory().read_u64(header) {
                    Ok(word) if word & COMPLETE != 0 => {}
                    Ok(word) if word & RUNNING != 0 => live.push((life, TaskState::Running)),
                    Ok(word) if word & NOTIFIED != 0 => live.push((life, TaskState::Ready)),
                    Ok(_) => live.push((life, TaskState::Waiting)),
                    Err(_) => {}
                }
            }
            live.sort_by_key(|(life, _)| life.number);
            let (mut tasks, mut live) = (Vec::new(), live.into_iter());
            while tasks.len() < most
                && let Some((life, state)) = live.next()
            {
                tasks.extend(process.task(&life, state, now)?);
            }
            Ok((tasks, live.len()))
        })
    }
}

impl Process {
    /// Runs up to `now`, and returns the tasks whose memory has not been freed by then.
    fn lives(&mut self, now: Moment) -> Result<FxHashMap<Address, Life>> {
        let [polls, deallocs] =
            [POLL, DEALLOC].map(|it| self.program().symbols(|name| is_instance(name, it)));
        let probes = polls
            .iter()
            .chain(&deallocs)
            .map(|&at| lines::probe(at, None));
        let filter = Filter::new(lines::fixed(probes));
        let (mut lives, mut count) = (FxHashMap::default(), 0);
        let mut more = !polls.is_empty();
        if more {
            self.jump(self.replay.first_moment())?;
        }
        while more {
            more = self.run(&filter, Some(now), LARGE_BATCH)?;
            for hit in self.replay.hits() {
                let header = Address(hit.registers()[Gpr::Rdi]);
                if deallocs.binary_search(&hit.moment.pc).is_ok() {
                    lives.remove(&header);
                    continue;
                }
                let Life { polls, .. } = lives.entry(header).or_insert_with(|| {
                    count += 1;
                    Life {
                        number: count,
                        polls: Vec::new(),
                    }
                });
                polls.drain(..usize::from(polls.len() == MOST_POLLS));
                polls.push((hit.moment, hit.thread));
            }
        }
        Ok(lives)
    }

    fn task(&mut self, life: &Life, state: TaskState, now: Moment) -> Result<Option<Task>> {
        for &(poll, thread) in life.polls.iter().rev() {
            self.seek(poll)?;
            let cfa = self.replay.registers().sp() + 8;
            let back = Address(self.replay.memory().read_u64(cfa - 8)?);
            let returns = Filter {
                thread: Some(thread),
                frame_floor: cfa,
                ..Filter::new(lines::fixed([lines::probe(back, Some((Gpr::Rsp, 0)))]))
            };
            self.run(&returns, Some(now), 1)?;

            let own_lines = Filter {
                thread: Some(thread),
                ..Filter::new(self.user_probes.clone())
            };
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
            let is_poll = |it: &Frame| is_instance(name(it), POLL);
            // Each worker thread is a task too, and the others run inside it.
            let Some(root) = frames
                .iter()
                .position(is_poll)
                .filter(|&at| frames[at].cfa == Some(cfa))
            else {
                return Ok(None);
            };
            let own: Vec<_> = frames[..root]
                .iter()
                .filter(|it| it.place.is_user)
                .collect();
            // A task that waits has returned from all its ordinary functions.
            let is_async =
                |it: &&Frame| self.program().future_of(it, self.replay.memory()).is_some();
            let first = own
                .iter()
                .position(is_async)
                .filter(|_| state != TaskState::Running);
            let stack = own[first.unwrap_or(0)..].iter().map(|it| it.place.clone());
            return Ok(Some(Task {
                number: life.number,
                state,
                thread,
                moment,
                stack: stack.collect(),
            }));
        }
        Ok(None)
    }
}

fn is_instance(name: &str, function: &str) -> bool {
    (name.strip_prefix(function)).is_some_and(|rest| rest.is_empty() || rest.starts_with("::<"))
}
