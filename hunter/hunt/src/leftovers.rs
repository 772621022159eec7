//! Files that one run writes and a later run reads. They make the runs depend on each other.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, O_ACCMODE, O_APPEND, O_RDONLY, O_TRUNC, O_WRONLY};
use reprise_abi::syscall::{Call, Sysno, paths};
use reprise_abi::{Memory, Pid};
use rustc_hash::FxHashSet;

/// What a call does with the file that it names.
#[derive(Clone, Copy, Default)]
struct Use {
    reads: bool,
    writes: bool,
    /// Whether nothing of what the file held is left.
    replaces: bool,
}

impl Use {
    fn opening(flags: u64) -> Self {
        let (flags, access) = (flags as i32, flags as i32 & O_ACCMODE);
        Self {
            reads: access != O_WRONLY,
            writes: access != O_RDONLY || flags & libc::O_CREAT != 0,
            replaces: flags & (O_TRUNC | O_APPEND) == O_TRUNC,
        }
    }

    /// With the descriptor of the folder that its last path is relative to.
    fn of(call: &Call) -> Option<(Self, i32)> {
        use Sysno::*;
        let [first, second, third, ..] = call.args;
        let looks = Self {
            reads: true,
            ..Self::default()
        };
        let replaces = Self {
            writes: true,
            replaces: true,
            ..Self::default()
        };
        Some(match call.sysno()? {
            open => (Self::opening(second), AT_FDCWD),
            openat => (Self::opening(third), first as i32),
            stat | lstat | access => (looks, AT_FDCWD),
            statx | newfstatat | faccessat | faccessat2 => (looks, first as i32),
            creat | rename | link | unlink => (replaces, AT_FDCWD),
            unlinkat => (replaces, first as i32),
            renameat | renameat2 | linkat => (replaces, third as i32),
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Leftovers {
    /// Written by an earlier run.
    earlier: FxHashSet<PathBuf>,
    /// Written by this run, and those of them that it has made anew.
    written: FxHashSet<PathBuf>,
    replaced: FxHashSet<PathBuf>,
    pub found: BTreeSet<PathBuf>,
}

impl Leftovers {
    pub fn begin_run(&mut self) {
        // With a fresh name in each run, there would be no end to them.
        self.earlier
            .extend(self.written.drain().filter(|path| path.is_file()));
        self.replaced.clear();
    }

    /// Looks at a call that thread `tid` is about to make.
    pub fn notice(&mut self, call: &Call, tid: Pid, memory: &dyn Memory) -> Option<()> {
        let (used, folder) =
            Use::of(call).filter(|(it, _)| it.writes || !self.earlier.is_empty())?;
        let name = memory
            .read_c_string(paths(call).last()?, libc::PATH_MAX as usize)
            .ok()?;
        let name =
            Some(Path::new(OsStr::from_bytes(&name))).filter(|it| it.file_name().is_some())?;
        let base = match folder {
            _ if name.is_absolute() => PathBuf::new(),
            AT_FDCWD => std::fs::read_link(format!("/proc/{tid}/cwd")).ok()?,
            _ => std::fs::read_link(format!("/proc/{tid}/fd/{folder}")).ok()?,
        };
        let path: PathBuf = base.join(name).components().collect();
        if used.replaces {
            self.replaced.insert(path.clone());
        }
        let is_left = self.earlier.contains(&path) && !self.replaced.contains(&path);
        if used.reads && is_left && path.is_file() {
            self.found.insert(path.clone());
        }
        let is_device = ["/proc", "/dev/fd", "/dev/stdout", "/dev/stderr", "/sys"]
            .iter()
            .any(|it| path.starts_with(it));
        if used.writes && !is_device {
            self.written.insert(path);
        }
        Some(())
    }
}
