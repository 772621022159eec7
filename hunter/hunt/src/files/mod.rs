//! What the runs of a hunt do to files, as far as one run can disturb another.

mod leftovers;
mod temporary;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, O_ACCMODE, O_APPEND, O_CREAT, O_RDONLY, O_TRUNC, O_WRONLY};
use reprise_abi::syscall::{Call, PathEffect, Sysno, paths};
use reprise_abi::{Memory, Pid};

pub use self::leftovers::Leftovers;
pub use self::temporary::TemporaryFiles;

/// What a call is about to do to a file.
pub struct FileUse {
    /// The file. Of a rename or a link, the new name.
    path: PathBuf,
    /// The old name in a rename.
    moved_from: Option<PathBuf>,
    effect: PathEffect,
    /// Those of an `open`, or else zero.
    flags: i32,
}

impl FileUse {
    /// That of a call which thread `tid` is about to make.
    pub fn of(call: &Call, tid: Pid, memory: &dyn Memory) -> Option<Self> {
        let absolute = |folder, name: &[u8]| {
            let name =
                Some(Path::new(OsStr::from_bytes(name))).filter(|it| it.file_name().is_some())?;
            let base = match folder {
                _ if name.is_absolute() => PathBuf::new(),
                AT_FDCWD => fs::read_link(format!("/proc/{tid}/cwd")).ok()?,
                _ => fs::read_link(format!("/proc/{tid}/fd/{folder}")).ok()?,
            };
            Some(base.join(name).components().collect::<PathBuf>())
        };
        let argument = |(index, address)| {
            let name = memory.read_c_string(address, libc::PATH_MAX as usize);
            absolute(call.folder_of_path(index), &name.ok()?)
        };
        let (effect, path) = match call.sysno()? {
            Sysno::bind => {
                let address = call.socket_address(memory)?;
                let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_le_bytes())?;
                let name = name.split(|&byte| byte == 0).next()?;
                (PathEffect::Create, absolute(AT_FDCWD, name))
            }
            other => (
                PathEffect::of(other)?,
                argument(paths(call).enumerate().last()?),
            ),
        };
        let first = paths(call).enumerate().next();
        Some(Self {
            path: path?,
            moved_from: first
                .filter(|_| effect == PathEffect::Rename)
                .and_then(argument),
            effect,
            flags: call.open_flags(memory).unwrap_or(0),
        })
    }

    fn reads(&self) -> bool {
        match self.effect {
            PathEffect::Open => self.flags & O_ACCMODE != O_WRONLY,
            other => other == PathEffect::Inspect,
        }
    }

    /// Whether it may make the file, or change what that holds.
    fn writes(&self) -> bool {
        match self.effect {
            PathEffect::Open => self.flags & (O_ACCMODE | O_CREAT) != O_RDONLY,
            PathEffect::Create | PathEffect::Truncate => true,
            _ => self.replaces(),
        }
    }

    /// Whether nothing of what the file held is left.
    fn replaces(&self) -> bool {
        match self.effect {
            PathEffect::Open => self.flags & (O_TRUNC | O_APPEND) == O_TRUNC,
            PathEffect::Link | PathEffect::Rename | PathEffect::Remove => true,
            _ => false,
        }
    }
}
