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
    /// That it is such a call for a clock whose time the runtime can work out from the ticks.
    VirtualClock,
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

/// Who could notice a call, which decides whether a hunt may leave it without a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Reach {
    /// Only its own thread, so it is no switch point.
    Thread,
    /// The other threads, when they next run.
    Threads,
    /// Those that sleep in the kernel too, since it may wake them.
    Sleepers,
    /// The hunt itself, which chooses its result or follows what it does to files. It always stops.
    Hunt,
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
    /// Who could notice it.
    pub reach: Reach,
}

impl Buffered {
    /// The row of a call, if it has one.
    pub fn of(call: &Call) -> Option<&'static Self> {
        BUFFERED.iter().find(|it| Some(it.sysno) == call.sysno())
    }
}

const fn row(sysno: Sysno, reach: Reach, check: Check, writes: Writes) -> Buffered {
    Buffered {
        sysno,
        check,
        writes,
        reach,
    }
}

const STAT: usize = size_of::<libc::stat>();

/// The size of the structure that `rt_sigaction` takes.
pub const ACTION_LEN: usize = 32;

/// All such calls. None changes anything that the recorder keeps track of, but `close` and
/// those with an [input](Writes::Input): the runtime stops for a change to a mapped file.
#[rustfmt::skip]
pub const BUFFERED: &[Buffered] = {
    use Reach::*;
    use Sysno::*;
    &[
        row(clock_gettime, Thread, Check::Clock, Writes::Fixed(1, size_of::<libc::timespec>())),
        row(getpid, Thread, Check::Nothing, Writes::Nothing),
        row(gettid, Thread, Check::Nothing, Writes::Nothing),
        row(brk, Thread, Check::Mapping, Writes::Nothing),
        row(mmap, Thread, Check::Mapping, Writes::Nothing),
        row(munmap, Thread, Check::Mapping, Writes::Nothing),
        row(mprotect, Thread, Check::Mapping, Writes::Nothing),
        row(madvise, Thread, Check::Mapping, Writes::Nothing),
        row(getrandom, Hunt, Check::Nothing, Writes::Counted(0, 1)),
        row(getcwd, Threads, Check::Nothing, Writes::Counted(0, 1)),
        row(stat, Hunt, Check::Nothing, Writes::Fixed(1, STAT)),
        row(lstat, Hunt, Check::Nothing, Writes::Fixed(1, STAT)),
        row(fstat, Hunt, Check::Nothing, Writes::Fixed(1, STAT)),
        row(newfstatat, Hunt, Check::Nothing, Writes::Fixed(2, STAT)),
        row(statx, Hunt, Check::Nothing, Writes::Fixed(4, size_of::<libc::statx>())),
        row(readlink, Hunt, Check::Nothing, Writes::Counted(1, 2)),
        row(getdents64, Threads, Check::Nothing, Writes::Counted(1, 2)),
        row(access, Hunt, Check::Nothing, Writes::Nothing),
        row(lseek, Threads, Check::Nothing, Writes::Nothing),
        row(mkdir, Hunt, Check::Nothing, Writes::Nothing),
        row(rmdir, Hunt, Check::Nothing, Writes::Nothing),
        row(rename, Hunt, Check::Nothing, Writes::Nothing),
        row(unlink, Hunt, Check::Nothing, Writes::Nothing),
        row(unlinkat, Hunt, Check::Nothing, Writes::Nothing),
        row(fcntl, Threads, Check::Flags, Writes::Nothing),
        row(rt_sigaction, Threads, Check::Action, Writes::Input(1, ACTION_LEN)),
        row(socket, Threads, Check::Nothing, Writes::Nothing),
        row(bind, Hunt, Check::Nothing, Writes::Input(1, size_of::<libc::sa_family_t>())),
        row(listen, Sleepers, Check::Nothing, Writes::Nothing),
        row(inotify_add_watch, Hunt, Check::Nothing, Writes::Nothing),
        row(epoll_ctl, Sleepers, Check::Nothing, Writes::Nothing),
        row(epoll_wait, Sleepers, Check::Poll, Writes::Items(1, 2, size_of::<libc::epoll_event>())),
        row(close, Sleepers, Check::Nothing, Writes::Nothing),
        row(read, Sleepers, Check::Descriptor, Writes::Counted(1, 2)),
        row(pread64, Sleepers, Check::Descriptor, Writes::Counted(1, 2)),
        row(recvfrom, Hunt, Check::Socket, Writes::Counted(1, 2)),
        row(sendto, Sleepers, Check::Descriptor, Writes::Nothing),
        row(write, Hunt, Check::Write, Writes::Nothing),
        row(writev, Hunt, Check::Write, Writes::Nothing),
        row(pwrite64, Hunt, Check::Write, Writes::Nothing),
        row(openat, Hunt, Check::Path, Writes::Nothing),
    ]
};

/// `clock_gettime` where the clock is virtual. A hunt may switch threads at a reading.
pub const VIRTUAL_READING: Buffered = Buffered {
    check: Check::VirtualClock,
    reach: Reach::Threads,
    ..BUFFERED[0]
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
