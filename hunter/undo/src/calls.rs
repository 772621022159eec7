//! The system calls that change files, and what each is about to do.
//!
//! Those that write through a descriptor are missing: the file was saved when it was opened.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use libc::{O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY};

use self::Form::*;
use self::Operand::{At, Fd, Plain};
use crate::paths;
use crate::seccomp::Notification;

/// An `open` with none of these changes nothing.
pub const WRITE_FLAGS: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

/// What a call is about to do. The paths are absolute, and lead through no symbolic link.
#[derive(Debug)]
pub enum Change {
    /// Makes this name, unless it is taken.
    Create(PathBuf),
    /// Opens a file for writing, or truncates it.
    Write { path: PathBuf, may_create: bool },
    /// Removes this name.
    Remove(PathBuf),
    /// Sets the mode, owner, times or extended attributes.
    SetAttributes(PathBuf),
    /// Gives a file one more name.
    Link { from: PathBuf, to: PathBuf },
    /// `renameat2`.
    Rename {
        from: PathBuf,
        to: PathBuf,
        flags: u32,
    },
}

/// Which of a call's arguments name a file.
#[derive(Clone, Copy)]
pub enum Operand {
    /// A path.
    Plain(usize),
    /// The descriptor of a folder, and in the next argument a path from there.
    At(usize),
    /// A descriptor.
    Fd(usize),
}

/// Whether a symbolic link at the end of the path is followed.
#[derive(Clone, Copy)]
pub enum Follow {
    Yes,
    No,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

/// How to read a call's arguments. A number is the index of one.
#[derive(Clone, Copy)]
pub enum Form {
    Open { file: Operand, flags: usize },
    Openat2,
    Creat,
    Truncate,
    Bind,
    Make(Operand),
    Unlink(Operand),
    Attributes(Operand, Follow),
    HardLink(Operand, Operand, Option<usize>),
    Move(Operand, Operand, Option<usize>),
}

const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;

#[rustfmt::skip]
pub const TABLE: &[(i64, Form)] = &[
    (libc::SYS_open, Open { file: Plain(0), flags: 1 }),
    (libc::SYS_openat, Open { file: At(0), flags: 2 }),
    (libc::SYS_openat2, Openat2),
    (libc::SYS_creat, Creat),
    (libc::SYS_truncate, Truncate),
    (libc::SYS_bind, Bind),
    (libc::SYS_mkdir, Make(Plain(0))),
    (libc::SYS_mkdirat, Make(At(0))),
    (libc::SYS_mknod, Make(Plain(0))),
    (libc::SYS_mknodat, Make(At(0))),
    (libc::SYS_symlink, Make(Plain(1))),
    (libc::SYS_symlinkat, Make(At(1))),
    (libc::SYS_unlink, Unlink(Plain(0))),
    (libc::SYS_unlinkat, Unlink(At(0))),
    (libc::SYS_rmdir, Unlink(Plain(0))),
    (libc::SYS_link, HardLink(Plain(0), Plain(1), None)),
    (libc::SYS_linkat, HardLink(At(0), At(2), Some(4))),
    (libc::SYS_rename, Move(Plain(0), Plain(1), None)),
    (libc::SYS_renameat, Move(At(0), At(2), None)),
    (libc::SYS_renameat2, Move(At(0), At(2), Some(4))),
    (libc::SYS_chmod, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_fchmod, Attributes(Fd(0), Follow::Yes)),
    (libc::SYS_fchmodat, Attributes(At(0), Follow::Yes)),
    (libc::SYS_fchmodat2, Attributes(At(0), Follow::ByFlags(3))),
    (libc::SYS_chown, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_lchown, Attributes(Plain(0), Follow::No)),
    (libc::SYS_fchown, Attributes(Fd(0), Follow::Yes)),
    (libc::SYS_fchownat, Attributes(At(0), Follow::ByFlags(4))),
    (libc::SYS_utime, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_utimes, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_futimesat, Attributes(At(0), Follow::Yes)),
    (libc::SYS_utimensat, Attributes(At(0), Follow::ByFlags(3))),
    (libc::SYS_setxattr, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_lsetxattr, Attributes(Plain(0), Follow::No)),
    (libc::SYS_fsetxattr, Attributes(Fd(0), Follow::Yes)),
    (SYS_SETXATTRAT, Attributes(At(0), Follow::ByFlags(2))),
    (libc::SYS_removexattr, Attributes(Plain(0), Follow::Yes)),
    (libc::SYS_lremovexattr, Attributes(Plain(0), Follow::No)),
    (libc::SYS_fremovexattr, Attributes(Fd(0), Follow::Yes)),
    (SYS_REMOVEXATTRAT, Attributes(At(0), Follow::ByFlags(2))),
];

/// The arguments of a call, with the memory that they point into.
pub struct Arguments<'a> {
    call: &'a Notification,
    memory: File,
}

impl<'a> Arguments<'a> {
    pub fn of(call: &'a Notification) -> io::Result<Self> {
        let memory = File::open(format!("/proc/{}/mem", call.tid))?;
        Ok(Self { call, memory })
    }

    /// What the call would change. An error is the one that the kernel has for such arguments.
    pub fn change(&self) -> io::Result<Option<Change>> {
        let Some(&(_, form)) = TABLE.iter().find(|(it, _)| *it == self.call.number) else {
            return Ok(None);
        };
        let args = self.call.args;
        let flags = |index: Option<usize>| index.map_or(0, |it| args[it] as i32);
        Ok(match form {
            Open { file, flags } => self.open(file, args[flags] as i32)?,
            Openat2 => {
                let mut flags = [0; 4];
                (self.memory.read_exact_at(&mut flags, args[2])).map_err(|_| fault())?;
                self.open(At(0), i32::from_le_bytes(flags))?
            }
            Creat => self.open(Plain(0), O_CREAT | O_TRUNC)?,
            Truncate => self.open(Plain(0), O_TRUNC)?,
            Bind => self.socket_file()?.map(Change::Create),
            Make(file) => self.entry(file)?.map(Change::Create),
            Unlink(file) => self.entry(file)?.map(Change::Remove),
            Attributes(file, follow) => {
                let follows = match follow {
                    Follow::Yes => true,
                    Follow::No => false,
                    Follow::ByFlags(index) => args[index] as i32 & AT_SYMLINK_NOFOLLOW == 0,
                };
                Some(Change::SetAttributes(self.file(file, follows)?))
            }
            HardLink(from, to, index) => {
                let from = self.file(from, flags(index) & AT_SYMLINK_FOLLOW != 0)?;
                self.entry(to)?.map(|to| Change::Link { from, to })
            }
            Move(from, to, index) => {
                let (both, flags) = (self.entry(from)?.zip(self.entry(to)?), flags(index) as u32);
                both.map(|(from, to)| Change::Rename { from, to, flags })
            }
        })
    }

    fn open(&self, file: Operand, flags: i32) -> io::Result<Option<Change>> {
        if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL {
            return Ok(self.entry(file)?.map(Change::Create));
        }
        if flags & WRITE_FLAGS == 0 {
            return Ok(None);
        }
        Ok(Some(Change::Write {
            path: self.file(file, flags & O_NOFOLLOW == 0)?,
            may_create: flags & O_CREAT != 0,
        }))
    }

    /// The file that `bind` makes for a Unix socket, unless the address is an abstract one.
    fn socket_file(&self) -> io::Result<Option<PathBuf>> {
        let [_, address, len, ..] = self.call.args;
        let mut bytes = vec![0; (len as u32 as usize).min(size_of::<libc::sockaddr_un>())];
        (self.memory.read_exact_at(&mut bytes, address)).map_err(|_| fault())?;
        let name = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_le_bytes());
        let name = name.and_then(|name| name.split(|&byte| byte == 0).next());
        let name = name.filter(|name| !name.is_empty());
        let resolve = |name| paths::resolve(self.call.tid, AT_FDCWD, name, false);
        name.map(resolve).transpose()
    }

    fn file(&self, operand: Operand, follows: bool) -> io::Result<PathBuf> {
        let (folder, name) = self.name(operand)?;
        paths::resolve(self.call.tid, folder, &name, follows)
    }

    /// A name in a folder, which the call makes or removes. No call does that to `.` or `..`.
    fn entry(&self, operand: Operand) -> io::Result<Option<PathBuf>> {
        let (folder, name) = self.name(operand)?;
        match name.rsplit(|&it| it == b'/').find(|it| !it.is_empty()) {
            None | Some(b"." | b"..") => Ok(None),
            Some(_) => paths::resolve(self.call.tid, folder, &name, false).map(Some),
        }
    }

    /// A descriptor, and a path from there. With an empty one, the descriptor itself is meant.
    fn name(&self, operand: Operand) -> io::Result<(i32, Vec<u8>)> {
        let args = self.call.args;
        let (folder, address) = match operand {
            Plain(index) => (AT_FDCWD, args[index]),
            At(index) => (args[index] as i32, args[index + 1]),
            Fd(index) => (args[index] as i32, 0),
        };
        if address == 0 {
            return Ok((folder, Vec::new()));
        }
        // The read is short if the memory ends.
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let len = (self.memory.read_at(&mut bytes, address)).map_err(|_| fault())?;
        match bytes[..len].iter().position(|&byte| byte == 0) {
            Some(end) => Ok((folder, bytes[..end].into())),
            None if len < bytes.len() => Err(fault()),
            None => Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG)),
        }
    }
}

fn fault() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}
