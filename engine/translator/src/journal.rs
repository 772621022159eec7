//! The journal of the system calls and the switches of threads that the runtime makes, or replays,
//! without a stop.

use reprise_abi::syscall::{Check, Reach, Sysno, Writes};
use reprise_abi::{Address, Gpr, Ticks};

use crate::layout::{Table, WAITERS};

/// Byte offsets in an entry.
pub(crate) mod field {
    pub const TICKS: usize = 0;
    pub const PC: usize = 8;
    pub const DIGEST: usize = 16;
    pub const NUMBER: usize = 20;
    pub const RESULT: usize = 24;
    pub const ARGUMENT: usize = 32;
    pub const ADDRESS: usize = 40;
    pub const LEN: usize = 48;
    pub const BYTES: usize = 56;
}

/// One call, which has written at most one buffer; or what a number from [`Entry::OUTPUT`] on says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The ticks before it.
    pub ticks: Ticks,
    /// Its instruction.
    pub pc: Address,
    /// The digest of the registers there.
    pub digest: u32,
    /// Which call.
    pub number: u32,
    /// What it returns.
    pub result: i64,
    /// Its first argument, which the runtime fills in.
    pub argument: u64,
    /// Where it writes. Null if the bytes are an [input](Writes::Input).
    pub address: Address,
    /// What it writes.
    pub bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The most bytes that one call writes.
    pub const MAX_OUTPUT: u64 = 128 << 10;

    /// Stands for a digest that was not taken.
    pub const UNCHECKED: u32 = 0;

    /// The number for a `write` to the recorded output. A recording gives a copy of what was written.
    /// A replay takes room for that copy, and then its CRC-32.
    pub const OUTPUT: u32 = u32::MAX - 2;
    /// The most bytes of such a write. A pipe takes these all at once or not at all.
    pub const MAX_PRINTED: u64 = libc::PIPE_BUF as u64;
    /// The number for a switch of threads, just after a call has returned. The result is the index
    /// of the next thread's [slot](crate::slot). The runtime fills in the address with the end of
    /// the probes' records so far.
    pub const SWITCH: u32 = u32::MAX - 1;
    /// Likewise, from a thread that has begun a call.
    pub const SWITCH_IN_CALL: u32 = u32::MAX;

    /// Whether it is of this call.
    #[inline]
    pub fn is(&self, sysno: Sysno) -> bool {
        self.number == sysno.id() as u32
    }

    /// Whether its bytes are an [input](Writes::Input).
    #[inline]
    pub fn has_input(&self) -> bool {
        self.address.is_null() && !self.bytes.is_empty()
    }

    /// Whether it is a switch of either kind.
    pub fn is_switch(&self) -> bool {
        self.number >= Self::SWITCH
    }

    /// The entries in a filled part of the journal. A damaged one ends the list.
    #[inline]
    pub fn all(mut journal: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (head, rest) = journal.split_first_chunk::<{ field::BYTES }>()?;
            let word = |offset: usize| u64::from_le_bytes(head.as_chunks().0[offset / 8]);
            let bytes = rest.get(..word(field::LEN) as usize)?;
            journal = rest.get(bytes.len().next_multiple_of(8)..)?;
            Some(Self {
                ticks: Ticks(word(field::TICKS)),
                pc: Address(word(field::PC)),
                digest: word(field::DIGEST) as u32,
                number: (word(field::NUMBER) >> 32) as u32,
                result: word(field::RESULT) as i64,
                argument: word(field::ARGUMENT),
                address: Address(word(field::ADDRESS)),
                bytes,
            })
        })
    }

    /// Adds it to a journal.
    #[inline]
    pub fn append_to(&self, journal: &mut Vec<u8>) {
        let call = u64::from(self.number) << 32 | u64::from(self.digest);
        let len = self.bytes.len() as u64;
        let head = [
            self.ticks.0,
            self.pc.0,
            call,
            self.result as u64,
            self.argument,
            self.address.0,
            len,
        ];
        journal.extend_from_slice(head.map(u64::to_le_bytes).as_flattened());
        match <&[u8; 16]>::try_from(self.bytes) {
            // A clock's reading is copied without a call.
            Ok(time) => journal.extend_from_slice(time),
            Err(_) => {
                journal.extend_from_slice(self.bytes);
                journal.resize(journal.len().next_multiple_of(8), 0);
            }
        }
    }
}

/// How the runtime writes to a descriptor of the recorded output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum OutputKind {
    /// As asked, since it never waits.
    File = 1,
    /// With `RWF_NOWAIT`. If that fails, the call is left to the tracer.
    Pipe,
    /// As asked, though it may wait, as for a terminal. If that is cut short, the rest is left to the tracer.
    Other,
}

/// How many threads wait on the private futex words that share a row of [`WAITERS`].
#[derive(Clone, Copy, Debug)]
pub struct WaiterCount {
    /// The word, or null if the row has had several since it was last empty.
    pub word: Address,
    /// Its waiters, before the run.
    pub count: Address,
    /// Those that the journal has added.
    pub joined: Address,
    /// How many the journal has woken. They wake in the order in which they came.
    pub woken: Address,
}

impl WaiterCount {
    /// The top bits of the hash name the row. Those spread out words at even distances, as in stacks.
    pub(crate) const SHIFT: u32 = u64::BITS - (WAITERS.len() / 32).ilog2();
    pub(crate) const FIRST: Self = Self::in_row(0);

    /// Where the numbers for `word` lie.
    pub fn of(word: Address) -> Self {
        Self::in_row(word.0.wrapping_mul(Table::MULTIPLIER) >> Self::SHIFT)
    }

    const fn in_row(row: u64) -> Self {
        let start = WAITERS.start.0 + 32 * row;
        Self {
            word: Address(start),
            count: Address(start + 8),
            joined: Address(start + 16),
            woken: Address(start + 24),
        }
    }
}

/// Byte offsets in a row of the runtime's table.
pub(crate) mod rule {
    pub const CHECK: usize = 0;
    pub const OUTPUT: usize = 1;
    pub const ROOM: usize = 2;
    pub const IS_INPUT: usize = 3;
    pub const LEN: usize = 4;
    pub const REACH: usize = 6;
}

/// The row of the runtime's table for a call. One that reaches beyond its thread is a switch point,
/// and so is made only where that may be [passed](crate::passed).
pub const fn encode_rule(check: Check, writes: Writes, reach: Reach) -> [u8; 8] {
    const fn register(argument: usize) -> u8 {
        Gpr::SYSCALL_ARGUMENTS[argument] as u8
    }
    let (output, room, len) = match writes {
        Writes::Nothing => (0, 0, 0),
        Writes::Fixed(output, len) | Writes::Input(output, len) => (register(output), 0, len),
        Writes::Counted(output, room) => (register(output), register(room), 1),
        Writes::Items(output, room, len) => (register(output), register(room), len),
    };
    let mut row = ((len as u64) << (8 * rule::LEN)).to_le_bytes();
    (row[rule::CHECK], row[rule::OUTPUT], row[rule::ROOM]) = (check as u8, output, room);
    row[rule::IS_INPUT] = matches!(writes, Writes::Input(..)) as u8;
    row[rule::REACH] = reach as u8;
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(bytes: &[u8]) -> Entry<'_> {
        Entry {
            ticks: Ticks(1),
            pc: Address(2),
            digest: 3,
            number: 4,
            result: -5,
            argument: 6,
            address: Address(7),
            bytes,
        }
    }

    #[test]
    fn entries_read_back_as_written_up_to_one_that_is_cut_short() {
        let entries = [entry(&[]), entry(b"odd"), entry(&[9; 16])];
        let mut journal = Vec::new();
        entries.iter().for_each(|it| it.append_to(&mut journal));
        assert_eq!(Vec::from_iter(Entry::all(&journal)), entries);
        journal.pop();
        assert_eq!(Vec::from_iter(Entry::all(&journal)), entries[..2]);
    }
}
