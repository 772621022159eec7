//! Which file a descriptor stands for, and whether that is the recorded stdout or stderr.

use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use nix::sys::statfs::{PROC_SUPER_MAGIC, statfs};
use reprise_abi::Pid;
use reprise_abi::syscall::{Call, Sysno};
use reprise_trace::Channel;
use rustc_hash::FxHashMap;

use crate::model::inode::Inode;
use crate::procfs;

#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub inode: Inode,
    /// Whether it is a file with contents, which never keeps a call waiting.
    pub is_regular: bool,
    pub kind: std::fs::FileType,
    pub channel: Option<Channel>,
}

/// The stdout and stderr that the recorded command starts with, and our descriptors of them.
#[derive(Default)]
pub struct Channels(Vec<(Channel, i32, Inode)>);

impl Channels {
    pub fn new([stdout, stderr]: [i32; 2]) -> Self {
        let us = Pid(std::process::id() as i32);
        let known = [(Channel::Stdout, stdout), (Channel::Stderr, stderr)]
            .into_iter()
            .filter_map(|(channel, number)| {
                let metadata = procfs::descriptor(us, number).metadata().ok()?;
                Some((channel, number, Inode::of(&metadata)))
            });
        Self(known.collect())
    }

    pub fn inode_numbers(&self) -> [u64; 2] {
        [0, 1].map(|index| self.0.get(index).map_or(0, |(.., inode)| inode.number))
    }

    fn of(&self, tid: Pid, descriptor: i32, metadata: &Metadata) -> Option<Channel> {
        // Anyone may open /dev/null. Any other file is the same output, however it was opened.
        let is_null = is_null(metadata);
        let same = self.0.iter().filter(|&&(_, ours, inode)| {
            inode == Inode::of(metadata) && (!is_null || is_inherited(ours, tid, descriptor))
        });
        let (channel, ..) = same.min_by_key(|&&(_, ours, _)| ours != descriptor)?;
        Some(*channel)
    }
}

fn is_null(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == libc::makedev(1, 3)
}

/// Whether a descriptor of ours and one of thread `tid` come from the same `open`.
fn is_inherited(ours: i32, tid: Pid, theirs: i32) -> bool {
    const KCMP_FILE: i32 = 0;
    let us = std::process::id();
    // SAFETY: this kind of comparison takes no pointer.
    match unsafe { libc::syscall(libc::SYS_kcmp, us, tid.0, KCMP_FILE, ours, theirs) } {
        -1 => shares_lock(ours, tid, theirs).unwrap_or(ours == theirs),
        order => order == 0,
    }
}

/// A container may forbid `kcmp`. But a lock that belongs to one `open` is listed under each of its
/// descriptors, and under no other.
fn shares_lock(ours: i32, tid: Pid, theirs: i32) -> Option<bool> {
    // No other thread, and no program, locks this byte.
    let byte = (1 << 60) + i64::from(nix::unistd::gettid().as_raw());
    let set = |kind: i32| {
        let lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: byte,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the kernel reads one `flock`.
        unsafe { libc::fcntl(ours, libc::F_OFD_SETLK, &lock) == 0 }
    };
    let info = set(libc::F_WRLCK).then(|| procfs::details(tid, theirs));
    set(libc::F_UNLCK);
    let info = info??;
    let mut locks = info.lines().filter(|line| line.starts_with("lock:"));
    Some(locks.any(|lock| {
        let mut bounds = lock.rsplit(' ').flat_map(str::parse::<i64>);
        bounds.next() >= Some(byte) && bounds.next().is_some_and(|start| start <= byte)
    }))
}

/// Whether a file keeps its contents. Some in `/proc` make a call wait, and those have small blocks.
fn is_regular(link: &Path, metadata: &Metadata) -> bool {
    let is_in_proc = || statfs(link).map_or(true, |it| it.filesystem_type() == PROC_SUPER_MAGIC);
    metadata.is_file() && (metadata.blksize() >= 4096 || !is_in_proc())
}

/// What has been looked up of a process's descriptors.
#[derive(Default)]
pub struct Descriptors(FxHashMap<i32, Description>);

impl Descriptors {
    /// Only if it has been looked up already.
    pub fn known(&self, descriptor: i32) -> Option<Description> {
        self.0.get(&descriptor).copied()
    }

    pub fn describe(
        &mut self,
        tid: Pid,
        descriptor: i32,
        channels: &Channels,
    ) -> Option<Description> {
        if let Some(&known) = self.0.get(&descriptor) {
            return Some(known);
        }
        let link = procfs::descriptor(tid, descriptor);
        let metadata = link.metadata().ok()?;
        let description = Description {
            inode: Inode::of(&metadata),
            kind: metadata.file_type(),
            is_regular: is_regular(&link, &metadata),
            channel: channels.of(tid, descriptor, &metadata),
        };
        self.0.insert(descriptor, description);
        Some(description)
    }

    /// Forgets the descriptors that a call may close.
    pub fn follow(&mut self, call: &Call) {
        match call.sysno() {
            Some(Sysno::close) => drop(self.0.remove(&(call.args[0] as i32))),
            Some(Sysno::dup2 | Sysno::dup3) => drop(self.0.remove(&(call.args[1] as i32))),
            Some(Sysno::close_range) => self.0.clear(),
            _ => {}
        }
    }
}
