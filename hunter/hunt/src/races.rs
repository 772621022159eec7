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
        epoch.time <= self.0.get(epoch.thread as usize).copied().unwrap_or(0)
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

/// The thread and the time of one access. The default is before all of them, and races with none.
#[derive(Clone, Copy, Default)]
struct Epoch {
    thread: u32,
    time: u32,
    /// Null for a locked instruction, which is a switch point anyway.
    pc: Address,
}

/// The last accesses to one address.
#[derive(Default)]
struct Cell {
    write: Epoch,
    /// The load that the same thread made just before, or null. If the write races, so may that.
    prior_load: Address,
    /// What that write has published, if it synchronises.
    released: Option<Box<Clock>>,
    /// The latest since then, by two different threads.
    reads: [Epoch; 2],
}

impl Cell {
    /// The instructions that race if a thread makes this access. Its clock then sees the last write.
    fn races(&self, now: Epoch, is_read: bool, clock: &mut Clock) -> Vec<Address> {
        let reads = self.reads.iter().filter(|_| !is_read);
        let unseen = reads
            .chain([&self.write])
            .filter(|&&it| !clock.has_seen(it));
        let mut found = Vec::from_iter(unseen.flat_map(|it| [it.pc, now.pc]));
        if !clock.has_seen(self.write) {
            found.extend((!self.write.pc.is_null()).then_some(self.prior_load));
            clock.raise(self.write.thread as usize, self.write.time);
            self.released.iter().for_each(|it| clock.join(it));
        }
        found
    }
}

/// The clock of each thread, by number.
#[derive(Default)]
struct Clocks(Vec<Clock>);

impl Clocks {
    /// That of a thread which has come as far as `time`.
    fn of(&mut self, thread: ThreadId, time: u32) -> &mut Clock {
        let thread = thread.0 as usize;
        if self.0.len() <= thread {
            self.0.resize(thread + 1, Clock::default());
        }
        let clock = &mut self.0[thread];
        clock.raise(thread, time);
        clock
    }
}

/// Looks at the accesses of one run, in order.
#[derive(Default)]
pub struct Races {
    /// The instructions that are known to race.
    racy: FxHashSet<Address>,
    found: Vec<Address>,
    cells: FxHashMap<Object, Cell>,
    clocks: Clocks,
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

    pub fn spawn(&mut self, parent: ThreadId, child: ThreadId) {
        let mut inherited = self.clocks.of(parent, self.time).clone();
        inherited.join(&self.ended);
        *self.clocks.of(child, self.time) = inherited;
    }

    pub fn exit(&mut self, thread: ThreadId) {
        let last = std::mem::take(self.clocks.of(thread, self.time));
        self.ended.join(&last);
    }

    pub fn access(&mut self, id: ThreadId, stream: StreamId, access: MemoryAccess) {
        (self.time, self.work) = (self.time + 1, self.work + 1);
        let (is_read, is_locked) = (access.mode == Mode::Read, access.mode == Mode::Locked);
        let epoch = Epoch {
            thread: id.0,
            time: self.time,
            pc: if is_locked { Address::NULL } else { access.pc },
        };
        let cell = self.cells.entry(Object(stream, access.address));
        let cell = cell.or_default();
        let is_own = |earlier: Epoch| earlier.thread == id.0 || earlier.time == 0;
        // Nearly all memory is one thread's alone.
        if !is_own(cell.write) || !is_read && !cell.reads.into_iter().all(is_own) {
            let clock = self.clocks.of(id, self.time);
            for pc in cell.races(epoch, is_read, clock) {
                self.found
                    .extend((!pc.is_null() && self.racy.insert(pc)).then_some(pc));
            }
        }
        let is_again = cell.reads[0].thread == id.0;
        if is_read {
            cell.reads = [epoch, cell.reads[usize::from(is_again)]];
            return;
        }
        let releases = is_locked || self.racy.contains(&access.pc);
        let released = releases.then(|| Box::new(self.clocks.of(id, self.time).clone()));
        self.work += released.as_ref().map_or(0, |it| it.0.len() as u64 / 8);
        *cell = Cell {
            write: epoch,
            prior_load: if is_again {
                cell.reads[0].pc
            } else {
                Address::NULL
            },
            released,
            reads: Default::default(),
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
        for (index, &(thread, mode, address)) in (1..).zip(accesses) {
            let (pc, address) = (Address(index), Address(address));
            races.access(
                ThreadId(thread),
                StreamId(1),
                MemoryAccess { pc, address, mode },
            );
        }
        races.found().iter().map(|pc| pc.0 - 1).collect()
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
