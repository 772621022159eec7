//! How far a fork server's process may run before it is copied: through the calls that are the same in
//! every run, that no hunt varies, and that leave nothing which the copies would share.

use std::ffi::OsStr;
use std::time::{Duration, Instant};

use reprise_abi::syscall::{Call, Sysno, classes, paths};
use reprise_abi::{AddressRange, Memory, ThreadId};

use super::step::{Hooks, Slice};
use super::{CallChange, Halt};
use crate::recorder::Recorder;
use crate::{Result, procfs};

/// What std and the test harness read of the system. Each is a part of a path.
const SETTINGS: [&str; 4] = [
    "/proc/self/maps",
    "/proc/self/mountinfo",
    "/cgroup",
    "terminfo",
];

/// Whose code a process is in, before it comes to the program's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// glibc's loader.
    Loader,
    /// Rust's runtime, from its look at the standard streams to its handler of stack overflows.
    Runtime,
    /// The test harness, until it counts the processors.
    Harness,
}

/// Whether a call is the `poll` by which Rust's runtime checks that descriptors 0 to 2 are open.
fn starts_runtime(call: &Call, memory: &dyn Memory) -> bool {
    (call.sysno(), call.args[1], call.int(2)) == (Some(Sysno::poll), 3, 0)
        && [0, 1, 2].map(|it| memory.read_u64(call.pointer(0) + 8 * it)) == [0, 1, 2].map(Ok)
}

/// Whether the runtime or the harness may make a call once for all runs.
fn is_repeatable(call: &Call, memory: &dyn Memory, stage: Stage, has_file: bool) -> bool {
    use Sysno::*;
    let names_setting = || {
        let path = paths(call).next();
        let path = path.and_then(|it| memory.read_c_string(it, libc::PATH_MAX as usize).ok());
        // std gives `statx` a null, to see whether the kernel has it.
        path.is_none_or(|path| {
            SETTINGS
                .iter()
                .any(|it| String::from_utf8_lossy(&path).contains(it))
        })
    };
    match call.sysno() {
        Some(rt_sigaction | sigaltstack | brk | mprotect | munmap) => true,
        Some(mmap) => {
            call.int(3) & (libc::MAP_TYPE | libc::MAP_ANONYMOUS)
                == libc::MAP_PRIVATE | libc::MAP_ANONYMOUS
        }
        Some(prlimit64) => call.args[2] == 0,
        Some(read | lseek | fstat | newfstatat | statx | close) if has_file => call.int(0) > 2,
        Some(statx) => names_setting(),
        Some(openat) => !has_file && call.int(2) & libc::O_ACCMODE == 0 && names_setting(),
        // These bytes are for the allocator, or for the table of a terminal's abilities.
        Some(getrandom) => stage == Stage::Runtime || has_file,
        // The answers go unused, but for the message of a stack overflow.
        Some(sched_getaffinity | gettid) => stage == Stage::Runtime,
        _ => false,
    }
}

/// The answer to a `getrandom` that all runs share. A hash table's seed decides the order in which its
/// entries are freed, so with true random bytes each hunt would start from another heap.
fn fixed_bytes(call: &Call) -> CallChange {
    const MOST: u64 = 256;
    let len = call.args[1].min(MOST);
    let bytes = (0..len).map(|it| !it as u8).collect();
    CallChange::Answer(call.pointer(0), bytes, len as i64)
}

impl Recorder<'_> {
    /// Runs the first thread to where it is to be held, in the `last` stage at most. If it has a file
    /// open there, whose offset the copies would share, gives the stage to try instead.
    pub(super) fn start_up(&mut self, id: ThreadId, last: Stage) -> Result<Option<Stage>> {
        let first = self.load_libraries(id)?;
        if last == Stage::Loader
            || !first.is_some_and(|it| starts_runtime(&it, self.tree.machine(id)))
        {
            return Ok(None);
        }
        let program = self.tree.stream_of(id).inherited.program;
        let (mut stage, mut has_file) = (Stage::Runtime, false);
        let descriptors = self.count_descriptors();
        let mut change = None;
        while let Some(halt) = self.next_halt(id, change.take())? {
            has_file = self.count_descriptors() != descriptors;
            let Halt::Call(call) = halt else {
                break;
            };
            if (call.sysno(), call.int(0)) == (Some(Sysno::rt_sigaction), libc::SIGBUS) {
                if last == Stage::Runtime || !self.kernel.files.has_test_harness(program) {
                    break;
                }
                stage = Stage::Harness;
            }
            if !is_repeatable(&call, self.tree.machine(id), stage, has_file) {
                break;
            }
            change = (call.sysno() == Some(Sysno::getrandom)).then(|| fixed_bytes(&call));
        }
        Ok(has_file.then_some(match stage {
            Stage::Harness => Stage::Runtime,
            _ => Stage::Loader,
        }))
    }

    /// Runs it up to its first call that does more than load libraries, and gives that.
    fn load_libraries(&mut self, id: ThreadId) -> Result<Option<Call>> {
        let mappings = procfs::mappings(self.tree.root)?.into_iter();
        let is_glibc = |name: &OsStr| name.as_encoded_bytes().starts_with(b"ld-linux");
        let loader: Vec<AddressRange> = mappings
            .filter(|mapping| mapping.name.file_name().is_some_and(is_glibc))
            .map(|mapping| mapping.range)
            .collect();
        while !loader.is_empty()
            && let Some(halt) = self.next_halt(id, None)?
        {
            let pc = self.tree.threads[id].registers.pc;
            let is_loader = loader.iter().any(|it| it.contains(pc));
            match halt {
                Halt::Call(call)
                    if is_loader && call.sysno().is_some_and(classes::is_for_loading) => {}
                // The C library looks at the stack's limit before the constructors run.
                Halt::Call(call) if call.sysno() == Some(Sysno::prlimit64) && call.args[2] == 0 => {
                }
                Halt::Call(call) => return Ok(Some(call)),
                Halt::Slice if is_loader => {}
                _ => break,
            }
        }
        Ok(None)
    }

    /// `None` if the thread has died.
    fn next_halt(&mut self, id: ThreadId, change: Option<CallChange>) -> Result<Option<Halt>> {
        let mut slice = Slice::default();
        slice.change = change;
        while self.tree.threads.contains_key(&id) {
            let hooks = Hooks {
                points: &[],
                muted: &[],
                logs_accesses: false,
                keeps_points: false,
                seen: &mut |_| {},
            };
            match self.step(id, &mut slice, hooks)? {
                Halt::Off => {
                    self.idle(Instant::now() + Duration::from_millis(1));
                    self.poll_statuses()?;
                }
                halt => return Ok(Some(halt)),
            }
        }
        Ok(None)
    }

    fn count_descriptors(&self) -> usize {
        procfs::path(self.tree.root, "fd")
            .read_dir()
            .map_or(0, Iterator::count)
    }
}
