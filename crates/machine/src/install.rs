//! Putting the engine's memory into a process.

use std::fs::OpenOptions;

use libc::{MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE};
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Memory, Pid, Registers};
use reprise_translator::layout::{REGION, RUNTIME, STACK};
use reprise_translator::runtime;

use crate::shared::Shared;
use crate::tracee::checked;
use crate::{Doing, Error, ProcessMemory, Result, Tracee};

/// The size of a code cache. A full one is emptied, so this only guides speed.
pub const CACHE_LEN: u64 = 256 << 20;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CREATE: &str = "make a file in memory for the code cache";
const CODE: i32 = PROT_READ | PROT_EXEC;

/// `name` points at a zero byte.
fn create(name: Address) -> Call {
    Call::new(Sysno::memfd_create, [name.0, libc::MFD_CLOEXEC.into()])
}

fn map(shared: &Shared, descriptor: u64, range: AddressRange, protection: i32, how: i32) -> Call {
    let (offset, flags) = (shared.offset(range.start) as u64, (MAP_SHARED | how) as u64);
    Call::new(
        Sysno::mmap,
        [
            range.start.0,
            range.len(),
            protection as u64,
            flags,
            descriptor,
            offset,
        ],
    )
}

fn mapped(result: i64) -> Result<()> {
    match checked("", result) {
        Err(Error::System(_, cause)) => Err(Error::NoRoom(cause)),
        other => other.map(drop),
    }
}

/// Maps the tracee's new file into this process too, and puts the runtime in it.
fn share(tracee: &Tracee, descriptor: u64, cache: AddressRange) -> Result<Shared> {
    let path = format!("/proc/{}/fd/{descriptor}", tracee.tid());
    let file = OpenOptions::new().read(true).write(true).open(path);
    let mut shared = Shared::new(&file.doing("open the code cache in /proc")?, cache)?;
    shared.write(RUNTIME.start, runtime::code());
    for (slot, routine) in runtime::vectors() {
        shared.set_word(slot, routine.0);
    }
    Ok(shared)
}

/// Maps all but the runtime's code.
fn complete(tracee: &mut Tracee, shared: &Shared, descriptor: u64, how: i32) -> Result<()> {
    let data = AddressRange::new(RUNTIME.end, REGION.end);
    for (range, protection) in [(data, PROT_READ | PROT_WRITE), (shared.cache(), CODE)] {
        mapped(tracee.call(map(shared, descriptor, range, protection, how))?)?;
    }
    tracee.call(Call::new(Sysno::close, [descriptor])).map(drop)
}

/// For a thread that has just made an `exec`. Gives the registers that its program starts with.
///
/// With `clear`, all of that program is unmapped.
pub fn after_exec(
    tracee: &mut Tracee,
    memory: &ProcessMemory,
    cache: AddressRange,
    clear: bool,
) -> Result<(Shared, Registers)> {
    tracee.run_to_syscall_edge()?;
    let real = tracee.registers()?;
    let mut registers = Registers {
        pc: Address(real.rip),
        flags: real.eflags,
        ..Registers::default()
    };
    registers[Gpr::Rsp] = real.rsp;

    let entry = registers.pc;
    let original = memory.read_vec(entry, SYSCALL.len() as u64);
    let original = original.map_err(|error| Error::Astray(error.to_string()))?;
    memory.write(entry, &SYSCALL)?;
    // The stack opens with `argc`, whose last byte is zero.
    let descriptor = checked(CREATE, tracee.call_bare(entry, create(registers.sp() + 7))?)?;
    let shared = share(tracee, descriptor, cache)?;
    let runtime = map(&shared, descriptor, RUNTIME, CODE, MAP_FIXED_NOREPLACE);
    mapped(tracee.call_bare(entry, runtime)?)?;
    memory.write(entry, &original)?;
    tracee.return_to_trap()?;

    if clear {
        const TOP: u64 = (1 << 47) - 4096;
        for [start, len] in [[0, RUNTIME.start.0], [RUNTIME.end.0, TOP - RUNTIME.end.0]] {
            tracee.demand(
                "empty the replay's process",
                Call::new(Sysno::munmap, [start, len]),
            )?;
        }
    }
    complete(tracee, &shared, descriptor, MAP_FIXED_NOREPLACE)?;
    Ok((shared, registers))
}

/// Raises a process's limit on descriptors for a while, since it may have used them all.
struct SpareDescriptors(Pid, libc::rlimit);

impl SpareDescriptors {
    fn of(pid: Pid) -> Option<Self> {
        let before = Self::swap(pid, None)?;
        Self::swap(
            pid,
            Some(libc::rlimit {
                rlim_cur: before.rlim_max,
                ..before
            }),
        )?;
        Some(Self(pid, before))
    }

    fn swap(pid: Pid, new: Option<libc::rlimit>) -> Option<libc::rlimit> {
        let mut old = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: each pointer is null or to a live local.
        (unsafe { libc::prlimit(pid.0, libc::RLIMIT_NOFILE, new, &mut old) } == 0).then_some(old)
    }
}

impl Drop for SpareDescriptors {
    fn drop(&mut self) {
        Self::swap(self.0, Some(self.1));
    }
}

/// For a forked process, which must stop sharing the engine's memory with its parent.
pub fn after_fork(tracee: &mut Tracee, cache: AddressRange) -> Result<Shared> {
    // The runtime never uses the far end of its stack.
    let descriptor = {
        let _room = SpareDescriptors::of(tracee.tid());
        tracee.demand(CREATE, create(STACK.start))?
    };
    let shared = share(tracee, descriptor, cache)?;
    mapped(tracee.call(map(&shared, descriptor, RUNTIME, CODE, MAP_FIXED))?)?;
    complete(tracee, &shared, descriptor, MAP_FIXED)?;
    Ok(shared)
}
