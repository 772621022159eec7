//! Tables for the calls that do many things, by request: `ioctl`, `fcntl`, `prctl` and System V's.

// A constant that does not exist would be a pattern that matches every request.
#![deny(non_snake_case, unreachable_patterns)]

use libc::*;

use super::buffer::When;
use super::rule::Rule::{self, AtMost, Code, Fixed, Sets, Waits};
use super::rule::{bytes, lookup, out};
use super::{Setting, irregular};

/// The size that a request's number claims is often wrong or absent, so it is never relied on.
pub(super) fn ioctl(request: i32) -> Option<&'static [Rule]> {
    /// The kernel's `termios` is shorter than the C library's.
    const TERMIOS: u64 = 36;
    const FIOSETOWN: Ioctl = 0x8901;
    const SIOCSPGRP: Ioctl = 0x8902;
    const FIOGETOWN: Ioctl = 0x8903;
    const SIOCGPGRP: Ioctl = 0x8904;
    const SIOCATMARK: Ioctl = 0x8905;
    const SIOCGSTAMP: Ioctl = 0x8906;
    const SIOCGSTAMPNS: Ioctl = 0x8907;
    const FIGETBSZ: Ioctl = 2;
    const FS_IOC_FIEMAP: Ioctl = 0xc020_660b;
    const FS_IOC_FSGETXATTR: Ioctl = 0x801c_581f;
    const FS_IOC_FSSETXATTR: Ioctl = 0x401c_5820;
    const BLKGETSIZE64: Ioctl = 0x8008_1272;
    const RNDGETENTCNT: Ioctl = 0x8004_5200;
    lookup! { request as u32 as Ioctl;
        // Any descriptor.
        FIOCLEX | FIONCLEX | FIONBIO | FIOASYNC | FIOSETOWN => [],
        FIONREAD | TIOCOUTQ | FIOGETOWN => [out::<c_int>(2)],

        // Terminals.
        TCGETS | TIOCGLCKTRMIOS => [Fixed(2, TERMIOS, When::SUCCESS)],
        TCGETS2 => [out::<termios2>(2)],
        TCGETA => [out::<[u16; 9]>(2)],
        TCSETS | TCSETS2 | TCSETA | TCXONC | TCFLSH | TIOCSWINSZ | TIOCSPGRP | TIOCSETD => [],
        TCSETSW | TCSETSF | TCSETSW2 | TCSETSF2 | TCSETAW | TCSETAF => [Waits],
        TCSBRK | TCSBRKP | TIOCSBRK | TIOCCBRK => [Waits],
        TIOCSCTTY | TIOCNOTTY | TIOCEXCL | TIOCNXCL | TIOCSTI => [],
        TIOCMSET | TIOCMBIS | TIOCMBIC => [],
        TIOCGWINSZ => [out::<winsize>(2)],
        TIOCGPGRP | TIOCGSID | TIOCGETD | TIOCGEXCL | TIOCGDEV | TIOCMGET => [out::<c_int>(2)],

        // Pseudoterminals.
        TIOCGPTN | TIOCGPTLCK | TIOCGPKT => [out::<c_int>(2)],
        TIOCSPTLCK | TIOCGPTPEER | TIOCPKT | TIOCSIG => [],

        // Sockets and interfaces.
        SIOCSPGRP => [],
        SIOCGPGRP | SIOCATMARK | SIOCOUTQNSD => [out::<c_int>(2)],
        SIOCGSTAMP | SIOCGSTAMPNS => [out::<timespec>(2)],
        SIOCGIFCONF => [Code(irregular::interface_list)],
        SIOCGIFNAME | SIOCGIFINDEX | SIOCGIFFLAGS | SIOCGIFMTU | SIOCGIFMETRIC => [out::<ifreq>(2)],
        SIOCGIFADDR | SIOCGIFDSTADDR | SIOCGIFBRDADDR | SIOCGIFNETMASK => [out::<ifreq>(2)],
        SIOCGIFHWADDR | SIOCGIFTXQLEN | SIOCGIFMAP => [out::<ifreq>(2)],
        SIOCSIFFLAGS | SIOCSIFMTU | SIOCSIFADDR | SIOCSIFNETMASK => [],

        // Files and devices.
        FICLONE | FICLONERANGE | FS_IOC_SETFLAGS | FS_IOC_FSSETXATTR => [],
        FS_IOC_GETFLAGS | FS_IOC_GETVERSION | FIGETBSZ => [out::<c_int>(2)],
        FS_IOC_FSGETXATTR => [out::<[u32; 7]>(2)],
        FS_IOC_FIEMAP => [Code(irregular::extent_map)],
        FIOQSIZE | BLKGETSIZE64 => [out::<u64>(2)],
        BLKSSZGET | BLKPBSZGET | RNDGETENTCNT => [out::<c_int>(2)],
    }
}

pub(super) fn fcntl(request: i32) -> Option<&'static [Rule]> {
    const F_SETSIG: i32 = 10;
    const F_GETSIG: i32 = 11;
    const F_SETOWN_EX: i32 = 15;
    const F_GETOWN_EX: i32 = 16;
    const F_DUPFD_QUERY: i32 = 1027;
    const F_CREATED_QUERY: i32 = 1028;
    const F_GET_RW_HINT: i32 = 1035;
    const F_SET_RW_HINT: i32 = 1036;
    lookup! { request;
        F_DUPFD | F_DUPFD_CLOEXEC | F_GETFD | F_SETFD | F_GETFL | F_SETFL => [],
        F_GETOWN | F_SETOWN | F_SETOWN_EX | F_GETSIG | F_SETSIG => [],
        F_GETLEASE | F_NOTIFY | F_GETPIPE_SZ | F_SETPIPE_SZ => [],
        F_SETLEASE => [Sets(Setting::Lease)],
        F_ADD_SEALS | F_GET_SEALS | F_DUPFD_QUERY | F_CREATED_QUERY | F_SET_RW_HINT => [],
        F_SETLK | F_OFD_SETLK => [],
        F_SETLKW | F_OFD_SETLKW => [Waits],
        F_GETLK | F_OFD_GETLK => [out::<flock>(2)],
        F_GETOWN_EX => [out::<[c_int; 2]>(2)],
        F_GET_RW_HINT => [out::<u64>(2)],
    }
}

/// `PR_SET_SECCOMP`, `PR_SET_TSC`, `PR_SET_MM`, `PR_SET_MDWE` and `PR_SET_SYSCALL_USER_DISPATCH`
/// are left out on purpose: each would change something that recording depends on.
pub(super) fn prctl(request: i32) -> Option<&'static [Rule]> {
    const PR_GET_AUXV: i32 = 0x4155_5856;
    const PR_GET_SPECULATION_CTRL: i32 = 52;
    const PR_SET_SPECULATION_CTRL: i32 = 53;
    lookup! { request;
        PR_GET_NAME => [out::<[u8; 16]>(1)],
        PR_GET_PDEATHSIG | PR_GET_CHILD_SUBREAPER | PR_GET_TSC => [out::<c_int>(1)],
        PR_GET_AUXV => [bytes(1, 2)],
        PR_SET_NAME | PR_SET_PDEATHSIG | PR_SET_CHILD_SUBREAPER | PR_SET_VMA | PR_SET_PTRACER => [],
        PR_GET_DUMPABLE | PR_SET_DUMPABLE | PR_GET_KEEPCAPS | PR_SET_KEEPCAPS => [],
        PR_CAPBSET_READ | PR_CAPBSET_DROP | PR_CAP_AMBIENT => [],
        PR_GET_SECUREBITS | PR_SET_SECUREBITS | PR_GET_NO_NEW_PRIVS | PR_SET_NO_NEW_PRIVS => [],
        PR_GET_TIMERSLACK | PR_SET_TIMERSLACK | PR_GET_THP_DISABLE | PR_SET_THP_DISABLE => [],
        PR_GET_SPECULATION_CTRL | PR_SET_SPECULATION_CTRL | PR_MCE_KILL | PR_MCE_KILL_GET => [],
        PR_GET_SECCOMP | PR_GET_TIMING | PR_GET_MDWE => [],
        PR_TASK_PERF_EVENTS_DISABLE | PR_TASK_PERF_EVENTS_ENABLE => [],
    }
}

pub(super) fn semctl(request: i32) -> Option<&'static [Rule]> {
    lookup! { request;
        IPC_RMID | IPC_SET | GETPID | GETVAL | GETNCNT | GETZCNT | SETVAL | SETALL => [],
        IPC_STAT | SEM_STAT | SEM_STAT_ANY => [out::<semid_ds>(3)],
        IPC_INFO | SEM_INFO => [out::<seminfo>(3)],
        // Only the kernel knows the size of the set. Semaphores have 16-bit numbers and values.
        GETALL => [AtMost(3, 2 << 16, When::SUCCESS)],
    }
}

pub(super) fn msgctl(request: i32) -> Option<&'static [Rule]> {
    const MSG_STAT_ANY: i32 = 13;
    lookup! { request;
        IPC_RMID | IPC_SET => [],
        IPC_STAT | MSG_STAT | MSG_STAT_ANY => [out::<msqid_ds>(2)],
        IPC_INFO | MSG_INFO => [out::<msginfo>(2)],
    }
}

pub(super) fn shmctl(request: i32) -> Option<&'static [Rule]> {
    lookup! { request;
        IPC_RMID | IPC_SET | SHM_LOCK | SHM_UNLOCK => [],
        IPC_STAT => [out::<shmid_ds>(2)],
    }
}
