//! The outside processes that map the program's shared memory. Their stores leave no event.

use std::fs;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::time::ClockId;
use reprise_abi::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::inode::Inode;
use crate::procfs::{self, Mapping};

/// A scan of `/proc` is followed by a pause that is this many times as long.
const PAUSE: u32 = 50;
/// How many scans may cut that short. The program's own opens look like a newcomer's.
const HASTY_SCANS: u32 = 8;

struct Followed {
    path: PathBuf,
    /// The processes that had it mapped before the program did, with their CPU times then.
    earlier: Vec<(Pid, Option<Duration>)>,
}

#[derive(Default)]
pub struct Mappers {
    /// Every process that the recording has had.
    pub insiders: FxHashSet<Pid>,
    followed: FxHashMap<Inode, Followed>,
    /// The outsiders' writable shared mappings at the last scan.
    found: Vec<(Pid, Mapping)>,
    next_scan: Option<Instant>,
    expects_newcomer: bool,
    hasty_scans: u32,
}

fn cpu_time(pid: Pid) -> Option<Duration> {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid.0));
    clock.and_then(ClockId::now).ok().map(Duration::from)
}

/// Who last attached or detached a System V segment.
fn last_user(segment: i32) -> Option<Pid> {
    // SAFETY: zeros are a valid `shmid_ds`, and the kernel writes only that.
    unsafe {
        let mut state: libc::shmid_ds = std::mem::zeroed();
        (libc::shmctl(segment, libc::IPC_STAT, &mut state) == 0).then_some(Pid(state.shm_lpid))
    }
}

impl Mappers {
    pub fn follow(&mut self, inode: Inode, path: &Path, may_scan: bool) {
        if self.followed.contains_key(&inode) {
            return;
        }
        if may_scan && self.is_rested() {
            self.scan();
        }
        let earlier = self.of(inode, path).map(|pid| (pid, cpu_time(pid)));
        let (earlier, path) = (earlier.collect(), path.into());
        self.followed.insert(inode, Followed { path, earlier });
    }

    /// Remembers that somebody has opened a mapped file, and may be about to map it.
    pub fn expect_newcomer(&mut self) {
        self.expects_newcomer = true;
    }

    pub fn forget(&mut self, inode: Inode) {
        self.followed.remove(&inode);
    }

    /// The files that an outsider has mapped for writing, if it has run since the program mapped them.
    ///
    /// With `is_last`, there may be no later chance to look.
    pub fn active(&mut self, may_scan: bool, is_last: bool) -> Vec<Inode> {
        if self.followed.is_empty() {
            return Vec::new();
        }
        let is_hasty =
            is_last && self.hasty_scans < HASTY_SCANS && take(&mut self.expects_newcomer);
        self.hasty_scans += u32::from(is_hasty);
        if is_hasty || (may_scan || self.expects_newcomer) && self.is_rested() {
            self.scan();
        }
        let is_active = |inode: Inode, Followed { path, earlier }: &Followed| {
            let is_new = |pid| earlier.iter().all(|&(known, _)| known != pid);
            let last_user = inode.segment().and_then(last_user);
            earlier.iter().any(|&(pid, time)| cpu_time(pid) != time)
                || self.of(inode, path).any(is_new)
                || last_user.is_some_and(|pid| !self.insiders.contains(&pid))
        };
        let followed = self.followed.iter();
        let active = followed.filter(|&(&inode, followed)| is_active(inode, followed));
        let active: Vec<_> = active.map(|(&inode, _)| inode).collect();
        active.iter().for_each(|&inode| self.forget(inode));
        active
    }

    fn of(&self, inode: Inode, path: &Path) -> impl Iterator<Item = Pid> {
        // On btrfs and overlayfs, `maps` names another device than `stat` does.
        let is_it = move |mapping: &Mapping| match inode.segment() {
            Some(_) => mapping.name.to_string_lossy().starts_with("/SYSV"),
            None => mapping.device == inode.device || mapping.name == path,
        };
        let found = self.found.iter();
        found
            .filter(move |(_, mapping)| mapping.inode == inode.number && is_it(mapping))
            .map(|&(pid, _)| pid)
    }

    fn is_rested(&self) -> bool {
        self.next_scan.is_none_or(|at| at <= Instant::now())
    }

    fn scan(&mut self) {
        let start = Instant::now();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid));
        self.found.clear();
        for pid in pids.filter(|pid| !self.insiders.contains(pid)) {
            let mappings = procfs::mappings(pid).into_iter().flatten();
            let writable = mappings.filter(|it| it.is_shared && it.protection.writable());
            self.found.extend(writable.map(|mapping| (pid, mapping)));
        }
        self.next_scan = Some(start + start.elapsed() * (PAUSE + 1));
    }
}
