//! Describes a system call or an instruction as an access to the world outside.

use std::ffi::OsString;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use reprise_abi::syscall::{self, Call, Contact, PathEffect};
use reprise_abi::{Address, Memory};

use super::context::Context;
use super::{Access, InputKind};
use crate::motion::LONGEST_INSTRUCTION;

/// The absolute paths that a call names. An empty one means a descriptor, and is left out.
pub fn paths(call: &Call, context: &Context, memory: &dyn Memory) -> Vec<PathBuf> {
    let resolve = |(index, address)| {
        let text = memory.read_c_string(address, libc::PATH_MAX as usize).ok();
        let path = PathBuf::from(OsString::from_vec(text.filter(|text| !text.is_empty())?));
        Some(context.resolve(call.folder_of_path(index), &path))
    };
    let addresses = syscall::paths(call).enumerate();
    addresses.filter_map(resolve).collect()
}

/// What a call touched, given its [`paths`].
pub fn of_call(
    call: &Call,
    paths: &[PathBuf],
    context: &Context,
    memory: &dyn Memory,
) -> Option<Access> {
    if let Some(effect) = PathEffect::of(call.sysno()?) {
        return of_path(effect, paths, call.open_flags(memory));
    }
    let first = call.args[0] as i32;
    Some(match Contact::of(call.sysno()?)? {
        Contact::Read if context.is_stdin(first) => Access::new(InputKind::File, "read", "stdin"),
        Contact::Read => return None,
        Contact::Socket(action) => {
            let address = socket_address(&call.socket_address(memory)?)?;
            Access::new(InputKind::Socket, action, address)
        }
        Contact::Accept => Access::new(InputKind::Socket, "accept", "a connection"),
        Contact::Clock(name) => Access::new(InputKind::Clock, "read", name.unwrap_or(clock(first))),
        Contact::Random => Access::new(InputKind::Randomness, "read", "getrandom"),
        Contact::System(fact) => Access::new(InputKind::System, "read", fact),
    })
}

fn of_path(effect: PathEffect, paths: &[PathBuf], open_flags: Option<i32>) -> Option<Access> {
    let last = paths.last()?.to_string_lossy();
    let action = match effect {
        PathEffect::Open if ["/dev/random", "/dev/urandom"].contains(&&*last) => {
            return Some(Access::new(InputKind::Randomness, "read", last));
        }
        // One that succeeds is the start of another stream.
        PathEffect::Run => return Some(Access::new(InputKind::Process, "run", last)),
        PathEffect::Rename => {
            return Some(Access {
                value: Some(last.into()),
                ..Access::new(InputKind::File, "rename", paths[0].to_string_lossy())
            });
        }
        PathEffect::Open => opening(open_flags?),
        PathEffect::Inspect => "inspect",
        PathEffect::Create | PathEffect::Link => "create",
        PathEffect::Remove => "remove",
        PathEffect::Truncate | PathEffect::SetTimes | PathEffect::SetAttributes => "change",
        PathEffect::Enter => "enter",
        PathEffect::Watch => "watch",
    };
    Some(Access::new(InputKind::File, action, last))
}

/// What the instruction at `pc` asks the processor for.
pub fn of_instruction(pc: Address, memory: &dyn Memory) -> Option<Access> {
    let code = (1..=LONGEST_INSTRUCTION)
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

fn opening(flags: i32) -> &'static str {
    let has = |flag| flags & flag != 0;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) => "inspect",
        libc::O_RDONLY if has(libc::O_DIRECTORY) => "list",
        libc::O_RDONLY => "read",
        libc::O_RDWR if !has(libc::O_TRUNC | libc::O_EXCL) => "update",
        _ if has(libc::O_APPEND) => "append",
        _ => "write",
    }
}

fn clock(id: i32) -> &'static str {
    match id {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => "realtime",
        // A negative id stands for a process or a thread.
        ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => "cpu time",
        _ => "monotonic",
    }
}

pub fn socket_address(bytes: &[u8]) -> Option<String> {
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
