//! Sets of calls that have something in common, whatever their arguments.

use syscalls::Sysno;

/// Makes each list of calls a function that says whether a call is in it.
macro_rules! classes {
    ($($(#[$doc:meta])* $name:ident: $($call:ident)|+;)*) => {$(
        $(#[$doc])*
        pub fn $name(sysno: Sysno) -> bool {
            matches!(sysno, $(Sysno::$call)|+)
        }
    )*};
}

classes! {
    /// Whether a call has no effect outside its process, so that a what-if may add or omit it.
    is_process_private:
        mmap | munmap | mprotect | mremap | madvise | brk
        | futex | sched_yield | nanosleep | clock_nanosleep | clock_gettime | getrandom
        | rt_sigaction | rt_sigprocmask | rt_sigreturn | sigaltstack
        | gettid | set_robust_list | rseq | clone3;

    /// Whether a call changes and learns nothing that another thread could notice.
    is_thread_private:
        mmap | munmap | mprotect | mremap | madvise | brk
        | clock_gettime | gettimeofday | time | getrandom | rt_sigprocmask | sigaltstack
        | arch_prctl | prctl | prlimit64 | sched_getaffinity
        | gettid | set_robust_list | set_tid_address | rseq;

    /// Whether a call cannot end another thread's wait in the kernel, though that may notice it.
    wakes_nobody:
        rt_sigaction | getpid | getcwd | access | readlink | lseek
        | stat | lstat | fstat | newfstatat | statx;

    /// Whether a call sends a signal.
    sends_signal: kill | tkill | tgkill | rt_sigqueueinfo | rt_tgsigqueueinfo | pidfd_send_signal;

    /// Whether a call acts on mappings, and not on the bytes in them.
    names_mappings: mmap | munmap | mprotect | mremap | madvise | msync | munlock | brk;

    /// Whether the dynamic loader needs a call, and it leaves nothing that a fork would share.
    is_for_loading:
        mmap | munmap | mprotect | brk
        | access | openat | close | read | pread64 | fstat | newfstatat | readlink | readlinkat
        | getcwd | uname | arch_prctl | set_robust_list | set_tid_address | rseq;

    /// Whether a call is one in which threads commonly block. [`Plan`](super::Plan) says whether
    /// it can with given arguments.
    commonly_blocks:
        futex | nanosleep | clock_nanosleep | pause | wait4 | waitid | clone | vfork
        | rt_sigsuspend | rt_sigtimedwait | restart_syscall
        | poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2
        | read | readv | write | writev | splice | sendfile | tee | open | openat | flock | fcntl
        | accept | accept4 | connect | recvfrom | recvmsg | recvmmsg | sendto | sendmsg | sendmmsg
        | semop | semtimedop | msgrcv | msgsnd | mq_timedreceive | mq_timedsend;

    /// Whether a call that blocks does so until a child acts.
    waits_for_child: wait4 | waitid | vfork | clone;

    /// Whether a call is frequent, and carries no data out of the process.
    is_quiet: clock_gettime | futex | sched_yield | epoll_wait | getrandom | recvfrom;

    /// Whether a call reads the time of day, or a clock that it names.
    reads_clock: clock_gettime | gettimeofday | time;

    /// Whether [`received`](super::received) knows where a call puts the data that it reads.
    receives_data: read | readv | pread64 | preadv | preadv2 | recvfrom | recvmsg;

    /// Whether a call returns a new socket.
    opens_socket: socket | accept | accept4;

    /// Whether a call writes the two ends of a new pipe.
    opens_pipe: pipe | pipe2;

    /// Whether a call may close or duplicate a descriptor, or change the working folder.
    changes_descriptors: close | close_range | dup | dup2 | dup3 | fcntl | chdir | fchdir;

    /// Whether a call changes a user or group id of its thread.
    sets_ids:
        setuid | setreuid | setresuid | setfsuid | setgid | setregid | setresgid | setfsgid;
}
