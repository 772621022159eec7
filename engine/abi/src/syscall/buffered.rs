//! The calls that a recorded process makes and logs by itself, as with rr's syscall buffer. A stop
//! would cost more than any of them.

use syscalls::Sysno;

use super::Call;

/// What the runtime checks before it makes a call without a stop. In its table, zero means to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Check {
    /// Nothing: the call never waits.
    Nothing = 1,
    /// Nothing either, but it is `clock_gettime`, which the vDSO is quicker at.
    Clock,
    /// That its first argument is a descriptor which never waits, and is not the recorded output. A
    /// `read` or a short `write` of a pipe is tried without waiting.
    Descriptor,
    /// That, and that it is a `recvfrom` which writes its data and nothing else.
    Socket,
    /// That its first two arguments name an ordinary file or folder, or nothing.
    Path,
    /// That it is an `epoll_wait` which need not wait. The runtime tries it with no timeout.
    Poll,
    /// That it is a `futex` call on a private word: a wake whose waiters their count tells, or a wait
    /// while another thread can be switched to. It never reaches the kernel: the
    /// tracer follows when it reads of it.
    Futex,
    /// That it is such a wake, and that there are no waiters.
    WakeNobody,
    /// That it is a `sched_yield`, and that the run has any left.
    Yield,
    /// As for a `Descriptor`, and that no recorded process maps its file. Or else, that it is a short
    /// `write` to the recorded output.
    Write,
    /// That it is an `fcntl` which only asks for a descriptor's flags.
    Flags,
    /// That it is an `rt_sigaction` which sets an action or asks for one, and not both.
    Action,
    /// That it is `brk`, or maps private anonymous memory, or changes only what the runtime has mapped
    /// so. Its second and third arguments are logged as an [input](Writes::Input).
    Mapping,
}

/// What a call writes when it succeeds. Arguments count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// Nothing.
    Nothing,
    /// Behind this argument, this many bytes.
    Fixed(usize, usize),
    /// Behind the first of these arguments, as many bytes as it returns, but at most the second.
    Counted(usize, usize),
    /// Likewise, but it counts items of this many bytes.
    Items(usize, usize, usize),
    /// Nothing, but the recorder has to know these many bytes that it has read behind this argument.
    Input(usize, usize),
}

/// How one call is made without a stop.
#[derive(Clone, Copy, Debug)]
pub struct Buffered {
    /// Which call.
    pub sysno: Sysno,
    /// When it may be.
    pub check: Check,
    /// What must be logged of it.
    pub writes: Writes,
    /// Whether a hunt may leave it without a stop too, since no other thread can notice it.
    pub is_local: bool,
}

impl Buffered {
    /// The row of a call, if it has one.
    pub fn of(call: &Call) -> Option<&'static Self> {
        BUFFERED.iter().find(|it| Some(it.sysno) == call.sysno())
    }
}

const fn shared(sysno: Sysno, check: Check, writes: Writes) -> Buffered {
    Buffered {
        sysno,
        check,
        writes,
        is_local: false,
    }
}

const fn local(sysno: Sysno, check: Check, writes: Writes) -> Buffered {
    Buffered {
        is_local: true,
        ..shared(sysno, check, writes)
    }
}

const STAT: usize = size_of::<libc::stat>();

/// The size of the structure that `rt_sigaction` takes.
pub const ACTION_LEN: usize = 32;

/// All such calls. None changes anything that the recorder keeps track of, but `close` and
/// those with an [input](Writes::Input): the runtime stops for a change to a mapped file.
#[rustfmt::skip]
pub const BUFFERED: &[Buffered] = {
    use Sysno::*;
    &[
        local(clock_gettime, Check::Clock, Writes::Fixed(1, size_of::<libc::timespec>())),
        local(getpid, Check::Nothing, Writes::Nothing),
        local(gettid, Check::Nothing, Writes::Nothing),
        local(brk, Check::Mapping, Writes::Nothing),
        local(mmap, Check::Mapping, Writes::Nothing),
        local(munmap, Check::Mapping, Writes::Nothing),
        local(mprotect, Check::Mapping, Writes::Nothing),
        local(madvise, Check::Mapping, Writes::Nothing),
        shared(getrandom, Check::Nothing, Writes::Counted(0, 1)),
        shared(getcwd, Check::Nothing, Writes::Counted(0, 1)),
        shared(stat, Check::Nothing, Writes::Fixed(1, STAT)),
        shared(lstat, Check::Nothing, Writes::Fixed(1, STAT)),
        shared(fstat, Check::Nothing, Writes::Fixed(1, STAT)),
        shared(newfstatat, Check::Nothing, Writes::Fixed(2, STAT)),
        shared(statx, Check::Nothing, Writes::Fixed(4, size_of::<libc::statx>())),
        shared(readlink, Check::Nothing, Writes::Counted(1, 2)),
        shared(getdents64, Check::Nothing, Writes::Counted(1, 2)),
        shared(access, Check::Nothing, Writes::Nothing),
        shared(lseek, Check::Nothing, Writes::Nothing),
        shared(mkdir, Check::Nothing, Writes::Nothing),
        shared(rmdir, Check::Nothing, Writes::Nothing),
        shared(rename, Check::Nothing, Writes::Nothing),
        shared(unlink, Check::Nothing, Writes::Nothing),
        shared(unlinkat, Check::Nothing, Writes::Nothing),
        shared(fcntl, Check::Flags, Writes::Nothing),
        shared(rt_sigaction, Check::Action, Writes::Input(1, ACTION_LEN)),
        shared(socket, Check::Nothing, Writes::Nothing),
        shared(bind, Check::Nothing, Writes::Input(1, size_of::<libc::sa_family_t>())),
        shared(listen, Check::Nothing, Writes::Nothing),
        shared(inotify_add_watch, Check::Nothing, Writes::Nothing),
        shared(epoll_ctl, Check::Nothing, Writes::Nothing),
        shared(epoll_wait, Check::Poll, Writes::Items(1, 2, size_of::<libc::epoll_event>())),
        shared(close, Check::Nothing, Writes::Nothing),
        shared(read, Check::Descriptor, Writes::Counted(1, 2)),
        shared(pread64, Check::Descriptor, Writes::Counted(1, 2)),
        shared(recvfrom, Check::Socket, Writes::Counted(1, 2)),
        shared(sendto, Check::Descriptor, Writes::Nothing),
        shared(write, Check::Write, Writes::Nothing),
        shared(writev, Check::Write, Writes::Nothing),
        shared(pwrite64, Check::Write, Writes::Nothing),
        shared(openat, Check::Path, Writes::Nothing),
    ]
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::Plan;
    use crate::{Address, Memory, Unreadable};

    struct Zeros;

    impl Memory for Zeros {
        fn read(&self, _: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
            buffer.fill(0);
            Ok(())
        }
    }

    #[test]
    fn each_buffered_call_writes_what_the_table_of_calls_says() {
        const RESULT: usize = 7;
        // The recorder has its own code for these, and so the table has no plan.
        let is_planned = |row: &&Buffered| ![Check::Mapping, Check::Action].contains(&row.check);
        for row in BUFFERED.iter().filter(is_planned) {
            let (sysno, check, writes) = (row.sysno, row.check, row.writes);
            let mut call = Call::new(sysno, [0x1000, 0x2000, 0x3000, 0x4000, 0x5000]);
            match check {
                Check::Socket => call.args[4] = 0,
                Check::Flags => call.args[1] = libc::F_GETFD as u64,
                _ => {}
            }
            let planned = Plan::new(call, &Zeros)
                .unwrap()
                .written(RESULT as i64, &Zeros);
            let expected = match writes {
                Writes::Nothing | Writes::Input(..) => None,
                Writes::Fixed(output, len) => Some((output, len)),
                Writes::Counted(output, _) => Some((output, RESULT)),
                Writes::Items(output, _, len) => Some((output, RESULT * len)),
            };
            let expected = expected.map(|(output, len)| (Address(call.args[output]), vec![0; len]));
            assert_eq!(planned, Vec::from_iter(expected), "{sysno}");
        }
    }
}
