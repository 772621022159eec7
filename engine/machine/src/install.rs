//! Putting the engine's memory into a process.

use std::fs::OpenOptions;

use libc::{
    MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE, SHM_EXEC,
    SHM_RDONLY, SHM_REMAP,
};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Memory, Pid, Registers};
use reprise_translator::layout::{CAN_SET_BASES, REGION, RUNTIME, STACK};
use reprise_translator::runtime;

use crate::shared::Shared;
use crate::tracee::checked;
use crate::{Doing, Error, ProcessMemory, Result, Tracee, can_switch_threads, limits};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CREATE: &str = "make a file in memory for the code cache";
const CODE: i32 = PROT_READ | PROT_EXEC;
const DATA: i32 = PROT_READ | PROT_WRITE;
const SHM_CODE: i32 = SHM_RDONLY | SHM_EXEC;

/// `name` points at a zero byte.
fn create(name: Address) -> Call {
    Call::new(Sysno::memfd_create, [name.0, libc::MFD_CLOEXEC.into()])
}

/// The engine's memory, while it is being mapped into a process.
struct Engine {
    shared: Shared,
    /// The process's descriptor of its file.
    descriptor: u64,
    /// The segment of each part, if that file cannot be large enough.
    segments: Option<Vec<i32>>,
}

/// The runtime's code, the engine's data and the code cache, with their rights.
fn parts(cache: AddressRange) -> [(AddressRange, i32); 3] {
    let data = AddressRange::new(RUNTIME.end, REGION.end);
    [(RUNTIME, CODE), (data, DATA), (cache, CODE)]
}

impl Engine {
    /// Maps the tracee's new file into this process too, and puts the runtime in it.
    fn new(tracee: &Tracee, descriptor: u64, cache: AddressRange) -> Result<Self> {
        let (mut shared, segments) = if limits::file_size() < REGION.len() + cache.len() {
            let (shared, ids) = Shared::in_segments(cache, &parts(cache).map(|(range, _)| range))?;
            (shared, Some(ids))
        } else {
            let path = format!("/proc/{}/fd/{descriptor}", tracee.tid());
            let file = OpenOptions::new().read(true).write(true).open(path);
            let file = file.doing("open the code cache in /proc")?;
            (Shared::new(&file, cache)?, None)
        };
        shared.write(RUNTIME.start, runtime::code());
        for (slot, routine) in runtime::vectors() {
            shared.set_word(slot, routine.0);
        }
        shared.set_word(CAN_SET_BASES, can_switch_threads().into());
        Ok(Self {
            shared,
            descriptor,
            segments,
        })
    }

    /// The call that maps one of the [`parts`].
    fn map(&self, part: usize, how: i32) -> Call {
        let (range, rights) = parts(self.shared.cache())[part];
        let Some(ids) = &self.segments else {
            let offset = self.shared.offset(range.start) as u64;
            return Call::mmap(range, rights, MAP_SHARED | how, self.descriptor, offset);
        };
        let flags = if rights == CODE { SHM_CODE } else { 0 };
        let flags = (flags | if how == MAP_FIXED { SHM_REMAP } else { 0 }) as u64;
        Call::new(Sysno::shmat, [ids[part] as u64, range.start.0, flags])
    }

    /// Maps all but the runtime's code.
    fn complete(self, tracee: &mut Tracee, how: i32) -> Result<Shared> {
        for part in [1, 2] {
            mapped(tracee.call(self.map(part, how))?)?;
        }
        tracee.call(Call::new(Sysno::close, [self.descriptor]))?;
        Ok(self.shared)
    }
}

fn mapped(result: i64) -> Result<()> {
    match checked("", result) {
        Err(Error::System(_, cause)) => Err(Error::NoRoom(cause)),
        other => other.map(drop),
    }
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
    let original = original.map_err(|error| Error::LostControl(error.to_string()))?;
    memory.write(entry, &SYSCALL)?;
    // The stack opens with `argc`, whose last byte is zero.
    let create = create(registers.sp() + 7);
    let result = with_spare_descriptors(tracee.tid(), || tracee.call_bare(entry, create));
    let descriptor = checked(CREATE, result?)?;
    let engine = Engine::new(tracee, descriptor, cache)?;
    mapped(tracee.call_bare(entry, engine.map(0, MAP_FIXED_NOREPLACE))?)?;
    memory.write(entry, &original)?;
    tracee.return_to_trap()?;

    if clear {
        const TOP: u64 = (1 << 47) - 4096;
        for [start, len] in [[0, RUNTIME.start.0], [RUNTIME.end.0, TOP - RUNTIME.end.0]] {
            let unmap = Call::new(Sysno::munmap, [start, len]);
            tracee.demand("empty the replay's process", unmap)?;
        }
    }
    Ok((engine.complete(tracee, MAP_FIXED_NOREPLACE)?, registers))
}

/// Raises a process's limit on descriptors for a while, since it may have used them all.
fn with_spare_descriptors<T>(pid: Pid, act: impl FnOnce() -> T) -> T {
    let before = limits::swap(pid, RLIMIT_NOFILE, None);
    let raised = before.map(|it| libc::rlimit {
        rlim_cur: it.rlim_max,
        ..it
    });
    limits::swap(pid, RLIMIT_NOFILE, raised);
    let outcome = act();
    limits::swap(pid, RLIMIT_NOFILE, before);
    outcome
}

/// For a forked process, which must stop sharing the engine's memory with its parent.
pub fn after_fork(tracee: &mut Tracee, cache: AddressRange) -> Result<Shared> {
    // The runtime never uses the far end of its stack.
    let create = create(STACK.start);
    let descriptor = with_spare_descriptors(tracee.tid(), || tracee.demand(CREATE, create))?;
    let engine = Engine::new(tracee, descriptor, cache)?;
    mapped(tracee.call(engine.map(0, MAP_FIXED))?)?;
    engine.complete(tracee, MAP_FIXED)
}
