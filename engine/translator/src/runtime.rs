//! The few hand-written routines that run inside the traced process, beside translated code.

use std::mem::offset_of;

use reprise_abi::Address;
use reprise_abi::syscall::{ACTION_LEN, Check, Reach, Writes};

use crate::journal::{self, Entry, OutputKind, WaiterCount, rule};
use crate::layout::{self, Exit, JUMPS, RETURNS, Table, vector};
use crate::probe::field;
use crate::store::trait_bit;
use crate::{passed, slot};

std::arch::global_asm!(
    include_str!("runtime.s"),
    include_str!("calls.s"),
    include_str!("mappings.s"),
    include_str!("output.s"),
    include_str!("threads.s"),
    include_str!("passed.s"),
    include_str!("end.s"),
    RUNTIME_LEN = const layout::RUNTIME.len(),
    STACK_TOP = const layout::STACK.end.0,
    REGISTERS = const layout::REGISTERS.0,
    HOST_REGISTERS = const layout::HOST_REGISTERS.0,
    FLAGS = const layout::FLAGS.0,
    PC = const layout::PC.0,
    BUDGET = const layout::BUDGET.0,
    EXIT = const layout::EXIT.0,
    RESUME_AT = const layout::RESUME_AT.0,
    RUNNING_SLOT = const layout::RUNNING_SLOT.0,
    SLOTS = const layout::SLOTS.start.0,
    SLOTS_END = const layout::SLOTS_END.0,
    SLOT_LEN = const slot::LEN,
    SLOT_VECTORS = const slot::VECTORS,
    SLOT_REGISTERS = const slot::REGISTERS,
    SLOT_FLAGS = const slot::FLAGS,
    SLOT_PC = const slot::PC,
    SLOT_BASES = const slot::BASES,
    SLOT_IN_CALL = const slot::IN_CALL,
    SLOT_WOKEN = const slot::WOKEN,
    SLOT_TICKET = const slot::TICKET,
    SLOT_TIMEOUT = const slot::TIMEOUT,
    VECTOR_PARTS = const slot::VECTOR_PARTS,
    CAN_SET_BASES = const layout::CAN_SET_BASES.0,
    IS_TIMING_THREADS = const layout::IS_TIMING_THREADS.0,
    YIELDS_TO_OTHERS = const layout::YIELDS_LEFT[0].0,
    YIELDS_TO_NOBODY = const layout::YIELDS_LEFT[1].0,
    JUMP_ENTRY_OFFSET = const crate::JUMP_ENTRY_OFFSET,
    OUTPUT_KINDS = const layout::OUTPUT_KINDS.0,
    OUTPUT_FILE = const OutputKind::File as u8,
    PARTLY_WRITTEN = const layout::PARTLY_WRITTEN.0,
    OUTPUT_PIPE = const OutputKind::Pipe as u8,
    SAVED_SP = const layout::SAVED_SP.0,
    RECORD_CURSOR = const layout::RECORD_CURSOR.0,
    RECORD_LIMIT = const layout::RECORD_LIMIT.0,
    FRAME_FLOOR = const layout::FRAME_FLOOR.0,
    MUTED = const layout::MUTED.start.0,
    SKIPS = const layout::SKIPS.start.0,
    PASSED_CURSOR = const layout::PASSED_CURSOR.0,
    PASSED_LIMIT = const layout::PASSED_POINTS.end.0 - passed::STACK - passed::MOST_STACK,
    PASSED_STACK = const layout::PASSED_STACK.0,
    PASSED_LEFT = const layout::PASSED_BOUNDS[0].0,
    PASSED_UNTIL = const layout::PASSED_BOUNDS[1].0,
    PASSED_READINGS = const layout::PASSED_READINGS.0,
    PASSED_REACH = const layout::PASSED_REACH.0,
    PASSED_ROW_END = const layout::PASSED_ROW_END.0,
    VIRTUAL_ORIGINS = const layout::VIRTUAL_ORIGINS.0,
    VIRTUAL_CALL_TIME = const layout::VIRTUAL_CALL_TIME.0,
    CALL_TICKS = const passed::CALL_TICKS,
    CALL_NANOS = const passed::CALL_NANOS,
    MARKS = const layout::MARKS.start.0,
    MARKS_END = const layout::MARKS_END.0,
    ROW_PC = const passed::PC,
    ROW_TICKS = const passed::TICKS,
    ROW_STACK_LEN = const passed::STACK_LEN,
    ROW_STACK = const passed::STACK,
    MOST_STACK = const passed::MOST_STACK,
    MULTIPLIER = const Table::MULTIPLIER,
    RETURN_KEYS = const RETURNS.keys.0,
    RETURN_VALUES = const RETURNS.values.0,
    RETURN_PAIRS = const RETURNS.pairs.0,
    RETURN_MASK = const RETURNS.mask.0,
    JUMP_KEYS = const JUMPS.keys.0,
    JUMP_VALUES = const JUMPS.values.0,
    JUMP_PAIRS = const JUMPS.pairs.0,
    JUMP_MASK = const JUMPS.mask.0,
    RECORD_LEN = const field::LEN,
    RECORD_PC = const field::PC,
    RECORD_BUDGET = const field::BUDGET,
    RECORD_FRAME = const field::FRAME,
    RECORD_STORE = const field::STORE,
    RECORD_STORE_LEN = const field::STORE_LEN,
    STORE = const layout::STORE[0].0,
    STORE_LEN = const layout::STORE[1].0,
    WATCHES = const layout::WATCHES.start.0,
    WATCHES_END = const layout::WATCHES_END.0,
    IS_REPEATED = const trait_bit::REPEATED,
    IS_IN_FS = const trait_bit::IN_FS,
    IS_IN_GS = const trait_bit::IN_GS,
    IS_PROBED = const trait_bit::PROBED,
    RECORD_ZERO = const field::ZERO,
    RECORD_REGISTERS = const field::REGISTERS,
    RECORD_HEADER = const field::HEADER_LEN,
    MISSING_JUMP = const Exit::MissingJump as u8,
    MISSING_RETURN = const Exit::MissingReturn as u8,
    BREAKPOINT = const Exit::Breakpoint as u8,
    PROBE = const Exit::Probe as u8,
    SYSCALL = const Exit::Syscall as u8,
    BUDGET_SPENT = const Exit::Budget as u8,
    SPENT_AT = const layout::SPENT_AT.0,
    JOURNAL_CURSOR = const layout::JOURNAL_CURSOR.0,
    JOURNAL_LIMIT = const layout::JOURNAL_LIMIT.0,
    VDSO_CLOCK = const layout::VDSO_CLOCK.0,
    OUTPUT_INODES = const layout::OUTPUT_INODES.0,
    TABLE = const layout::CALL_TABLE.start.0,
    TABLE_LEN = const layout::CALL_TABLE.len() / 8,
    FIRST_RULE = const layout::FIRST_RULE.0,
    RULE_CHECK = const rule::CHECK,
    RULE_OUTPUT = const rule::OUTPUT,
    RULE_ROOM = const rule::ROOM,
    RULE_IS_INPUT = const rule::IS_INPUT,
    RULE_REACH = const rule::REACH,
    RULE_LEN = const rule::LEN,
    RULE_OF_QUERY = const u64::from_le_bytes(journal::encode_rule(Check::Action, Writes::Fixed(2, ACTION_LEN), Reach::Thread)),
    CHECK_NOTHING = const Check::Nothing as u8,
    CHECK_CLOCK = const Check::Clock as u8,
    CHECK_VIRTUAL_CLOCK = const Check::VirtualClock as u8,
    CHECK_DESCRIPTOR = const Check::Descriptor as u8,
    CHECK_SOCKET = const Check::Socket as u8,
    CHECK_PATH = const Check::Path as u8,
    CHECK_POLL = const Check::Poll as u8,
    CHECK_FUTEX = const Check::Futex as u8,
    CHECK_YIELD = const Check::Yield as u8,
    CHECK_WAKE_NOBODY = const Check::WakeNobody as u8,
    CHECK_WRITE = const Check::Write as u8,
    CHECK_FLAGS = const Check::Flags as u8,
    CHECK_ACTION = const Check::Action as u8,
    CHECK_MAPPING = const Check::Mapping as u8,
    OWN_MAPPINGS = const layout::OWN_MAPPINGS.start.0,
    OWN_MAPPINGS_END = const layout::OWN_MAPPINGS.end.0,
    BRK = const libc::SYS_brk,
    MMAP = const libc::SYS_mmap,
    MUNMAP = const libc::SYS_munmap,
    MADVISE = const libc::SYS_madvise,
    MADV_DONTNEED = const libc::MADV_DONTNEED,
    PROT_READ_WRITE = const libc::PROT_READ | libc::PROT_WRITE,
    MAP_PRIVATE_ANONYMOUS = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    MAP_HINTS = const libc::MAP_STACK | libc::MAP_NORESERVE,
    MAPPED_INODES = const layout::MAPPED_INODES.start.0,
    HIDDEN = const layout::HIDDEN.start.0,
    HIDDEN_END = const layout::HIDDEN_END.0,
    WAITER_SHIFT = const WaiterCount::SHIFT,
    WAITER_WORD = const WaiterCount::FIRST.word.0,
    WAITER_COUNT = const WaiterCount::FIRST.count.0,
    WAITER_JOINED = const WaiterCount::FIRST.joined.0,
    WAITER_WOKEN = const WaiterCount::FIRST.woken.0,
    PRIVATE_WAKE = const libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
    PRIVATE_WAIT = const libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG,
    PRIVATE_WAIT_BITSET = const libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG,
    FUTEX_CLOCK_REALTIME = const libc::FUTEX_CLOCK_REALTIME,
    THREAD_CLOCK = const libc::CLOCK_THREAD_CPUTIME_ID,
    EAGAIN = const libc::EAGAIN,
    EINTR = const libc::EINTR,
    ERESTARTSYS = const reprise_abi::syscall::ERESTARTSYS,
    EPIPE = const libc::EPIPE,
    WRITE = const libc::SYS_write,
    CLOSE = const libc::SYS_close,
    PWRITEV2 = const libc::SYS_pwritev2,
    PREADV2 = const libc::SYS_preadv2,
    RWF_NOWAIT = const libc::RWF_NOWAIT,
    OUTPUT = const Entry::OUTPUT,
    MAX_PRINTED = const Entry::MAX_PRINTED,
    SWITCH = const Entry::SWITCH,
    SWITCH_IN_CALL = const Entry::SWITCH_IN_CALL,
    MAX_OUTPUT = const Entry::MAX_OUTPUT,
    ENTRY_TICKS = const journal::field::TICKS,
    ENTRY_PC = const journal::field::PC,
    ENTRY_DIGEST = const journal::field::DIGEST,
    ENTRY_NUMBER = const journal::field::NUMBER,
    ENTRY_RESULT = const journal::field::RESULT,
    ENTRY_ARGUMENT = const journal::field::ARGUMENT,
    ENTRY_ADDRESS = const journal::field::ADDRESS,
    ENTRY_LEN = const journal::field::LEN,
    ENTRY_BYTES = const journal::field::BYTES,
    STAT_INODE = const offset_of!(libc::stat, st_ino),
    STAT_MODE = const offset_of!(libc::stat, st_mode),
    STAT_BLOCK = const offset_of!(libc::stat, st_blksize),
    S_IFMT = const libc::S_IFMT,
    S_IFDIR = const libc::S_IFDIR,
    S_IFREG = const libc::S_IFREG,
    S_IFIFO = const libc::S_IFIFO,
    F_GETFD = const libc::F_GETFD,
    F_GETFL = const libc::F_GETFL,
    O_NONBLOCK = const libc::O_NONBLOCK,
    OPEN_TO_WRITE = const libc::O_TRUNC | libc::O_ACCMODE,
    O_DIRECT = const libc::O_DIRECT,
    SECTOR = const reprise_abi::syscall::SECTOR,
    SEEK_CUR = const libc::SEEK_CUR,
    READ = const libc::SYS_read,
    LSEEK = const libc::SYS_lseek,
    MSG_TRUNC = const libc::MSG_TRUNC,
    FCNTL = const libc::SYS_fcntl,
    FSTAT = const libc::SYS_fstat,
    FSTATAT = const libc::SYS_newfstatat,
    JOURNAL = const layout::JOURNAL.start.0,
    UNCHECKED = const Entry::UNCHECKED,
    CLOCK_GETTIME = const libc::SYS_clock_gettime,
    GETPID = const libc::SYS_getpid,
);

unsafe extern "C" {
    /// The header of `runtime.s`: an offset for each [`Routine`].
    safe static reprise_runtime: [u16; Routine::End as usize + 1];
}

/// A place in the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// Loads the registers from the state and jumps into the cache.
    Resume,
    /// Just past the system call by which the process stops for the tracer.
    Trapped,
    /// Makes the system call that the registers describe, then stops with its result in `rdi`.
    Syscall,
    /// Stops the program.
    Exit,
    /// Finishes a return that missed the cache.
    ReturnMiss,
    /// Finishes the lookup for a jump or call that missed the cache.
    JumpMiss,
    /// A breakpoint that keeps the flags.
    Breakpoint,
    /// Checks whether a store reaches a watch.
    Watch,
    /// Writes a probe's record.
    Probe,
    /// The load with which a probe captures memory. It may fault.
    Copy,
    /// Where to go on after that fault.
    CopyFailed,
    /// The copy with which a call's input is read, before anything has changed. It may fault too.
    Peek,
    /// Where to go on after that fault.
    LeaveToTracer,
    /// The copy of a stack into the log of passed points. It faults if part of that has been unmapped.
    CopyStack,
    /// Where to go on after that fault.
    NoRow,
    /// Just past a write to the output, which may have waited.
    Wrote,
    /// Stops the program at a system call.
    StopAtCall,
    /// Makes a system call and puts it in the journal, or else stops.
    RecordCall,
    /// Takes a system call from the journal, or else stops.
    ReplayCall,
    /// Stops the program at a switch point, unless that has passes to skip or may be logged.
    Point,
    /// Passes a switch point.
    NoPoint,
    /// The end of the code.
    End,
}

impl Routine {
    /// Its address in the traced process.
    pub fn address(self) -> Address {
        layout::RUNTIME.start + u64::from(reprise_runtime[self as usize])
    }
}

/// The bytes that belong at the start of [`layout::RUNTIME`].
pub fn code() -> &'static [u8] {
    let len = usize::from(reprise_runtime[Routine::End as usize]);
    // SAFETY: the assembler put `len` read-only bytes at the symbol.
    unsafe { std::slice::from_raw_parts((&raw const reprise_runtime).cast(), len) }
}

/// The words of the state that must be set before any translated code runs.
pub fn vectors() -> [(Address, Address); 7] {
    [
        (vector::EXIT, Routine::Exit),
        (vector::RETURN_MISS, Routine::ReturnMiss),
        (vector::JUMP_MISS, Routine::JumpMiss),
        (vector::BREAKPOINT, Routine::Breakpoint),
        (layout::AT_SYSCALL, Routine::StopAtCall),
        (vector::WATCH, Routine::Watch),
        (vector::PROBE, Routine::Probe),
    ]
    .map(|(slot, routine)| (slot, routine.address()))
}
