//! Finds the plain loads and stores that threads share without other synchronisation.
//!
//! In safe Rust those are the atomic ones, which compile to a plain `mov`. Every other access is
//! ordered by a locked instruction or by one of these, so a switch there could change nothing. This
//! is the happens-before check of FastTrack (Flanagan and Freund, PLDI 2009), but an access that
//! races is taken to synchronise from then on.

use reprise_abi::{Address, StreamId, ThreadId};
use reprise_recorder::directed::{MemoryAccess, Mode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::step::Object;

/// For each thread, by number, the time of its last access that is known to have happened.
#[derive(Clone, Default)]
struct Clock(Vec<u32>);

impl Clock {
    fn has_seen(&self, epoch: Epoch) -> bool {
        self.0
            .get(epoch.thread)
            .is_some_and(|&time| time >= epoch.time)
    }

    fn raise(&mut self, thread: usize, time: u32) {
        if self.0.len() <= thread {
            self.0.resize(thread + 1, 0);
        }
        self.0[thread] = self.0[thread].max(time);
    }

    fn join(&mut self, other: &Self) {
        for (thread, &time) in other.0.iter().enumerate().rev() {
            self.raise(thread, time);
        }
    }
}

/// The thread and the time of one access.
#[derive(Clone, Copy)]
struct Epoch {
    thread: usize,
    time: u32,
    /// `None` for a locked instruction, which is a switch point anyway.
    pc: Option<Address>,
}

/// The last accesses to one address.
#[derive(Default)]
struct Cell {
    write: Option<Epoch>,
    /// The load that the same thread made just before. If the write races, so may that.
    prior_load: Option<Address>,
    /// What that write has published, if it synchronises.
    released: Option<Box<Clock>>,
    /// The latest since then, by two different threads.
    reads: [Option<Epoch>; 2],
}

/// Looks at the accesses of one run, in order.
#[derive(Default)]
pub struct Races {
    /// The instructions that are known to race.
    racy: FxHashSet<Address>,
    found: Vec<Address>,
    cells: FxHashMap<Object, Cell>,
    clocks: Vec<Clock>,
    /// What the threads that have ended have seen. A new one may get their stacks.
    ended: Clock,
    time: u32,
    work: u64,
}

impl Races {
    /// Begins another run. Its table keeps some room, since growing that takes as long as filling it.
    pub fn restart(mut self, known: &[Address]) -> Self {
        const SPARE_CELLS: usize = 1 << 17;
        self.cells.clear();
        self.cells.shrink_to(SPARE_CELLS);
        Self {
            racy: known.iter().copied().collect(),
            cells: self.cells,
            ..Self::default()
        }
    }

    /// The instructions that were not known to race.
    pub fn found(&self) -> &[Address] {
        &self.found
    }

    /// How much it has done so far, in accesses or their like.
    pub fn work(&self) -> u64 {
        self.work
    }

    fn clock(&mut self, thread: ThreadId) -> &mut Clock {
        let thread = thread.0 as usize;
        if self.clocks.len() <= thread {
            self.clocks.resize(thread + 1, Clock::default());
        }
        let clock = &mut self.clocks[thread];
        clock.raise(thread, self.time);
        clock
    }

    pub fn spawn(&mut self, parent: ThreadId, child: ThreadId) {
        let mut inherited = self.clock(parent).clone();
        inherited.join(&self.ended);
        *self.clock(child) = inherited;
    }

    pub fn exit(&mut self, thread: ThreadId) {
        let last = std::mem::take(self.clock(thread));
        self.ended.join(&last);
    }

    pub fn access(&mut self, id: ThreadId, stream: StreamId, access: MemoryAccess) {
        (self.time, self.work) = (self.time + 1, self.work + 1);
        self.clock(id);
        let (thread, is_locked) = (id.0 as usize, access.mode == Mode::Locked);
        let epoch = Epoch {
            thread,
            time: self.time,
            pc: (!is_locked).then_some(access.pc),
        };
        let cell = self
            .cells
            .entry(Object(stream, access.address))
            .or_default();
        let clock = &mut self.clocks[thread];

        let reads = cell.reads.iter().filter(|_| access.mode != Mode::Read);
        for &earlier in reads.chain([&cell.write]).flatten() {
            if !clock.has_seen(earlier) {
                let both = [earlier.pc, epoch.pc].into_iter().flatten();
                self.found.extend(both.filter(|&pc| self.racy.insert(pc)));
            }
        }
        if let Some(write) = cell.write.filter(|&write| !clock.has_seen(write)) {
            let prior_load = cell.prior_load.filter(|_| write.pc.is_some());
            self.found
                .extend(prior_load.filter(|&pc| self.racy.insert(pc)));
            clock.raise(write.thread, write.time);
            cell.released
                .iter()
                .for_each(|released| clock.join(released));
        }
        if access.mode == Mode::Read {
            let is_again = cell.reads[0].is_some_and(|last| last.thread == thread);
            cell.reads = [Some(epoch), cell.reads[usize::from(is_again)]];
            return;
        }
        let releases = is_locked || self.racy.contains(&access.pc);
        self.work += u64::from(releases) * clock.0.len() as u64 / 8;
        *cell = Cell {
            write: Some(epoch),
            prior_load: cell.reads[0]
                .filter(|read| read.thread == thread)
                .and_then(|read| read.pc),
            released: releases.then(|| Box::new(clock.clone())),
            reads: [None; 2],
        };
    }
}

#[cfg(test)]
mod tests {
    use Mode::*;

    use super::*;

    const DATA: u64 = 1;
    const FLAG: u64 = 2;

    /// The indices of the accesses that race, when thread 1 has started threads 2 and 3.
    fn racing(accesses: &[(u32, Mode, u64)]) -> Vec<u64> {
        let mut races = Races::default();
        races.spawn(ThreadId(1), ThreadId(2));
        races.spawn(ThreadId(1), ThreadId(3));
        for (index, &(thread, mode, address)) in (0..).zip(accesses) {
            let (pc, address) = (Address(index), Address(address));
            races.access(
                ThreadId(thread),
                StreamId(1),
                MemoryAccess { pc, address, mode },
            );
        }
        races.found().iter().map(|pc| pc.0).collect()
    }

    #[test]
    fn data_behind_a_lock_does_not_race() {
        let guarded = |thread| {
            [
                (thread, Locked, FLAG),
                (thread, Write, DATA),
                (thread, Locked, FLAG),
            ]
        };
        assert_eq!(racing(&[guarded(2), guarded(3)].concat()), [0_u64; 0]);
    }

    #[test]
    fn a_flag_races_and_the_data_that_it_publishes_does_not() {
        let accesses = [
            (2, Write, DATA),
            (2, Write, FLAG),
            (3, Read, FLAG),
            (3, Read, DATA),
        ];
        assert_eq!(racing(&accesses), [1, 2]);
    }

    #[test]
    fn data_that_is_written_after_its_flag_races() {
        let accesses = [
            (2, Write, FLAG),
            (2, Write, DATA),
            (3, Read, FLAG),
            (3, Read, DATA),
        ];
        assert_eq!(racing(&accesses), [0, 2, 1, 3]);
    }

    #[test]
    fn both_halves_of_an_update_race() {
        assert_eq!(
            racing(&[(2, Read, DATA), (2, Write, DATA), (3, Read, DATA)]),
            [1, 2, 0]
        );
    }

    #[test]
    fn a_read_races_with_a_later_write_behind_another_read() {
        assert_eq!(racing(&[(2, Read, DATA), (3, Read, DATA)]), [0_u64; 0]);
        assert_eq!(
            racing(&[(2, Read, DATA), (3, Read, DATA), (3, Locked, DATA)]),
            [0]
        );
    }
}
