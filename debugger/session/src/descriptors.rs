//! What each descriptor of a process stands for, followed from call to call and into its children.

use std::rc::Rc;

use reprise_abi::syscall::classes::{changes_descriptors, opens_pipe, opens_socket, receives_data};
use reprise_abi::syscall::{self, Call, PathEffect, Sysno};
use reprise_abi::{Memory, Moment, ThreadId};
use reprise_trace::{Effect, Event, Kind};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::process::Process;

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

/// One process's descriptors.
#[derive(Clone)]
pub struct Descriptors {
    own: Table,
    /// Children of `vfork` share the stream, but have descriptors of their own.
    children: FxHashMap<ThreadId, Table>,
}

type Table = FxHashMap<i32, Description>;

/// A system call that has succeeded. The process stands just before it.
pub struct Completed<'a> {
    pub event: &'a Event,
    pub moment: Moment,
    pub thread: ThreadId,
    pub call: Call,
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
        let stdin = Description::new("stdin", [(u64::MAX, 0); 2]);
        Self {
            own: Table::from_iter([(libc::STDIN_FILENO, stdin)]),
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

    pub fn follow(&mut self, done: &Completed<'_>) {
        use Sysno::*;
        let (call, result, serial) = (&done.call, done.result as i32, done.event.serial);
        let table = self.children.get_mut(&done.thread).unwrap_or(&mut self.own);
        let Some(sysno) = call.sysno() else {
            return;
        };
        let (one, other) = ((serial, 0), (serial, 1));
        let duplicates = matches!(sysno, dup | dup2 | dup3)
            || sysno == fcntl && matches!(call.int(1), libc::F_DUPFD | libc::F_DUPFD_CLOEXEC);
        if opens_file(sysno) {
            let path = syscall::paths(call).next();
            let path =
                path.and_then(|it| done.memory.read_c_string(it, libc::PATH_MAX as usize).ok());
            let path = path.unwrap_or_default();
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

impl Process {
    /// Runs from the start up to `until`, and keeps `descriptors` up to date. `visit` sees each call
    /// that reads or `is_wanted`, and the start of each child, until it returns false.
    pub(crate) fn follow_descriptors(
        &mut self,
        descriptors: &mut Descriptors,
        until: Moment,
        is_wanted: impl Fn(Sysno) -> bool,
        mut visit: impl FnMut(&Descriptors, &Completed<'_>) -> bool,
    ) -> Result<()> {
        let trace = self.replay.trace().clone();
        let mut events = trace.events(until.stream)?;
        let starts = trace.streams().iter().filter_map(|it| it.origin.moment());
        let starts = Vec::from_iter(starts.filter(|it| it.stream == until.stream));
        let matters = |it| {
            opens_file(it)
                || opens_socket(it)
                || opens_pipe(it)
                || it == Sysno::socketpair
                || changes_descriptors(it)
                || receives_data(it)
                || is_wanted(it)
        };
        self.jump(self.replay.first_moment())?;
        while let Some(event) = events.peek().filter(|it| it.moment(until.stream) <= until) {
            let moment = event.moment(until.stream);
            let result = match event.kind {
                // A connection that is under way is as good as made.
                Kind::Syscall { number, result } => (u64::try_from(result).ok())
                    .or((result == -i64::from(libc::EINPROGRESS)).then_some(0))
                    .filter(|_| Sysno::new(number as usize).is_some_and(matters)),
                _ => None,
            };
            let child = event.effects.iter().find_map(|effect| match effect {
                Effect::Spawn(child, ..) => Some(*child),
                _ => None,
            });
            if result.is_some() || child.is_some() || starts.contains(&moment) {
                self.seek(moment)?;
                let done = Completed {
                    thread: self.replay.thread(),
                    call: Call::from_registers(self.replay.registers()),
                    result: result.unwrap_or(0),
                    memory: self.replay.memory(),
                    event,
                    moment,
                };
                match child {
                    Some(child) => descriptors.spawn(done.thread, child, &done.call),
                    None => descriptors.follow(&done),
                }
                if !visit(descriptors, &done) {
                    break;
                }
            }
            events.advance(&trace)?;
        }
        Ok(())
    }
}
