//! Which system calls and instructions reach outside, and what each of them touches.

use std::ffi::OsString;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use reprise_abi::syscall::Sysno::{self, *};
use reprise_abi::syscall::{self, Call};
use reprise_abi::{Address, Memory};

use super::context::Context;
use super::{Access, InputKind};

/// How to tell what a call touches.
#[derive(Clone, Copy)]
pub enum Reach {
    /// It does this to the paths that it names.
    Paths(&'static str),
    /// It opens a path, as its flags say.
    Open,
    /// It reads from its first argument, which may be stdin.
    Read,
    /// It does this with a socket address.
    Socket(&'static str),
    /// It reads the clock that its first argument names.
    Clock,
    /// It always reads this.
    Fixed(InputKind, &'static str),
}

pub fn reach(sysno: Sysno) -> Option<Reach> {
    Some(match sysno {
        open | openat | openat2 | creat => Reach::Open,
        stat | lstat | newfstatat | statx | statfs | access | faccessat | faccessat2 | readlink
        | readlinkat | getxattr | lgetxattr | listxattr | llistxattr => Reach::Paths("inspect"),
        mkdir | mkdirat | mknod | mknodat | link | linkat | symlink | symlinkat => {
            Reach::Paths("create")
        }
        unlink | unlinkat | rmdir => Reach::Paths("remove"),
        rename | renameat | renameat2 => Reach::Paths("rename"),
        truncate | chmod | fchmodat | fchmodat2 | chown | lchown | fchownat | utime | utimes
        | futimesat | utimensat | setxattr | lsetxattr | removexattr | lremovexattr => {
            Reach::Paths("change")
        }
        chdir | chroot => Reach::Paths("enter"),
        inotify_add_watch => Reach::Paths("watch"),
        // One that succeeds is the start of another stream.
        execve | execveat => Reach::Paths("run"),
        read | readv => Reach::Read,
        connect => Reach::Socket("connect"),
        bind => Reach::Socket("bind"),
        sendto | sendmsg => Reach::Socket("send"),
        accept | accept4 => Reach::Fixed(InputKind::Socket, "a connection"),
        clock_gettime => Reach::Clock,
        gettimeofday | time => Reach::Fixed(InputKind::Clock, "realtime"),
        times | getrusage => Reach::Fixed(InputKind::Clock, "cpu time"),
        getrandom => Reach::Fixed(InputKind::Randomness, "getrandom"),
        getpid => Reach::Fixed(InputKind::System, "process id"),
        getppid => Reach::Fixed(InputKind::System, "parent's process id"),
        getuid | geteuid | getresuid => Reach::Fixed(InputKind::System, "user id"),
        getcwd => Reach::Fixed(InputKind::System, "working folder"),
        uname => Reach::Fixed(InputKind::System, "host name and kernel"),
        sysinfo => Reach::Fixed(InputKind::System, "memory size and uptime"),
        sched_getaffinity => Reach::Fixed(InputKind::System, "usable CPUs"),
        _ => return None,
    })
}

/// The absolute paths that a call names. An empty one means a descriptor, and is left out.
pub fn paths(call: &Call, context: &Context, memory: &dyn Memory) -> Vec<PathBuf> {
    // The argument that is the folder, for each path in turn.
    let bases: &[usize] = match call.sysno() {
        Some(renameat | renameat2 | linkat) => &[0, 2],
        Some(symlinkat) => &[1, 1],
        Some(
            openat | openat2 | newfstatat | statx | faccessat | faccessat2 | readlinkat | mkdirat
            | mknodat | unlinkat | fchmodat | fchmodat2 | fchownat | futimesat | utimensat
            | execveat,
        ) => &[0],
        _ => &[],
    };
    let resolve = |(index, address)| {
        let text = memory.read_c_string(address, libc::PATH_MAX as usize).ok();
        let path = PathBuf::from(OsString::from_vec(text.filter(|text| !text.is_empty())?));
        let base = bases.get(index).map(|&base: &usize| call.args[base] as i32);
        Some(context.resolve(base.unwrap_or(libc::AT_FDCWD), &path))
    };
    syscall::paths(call)
        .enumerate()
        .filter_map(resolve)
        .collect()
}

/// What a call touched, given its [`paths`].
pub fn of_call(
    call: &Call,
    paths: &[PathBuf],
    context: &Context,
    memory: &dyn Memory,
) -> Option<Access> {
    let last = paths.last().map(|path| path.to_string_lossy());
    let first_argument = call.args[0] as i32;
    Some(match reach(call.sysno()?)? {
        Reach::Open => match last? {
            path if ["/dev/random", "/dev/urandom"].contains(&&*path) => {
                Access::new(InputKind::Randomness, "read", path)
            }
            path => Access::new(InputKind::File, opening(call, memory)?, path),
        },
        Reach::Paths("rename") => Access {
            value: Some(last?.into()),
            ..Access::new(InputKind::File, "rename", paths[0].to_string_lossy())
        },
        Reach::Paths("run") => Access::new(InputKind::Process, "run", last?),
        Reach::Paths(action) => Access::new(InputKind::File, action, last?),
        Reach::Read if context.is_stdin(first_argument) => {
            Access::new(InputKind::File, "read", "stdin")
        }
        Reach::Read => return None,
        Reach::Socket(action) => Access::new(InputKind::Socket, action, peer(call, memory)?),
        Reach::Clock => Access::new(InputKind::Clock, "read", clock(first_argument)),
        Reach::Fixed(kind @ InputKind::Socket, subject) => Access::new(kind, "accept", subject),
        Reach::Fixed(kind, subject) => Access::new(kind, "read", subject),
    })
}

/// What the instruction at `pc` asks the processor for.
pub fn of_instruction(pc: Address, memory: &dyn Memory) -> Option<Access> {
    const LONGEST: u64 = 15;
    let code = (1..=LONGEST)
        .rev()
        .find_map(|len| memory.read_vec(pc, len).ok())?;
    let instruction = Decoder::new(64, &code, DecoderOptions::NONE).decode();
    let (kind, subject) = match instruction.mnemonic() {
        Mnemonic::Rdtsc | Mnemonic::Rdtscp => (InputKind::Clock, "rdtsc"),
        Mnemonic::Rdrand => (InputKind::Randomness, "rdrand"),
        Mnemonic::Rdseed => (InputKind::Randomness, "rdseed"),
        Mnemonic::Cpuid => (InputKind::System, "processor features"),
        _ => return None,
    };
    Some(Access::new(kind, "read", subject))
}

fn opening(call: &Call, memory: &dyn Memory) -> Option<&'static str> {
    let flags = match call.sysno()? {
        open => call.args[1] as i32,
        openat => call.args[2] as i32,
        openat2 => memory.read_u64(Address(call.args[2])).ok()? as i32,
        _ => libc::O_WRONLY,
    };
    let has = |flag| flags & flag != 0;
    Some(match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) => "inspect",
        libc::O_RDONLY if has(libc::O_DIRECTORY) => "list",
        libc::O_RDONLY => "read",
        libc::O_RDWR if !has(libc::O_TRUNC | libc::O_EXCL) => "update",
        _ if has(libc::O_APPEND) => "append",
        _ => "write",
    })
}

fn clock(id: i32) -> &'static str {
    match id {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => "realtime",
        // A negative id stands for a process or a thread.
        ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => "cpu time",
        _ => "monotonic",
    }
}

/// The socket address that a call gives. Sending on a connected socket gives none.
fn peer(call: &Call, memory: &dyn Memory) -> Option<String> {
    let (address, len) = match call.sysno()? {
        sendto => (call.args[4], call.args[5] as u32),
        sendmsg => {
            let header = Address(call.args[1]);
            (
                memory.read_u64(header).ok()?,
                memory.read_u32(header + 8).ok()?,
            )
        }
        _ => (call.args[1], call.args[2] as u32),
    };
    let len = (len as usize).min(size_of::<libc::sockaddr_storage>());
    socket_address(&memory.read_vec(Address(address), len as u64).ok()?)
}

fn socket_address(bytes: &[u8]) -> Option<String> {
    let (family, rest) = bytes.split_first_chunk()?;
    let port = rest.first_chunk().copied().map(u16::from_be_bytes);
    Some(match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => {
            let host = Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?);
            SocketAddr::from((host, port?)).to_string()
        }
        libc::AF_INET6 => {
            let host = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
            SocketAddr::from((host, port?)).to_string()
        }
        libc::AF_UNIX => match rest {
            [0, name @ ..] => format!("@{}", name.escape_ascii()),
            path => String::from_utf8_lossy(path.split(|&byte| byte == 0).next()?).into(),
        },
        libc::AF_NETLINK => "netlink".into(),
        other => format!("address family {other}"),
    })
}
