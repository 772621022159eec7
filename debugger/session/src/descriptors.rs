//! What each descriptor of a process stands for, followed from call to call and into its children.

use std::rc::Rc;

use reprise_abi::syscall::classes::{changes_descriptors, opens_pipe, opens_socket, receives_data};
use reprise_abi::syscall::{self, Call, PathEffect, Sysno};
use reprise_abi::{Memory, Moment, StreamId, ThreadId};
use reprise_trace::{Effect, Event, Kind};
use rustc_hash::FxHashMap;

use crate::process::Process;
use crate::{Result, Session};

/// An open file description: what all the copies of a descriptor share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Description {
    /// The path as the program gave it, `stdin`, `a pipe` or `a socket`.
    pub name: Rc<str>,
    /// What is read through it, and what is written. The two ends of a pipe have them crossed.
    pub channels: [Channel; 2],
}

/// A stream of bytes, by the event that opened it and a number among those of that event.
pub type Channel = (u64, u8);

/// The number of the channel that a new socket writes to.
pub const SENDING: u8 = 1;

/// One process's descriptors.
#[derive(Clone)]
pub struct Descriptors {
    own: Table,
    /// Children of `vfork` share the stream, but have descriptors of their own.
    children: FxHashMap<ThreadId, Table>,
}

type Table = FxHashMap<i32, Description>;

/// A system call that has returned. The process stands just before it.
pub struct Completed<'a> {
    pub event: &'a Event,
    pub moment: Moment,
    pub thread: ThreadId,
    pub call: Call,
    /// 0 if it has failed.
    pub result: u64,
    pub memory: &'a dyn Memory,
}

impl Description {
    fn new(name: &str, channels: [Channel; 2]) -> Self {
        let name = name.into();
        Self { name, channels }
    }
}

impl Default for Descriptors {
    /// Those of the recorded command.
    fn default() -> Self {
        let standard = |(number, name)| {
            (
                number,
                Description::new(name, [(u64::MAX, number as u8); 2]),
            )
        };
        Self {
            own: (0..)
                .zip(["stdin", "stdout", "stderr"])
                .map(standard)
                .collect(),
            children: FxHashMap::default(),
        }
    }
}

impl Descriptors {
    fn table(&self, thread: ThreadId) -> &Table {
        self.children.get(&thread).unwrap_or(&self.own)
    }

    pub fn get(&self, thread: ThreadId, descriptor: i32) -> Option<&Description> {
        self.table(thread).get(&descriptor)
    }

    /// Those of a process that this thread starts.
    pub fn inherited(&self, thread: ThreadId) -> Self {
        Self {
            own: self.table(thread).clone(),
            children: FxHashMap::default(),
        }
    }

    /// Whether they may be others after an event.
    pub fn may_change_at(event: &Event) -> bool {
        let changes = |it| {
            opens_file(it)
                || opens_socket(it)
                || opens_pipe(it)
                || it == Sysno::socketpair
                || changes_descriptors(it)
                || kind_opened_by(it).is_some()
        };
        successful_call(event).is_some_and(changes) || child_of(event).is_some()
    }

    pub fn follow(&mut self, done: &Completed<'_>) {
        use Sysno::*;
        if let Some(child) = child_of(done.event) {
            return self.spawn(done.thread, child, &done.call);
        }
        let (call, result, serial) = (&done.call, done.result as i32, done.event.serial);
        let table = self.children.get_mut(&done.thread).unwrap_or(&mut self.own);
        let Some(sysno) = successful_call(done.event) else {
            return;
        };
        let (one, other) = ((serial, 0), (serial, SENDING));
        let duplicates = matches!(sysno, dup | dup2 | dup3)
            || sysno == fcntl && matches!(call.int(1), libc::F_DUPFD | libc::F_DUPFD_CLOEXEC);
        if opens_file(sysno) {
            let path = done.path(0).unwrap_or_default();
            table.insert(
                result,
                Description::new(&String::from_utf8_lossy(&path), [one; 2]),
            );
        } else if opens_socket(sysno) {
            table.insert(result, Description::new("a socket", [one, other]));
        } else if opens_pipe(sysno) || sysno == socketpair {
            let name = if opens_pipe(sysno) {
                "a pipe"
            } else {
                "a socket"
            };
            let bytes = Vec::from_iter(done.written(|_| true));
            let ends = bytes.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it));
            let both = [[one, other], [other, one]].map(|it| Description::new(name, it));
            table.extend(ends.zip(both));
        } else if let Some(name) = kind_opened_by(sysno) {
            table.insert(result, Description::new(name, [one; 2]));
        } else if sysno == close_range && call.args[2] as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 {
            let closed = call.args[0] as u32..=call.args[1] as u32;
            table.retain(|&it, _| !closed.contains(&(it as u32)));
        } else if duplicates {
            match table.get(&call.int(0)).cloned() {
                Some(description) => table.insert(result, description),
                None => table.remove(&result),
            };
        } else if sysno == close {
            table.remove(&call.int(0));
        }
    }

    /// Notes the birth of a thread. `flags` are those of its `clone`.
    fn spawn(&mut self, parent: ThreadId, child: ThreadId, call: &Call) {
        if call.sysno() == Some(Sysno::vfork) || call.args[0] & libc::CLONE_FILES as u64 == 0 {
            self.children.insert(child, self.table(parent).clone());
        }
    }
}

impl Completed<'_> {
    /// One of the paths that it names, by its index among them.
    pub fn path(&self, index: usize) -> Option<Vec<u8>> {
        let address = syscall::paths(&self.call).nth(index)?;
        (self.memory.read_c_string(address, libc::PATH_MAX as usize)).ok()
    }

    /// The bytes of those of its writes to memory that start where `is_wanted`.
    pub fn written(
        &self,
        is_wanted: impl Fn(reprise_abi::Address) -> bool,
    ) -> impl Iterator<Item = u8> {
        let writes = self
            .event
            .effects
            .iter()
            .filter_map(move |effect| match effect {
                Effect::Write(address, bytes) if is_wanted(*address) => Some(bytes),
                _ => None,
            });
        writes.flatten().copied()
    }
}

fn opens_file(sysno: Sysno) -> bool {
    PathEffect::of(sysno) == Some(PathEffect::Open)
}

/// What the descriptor that a call returns stands for, if that is no file, pipe or socket.
fn kind_opened_by(sysno: Sysno) -> Option<&'static str> {
    use Sysno::*;
    Some(match sysno {
        epoll_create | epoll_create1 => "an epoll instance",
        eventfd | eventfd2 => "an eventfd",
        timerfd_create => "a timerfd",
        signalfd | signalfd4 => "a signalfd",
        inotify_init | inotify_init1 => "an inotify instance",
        memfd_create => "a file in memory",
        pidfd_open => "a pidfd",
        _ => return None,
    })
}

/// A connection that is under way is as good as made.
fn successful_call(event: &Event) -> Option<Sysno> {
    let Kind::Syscall { number, result } = event.kind else {
        return None;
    };
    Sysno::new(number as usize).filter(|_| result >= 0 || result == -i64::from(libc::EINPROGRESS))
}

fn child_of(event: &Event) -> Option<ThreadId> {
    event.effects.iter().find_map(|effect| match effect {
        Effect::Spawn(child, ..) => Some(*child),
        _ => None,
    })
}

impl Process {
    /// Runs from the start up to `until`, and keeps `descriptors` up to date. `visit` sees each call
    /// that succeeds and reads or `is_wanted`, and the start of each child, until it returns false.
    pub(crate) fn follow_descriptors(
        &mut self,
        descriptors: &mut Descriptors,
        until: Moment,
        is_wanted: impl Fn(Sysno) -> bool,
        mut visit: impl FnMut(&Descriptors, &Completed<'_>) -> bool,
    ) -> Result<()> {
        let starts = self.replay.trace().streams().iter();
        let starts = starts.filter_map(|it| it.origin.moment());
        let starts = Vec::from_iter(starts.filter(|it| it.stream == until.stream));
        let matters = |event: &Event| {
            Descriptors::may_change_at(event)
                || successful_call(event).is_some_and(|it| receives_data(it) || is_wanted(it))
                || starts.contains(&event.moment(until.stream))
        };
        self.visit_calls(until, matters, |done| {
            descriptors.follow(done);
            visit(descriptors, done)
        })
    }

    /// Runs from the start up to `until`, and stops at each event that `matters`, until `visit`
    /// returns false.
    pub(crate) fn visit_calls(
        &mut self,
        until: Moment,
        matters: impl Fn(&Event) -> bool,
        mut visit: impl FnMut(&Completed<'_>) -> bool,
    ) -> Result<()> {
        let trace = self.replay.trace().clone();
        let mut events = trace.events(until.stream)?;
        self.jump(self.replay.first_moment())?;
        while let Some(event) = events.peek().filter(|it| it.moment(until.stream) <= until) {
            if matters(event) {
                let moment = event.moment(until.stream);
                self.seek(moment)?;
                let done = Completed {
                    thread: self.replay.thread(),
                    call: Call::from_registers(self.replay.registers()),
                    result: match event.kind {
                        Kind::Syscall { result, .. } => u64::try_from(result).unwrap_or(0),
                        _ => 0,
                    },
                    memory: self.replay.memory(),
                    event,
                    moment,
                };
                if !visit(&done) {
                    break;
                }
            }
            events.advance(&trace)?;
        }
        Ok(())
    }
}

impl Session {
    /// Those that a process starts with. Its ancestors are replayed for that.
    pub(crate) fn first_descriptors(&mut self, stream: StreamId) -> Result<Descriptors> {
        let Some(start) = self
            .trace()
            .stream(stream)
            .and_then(|it| it.origin.moment())
        else {
            return Ok(Descriptors::default());
        };
        let mut descriptors = self.first_descriptors(start.stream)?;
        self.visit(start.stream, |process| {
            process.visit_calls(start, Descriptors::may_change_at, |done| {
                descriptors.follow(done);
                true
            })?;
            process.seek(start)?;
            Ok(descriptors.inherited(process.replay.thread()))
        })
    }
}
