//! Which arguments of a call name files, descriptors and threads, and what it does to them.

// A call that does not exist would be a pattern that matches every call.
#![deny(unreachable_patterns)]

use syscalls::Sysno::{self, *};

use super::rule::Rule;
use super::{Call, classes, table};
use crate::{Address, Memory, Pid};

/// What a call does to the last of its [`paths`](super::paths).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEffect {
    /// It opens it, as its [flags](Call::open_flags) say.
    Open,
    /// It reads facts about it.
    Inspect,
    /// It makes a folder, a node or a symbolic link there.
    Create,
    /// It makes it another name of the first path.
    Link,
    /// It moves the first path there.
    Rename,
    /// It removes it.
    Remove,
    /// It sets its length.
    Truncate,
    /// It sets its times.
    SetTimes,
    /// It sets its mode, its owner or an extended attribute.
    SetAttributes,
    /// It makes it the working folder, or the root.
    Enter,
    /// It asks to be told of changes to it.
    Watch,
    /// It runs it.
    Run,
}

impl PathEffect {
    /// That of a call, if it is an ordinary one on files.
    pub fn of(sysno: Sysno) -> Option<Self> {
        Some(match sysno {
            open | openat | openat2 | creat => Self::Open,
            stat | lstat | newfstatat | statx | statfs | access | faccessat | faccessat2
            | readlink | readlinkat | getxattr | lgetxattr | listxattr | llistxattr => {
                Self::Inspect
            }
            mkdir | mkdirat | mknod | mknodat | symlink | symlinkat => Self::Create,
            link | linkat => Self::Link,
            rename | renameat | renameat2 => Self::Rename,
            unlink | unlinkat | rmdir => Self::Remove,
            truncate => Self::Truncate,
            utime | utimes | futimesat | utimensat => Self::SetTimes,
            chmod | fchmodat | fchmodat2 | chown | lchown | fchownat | setxattr | lsetxattr
            | removexattr | lremovexattr => Self::SetAttributes,
            chdir | chroot => Self::Enter,
            inotify_add_watch => Self::Watch,
            execve | execveat => Self::Run,
            _ => return None,
        })
    }

    /// Whether a call may do more to a path than inspect it. `bind` makes a file for a Unix socket.
    pub fn may_change(sysno: Sysno) -> bool {
        sysno == bind || Self::of(sysno).is_some_and(|it| it != Self::Inspect)
    }
}

/// The descriptors that a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// This one, which it reads or writes.
    One(i32),
    /// Those that are registered with this `epoll` descriptor.
    Epoll(i32),
    /// Those in this array of so many `pollfd`.
    Polled(Address, u64),
}

impl Call {
    /// The descriptor of the folder that a path is relative to, by its index among the
    /// [`paths`](super::paths). `AT_FDCWD` stands for the working folder.
    pub fn folder_of_path(&self, index: usize) -> i32 {
        let folders: &[usize] = match self.sysno() {
            Some(renameat | renameat2 | linkat) => &[0, 2],
            Some(symlinkat) => &[1, 1],
            Some(
                openat | openat2 | newfstatat | statx | faccessat | faccessat2 | readlinkat
                | mkdirat | mknodat | unlinkat | fchmodat | fchmodat2 | fchownat | futimesat
                | utimensat | execveat,
            ) => &[0],
            _ => &[],
        };
        (folders.get(index)).map_or(libc::AT_FDCWD, |&arg| self.int(arg))
    }

    /// The flags with which it opens a file.
    pub fn open_flags(&self, memory: &dyn Memory) -> Option<i32> {
        Some(match self.sysno()? {
            open => self.int(1),
            openat => self.int(2),
            openat2 => memory.read_u32(self.pointer(2)).ok()? as i32,
            creat => libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
            _ => return None,
        })
    }

    /// The descriptor of the file whose contents it changes.
    pub fn changed_file(&self) -> Option<i32> {
        let clones =
            || [libc::FICLONE, libc::FICLONERANGE].contains(&u64::from(self.args[1] as u32));
        Some(self.int(match self.sysno()? {
            write | pwrite64 | writev | pwritev | pwritev2 | ftruncate | fallocate | sendfile => 0,
            ioctl if clones() => 0,
            copy_file_range | splice => 2,
            _ => return None,
        }))
    }

    /// The descriptor that it writes to, whether of a file, a pipe or a socket.
    pub fn destination(&self) -> Option<i32> {
        match self.sysno()? {
            sendto | sendmsg | sendmmsg | vmsplice => Some(self.int(0)),
            tee => Some(self.int(1)),
            _ => self.changed_file(),
        }
    }

    /// If it copies from file to file, the arguments that hold its source and its length.
    pub fn copy_arguments(&self) -> Option<(usize, usize)> {
        match self.sysno()? {
            sendfile => Some((1, 3)),
            splice | copy_file_range => Some((0, 4)),
            tee => Some((0, 2)),
            _ => None,
        }
    }

    /// The argument that holds its timeout, if that is in milliseconds.
    pub fn millis_argument(&self) -> Option<usize> {
        table::rules(self)?.iter().find_map(|rule| match *rule {
            Rule::WaitsMillis(arg) => Some(arg),
            _ => None,
        })
    }

    /// What it waits for, if that is descriptors alone and it has no timeout.
    pub fn awaited_forever(&self) -> Option<Awaited> {
        let epoll = Awaited::Epoll(self.int(0));
        let polled = Awaited::Polled(self.pointer(0), self.args[1]);
        match self.sysno()? {
            read | readv | write | writev => Some(Awaited::One(self.int(0))),
            epoll_wait | epoll_pwait if self.int(3) < 0 => Some(epoll),
            epoll_pwait2 if self.args[3] == 0 => Some(epoll),
            poll if self.int(2) < 0 => Some(polled),
            ppoll if self.args[2] == 0 => Some(polled),
            _ => None,
        }
    }

    /// Whether it may end another thread's wait in the kernel. Private futexes never get there.
    pub fn may_wake_sleeper(&self) -> bool {
        match self.sysno() {
            Some(futex) => self.int(1) & libc::FUTEX_PRIVATE_FLAG == 0,
            Some(it) => !classes::is_thread_private(it) && !classes::wakes_nobody(it),
            None => true,
        }
    }

    /// The one thread that it sends a signal to.
    pub fn signalled_thread(&self) -> Option<Pid> {
        match self.sysno()? {
            tkill => Some(Pid(self.int(0))),
            tgkill | rt_tgsigqueueinfo => Some(Pid(self.int(1))),
            _ => None,
        }
    }

    /// Whether it asks for the CPU time of a thread, or sets a timer that may go by that.
    pub fn times_threads(&self) -> bool {
        match self.sysno() {
            Some(clock_gettime | timer_create) => matches!(
                self.int(0),
                ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID
            ),
            Some(getrusage) => self.int(0) == libc::RUSAGE_THREAD,
            Some(setitimer) => self.int(0) != libc::ITIMER_REAL,
            _ => false,
        }
    }
}
