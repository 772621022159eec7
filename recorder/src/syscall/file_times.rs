//! Keeping the [times of files](crate::model::file_times) in step with the program's clock.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use libc::{O_CREAT, O_TRUNC, stat, statx};
use nix::time::ClockId;
use reprise_abi::syscall::{Call, PathEffect, Sysno, paths};
use reprise_abi::{Address, Memory, ThreadId, timespec};

use crate::model::file_times::Stamp::{self, *};
use crate::procfs::{self, Link};
use crate::recorder::Recorder;

/// Where a call puts a file's number, and each of its times.
fn status_fields(call: &Call) -> Option<(Address, Vec<(Stamp, Address)>)> {
    const STAT: (usize, &[(Stamp, usize)]) = (
        offset_of!(stat, st_ino),
        &[
            (Accessed, offset_of!(stat, st_atime)),
            (Modified, offset_of!(stat, st_mtime)),
            (Changed, offset_of!(stat, st_ctime)),
        ],
    );
    const STATX: (usize, &[(Stamp, usize)]) = (
        offset_of!(statx, stx_ino),
        &[
            (Accessed, offset_of!(statx, stx_atime)),
            (Modified, offset_of!(statx, stx_mtime)),
            (Changed, offset_of!(statx, stx_ctime)),
            (Created, offset_of!(statx, stx_btime)),
        ],
    );
    let (argument, (number, times)) = match call.sysno()? {
        Sysno::stat | Sysno::lstat | Sysno::fstat => (1, STAT),
        Sysno::newfstatat => (2, STAT),
        Sysno::statx => (4, STATX),
        _ => return None,
    };
    let at = |offset: usize| call.pointer(argument) + offset as u64;
    let times = times.iter().map(|&(stamp, offset)| (stamp, at(offset)));
    Some((at(number), times.collect()))
}

fn time_of(file: &Metadata, stamp: Stamp) -> Option<Duration> {
    let time = match stamp {
        Accessed => file.accessed(),
        Modified => file.modified(),
        Created => file.created(),
        Changed => {
            let seconds = file.ctime().try_into().ok()?;
            return Some(Duration::new(seconds, file.ctime_nsec() as u32));
        }
    };
    time.ok()?.duration_since(UNIX_EPOCH).ok()
}

impl Recorder<'_> {
    /// Follows a call that has succeeded, before what it has written is logged.
    pub(super) fn follow_file_times(&mut self, id: ThreadId, call: &Call, result: i64) {
        if self.kernel.clock.file_times.is_some() && result >= 0 {
            self.note_change(id, call, result);
            self.rewrite_status(id, call);
        }
    }

    /// Whether a call may read or change the times of a file, which only we can follow.
    pub(super) fn concerns_file_times(&mut self, id: ThreadId, call: &Call) -> bool {
        if let Some(descriptor) = call.changed_file() {
            return (self.describe(id, descriptor)).is_some_and(|it| it.is_regular);
        }
        match call.open_flags(self.tree.machine(id)) {
            Some(flags) => flags & (O_CREAT | O_TRUNC) != 0,
            None => {
                status_fields(call).is_some() || call.sysno().is_some_and(PathEffect::may_change)
            }
        }
    }

    /// The program's time of day, before any shift.
    fn unshifted_time(&mut self) -> Duration {
        let clock = &mut self.kernel.clock;
        let now = clock.reading(ClockId::CLOCK_REALTIME).unwrap_or_default();
        now.saturating_sub(clock.wall_shift)
    }

    fn rewrite_status(&mut self, id: ThreadId, call: &Call) -> Option<()> {
        let ((number, fields), now) = (status_fields(call)?, self.unshifted_time());
        let (machine, clock) = (self.tree.machine(id), &mut self.kernel.clock);
        let (file, times) = (machine.read_u64(number).ok()?, clock.file_times.as_mut()?);
        for (stamp, address) in fields {
            // The nanoseconds of `statx` have 32 bits, but zeros follow them.
            let real = timespec::read(machine, address).ok().flatten();
            if let Some(told) = real.and_then(|it| times.tell(file, stamp, it, now)) {
                let bytes = timespec::encode(told + clock.wall_shift);
                machine.memory().write(address, &bytes).ok()?;
            }
        }
        Some(())
    }

    /// When the file that a call asks about was modified, if that was during the run.
    pub fn modification_asked_for(&mut self, id: ThreadId, call: &Call) -> Option<Duration> {
        status_fields(call)?;
        let file = self.target(id, call).metadata().ok()?;
        let times = self.kernel.clock.file_times.as_ref()?;
        times.exact(file.ino(), Modified, time_of(&file, Modified)?)
    }

    /// What a call names last, by a path or else by its first argument.
    fn target(&self, id: ThreadId, call: &Call) -> Link {
        let by_descriptor = || procfs::descriptor(self.tree.tid(id), call.int(0));
        (self.names(id, call).pop()).unwrap_or_else(by_descriptor)
    }

    fn names(&self, id: ThreadId, call: &Call) -> Vec<Link> {
        let (tid, memory) = (self.tree.tid(id), self.tree.machine(id));
        let link = |(index, address)| {
            let name = memory.read_c_string(address, libc::PATH_MAX as usize);
            let name = name.ok().filter(|it| !it.is_empty())?;
            let folder = match call.folder_of_path(index) {
                libc::AT_FDCWD => procfs::path(tid, "cwd"),
                folder => procfs::descriptor(tid, folder),
            };
            Some(folder.and(Path::new(OsStr::from_bytes(&name))))
        };
        paths(call).enumerate().filter_map(link).collect()
    }

    fn note_change(&mut self, id: ThreadId, call: &Call, result: i64) -> Option<()> {
        const CONTENTS: &[Stamp] = &[Modified, Changed];
        const ALL: &[Stamp] = &[Accessed, Modified, Changed, Created];
        let tid = self.tree.tid(id);
        if let Some(descriptor) = call.changed_file() {
            let description = self.describe(id, descriptor)?;
            let is_file = description.is_regular && description.channel.is_none();
            let file = is_file.then(|| procfs::descriptor(tid, descriptor))?;
            return self.stamp(&file, CONTENTS);
        }
        match PathEffect::of(call.sysno()?)? {
            PathEffect::Open => {
                let flags = call.open_flags(self.tree.machine(id))?;
                let file = procfs::descriptor(tid, result as i32);
                let is_emptied =
                    flags & (O_CREAT | O_TRUNC) != 0 && file.metadata().ok()?.len() == 0;
                is_emptied.then(|| self.stamp(&file, ALL))?
            }
            PathEffect::Create => self.stamp(&self.target(id, call), ALL),
            PathEffect::Truncate => return self.stamp(&self.target(id, call), CONTENTS),
            PathEffect::SetTimes => return self.note_set_times(&self.target(id, call)),
            PathEffect::Link | PathEffect::Rename | PathEffect::Remove => None,
            _ => return None,
        };
        for name in self.names(id, call) {
            let folder = name.parent()?;
            // To empty a file does not change its folder.
            let is_new = |it: &Metadata| {
                time_of(it, Created).is_none_or(|at| {
                    folder
                        .metadata()
                        .is_ok_and(|folder| time_of(&folder, Modified) == Some(at))
                })
            };
            if call.open_flags(self.tree.machine(id)).is_none() || is_new(&name.metadata().ok()?) {
                self.stamp(folder, CONTENTS);
            }
        }
        Some(())
    }

    /// Notes as made now those of a file's `stamps` that are as new as its last change.
    fn stamp(&mut self, path: &Path, stamps: &[Stamp]) -> Option<()> {
        let (file, now) = (path.metadata().ok()?, self.unshifted_time());
        let (real, times) = (
            time_of(&file, Changed)?,
            self.kernel.clock.file_times.as_mut()?,
        );
        for &stamp in stamps
            .iter()
            .filter(|&&it| time_of(&file, it) == Some(real))
        {
            // A file that is emptied within a tick of its making is not made again.
            if stamp != Created || times.exact(file.ino(), Created, real).is_none() {
                times.note(file.ino(), stamp, real, Some(now));
            }
        }
        Some(())
    }

    /// A time that the program gives a file is by its own clock already.
    fn note_set_times(&mut self, path: &Path) -> Option<()> {
        let (file, times) = (
            path.metadata().ok()?,
            self.kernel.clock.file_times.as_mut()?,
        );
        for stamp in [Accessed, Modified] {
            let real = time_of(&file, stamp)?;
            if times.exact(file.ino(), stamp, real).is_none() {
                times.note(file.ino(), stamp, real, None);
            }
        }
        self.stamp(path, &[Accessed, Modified, Changed])
    }
}
