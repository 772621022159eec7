//! The system call table: for each call, what it writes, whether it waits, and its path names.
//!
//! A call that is not here is refused. These are left out on purpose:
//!
//! - The kernel writes memory later, outside any call: `rseq`, `io_uring_*`, the `io_setup`
//!   family, `perf_event_open`, `userfaultfd`.
//! - Memory changes behind the recorder's back: `process_vm_writev`, `process_madvise`,
//!   `remap_file_pages`, `ptrace`.
//! - They change how the program runs: `seccomp`, `pkey_*`, `modify_ldt`, `map_shadow_stack`,
//!   `mseal`. Libraries fall back from `clone3` to `clone`.
//! - The recorder carries them out itself: the calls that map memory, that start or end threads
//!   and programs, `arch_prctl`, `set_tid_address`, `rt_sigreturn` and `sigaltstack`.

// A call that does not exist would be a pattern that matches every call.
#![deny(unreachable_patterns)]

use libc::{
    E2BIG, IPC_NOWAIT, LOCK_NB, LOCK_UN, MSG_DONTWAIT, O_DIRECTORY, O_NONBLOCK, O_PATH, RWF_NOWAIT,
    WNOHANG, c_int, gid_t, itimerspec, itimerval, mq_attr, off_t, rlimit, rusage, siginfo_t,
    time_t, timespec, timeval, timex, tms, uid_t, utsname,
};
use syscalls::Sysno::{self, *};

use super::Setting::{self, Lease, Linger};
use super::buffer::When;
use super::rule::Rule::{self, *};
use super::rule::{bytes, events, items, lookup, out, out_if, stream, update};
use super::{Call, Plan, Refusal, irregular, requests, vectors};
use crate::{Memory, PAGE_SIZE};

/// The kernel's signal set and action are shorter than the C library's.
type SignalSet = u64;
type SignalAction = [u64; 4];

/// The part of a `siginfo_t` that `waitid` fills in.
type ChildInfo = [c_int; 7];

/// With any of these, an `open` does not wait for the other end of a FIFO.
const OPENS_AT_ONCE: i32 = O_NONBLOCK | O_DIRECTORY | O_PATH;

/// The rules for a call, unless it is refused.
pub(super) fn rules(call: &Call) -> Option<&'static [Rule]> {
    lookup! { call.sysno()?;
        // Reading and writing.
        read | pread64 => [Waits, Descriptor(0), stream(1, 2)],
        readv | preadv => [Waits, Descriptor(0), Code(vectors::readv)],
        preadv2 => [WaitsUnless(5, RWF_NOWAIT), Descriptor(0), Code(vectors::readv)],
        write | pwrite64 | writev | pwritev => [Waits, Descriptor(0)],
        pwritev2 => [WaitsUnless(5, RWF_NOWAIT), Descriptor(0)],
        sendfile => [Waits, update::<off_t>(2)],
        splice => [Waits, out::<off_t>(1), out::<off_t>(3)],
        copy_file_range => [out::<off_t>(1), out::<off_t>(3)],
        tee => [Waits],
        vmsplice => [Waits, Code(vectors::vmsplice)],

        // Descriptors.
        open => [Path(0), WaitsUnless(1, OPENS_AT_ONCE), WaitsAfter(Lease), Resumes],
        openat => [Path(1), WaitsUnless(2, OPENS_AT_ONCE), WaitsAfter(Lease), Resumes],
        openat2 => [Path(1), Waits, Resumes],
        creat => [Path(0), Waits, Resumes],
        close | close_range | dup2 | dup3 => [WaitsAfter(Linger)],
        dup | lseek => [],
        pipe | pipe2 => [out::<[c_int; 2]>(0)],
        fcntl => [Request(1, requests::fcntl)],
        ioctl => [Request(1, requests::ioctl)],
        flock => [WaitsUnless(1, LOCK_NB | LOCK_UN)],
        fsync | fdatasync | sync | syncfs | sync_file_range => [],
        ftruncate | fallocate | fadvise64 | readahead | fchmod | fchown | fchdir => [],
        memfd_create | eventfd | eventfd2 | signalfd | signalfd4 => [],
        inotify_init | inotify_init1 | inotify_rm_watch => [],
        inotify_add_watch => [Path(1)],

        // Files and folders.
        stat | lstat => [Path(0), out::<libc::stat>(1)],
        fstat => [out::<libc::stat>(1)],
        newfstatat => [Path(1), out::<libc::stat>(2)],
        statx => [Path(1), out::<libc::statx>(4)],
        statfs => [Path(0), out::<libc::statfs>(1)],
        fstatfs => [out::<libc::statfs>(1)],
        cachestat => [out::<[u64; 5]>(2)],
        getdents | getdents64 => [items::<u8>(1, 2)],
        getcwd => [bytes(0, 1)],
        readlink => [Path(0), items::<u8>(1, 2)],
        readlinkat => [Path(1), items::<u8>(2, 3)],
        access | chdir | chroot | mkdir | mknod | rmdir | unlink => [Path(0)],
        truncate => [Path(0), WaitsAfter(Lease)],
        chmod | chown | lchown | utime | utimes => [Path(0)],
        faccessat | faccessat2 | mkdirat | mknodat | unlinkat => [Path(1)],
        fchmodat | fchmodat2 | fchownat | futimesat | utimensat => [Path(1)],
        rename | link | symlink | pivot_root => [Path(0), Path(1)],
        renameat | renameat2 | linkat => [Path(1), Path(3)],
        symlinkat => [Path(0), Path(2)],
        name_to_handle_at => [Path(1), AtMost(2, 136, When::Always), AtMost(3, 8, When::Always)],
        mount | mount_setattr | open_tree => [Path(1)],
        move_mount => [Path(1), Path(3)],
        umount2 => [Path(0)],
        umask => [],

        // Extended attributes.
        getxattr | lgetxattr => [Path(0), bytes(2, 3)],
        fgetxattr => [bytes(2, 3)],
        listxattr | llistxattr => [Path(0), bytes(1, 2)],
        flistxattr => [bytes(1, 2)],
        setxattr | lsetxattr | removexattr | lremovexattr => [Path(0)],
        fsetxattr | fremovexattr => [],

        // Sockets.
        socket | bind | listen | shutdown => [],
        setsockopt => [Code(irregular::setsockopt)],
        socketpair => [update::<[c_int; 2]>(3)],
        connect => [Waits],
        accept | accept4 => [Waits, Measured(1, 2)],
        getsockname | getpeername => [Measured(1, 2)],
        getsockopt => [Code(irregular::getsockopt)],
        sendto => [WaitsUnless(3, MSG_DONTWAIT)],
        sendmsg => [WaitsUnless(2, MSG_DONTWAIT)],
        sendmmsg => [WaitsUnless(3, MSG_DONTWAIT), Code(vectors::sendmmsg)],
        recvfrom => [WaitsUnless(3, MSG_DONTWAIT), Code(irregular::recvfrom)],
        recvmsg => [WaitsUnless(2, MSG_DONTWAIT), Code(vectors::recvmsg)],
        recvmmsg => [
            WaitsUnless(3, MSG_DONTWAIT),
            Code(vectors::recvmmsg),
            out_if::<timespec>(4, When::POSITIVE)
        ],

        // Waiting for descriptors.
        poll => [WaitsMillis(2), Resumes, Code(irregular::poll)],
        ppoll => [CountsDown(2), Resumes, Mask(3, 4), Code(irregular::poll)],
        select => [CountsDown(4), Resumes, Code(irregular::select)],
        pselect6 => [
            CountsDown(4),
            Resumes,
            Code(irregular::pselect_mask),
            Code(irregular::select)
        ],
        epoll_create | epoll_create1 | epoll_ctl => [],
        epoll_wait => [WaitsMillis(3), Resumes, events(1, 2)],
        epoll_pwait => [WaitsMillis(3), Resumes, Mask(4, 5), events(1, 2)],
        epoll_pwait2 => [
            WaitsTime(3),
            Code(irregular::epoll_timeout),
            Resumes,
            Mask(4, 5),
            events(1, 2)
        ],

        // Clocks and timers.
        time => [out::<time_t>(0)],
        gettimeofday => [out::<timeval>(0), out::<[c_int; 2]>(1)],
        clock_gettime | clock_getres => [out::<timespec>(1)],
        settimeofday | clock_settime => [],
        adjtimex => [update::<timex>(0)],
        clock_adjtime => [out::<timex>(1)],
        times => [out::<tms>(0)],
        nanosleep => [WaitsTime(0), Resumes, out_if::<timespec>(1, When::Interrupted)],
        clock_nanosleep => [WaitsTime(2), Resumes, Code(irregular::clock_nanosleep)],
        alarm | timer_delete | timer_getoverrun | timerfd_create => [],
        getitimer => [out::<itimerval>(1)],
        setitimer => [out::<itimerval>(2)],
        timer_create => [update::<c_int>(2)],
        timer_gettime | timerfd_gettime => [out::<itimerspec>(1)],
        timer_settime | timerfd_settime => [out::<itimerspec>(3)],

        // Signals.
        rt_sigaction => [out::<SignalAction>(2)],
        rt_sigprocmask => [out::<SignalSet>(2)],
        rt_sigpending => [out::<SignalSet>(0)],
        rt_sigtimedwait => [WaitsTime(2), out::<siginfo_t>(1)],
        rt_sigsuspend => [Waits, Resumes, Mask(0, 1)],
        pause => [Waits, Resumes],
        kill | tkill | tgkill | rt_sigqueueinfo | rt_tgsigqueueinfo | pidfd_send_signal => [],
        // What it writes is in the plan of the call that it resumes.
        restart_syscall => [Waits],

        // Threads and processes.
        futex => [Code(irregular::futex)],
        futex_wait => [WaitsTime(4)],
        futex_waitv => [WaitsTime(3)],
        futex_wake | futex_requeue | set_robust_list | membarrier => [],
        get_robust_list => [out::<u64>(1), out::<u64>(2)],
        wait4 => [
            WaitsUnless(2, WNOHANG),
            Resumes,
            out_if::<c_int>(1, When::POSITIVE),
            out_if::<rusage>(3, When::POSITIVE)
        ],
        waitid => [WaitsUnless(3, WNOHANG), update::<ChildInfo>(2), out::<rusage>(4)],
        pidfd_open | pidfd_getfd | kcmp | unshare | setns | personality => [],
        process_vm_readv => [Code(vectors::readv)],
        prctl => [Request(0, requests::prctl)],
        landlock_create_ruleset | landlock_add_rule | landlock_restrict_self => [],

        // Identities.
        getpid | getppid | gettid | getpgid | getpgrp | getsid | setpgid | setsid => [],
        getuid | geteuid | setuid | setreuid | setresuid | setfsuid => [],
        getgid | getegid | setgid | setregid | setresgid | setfsgid | setgroups => [],
        getresuid | getresgid => [out::<uid_t>(0), out::<uid_t>(1), out::<uid_t>(2)],
        getgroups => [items::<gid_t>(1, 0)],
        // Both answer an unknown version with the kernel's own. The version sets the data's size.
        capget => [AtMost(0, 8, When::Always), AtMost(1, 24, When::SUCCESS)],
        capset => [AtMost(0, 8, When::Always)],

        // Limits and scheduling.
        getrlimit => [out::<rlimit>(1)],
        prlimit64 => [out::<rlimit>(3)],
        getrusage => [out::<rusage>(1)],
        setrlimit | getpriority | setpriority | ioprio_get | ioprio_set => [],
        sched_yield | sched_setaffinity | sched_setparam | sched_setscheduler => [],
        sched_getscheduler | sched_get_priority_max | sched_get_priority_min => [],
        sched_getaffinity => [items::<u8>(2, 1)],
        sched_getparam => [out::<c_int>(1)],
        sched_getattr => [Code(irregular::sched_getattr)],
        sched_setattr => [AtMost(1, PAGE_SIZE, When::Error(E2BIG))],
        sched_rr_get_interval => [out::<timespec>(1)],
        getcpu => [out::<u32>(0), out::<u32>(1)],

        // Memory, where neither the mappings nor their contents change.
        msync | mlock | mlock2 | munlock | mlockall | munlockall | mbind | set_mempolicy => [],
        mincore => [Code(irregular::mincore)],
        get_mempolicy => [out::<c_int>(0), Code(irregular::get_mempolicy)],

        // The machine.
        uname => [out::<utsname>(0)],
        sysinfo => [out::<libc::sysinfo>(0)],
        getrandom => [bytes(0, 1)],
        sethostname | setdomainname => [],

        // Semaphores, message queues and shared segments.
        semget | msgget | shmget | mq_open | mq_unlink | mq_notify => [],
        semop => [Waits],
        semtimedop => [WaitsTime(3)],
        semctl => [Request(2, requests::semctl)],
        msgsnd => [WaitsUnless(3, IPC_NOWAIT)],
        msgrcv => [WaitsUnless(4, IPC_NOWAIT), Code(irregular::msgrcv)],
        msgctl => [Request(1, requests::msgctl)],
        shmctl => [Request(1, requests::shmctl)],
        mq_timedsend => [WaitsTime(4)],
        mq_timedreceive => [WaitsTime(4), bytes(1, 2), out::<u32>(3)],
        mq_getsetattr => [out::<mq_attr>(2)],
    }
}

impl Plan {
    /// Plans a call that has not run yet. A bad pointer is no reason to refuse: the kernel
    /// answers it with `EFAULT`.
    pub fn new(call: Call, memory: &dyn Memory) -> Result<Self, Refusal> {
        let rules = self::rules(&call).ok_or_else(|| Refusal::of_call(call))?;
        let mut plan = Self::default();
        plan.call = call;
        plan.apply(rules, memory)?;
        Ok(plan)
    }
}

impl Setting {
    /// The calls that can wait because of it.
    pub fn delayed_calls(self) -> impl Iterator<Item = Sysno> {
        Sysno::iter().filter(move |&sysno| {
            let mut rules = self::rules(&Call::new(sysno, [])).into_iter().flatten();
            rules.any(|rule| matches!(*rule, Rule::WaitsAfter(setting) if setting == self))
        })
    }
}
