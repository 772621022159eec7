//! `events`: the system calls, switches and signals of a process, with what each call has touched.

use std::collections::VecDeque;

use reprise_abi::syscall::{self, Call, Sysno, classes};
use reprise_abi::{Moment, ThreadId};
use reprise_trace::{Event, Kind};
use reprise_words as words;
use serde::Serialize;

use super::RowFilter;
use super::filter::{Attributed, Selector};
use crate::descriptors::{Completed, Descriptors};
use crate::inputs::calls::socket_address;
use crate::{Position, Result, Session, ThreadName};

/// How many events are near the present, on each side.
const NEAR: usize = 10;
/// How many of the bytes that a call has moved are kept.
const MOST_BYTES: usize = 256;

/// Some events of the present process.
#[derive(Debug, Serialize)]
pub struct Events {
    /// In order.
    pub hits: Vec<EventRow>,
    /// How many of them lie in the past.
    #[serde(skip)]
    pub past: usize,
}

/// An event of the trace, in words.
#[derive(Debug, Serialize)]
pub struct EventRow {
    /// When.
    pub moment: Position,
    /// The thread that was running.
    pub thread: ThreadId,
    /// What that thread is called.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The async task that it was polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// What.
    pub text: String,
    /// What a system call has touched.
    #[serde(flatten)]
    pub operands: Operands,
}

/// The descriptor, the paths and the bytes of a system call.
#[derive(Debug, Default, Serialize)]
pub struct Operands {
    /// The one that it works on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub descriptor: Option<i32>,
    /// What that stands for, if that is known: a path, `stdout`, `a socket` and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub descriptor_name: Option<String>,
    /// The paths or the socket address that it is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The first bytes that it has read or written, as between the quotes of a literal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<String>,
    /// Whether there were more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub more_bytes: bool,
}

impl Attributed for EventRow {
    fn attribution(&mut self) -> (Moment, ThreadId, &mut ThreadName, &mut Option<usize>) {
        (
            self.moment.moment,
            self.thread,
            &mut self.name,
            &mut self.task,
        )
    }
}

impl Session {
    /// The events that hold `text`. With none, those near the present.
    pub(super) fn list_events(&mut self, text: &str, filter: &RowFilter) -> Result<Events> {
        self.depend_on_whole_run();
        let (now, is_near) = (self.position().moment, text.is_empty());
        let text = if text == "all" { "" } else { text };
        let hits = self.selecting(&[now.stream], filter, |session, selector| {
            let mut rows = session.event_rows(is_near, selector)?;
            // Operands cost a stop each, and the name of a call needs none to be found.
            if text.is_empty() || text.parse::<Sysno>().is_ok() {
                rows.retain(|it| it.text.contains(text));
                selector.select(&mut rows)?;
                session.add_operands(&mut rows, "")?;
            } else {
                let mut matches = session.add_operands(&mut rows, text)?.into_iter();
                rows.retain(|it| matches.next() == Some(true) || it.text.contains(text));
                selector.select(&mut rows)?;
            }
            Ok(rows)
        })?;
        self.commands.bookmarks.hits = hits.iter().map(|row| row.moment).collect();
        let past = hits.partition_point(|it| it.moment.moment < now);
        Ok(Events { hits, past })
    }

    fn event_rows(&self, is_near: bool, selector: &Selector<'_>) -> Result<Vec<EventRow>> {
        let now = self.position().moment;
        let most = if is_near { NEAR } else { usize::MAX };
        let (mut past, mut future) = (VecDeque::new(), Vec::new());
        self.events(|event| {
            if !selector.admits(now.stream, event.thread) {
                return;
            }
            if event.moment < now {
                past.push_back(event);
            } else if future.len() < most {
                future.push(event);
            }
            if past.len() > most {
                past.pop_front();
            }
        })?;
        let rows = past.iter().chain(&future).map(|event| EventRow {
            moment: event.moment.into(),
            thread: event.thread,
            name: ThreadName::default(),
            task: None,
            text: describe(&event.kind),
            operands: Operands::default(),
        });
        Ok(rows.collect())
    }

    /// Replays up to the last of some rows. Says of each whether its operands hold `text`.
    fn add_operands(&mut self, rows: &mut [EventRow], text: &str) -> Result<Vec<bool>> {
        let moments = Vec::from_iter(rows.iter().map(|it| it.moment.moment));
        let mut matches = vec![false; rows.len()];
        let Some(&last) = moments.last() else {
            return Ok(matches);
        };
        // A call's event is the last at its moment, since it ticks.
        let row_of = |event: &Event| {
            let moment = event.moment(last.stream);
            let index = moments.partition_point(|&it| it <= moment).checked_sub(1);
            index.filter(|&it| moments[it] == moment && has_operands(&event.kind))
        };
        self.attempt(|session| {
            let mut descriptors = session.first_descriptors(last.stream)?;
            let matters = |it: &Event| Descriptors::may_change_at(it) || row_of(it).is_some();
            session.process.visit_calls(last, matters, |done| {
                if let Some(index) = row_of(done.event) {
                    let bytes = bytes_moved(done);
                    let operands = Operands::of(done, &descriptors, bytes.as_deref());
                    let names = operands.paths.iter().chain(&operands.descriptor_name);
                    let mut all = names.map(String::as_bytes).chain(bytes.as_deref());
                    matches[index] =
                        all.any(|it| memchr::memmem::find(it, text.as_bytes()).is_some());
                    rows[index].operands = operands;
                }
                descriptors.follow(done);
                true
            })
        })?;
        Ok(matches)
    }
}

impl Operands {
    fn of(done: &Completed<'_>, descriptors: &Descriptors, bytes: Option<&[u8]>) -> Self {
        let (call, memory) = (&done.call, done.memory);
        let descriptor = (call.sysno().is_some_and(takes_descriptor)).then(|| call.int(0));
        let is_bad = matches!(done.event.kind, Kind::Syscall { result, .. } if result == -i64::from(libc::EBADF));
        let description = descriptor.and_then(|it| descriptors.get(done.thread, it));
        let paths = syscall::paths(call)
            .filter_map(|it| memory.read_c_string(it, libc::PATH_MAX as usize).ok())
            .filter(|it| !it.is_empty())
            .map(|it| String::from_utf8_lossy(&it).into());
        let address = (call.socket_address(memory)).and_then(|it| socket_address(&it));
        Self {
            descriptor,
            descriptor_name: (description.filter(|_| !is_bad)).map(|it| it.name.to_string()),
            paths: paths.chain(address).collect(),
            bytes: bytes.map(|it| literal(&it[..it.len().min(MOST_BYTES)])),
            more_bytes: bytes.is_some_and(|it| it.len() > MOST_BYTES),
        }
    }
}

fn bytes_moved(done: &Completed<'_>) -> Option<Vec<u8>> {
    let (call, count, memory) = (&done.call, done.result, done.memory);
    let bytes = match syscall::sent(call, count as i64, memory) {
        Some((_, ranges)) => {
            let parts = ranges
                .iter()
                .map(|it| memory.read_vec(it.start, it.len()).ok());
            parts.collect::<Option<Vec<_>>>()?.concat()
        }
        None => {
            let ranges = syscall::received(call, count, memory)?;
            let bytes = done.written(|at| ranges.iter().any(|it| it.contains(at)));
            bytes.take(count as usize).collect()
        }
    };
    Some(bytes).filter(|it| !it.is_empty())
}

/// Text stays text, and any other byte is spelt out.
fn literal(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match u8::try_from(character) {
                Ok(b'\'') => text.push(character),
                Ok(byte @ ..0x80) => text += &byte.escape_ascii().to_string(),
                _ => text.extend(character.escape_debug()),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// Whether the first argument of a call is the descriptor that it works on.
fn takes_descriptor(sysno: Sysno) -> bool {
    use Sysno::*;
    classes::receives_data(sysno)
        || matches!(
            sysno,
            write
                | writev
                | pwrite64
                | pwritev
                | pwritev2
                | sendto
                | sendmsg
                | sendmmsg
                | sendfile
                | close
                | dup
                | dup2
                | dup3
                | fcntl
                | ioctl
                | flock
                | lseek
                | getdents64
                | fstat
                | fstatfs
                | fsync
                | fdatasync
                | ftruncate
                | fallocate
                | fchmod
                | fchown
                | fchdir
                | bind
                | listen
                | connect
                | accept
                | accept4
                | shutdown
                | getsockname
                | getpeername
                | getsockopt
                | setsockopt
                | epoll_ctl
                | epoll_wait
                | epoll_pwait
                | epoll_pwait2
        )
}

fn has_operands(kind: &Kind) -> bool {
    let Kind::Syscall { number, .. } = *kind else {
        return false;
    };
    Sysno::new(number as usize)
        .is_some_and(|it| takes_descriptor(it) || syscall::PathEffect::of(it).is_some())
}

fn describe(kind: &Kind) -> String {
    match *kind {
        Kind::Start { .. } => "start".into(),
        Kind::Syscall { number, result } => {
            let call = Call {
                number,
                args: [0; 6],
            };
            match result {
                -4095..0 => format!("{call} = {}", words::errno(-result as i32)),
                0x1000_0000.. => format!("{call} = {result:#x}"),
                _ => format!("{call} = {result}"),
            }
        }
        Kind::Instruction => "input from the processor".into(),
        Kind::Switch { to, .. } => format!("switch to thread {to}"),
        Kind::Signal { number, .. } => format!("signal {}", words::signal(number)),
        Kind::Outside => "memory changed from outside".into(),
        Kind::FarReturn => "far return".into(),
        Kind::End(ending) => format!("end: {}", words::ending(Some(ending))),
    }
}
