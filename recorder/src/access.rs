//! Reaching a process that has become another user.
//!
//! Without `CAP_SYS_PTRACE`, as in a default container, even root may look into a process through
//! `/proc` only if its own file system ids are all of that process's user and group ids.

use std::cell::Cell;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::unistd::{Gid, Uid, getegid, geteuid, setfsgid, setfsuid};
use reprise_abi::Pid;
use reprise_abi::syscall::{Call, Sysno};
use reprise_machine::Tracee;

use crate::{Result, procfs};

/// Whether a recorded process has ever shut us out.
static IS_NEEDED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many values of [`Access`] this thread has.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// A thread's real, effective, saved and file system ids.
#[derive(Clone, Copy)]
struct Ids {
    users: [u32; 4],
    groups: [u32; 4],
}

impl Ids {
    /// `None` unless there is a need to know.
    fn of(tid: Pid) -> Option<Self> {
        IS_NEEDED.load(Ordering::Relaxed).then_some(())?;
        // This cannot go by `procfs::path`, which asks for these ids.
        let status = procfs::text(format!("/proc/{tid}/status"))?;
        let row = |name| {
            let ids = procfs::value(&status, name)?.split_whitespace();
            Vec::from_iter(ids.flat_map(str::parse)).try_into().ok()
        };
        Some(Self {
            users: row("Uid:")?,
            groups: row("Gid:")?,
        })
    }

    fn are_mixed(self) -> bool {
        let differ = |[real, effective, saved, _]: [u32; 4]| real != effective || real != saved;
        differ(self.users) || differ(self.groups)
    }

    /// Gives them to a thread whose user is root.
    fn restore(self, tracee: &mut Tracee) -> Result<()> {
        use Sysno::{setfsgid, setfsuid, setresgid, setresuid};
        for (ids, set, set_last) in [
            (self.groups, setresgid, setfsgid),
            (self.users, setresuid, setfsuid),
        ] {
            let [real, effective, saved, last] = ids.map(u64::from);
            let call = Call::new(set, [real, effective, saved]);
            tracee.demand("give a process its user back", call)?;
            tracee.call(Call::new(set_last, [last]))?;
        }
        Ok(())
    }
}

/// While it lives, this thread has the file system ids of a recorded one.
pub struct Access(());

impl Access {
    /// `None` if there is no need.
    pub fn to(tid: Pid) -> Option<Self> {
        let ids = Ids::of(tid)?;
        DEPTH.set(DEPTH.get() + 1);
        switch_to(Uid::from_raw(ids.users[0]), Gid::from_raw(ids.groups[0]));
        Some(Self(()))
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            switch_to(geteuid(), getegid());
        }
    }
}

/// Changes this thread's file system ids, and undoes what else the kernel changes with them.
fn switch_to(user: Uid, group: Gid) {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut sets) = ([CAPABILITY_VERSION_3, 0], [[0_u32; 3]; 2]);
    // SAFETY: for this version, both calls take such a header and two such rows.
    unsafe {
        let has_sets = libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) == 0;
        setfsgid(group);
        setfsuid(user);
        if has_sets {
            libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets);
        }
        // A replay's process opens our files through `/proc`.
        libc::prctl(libc::PR_SET_DUMPABLE, 1);
    }
}

/// Whether we may look into a thread, with the ids that we have now.
pub fn is_within_reach(tid: Pid) -> bool {
    let link = fs::read_link(format!("/proc/{tid}/exe"));
    !link.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Keeps a thread within our reach after it has changed its ids. Says whether that took anything.
pub fn regain(tracee: &mut Tracee) -> Result<bool> {
    if is_within_reach(tracee.tid()) {
        return Ok(false);
    }
    IS_NEEDED.store(true, Ordering::Relaxed);
    stay_dumpable(tracee).map(|()| true)
}

/// A change of ids makes a process undumpable, which shuts out any user.
fn stay_dumpable(tracee: &mut Tracee) -> Result<()> {
    tracee.call(Call::new(Sysno::prctl, [libc::PR_SET_DUMPABLE as u64, 1]))?;
    Ok(())
}

/// Does something that needs a way into a held thread. One with mixed ids, as after `seteuid`, is
/// root meanwhile.
pub fn with_access<T>(
    tracee: &mut Tracee,
    act: impl FnOnce(&mut Tracee) -> Result<T>,
) -> Result<T> {
    let mixed = Ids::of(tracee.tid()).filter(|ids| ids.are_mixed() && ids.users[..3].contains(&0));
    if mixed.is_some() {
        tracee.call(Call::new(Sysno::setresuid, [0, 0, 0]))?;
        tracee.call(Call::new(Sysno::setresgid, [0, 0, 0]))?;
        stay_dumpable(tracee)?;
    }
    let access = Access::to(tracee.tid());
    let outcome = act(tracee);
    drop(access);
    if let Some(ids) = mixed {
        ids.restore(tracee)?;
        stay_dumpable(tracee)?;
    }
    outcome
}
