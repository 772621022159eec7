//! What a call asks of the world outside its process other than by a path, and what it waits for.

// A call that does not exist would be a pattern that matches every call.
#![deny(unreachable_patterns)]

use syscalls::Sysno::{self, *};

use super::Call;
use crate::{Address, Memory};

/// What a call that names no path asks of the world outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    /// It reads on from the descriptor in its first argument.
    Read,
    /// It does this with a [socket address](Call::socket_address).
    Socket(&'static str),
    /// It takes a connection.
    Accept,
    /// It reads this clock, or else the one that its first argument names.
    Clock(Option<&'static str>),
    /// It takes random bytes.
    Random,
    /// It reads this fact about the process or the machine.
    System(&'static str),
}

impl Contact {
    /// That of a call, if it has one.
    pub fn of(sysno: Sysno) -> Option<Self> {
        Some(match sysno {
            read | readv => Self::Read,
            connect => Self::Socket("connect"),
            bind => Self::Socket("bind"),
            sendto | sendmsg => Self::Socket("send"),
            accept | accept4 => Self::Accept,
            clock_gettime => Self::Clock(None),
            gettimeofday | time => Self::Clock(Some("realtime")),
            times | getrusage => Self::Clock(Some("cpu time")),
            getrandom => Self::Random,
            getpid => Self::System("process id"),
            getppid => Self::System("parent's process id"),
            getuid | geteuid | getresuid => Self::System("user id"),
            getcwd => Self::System("working folder"),
            uname => Self::System("host name and kernel"),
            sysinfo => Self::System("memory size and uptime"),
            sched_getaffinity => Self::System("usable CPUs"),
            _ => return None,
        })
    }
}

impl Call {
    /// The `sockaddr` that it gives. Sending on a connected socket gives none.
    pub fn socket_address(&self, memory: &dyn Memory) -> Option<Vec<u8>> {
        let (address, len) = match self.sysno()? {
            bind | connect => (self.args[1], self.args[2] as u32),
            sendto => (self.args[4], self.args[5] as u32),
            sendmsg => {
                let name = memory.read_u64(self.pointer(1)).ok()?;
                (name, memory.read_u32(self.pointer(1) + 8).ok()?)
            }
            _ => return None,
        };
        let len = (len as usize).min(size_of::<libc::sockaddr_storage>());
        memory.read_vec(Address(address), len as u64).ok()
    }

    /// The end of a sentence that begins "The thread waits", for a thread that is blocked in it.
    pub fn describe_wait(&self) -> Option<String> {
        let first = self.int(0);
        Some(match self.sysno()? {
            futex => format!("on the futex at {}", self.pointer(0)),
            read | readv if first == 0 => "to read stdin".into(),
            read | readv | recvfrom | recvmsg => format!("to read descriptor {first}"),
            write | writev | sendto | sendmsg => format!("to write to descriptor {first}"),
            accept | accept4 => format!("for a connection on descriptor {first}"),
            connect => format!("for descriptor {first} to connect"),
            flock | fcntl => format!("to lock the file of descriptor {first}"),
            poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2 => {
                "for a descriptor to be ready".into()
            }
            wait4 if first > 0 => format!("for pid {first} to end"),
            wait4 | waitid => "for a child process to end".into(),
            nanosleep | clock_nanosleep => "for a sleep to end".into(),
            pause | rt_sigsuspend | rt_sigtimedwait => "for a signal".into(),
            _ => return None,
        })
    }
}
