//! Events: everything that came into a stream from outside, each at its moment.
//!
//! An event lists its effects in plain terms, so replay knows nothing of system calls or signals.

use reprise_abi::{
    Address, AddressRange, Moment, Pid, Protection, Registers, StreamId, ThreadId, Ticks,
    VectorState,
};
use serde::{Deserialize, Serialize};

use crate::FileId;

/// One thing that happened to a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its place among the events of all streams.
    pub serial: u64,
    /// The stream's ticks before it.
    pub ticks: Ticks,
    /// The running thread's next instruction.
    pub pc: Address,
    /// The [digest](Registers::digest) of that thread's registers, or [`Self::UNCHECKED`].
    pub digest: u32,
    /// Whether the thread has begun the instruction, a system call or an input. If not, the event
    /// comes before it.
    pub begun: bool,
    /// What happened.
    pub kind: Kind,
    /// What it changed, in order.
    #[serde(deserialize_with = "crate::limits::effects")]
    pub effects: Vec<Effect>,
}

impl Event {
    /// Stands for the digest of most clock reads. It would be most of what they cost.
    pub const UNCHECKED: u32 = 0;

    /// Whether the registers could be those of the recording.
    pub fn agrees_with(&self, registers: &Registers) -> bool {
        self.digest == Self::UNCHECKED || self.digest == registers.digest()
    }

    /// Its moment, given the stream that it belongs to.
    pub fn moment(&self, stream: StreamId) -> Moment {
        Moment {
            stream,
            ticks: self.ticks,
            pc: self.pc,
        }
    }
}

/// What an event is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// The stream begins with this one thread: in an empty address space, or after a fork in its
    /// parent's.
    Start {
        /// The thread.
        thread: ThreadId,
        /// The kernel's number for it.
        tid: Pid,
        /// The memory that the engine keeps for its code.
        cache: AddressRange,
    },
    /// A system call returned. Its arguments are in the registers.
    Syscall {
        /// Which one.
        number: u64,
        /// What it returned.
        result: i64,
    },
    /// An instruction such as `rdtsc` or `cpuid` ran.
    Instruction,
    /// Another thread took over. The effects come after that.
    Switch {
        /// That thread.
        to: ThreadId,
        /// Unused, and written as 0. Every format has room for it.
        own_ticks: Ticks,
    },
    /// A signal's handler was entered.
    Signal {
        /// The signal.
        number: i32,
        /// Whether the instruction itself raised it.
        is_fault: bool,
    },
    /// Memory changed while the thread stood still.
    Outside,
    /// The stream is over.
    End(Ending),
    /// An instruction such as `iretq` returned.
    FarReturn,
}

impl Kind {
    /// Whether the event counts as a tick.
    pub fn ticks(&self) -> bool {
        matches!(
            self,
            Self::Syscall { .. } | Self::Switch { .. } | Self::Signal { .. } | Self::FarReturn
        )
    }
}

/// How a stream, or a whole run, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// By exiting with this status.
    Exited(i32),
    /// By this signal.
    Killed(i32),
    /// By becoming another program.
    Replaced,
    /// Every thread waited for another.
    Deadlock,
    /// The time allowed ran out.
    Timeout,
    /// The recorder was asked to stop, by this signal.
    Interrupted(i32),
    /// The recorded command was over, and this process still ran.
    Outlived,
}

/// A change to a stream's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// These bytes appeared at this address.
    Write(Address, #[serde(with = "serde_bytes")] Vec<u8>),
    /// These bytes appeared at this offset of a shared object.
    WriteShared(SharedId, u64, #[serde(with = "serde_bytes")] Vec<u8>),
    /// A mapping replaced whatever was in the range.
    Map(AddressRange, Protection, Backing),
    /// The range was unmapped.
    Unmap(AddressRange),
    /// The range got other rights.
    Protect(AddressRange, Protection),
    /// The mapping in the first range moved to the second, and took its size.
    Remap(AddressRange, AddressRange),
    /// Private changes to the range were thrown away.
    Discard(AddressRange),
    /// The running thread got these registers.
    Registers(Box<Registers>),
    /// The running thread got these vector registers.
    Vectors(VectorState),
    /// A thread was born with these registers, and the running thread's vector registers.
    Spawn(ThreadId, Pid, Box<Registers>),
    /// A thread is gone.
    Retire(ThreadId),
    /// This stream was forked off, before any effect of the event.
    Fork(StreamId),
    /// The program wrote to the recorded stdout or stderr.
    Output(Channel, Output),
    /// The range, which has just been mapped, shows this partial file at the offsets of its backing.
    /// Where the file has no part, the program never looked.
    Partial(AddressRange, FileId),
    /// A `Write` whose bytes are [stored apart](crate::Writer::bulk). A reader gets it as a `Write`.
    BulkWrite(Address, FileId),
}

impl Effect {
    /// A mapping of zeros that the program may read and write.
    pub fn map_zeros(range: AddressRange) -> Self {
        Self::Map(range, Protection::READ_WRITE, Backing::Anonymous)
    }
}

/// What a mapping shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    /// Zeros, at first.
    Anonymous,
    /// A private copy of a stored file, from this offset.
    File(FileId, u64),
    /// A shared object, from this offset. It holds zeros but for what is written to it.
    Shared(SharedId, u64),
    /// A private view of such an object. Each page shows it until the program writes there.
    CopyOnWrite(SharedId, u64),
}

impl Backing {
    /// The shared object that it shows, and from which offset.
    pub fn object(self) -> Option<(SharedId, u64)> {
        match self {
            Self::Shared(id, offset) | Self::CopyOnWrite(id, offset) => Some((id, offset)),
            Self::Anonymous | Self::File(..) => None,
        }
    }

    /// What the mapping shows `bytes` further on.
    pub fn advanced(mut self, bytes: u64) -> Self {
        if let Self::File(_, offset) | Self::Shared(_, offset) | Self::CopyOnWrite(_, offset) =
            &mut self
        {
            *offset = offset.wrapping_add(bytes);
        }
        self
    }
}

/// Memory that several mappings can show at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SharedId(pub u32);

/// One of the recorded command's two output files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Where written bytes are found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    /// In the program's memory, with their [checksum](Output::checksum).
    Memory(Vec<AddressRange>, u32),
    /// Here, since they went from file to file without passing through it.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Output {
    /// What replay compares, to know that the program would write the same bytes.
    pub fn checksum(bytes: &[u8]) -> u32 {
        crc32fast::hash(bytes)
    }
}
