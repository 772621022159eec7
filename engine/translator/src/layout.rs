//! The engine's own memory in the traced process.
//!
//! It lies at fixed addresses below 2 GB, so that any instruction reaches it without a register
//! and one seccomp filter, which `exec` inherits, knows the runtime's address for good.

use reprise_abi::{Address, AddressRange};

use crate::{LogEntry, slot};

const KB: u64 = 1 << 10;
const MB: u64 = 1 << 20;

/// All of it: clear of a non-PIE program below, and of sanitizers' shadow memory above.
///
/// A trace may map memory right beside it, so it can never move or grow. It has room to spare.
pub const REGION: AddressRange = AddressRange::sized(RUNTIME.start, 128 * MB);
const _: () = assert!(OWN_MAPPINGS.end.0 <= REGION.end.0);

/// The code of the [runtime](crate::runtime). The build fails if that does not fit.
pub const RUNTIME: AddressRange = AddressRange::sized(Address(0x6800_0000), 16 * KB);

/// A private stack for the runtime, which may not touch the program's.
pub const STACK: AddressRange = AddressRange::sized(RUNTIME.end, 6 * KB);

const STATE: AddressRange = AddressRange::sized(STACK.end, 2 * KB);

const fn word(index: u64) -> Address {
    Address(STATE.start.0 + 8 * index)
}

/// The program's sixteen registers when it has stopped, and the borrowed ones while it runs.
pub const REGISTERS: Address = word(0);
/// What to load into the real registers on resuming.
pub const HOST_REGISTERS: Address = word(16);
/// The program's flags when it has stopped.
pub const FLAGS: Address = word(32);
/// The original address at which it has stopped.
pub const PC: Address = word(33);
/// The ticks left of the budget, when they are in no register. It may go below zero.
pub const BUDGET: Address = word(34);
/// Why it has stopped: an [`Exit`].
pub const EXIT: Address = word(35);
/// The translated address at which to resume.
pub const RESUME_AT: Address = word(36);
/// Holds a register for the length of one instruction.
pub const SPILL: Address = word(37);
/// Holds the program's stack pointer while the runtime uses its own.
pub const SAVED_SP: Address = word(38);
/// Where the next probe writes its record.
pub const RECORD_CURSOR: Address = word(39);
/// A probe that moves the cursor past this address stops the program.
pub const RECORD_LIMIT: Address = word(40);
/// Probes ignore frames that lie below this address.
pub const FRAME_FLOOR: Address = word(41);

/// The end of the list in [`WATCHES`].
pub const WATCHES_END: Address = word(44);
/// The first byte and the length of a store that has hit a watch, until a record takes them.
pub const STORE: [Address; 2] = [word(45), word(46)];

/// The ticks of the stream at which the budget is zero.
pub const SPENT_AT: Address = word(47);
/// Where the next entry of the [`JOURNAL`] is.
pub const JOURNAL_CURSOR: Address = word(64);
/// With the cursor at or past this address, a system call stops the program.
pub const JOURNAL_LIMIT: Address = word(65);
/// The routine that a `syscall` instruction leads to.
pub const AT_SYSCALL: Address = word(66);
/// The vDSO's own `clock_gettime`.
pub const VDSO_CLOCK: Address = word(67);
/// Two words: the numbers of the inodes of the recorded stdout and stderr.
pub const OUTPUT_INODES: Address = word(68);
/// How many accesses have been logged. The last one is in this row of the [`ACCESS_LOG`].
pub const ACCESS_COUNT: Address = word(70);
/// The routine that a switch point leads to.
pub const AT_POINT: Address = word(71);
/// The [slot](crate::slot) of the running thread.
pub const RUNNING_SLOT: Address = word(72);
/// The end of the slots that are in use.
pub const SLOTS_END: Address = word(73);
/// Whether the kernel lets a process read and write the bases of `fs` and `gs`.
pub const CAN_SET_BASES: Address = word(74);
/// Whether each thread must stay on its own kernel thread, since its CPU time is being measured.
pub const IS_TIMING_THREADS: Address = word(75);
/// How many more yields need no stop: those to another thread, and those to nobody.
pub const YIELDS_LEFT: [Address; 2] = [word(76), word(77)];
/// A byte each for descriptors 1 and 2: an [`OutputKind`](crate::journal::OutputKind), or zero if a
/// write stops the program.
pub const OUTPUT_KINDS: Address = word(78);
/// Where the next row of [`PASSED_POINTS`] goes.
pub const PASSED_CURSOR: Address = word(79);
/// Two words: the bounds of the stack on which a switch point may be logged, and need not stop.
pub const PASSED_STACK: Address = word(80);
/// The end of the list in [`HIDDEN`].
pub const HIDDEN_END: Address = word(82);
/// Two words: how many more points may be logged, and up to which ticks.
pub const PASSED_BOUNDS: [Address; 2] = [word(83), word(84)];
/// The end of the list in [`MARKS`].
pub const MARKS_END: Address = word(85);
/// Unless it is zero, this takes the place of the [`CALL_TABLE`]'s row for the first call of a run.
pub const FIRST_RULE: Address = word(86);
/// The end of a row that has been written at the [`PASSED_CURSOR`], or else that cursor. At a stop,
/// such a row is of the stop itself.
pub const PASSED_ROW_END: Address = word(87);
/// The furthest [`Reach`](reprise_abi::syscall::Reach) of a call that may be logged.
pub const PASSED_REACH: Address = word(88);
/// How many more readings of a virtual clock may be.
pub const PASSED_READINGS: Address = word(89);
/// Two words: that clock's time of day and its monotonic time, in nanoseconds. To each come the
/// stream's ticks and the [`VIRTUAL_CALL_TIME`].
pub const VIRTUAL_ORIGINS: Address = word(90);
/// What the calls in the journal have added to that clock.
pub const VIRTUAL_CALL_TIME: Address = word(92);
/// How many bytes the runtime has written of a `write` that it has then left to the tracer.
pub const PARTLY_WRITTEN: Address = word(93);

/// How many words of [`LOG_ENTRIES`] are free. It fills from its end.
pub const LOG_ROOM: Address = word(120);
/// How many of [`LOG_WORDS`] are filled.
pub const LOG_WORD_COUNT: Address = word(121);

/// Pointers to the runtime's routines, which are too far from the cache for a direct jump.
pub(crate) mod vector {
    use super::{Address, word};

    pub const EXIT: Address = word(48);
    pub const RETURN_MISS: Address = word(49);
    pub const JUMP_MISS: Address = word(50);
    pub const BREAKPOINT: Address = word(51);
    pub const PROBE: Address = word(52);
    pub const WATCH: Address = word(53);
}

/// A map from original addresses to translated ones, in two levels.
///
/// Translated code looks in a direct-mapped cache, indexed by the low 16 bits. The runtime refills
/// that from an open-addressed hash table of `(original, translated)` pairs, which the tracer keeps.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// The cache's keys, negated so that a match is a sum of zero, which needs no flags to test.
    pub keys: Address,
    /// The cache's values.
    pub values: Address,
    /// The hash table.
    pub pairs: Address,
    /// A word that holds the hash table's length less one.
    pub mask: Address,
}

impl Table {
    /// Entries in the cache.
    pub const CACHED: u64 = 1 << 16;
    /// The most entries that the hash table has room for.
    pub const MAX_PAIRS: u64 = 1 << 20;
    /// An address hashes to the high half of its product with this.
    pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

    const fn at(keys: Address, mask: Address) -> Self {
        let values = Address(keys.0 + 8 * Self::CACHED);
        let pairs = Address(values.0 + 8 * Self::CACHED);
        Self {
            keys,
            values,
            pairs,
            mask,
        }
    }

    const fn end(self) -> Address {
        Address(self.pairs.0 + 16 * Self::MAX_PAIRS)
    }
}

/// Where returns land.
pub const RETURNS: Table = Table::at(STATE.end, word(42));
/// Where indirect calls and jumps land.
pub const JUMPS: Table = Table::at(RETURNS.end(), word(43));

/// The buffer in which probes leave their records.
pub const PROBE_RECORDS: AddressRange = AddressRange::sized(JUMPS.end(), 4 * MB);

/// The rows of the [`ACCESS_LOG`].
pub const ACCESS_ROWS: u64 = 1 << 16;
/// Two columns of words that describe a [`MemoryAccess`](crate::MemoryAccess). A recording takes no
/// records, so the log lies in their room.
pub const ACCESS_LOG: [Address; 2] = [
    PROBE_RECORDS.start,
    Address(PROBE_RECORDS.start.0 + 8 * ACCESS_ROWS),
];

/// The entries of the instruction log. It excludes probes, and so lies in the room of their records.
pub const LOG_ENTRIES: AddressRange = AddressRange::sized(PROBE_RECORDS.start, 512 * KB);
/// The values that are logged between them.
pub const LOG_WORDS: AddressRange = AddressRange::new(LOG_ENTRIES.end, PROBE_RECORDS.end);
const _: () = assert!(
    (LOG_ENTRIES.len() / LogEntry::WORDS + 8) * LogEntry::MOST_LOGGED as u64 <= LOG_WORDS.len()
);

/// Memory that the tracer lends to system calls.
pub const SCRATCH: AddressRange = AddressRange::sized(PROBE_RECORDS.end, 32 * MB);

/// A byte for each value of an address's low 16 bits. A store of [`FILTERED`](crate::Store::FILTERED)
/// bytes that starts there may reach a watch, but only if this is not zero, and only with so many
/// of its last bytes.
pub const WATCH_FILTER: AddressRange = AddressRange::sized(SCRATCH.end, 64 * KB);

/// The start and end of each watched range.
pub const WATCHES: AddressRange = AddressRange::sized(WATCH_FILTER.end, MB);

/// A row for each system call, that says how the runtime makes it.
pub const CALL_TABLE: AddressRange = AddressRange::sized(WATCHES.end, 4 * KB);

/// The [journal](crate::journal).
pub const JOURNAL: AddressRange = AddressRange::sized(CALL_TABLE.end, MB);

/// The 32-bit [counters](crate::skip_counter) of the passes to skip at each switch point.
pub const SKIPS: AddressRange = AddressRange::sized(JOURNAL.end, 256 * KB);

/// The switch points that do not stop, each in the word that the low 12 bits of its address name.
pub const MUTED: AddressRange = AddressRange::sized(SKIPS.end, 8 << 12);

/// The bytes that units [set when they run](crate::Source::coverage_flag).
pub const COVERAGE_FLAGS: AddressRange = AddressRange::sized(MUTED.end, 256 * KB);

/// The [counts](crate::journal::WaiterCount) of the threads that wait on futexes. It is large, since
/// two words that share a row both cost stops.
pub const WAITERS: AddressRange = AddressRange::sized(COVERAGE_FLAGS.end, 256 * KB);

/// A bit for each value of an inode number's low 15 bits, set if such a file may be mapped.
pub const MAPPED_INODES: AddressRange = AddressRange::sized(WAITERS.end, 4 * KB);

/// The [slots](crate::slot) of the threads that a run may have.
pub const SLOTS: AddressRange = AddressRange::sized(MAPPED_INODES.end, slot::COUNT * slot::LEN);

/// The log of the switch points that were [passed](crate::passed) without a stop.
pub const PASSED_POINTS: AddressRange = AddressRange::sized(SLOTS.end, 2 * MB);

/// The start and end of each range that the kernel may not reach until the tracer has let it.
pub const HIDDEN: AddressRange = AddressRange::sized(PASSED_POINTS.end, 4 * KB);

/// The switch points that must stop and not be logged. Each has three words: its instruction, an
/// offset from the stack pointer, and the word that must be there, unless that is zero.
pub const MARKS: AddressRange = AddressRange::sized(HIDDEN.end, 24 * KB);

/// The start and end of each range that the runtime has mapped, and may change without a stop.
pub const OWN_MAPPINGS: AddressRange = AddressRange::sized(MARKS.end, 4 * KB);

/// What a process expects to find empty when it starts, besides the tables and the cache.
pub const CLEARED: [AddressRange; 5] = [STATE, SKIPS, MUTED, WAITERS, OWN_MAPPINGS];

/// Why translated code handed control back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Exit {
    /// The next instruction is `syscall`.
    Syscall,
    /// The next instruction cannot be left to the processor: it is an input, a trap or no
    /// instruction at all.
    Special,
    /// A jump or a call went to code that it is not linked to.
    MissingJump,
    /// A return went to an address that is not in the table.
    MissingReturn,
    /// The budget of ticks is overspent.
    Budget,
    /// A breakpoint was reached with no budget left, or a switch point with no passes to skip.
    Breakpoint,
    /// A probe has passed the limit of the record buffer.
    Probe,
    /// The original code is no longer what was translated.
    Stale,
}

impl Exit {
    /// The exit with this number.
    pub fn from_code(code: u8) -> Option<Self> {
        use Exit::*;
        let all = [
            Syscall,
            Special,
            MissingJump,
            MissingReturn,
            Budget,
            Breakpoint,
            Probe,
            Stale,
        ];
        all.into_iter().find(|exit| *exit as u8 == code)
    }
}
