//! Putting the engine's memory into a process.

use std::fs::{self, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use libc::{
    AT_FDCWD, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_SHARED, MFD_CLOEXEC, O_RDWR, PROT_EXEC,
    PROT_READ, PROT_WRITE, SHM_EXEC, SHM_RDONLY, SHM_REMAP,
};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Gpr, Memory, Pid, Registers};
use reprise_translator::layout::{CAN_SET_BASES, CLEARED, REGION, RUNTIME, STACK};
use reprise_translator::{Options, runtime};

use crate::shared::Shared;
use crate::tracee::checked;
use crate::{
    AddressSpace, Cache, Doing, Error, ProcessMemory, Result, Tracee, can_switch_threads, limits,
};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CREATE: &str = "make a file in memory for the code cache";
const PATH_ROOM: u64 = 64;
const CODE: i32 = PROT_READ | PROT_EXEC;
const DATA: i32 = PROT_READ | PROT_WRITE;
const SHM_CODE: i32 = SHM_RDONLY | SHM_EXEC;

/// The cache that a process is to get.
pub struct Request {
    pub range: AddressRange,
    pub space: AddressSpace,
    pub options: Options,
    /// That of a process which has ended, at the same range, to be used instead of a new one.
    pub spare: Option<Cache>,
}

/// The engine's memory, while it is being mapped into a process.
struct Engine {
    cache: Cache,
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

/// Gives the engine's memory what it has to hold before any code runs.
fn initialize(shared: &mut Shared) {
    shared.write(RUNTIME.start, runtime::code());
    for (slot, routine) in runtime::vectors() {
        shared.set_word(slot, routine.0);
    }
    shared.set_word(CAN_SET_BASES, can_switch_threads().into());
}

/// A process that can be made to open a file.
struct Opener<'a> {
    tid: Pid,
    memory: ProcessMemory,
    /// Room for a path. It holds zeros, and is left so.
    scratch: Address,
    call: &'a mut dyn FnMut(Call) -> Result<i64>,
}

impl Opener<'_> {
    /// Opens a file of ours. `None` if the process cannot reach that, as another user perhaps.
    fn open(&mut self, file: &File) -> Result<Option<u64>> {
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        // Under another root, that path may lead to a stranger's file.
        let seen = fs::metadata(format!("/proc/{}/root{path}", self.tid));
        let [seen, ours] = [seen, file.metadata()].map(|it| it.ok().map(|it| (it.dev(), it.ino())));
        if seen != ours {
            return Ok(None);
        }
        self.memory.write(self.scratch, path.as_bytes())?;
        let arguments = [AT_FDCWD as u64, self.scratch.0, O_RDWR as u64];
        let descriptor = (self.call)(Call::new(Sysno::openat, arguments))?;
        self.memory.write(self.scratch, &vec![0; path.len()])?;
        Ok(descriptor.try_into().ok())
    }

    /// Makes a file in memory.
    fn create(&mut self) -> Result<u64> {
        let arguments = [self.scratch.0, MFD_CLOEXEC.into()];
        checked(
            CREATE,
            (self.call)(Call::new(Sysno::memfd_create, arguments))?,
        )
    }
}

impl Engine {
    /// Gives the process a file with the runtime in it, which this process has mapped too.
    fn new(mut opener: Opener<'_>, request: Request) -> Result<Self> {
        let (range, space) = (request.range, request.space);
        if let Some(mut cache) = request.spare
            && let Some(file) = &cache.shared.file
            && let Some(descriptor) = opener.open(file)?
        {
            CLEARED.iter().for_each(|&it| _ = cache.shared.clear(it));
            initialize(&mut cache.shared);
            cache.hand_over(space, opener.memory);
            return Ok(Self {
                cache,
                descriptor,
                segments: None,
            });
        }
        let descriptor = opener.create()?;
        let (mut shared, segments) = if limits::file_size() < REGION.len() + range.len() {
            let (shared, ids) = Shared::in_segments(range, &parts(range).map(|(range, _)| range))?;
            (shared, Some(ids))
        } else {
            let path = format!("/proc/{}/fd/{descriptor}", opener.tid);
            let file = OpenOptions::new().read(true).write(true).open(path);
            let file = file.doing("open the code cache in /proc")?;
            (Shared::new(file, range)?, None)
        };
        initialize(&mut shared);
        Ok(Self {
            cache: Cache::new(shared, space, opener.memory, request.options),
            descriptor,
            segments,
        })
    }

    /// The call that maps one of the [`parts`].
    fn map(&self, part: usize, how: i32) -> Call {
        let shared = &self.cache.shared;
        let (range, rights) = parts(shared.cache())[part];
        let Some(ids) = &self.segments else {
            let offset = shared.offset(range.start) as u64;
            return Call::mmap(range, rights, MAP_SHARED | how, self.descriptor, offset);
        };
        let flags = if rights == CODE { SHM_CODE } else { 0 };
        let flags = (flags | if how == MAP_FIXED { SHM_REMAP } else { 0 }) as u64;
        Call::new(Sysno::shmat, [ids[part] as u64, range.start.0, flags])
    }

    /// Maps all but the runtime's code.
    fn complete(self, tracee: &mut Tracee, how: i32) -> Result<Cache> {
        for part in [1, 2] {
            mapped(tracee.call(self.map(part, how))?)?;
        }
        tracee.call(Call::new(Sysno::close, [self.descriptor]))?;
        Ok(self.cache)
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
    request: Request,
    clear: bool,
) -> Result<(Cache, Registers)> {
    tracee.run_to_syscall_edge()?;
    let real = tracee.registers()?;
    let mut registers = Registers {
        pc: Address(real.rip),
        flags: real.eflags,
        ..Registers::default()
    };
    registers[Gpr::Rsp] = real.rsp;

    let (entry, tid) = (registers.pc, tracee.tid());
    let memory = ProcessMemory::of(tid)?;
    let original = memory.read_vec(entry, SYSCALL.len() as u64);
    let original = original.map_err(|error| Error::LostControl(error.to_string()))?;
    memory.write(entry, &SYSCALL)?;
    let opener = Opener {
        tid,
        memory,
        scratch: registers.sp() - PATH_ROOM,
        call: &mut |call| tracee.call_bare(entry, call),
    };
    let engine = with_spare_descriptors(tid, || Engine::new(opener, request))?;
    mapped(tracee.call_bare(entry, engine.map(0, MAP_FIXED_NOREPLACE))?)?;
    engine.cache.program.memory.write(entry, &original)?;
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
pub fn after_fork(tracee: &mut Tracee, request: Request) -> Result<Cache> {
    let tid = tracee.tid();
    let opener = Opener {
        tid,
        memory: ProcessMemory::of(tid)?,
        // The runtime never uses the far end of its stack.
        scratch: STACK.start,
        call: &mut |call| tracee.call(call),
    };
    let engine = with_spare_descriptors(tid, || Engine::new(opener, request))?;
    mapped(tracee.call(engine.map(0, MAP_FIXED))?)?;
    engine.complete(tracee, MAP_FIXED)
}
