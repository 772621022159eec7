//! An address space under recording, and the effects that its next event will carry.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::sync::Arc;

use reprise_abi::{
    Address, AddressRange, Memory, Protection, Registers, ThreadId, Ticks, Unreadable,
};
use reprise_machine::Machine;
use reprise_trace::{Effect, FileId, Mapped};

use crate::model::environment::Block;
use crate::model::scratch::Scratch;
use crate::model::snapshot::Snapshot;
use crate::model::task::Location;

/// What a forked stream takes over from its parent.
#[derive(Clone)]
pub struct Inherited {
    pub program: FileId,
    pub arguments: Vec<OsString>,
    pub modules: Vec<Mapped>,
    /// `None` if the trace withholds nothing of it.
    pub environment: Option<Arc<Block>>,
    /// The end of the heap.
    pub brk: Address,
    /// The vDSO's own `clock_gettime`.
    pub clock: Address,
    /// Whether it has ever mapped shared memory.
    pub shares: bool,
    /// Whether it has ever had a mapping that is [paged](crate::paging).
    pub pages: bool,
    /// Whether it has asked for some memory to be left out of forks.
    pub has_fork_advice: bool,
}

impl Inherited {
    /// Sets the heap's end, and gives what that does to the mappings.
    pub fn move_break(&mut self, end: Address) -> Option<Effect> {
        let old = std::mem::replace(&mut self.brk, end).page_ceil();
        let new = end.page_ceil();
        match new.cmp(&old) {
            Ordering::Greater => Some(Effect::map_zeros(AddressRange::new(old, new))),
            Ordering::Less => Some(Effect::Unmap(AddressRange::new(new, old))),
            Ordering::Equal => None,
        }
    }
}

pub struct Stream {
    pub machine: Machine,
    pub inherited: Inherited,
    pub ticks: Ticks,
    /// The thread that ran last.
    pub running: ThreadId,
    /// Where that thread stood, if it is gone.
    pub exited_at: Option<Location>,
    /// How many threads live in it.
    pub thread_count: usize,
    /// What has happened to it since its last event.
    pub effects: Vec<Effect>,
    pub scratch: Scratch,
    /// For how many more runs it is lent no threads, since the last loan was not worth its cost.
    pub runs_without_loan: usize,
    /// Its regions as it last saw them, where they may since have changed.
    pub snapshots: Vec<Snapshot>,
    /// When the recorder last made sure which environment values it has read.
    pub polled_at: Option<Ticks>,
}

impl Stream {
    pub fn new(machine: Machine, inherited: Inherited, ticks: Ticks, first: ThreadId) -> Self {
        Self {
            machine,
            inherited,
            ticks,
            running: first,
            exited_at: None,
            thread_count: 0,
            effects: Vec::new(),
            scratch: Scratch::default(),
            runs_without_loan: 0,
            snapshots: Vec::new(),
            polled_at: None,
        }
    }

    /// Logs a change that we have made to the mappings.
    pub fn changed(&mut self, effect: Effect) {
        let ranges = self.machine.follow(&effect).into_iter().flatten();
        // A heap that has grown is still such memory as the runtime may change.
        if !matches!(effect, Effect::Protect(_, Protection::READ_WRITE)) {
            ranges.for_each(|range| self.machine.disown_mappings(range));
        }
        self.effects.push(effect);
    }

    /// Logs that the running thread goes on with these registers.
    pub fn log_registers(&mut self, registers: Registers) {
        self.effects.push(Effect::Registers(registers.into()));
    }

    /// Writes to the program's memory, if the program itself could.
    pub fn store(&mut self, address: Address, bytes: impl Into<Vec<u8>>) -> Result<(), Unreadable> {
        let bytes = bytes.into();
        let range = AddressRange::sized(address, bytes.len() as u64);
        let is_written = self.machine.space().allows(range, Protection::writable)
            && self.machine.memory().write(address, &bytes).is_ok();
        if !is_written {
            return Err(Unreadable(address));
        }
        self.effects.push(Effect::Write(address, bytes));
        Ok(())
    }

    /// Logs what the kernel has written.
    pub fn capture(&mut self, address: Address, len: u64) {
        if let Ok(bytes) = self.machine.read_vec(address, len) {
            self.effects.push(Effect::Write(address, bytes));
        }
    }

    /// The bytes of `range`, up to the first that cannot be read.
    pub fn contents(&self, range: AddressRange) -> Vec<u8> {
        const PIECE: u64 = 1 << 20;
        let (memory, mut bytes) = (self.machine.memory(), Vec::new());
        loop {
            let done = bytes.len();
            let wanted = PIECE.min(range.len() - done as u64) as usize;
            bytes.resize(done + wanted, 0);
            let read = memory.read_some(range.start + done as u64, &mut bytes[done..]);
            bytes.truncate(done + read);
            if read == 0 {
                return bytes;
            }
        }
    }
}

/// The stretches in which two byte strings differ, with the bytes of `new`. Both end in zeros.
pub fn differences(old: &[u8], new: &[u8]) -> Vec<(u64, Vec<u8>)> {
    const BLOCK: usize = 256;
    let block = |bytes: &[u8], start: usize| {
        let (mut block, rest) = ([0; BLOCK], bytes.get(start..).unwrap_or_default());
        let len = rest.len().min(BLOCK);
        block[..len].copy_from_slice(&rest[..len]);
        block
    };
    let mut stretches: Vec<(u64, Vec<u8>)> = Vec::new();
    for start in (0..old.len().max(new.len())).step_by(BLOCK) {
        let changed = block(new, start);
        if changed == block(old, start) {
            continue;
        }
        match stretches.last_mut() {
            Some((from, bytes)) if *from as usize + bytes.len() == start => bytes.extend(changed),
            _ => stretches.push((start as u64, changed.into())),
        }
    }
    stretches
}

#[cfg(test)]
mod tests {
    use super::differences;

    #[test]
    fn differences_turn_the_old_bytes_into_the_new() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut old: Vec<u8> = (0..random.usize(..3000)).map(|_| random.u8(..)).collect();
            let mut new = old.clone();
            new.resize(random.usize(1..3000), 0);
            for _ in 0..random.usize(..4) {
                let index = random.usize(..new.len());
                new[index] = random.u8(..);
            }
            let stretches = differences(&old, &new);
            old.resize(4096, 0);
            new.resize(4096, 0);
            for (start, bytes) in stretches {
                old[start as usize..][..bytes.len()].copy_from_slice(&bytes);
            }
            assert_eq!(old, new);
        }
    }
}
