//! Whether only the recorded processes could end a wait on descriptors. An idle async runtime waits
//! so, and so does a parent whose child's pipe is full. In doubt, the answer is no.

use std::fs;
use std::path::PathBuf;

use reprise_abi::syscall::{Awaited, Call, Sysno};
use reprise_abi::{Address, Memory, Pid};

use crate::procfs::{self, details};

/// Whether descriptors may have passed between the recorded processes and others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Isolation {
    /// Whether it has used a named Unix socket, through which any descriptor may have come or gone.
    is_open: bool,
}

/// The kinds of descriptor that the recorded processes may have to themselves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Internal {
    /// A pipe, an `eventfd`, or a `timerfd` that is not set.
    Plain,
    /// One of a pair. It may have a timeout that we cannot see, which only polling ignores.
    Socket,
}

impl Isolation {
    /// Updates this after a call that has succeeded.
    pub fn follow(&mut self, call: &Call, memory: &dyn Memory) {
        if matches!(call.sysno(), Some(Sysno::bind | Sysno::connect))
            && let Ok(family) = memory.read_vec(call.pointer(1), 2)
        {
            self.note_address(&family);
        }
    }

    /// Takes note of a socket that is bound or connected to an address of this family.
    pub fn note_address(&mut self, family: &[u8]) {
        self.is_open |= family == (libc::AF_UNIX as u16).to_le_bytes();
    }

    /// Whether a thread that sleeps in `call` will sleep until another of the tree acts.
    pub fn is_internal_wait(self, tid: Pid, call: &Call, memory: &dyn Memory) -> bool {
        let are_own = |all: Option<Vec<i32>>| {
            all.is_some_and(|all| all.iter().all(|&it| internal_kind(tid, it).is_some()))
        };
        match call.awaited_forever().filter(|_| !self.is_open) {
            Some(Awaited::One(descriptor)) => {
                internal_kind(tid, descriptor) == Some(Internal::Plain)
            }
            Some(Awaited::Epoll(epoll)) => are_own(registered(tid, epoll)),
            Some(Awaited::Polled(entries, count)) => are_own(polled(entries, count, memory)),
            None => false,
        }
    }
}

fn registered(tid: Pid, epoll: i32) -> Option<Vec<i32>> {
    let details = details(tid, epoll)?;
    let entries = details.lines().filter_map(|line| line.strip_prefix("tfd:"));
    let descriptor = |entry: &str| entry.split_whitespace().next()?.parse().ok();
    entries.map(descriptor).collect()
}

fn polled(entries: Address, count: u64, memory: &dyn Memory) -> Option<Vec<i32>> {
    let bytes = memory.read_vec(entries, 8 * u64::from(count as u32)).ok()?;
    let words = bytes.as_chunks().0.iter().copied();
    let descriptors = words.step_by(2).map(i32::from_le_bytes);
    Some(descriptors.filter(|&it| it >= 0).collect())
}

fn internal_kind(tid: Pid, descriptor: i32) -> Option<Internal> {
    let link = procfs::descriptor(tid, descriptor).read_link().ok()?;
    let internal_kind = match link.to_str()?.strip_suffix(']')?.split_once(":[")? {
        ("pipe", _) | ("anon_inode", "eventfd") => Internal::Plain,
        ("anon_inode", "timerfd") if details(tid, descriptor)?.contains("it_value: (0, 0)") => {
            Internal::Plain
        }
        ("socket", inode) if is_paired(tid, inode)? => Internal::Socket,
        _ => return None,
    };
    (!inherited()?.any(|it| it == link)).then_some(internal_kind)
}

/// Whether a socket is a Unix one that is connected and has no name.
fn is_paired(tid: Pid, inode: &str) -> Option<bool> {
    const CONNECTED: &str = "03";
    let table = procfs::text(procfs::path(tid, "net/unix"))?;
    let is_its = |row: &str| row.split_whitespace().skip(5).eq([CONNECTED, inode]);
    Some(table.lines().any(is_its))
}

/// What the command can have been given from outside: we still hold all that.
fn inherited() -> Option<impl Iterator<Item = PathBuf>> {
    let entries = fs::read_dir("/proc/self/fd").ok()?.flatten();
    Some(entries.filter_map(|entry| entry.path().read_link().ok()))
}
