//! Scratch memory for the output of calls that wait, so that the program's does not change as it runs.

use reprise_abi::syscall::Call;
use reprise_abi::{Address, AddressRange, Memory, Protection, ThreadId, Unreadable};
use reprise_machine::Machine;
use reprise_machine::layout::SCRATCH;

use crate::Result;
use crate::recorder::Recorder;

/// The kernel reads a little less than this at most, however much is asked for.
const LARGEST: u64 = 2 << 30;
const ALIGNMENT: u64 = 64;
/// Where more scratch memory goes, if that is free: far from all that the kernel or a sanitizer
/// would choose for the program.
const EXTRA_HINT: Address = Address(0x5200_0000_0000);

/// The program's memory, and some scratch memory beside it.
pub struct WithScratch<'a>(pub &'a Machine, pub Option<AddressRange>);

impl Memory for WithScratch<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> std::result::Result<(), Unreadable> {
        let range = AddressRange::sized(address, buffer.len() as u64);
        match self.1.is_some_and(|reserved| reserved.covers(range)) {
            true => self.0.memory().read(address, buffer),
            false => self.0.read(address, buffer),
        }
    }

    /// Our model of the mappings answers this without a system call.
    fn is_readable(&self, address: Address) -> bool {
        (self.0.space()).allows(AddressRange::sized(address, 1), Protection::readable)
    }
}

impl Recorder<'_> {
    /// Room for `wanted` bytes. It is less only if the process can map no more.
    pub fn reserve_scratch(&mut self, id: ThreadId, wanted: u64) -> Result<AddressRange> {
        let len = wanted.min(LARGEST).next_multiple_of(ALIGNMENT);
        let stream = self.tree.stream_of(id);
        // The program does not know of these, so it may have mapped something in their place.
        let space = stream.machine.space();
        (stream.scratch.extra).retain(|&area| space.within(area).next().is_none());
        let fitting = stream.scratch.gaps().find(|gap| gap.len() >= len);
        let gap = match fitting {
            Some(gap) => Some(gap),
            None => self.map_scratch(id, len)?,
        };
        let scratch = &mut self.tree.stream_of(id).scratch;
        let reserved = match gap {
            Some(gap) => AddressRange::sized(gap.start, len),
            None => {
                // Taking a share of what is left always leaves some for the next thread.
                let gap = scratch.gaps().max_by_key(|it| it.len()).unwrap_or_default();
                AddressRange::sized(gap.start, gap.len() / 16 / ALIGNMENT * ALIGNMENT)
            }
        };
        scratch.in_use.insert(reserved);
        if reserved.len() < len {
            let warning = "a read was given less room than it had, for lack of address space";
            self.log.warn(warning);
        }
        Ok(reserved)
    }

    /// Likewise, for a call that is over before anything else runs.
    pub fn temporary_scratch(&mut self, id: ThreadId, wanted: u64) -> Result<AddressRange> {
        let room = self.reserve_scratch(id, wanted)?;
        self.tree.stream_of(id).scratch.release(room);
        Ok(room)
    }

    fn map_scratch(&mut self, id: ThreadId, least: u64) -> Result<Option<AddressRange>> {
        let (thread, stream) = self.tree.both(id);
        let len = least.next_power_of_two().max(SCRATCH.len());
        let hint = stream.scratch.extra.last().map_or(EXTRA_HINT, |it| it.end);
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let map = Call::mmap(AddressRange::sized(hint, len), rights, flags, u64::MAX, 0);
        let Ok(start) = u64::try_from(thread.tracee.call(map)?) else {
            return Ok(None);
        };
        let area = AddressRange::sized(Address(start), len);
        (thread.tracee).call(Call::madvise(area, libc::MADV_DONTFORK))?;
        stream.scratch.extra.push(area);
        Ok(Some(area))
    }
}
