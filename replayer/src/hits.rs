//! Giving the probes' records their moments and threads.

use reprise_abi::{Address, AddressRange, Moment, Registers, StreamId, ThreadId, Ticks};
use reprise_machine::ProbeRecord;

/// One pass of the program by a probe.
#[derive(Clone, Copy, Debug)]
pub struct Hit<'a> {
    /// When.
    pub moment: Moment,
    /// Who.
    pub thread: ThreadId,
    /// What the probe saw.
    pub record: ProbeRecord<'a>,
    bases: (Address, Address),
}

impl Hit<'_> {
    /// The record's registers, with the thread's segment bases.
    pub fn registers(&self) -> Registers {
        Registers {
            fs_base: self.bases.0,
            gs_base: self.bases.1,
            ..self.record.registers()
        }
    }
}

/// The records of one uninterrupted run of one thread.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// Where they lie in the buffer.
    pub start: usize,
    pub end: usize,
    /// The ticks at which that run's budget was zero.
    pub spent_at: Ticks,
    pub thread: ThreadId,
    pub frame_floor: Address,
    pub bases: (Address, Address),
}

impl Stretch {
    pub fn hits(self, stream: StreamId, records: &[u8]) -> impl Iterator<Item = Hit<'_>> {
        let own = records.get(self.start..self.end).unwrap_or_default();
        ProbeRecord::all(own).map(move |record| Hit {
            moment: Moment {
                stream,
                ticks: Ticks(self.spent_at.0.wrapping_sub(record.budget() as u64)),
                pc: record.pc(),
            },
            thread: self.thread,
            record,
            bases: self.bases,
        })
    }
}

/// A write to watched memory, which may leave it as it was. At its moment it has yet to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    /// When.
    pub moment: Moment,
    /// The thread that runs then.
    pub thread: ThreadId,
    /// All that is written, watched or not.
    pub range: AddressRange,
    /// Whether the kernel or another process makes it, and not an instruction.
    pub is_from_outside: bool,
    /// Whether it surely is another process, even if the thread is in a system call.
    pub is_from_process: bool,
}
