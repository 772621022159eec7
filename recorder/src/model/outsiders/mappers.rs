//! The outside processes that can store to the program's mapped files: those that map one for
//! writing, or have a descriptor by which they could. Their stores leave no event.

use std::cell::RefCell;
use std::fs;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::time::ClockId;
use reprise_abi::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::inode::Inode;
use crate::procfs;

/// A scan of `/proc` is followed by a pause that is this many times as long.
const PAUSE: u32 = 50;
/// Urgent scans skip that pause, until they have taken this long.
const ALLOWANCE: Duration = Duration::from_millis(250);

thread_local! {
    /// The runs of a hunt share it, so that they do not each pay for a scan.
    static SCAN: RefCell<Scan> = RefCell::default();
}

/// What the last scan of `/proc` has found.
#[derive(Default)]
struct Scan {
    /// Each outsider with a file that it can store to, and that file's name if it is mapped.
    found: Vec<(Pid, Inode, PathBuf)>,
    next_at: Option<Instant>,
    urgent_time: Duration,
}

impl Scan {
    /// Scans again, unless it is too soon.
    fn refresh(&mut self, insiders: &FxHashSet<Pid>, is_urgent: bool) {
        let start = Instant::now();
        let is_early = self.next_at.is_some_and(|at| start < at);
        if is_early && !(is_urgent && self.urgent_time < ALLOWANCE) {
            return;
        }
        let pids = entries("/proc").filter_map(|it| it.file_name().to_str()?.parse().ok().map(Pid));
        self.found.clear();
        for pid in pids.filter(|pid| !insiders.contains(pid) && pid.0 as u32 != std::process::id())
        {
            // Descriptors come first, since a process may map a file and then close it.
            let open = open_for_update(pid).map(|inode| (pid, inode, PathBuf::new()));
            self.found.extend(open);
            let mappings = procfs::mappings(pid).into_iter().flatten();
            for mapping in mappings.filter(|it| it.is_shared && it.protection.writable()) {
                let inode = match mapping.name.to_string_lossy().starts_with("/SYSV") {
                    true => Inode::of_segment(mapping.inode as i32),
                    false => Inode {
                        device: mapping.device,
                        number: mapping.inode,
                    },
                };
                self.found.push((pid, inode, mapping.name));
            }
        }
        self.urgent_time += start.elapsed() * u32::from(is_early);
        self.next_at = Some(start + start.elapsed() * (PAUSE + 1));
    }

    fn holders(&self, inode: Inode, path: &Path) -> Vec<Pid> {
        // On btrfs and overlayfs, `maps` names another device than `stat` does.
        let is_it = |(_, other, name): &&(Pid, Inode, PathBuf)| {
            *other == inode || other.number == inode.number && name == path && name.has_root()
        };
        self.found.iter().filter(is_it).map(|it| it.0).collect()
    }
}

fn entries(folder: &str) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The files that a process has open for both reading and writing, as a shared mapping needs.
fn open_for_update(pid: Pid) -> impl Iterator<Item = Inode> {
    // The rights of each link are those of its descriptor.
    const BOTH: u32 = libc::S_IRUSR | libc::S_IWUSR;
    let links = entries(&format!("/proc/{pid}/fd"));
    let links = links.filter(|link| link.metadata().is_ok_and(|it| it.mode() & BOTH == BOTH));
    let files = links.filter_map(|link| link.path().metadata().ok());
    files.filter(|it| it.is_file()).map(|it| Inode::of(&it))
}

struct Followed {
    path: PathBuf,
    /// The processes that held it before the program mapped it, with their CPU times then.
    earlier: Vec<(Pid, Option<Duration>)>,
}

#[derive(Default)]
pub struct Mappers {
    /// Every process that the recording has had.
    pub insiders: FxHashSet<Pid>,
    /// The files whose descriptors the program has sent to other processes.
    pub sent: FxHashSet<Inode>,
    /// Whether somebody has opened a mapped file, and may be about to map it.
    pub expects_newcomer: bool,
    followed: FxHashMap<Inode, Followed>,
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
    /// Finds out who else holds a file that the program is mapping.
    pub fn follow(&mut self, inode: Inode, path: &Path) {
        self.followed.entry(inode).or_insert_with(|| {
            SCAN.with_borrow_mut(|scan| scan.refresh(&self.insiders, true));
            let holders = SCAN.with_borrow(|scan| scan.holders(inode, path));
            let earlier = holders.into_iter().map(|pid| (pid, cpu_time(pid)));
            Followed {
                path: path.into(),
                earlier: earlier.collect(),
            }
        });
    }

    pub fn forget(&mut self, inode: Inode) {
        self.followed.remove(&inode);
    }

    /// The files that an outsider can store to, if it has run since the program mapped them.
    ///
    /// With `is_last`, there may be no later chance to look.
    pub fn active(&mut self, is_last: bool) -> Vec<Inode> {
        let is_urgent = is_last && take(&mut self.expects_newcomer);
        if !self.followed.is_empty() {
            SCAN.with_borrow_mut(|scan| scan.refresh(&self.insiders, is_urgent));
        }
        let is_active = |&inode: &Inode, Followed { path, earlier }: &mut Followed| {
            let is_new = |pid| earlier.iter().all(|&(known, _)| known != pid);
            let last_user = inode.segment().and_then(last_user);
            self.sent.contains(&inode)
                || earlier.iter().any(|&(pid, time)| cpu_time(pid) != time)
                || (SCAN.with_borrow(|it| it.holders(inode, path)).into_iter()).any(is_new)
                || last_user.is_some_and(|pid| !self.insiders.contains(&pid))
        };
        self.followed.extract_if(is_active).map(|it| it.0).collect()
    }
}
