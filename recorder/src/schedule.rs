//! Who runs next, and for how long.

use std::collections::VecDeque;

use fastrand::Rng;
use reprise_abi::ThreadId;

use crate::model::task::{Table, Thread};

/// About a millisecond.
const SLICE: u64 = 500_000;
/// Ticks enough for a call to come back that does not wait.
const INTERLUDE: u64 = 10_000;

/// How threads take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// In order, for about a millisecond each.
    #[default]
    Fair,
    /// In any order, for any time, to bring out races.
    Chaos {
        /// Where the choices come from.
        seed: u64,
    },
}

/// One thread's timeslice.
#[derive(Clone, Copy, Debug)]
pub struct Timeslice {
    /// Its place in the queue of those that can run.
    pub place: usize,
    /// How many ticks it may run for.
    pub ticks: u64,
    /// Ticks run out only at loops and calls. With this, it goes on to just before one of the next
    /// stores, which may part that from the load that it relies on.
    pub stores_more: Option<usize>,
    /// It may run for this many ticks more, for as long as no other thread could want a timeslice.
    pub ticks_alone: u64,
    /// Whether it may wake others, and yield to nobody, without a stop.
    pub skips_stops: bool,
}

pub trait Scheduler {
    /// The next timeslice, when `ready` threads are queued, the one that has waited longest first.
    fn next(&mut self, ready: usize) -> Timeslice;
}

/// The threads that can run, and the scheduler that chooses among them.
pub struct RunQueue {
    pub ready: VecDeque<ThreadId>,
    last_thread: ThreadId,
    scheduler: Box<dyn Scheduler>,
}

impl RunQueue {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            ready: VecDeque::new(),
            last_thread: ThreadId(0),
            scheduler: match schedule {
                Schedule::Fair => Box::new(Fair(Rng::new())),
                Schedule::Chaos { seed } => Box::new(Chaos(Rng::with_seed(seed))),
            },
        }
    }

    /// Takes the next thread to run off the queue.
    ///
    /// Most calls that may wait do not. Their thread gets the rest of its timeslice back, and whoever
    /// runs meanwhile is kept short: otherwise each such call would cost a spinner's whole slice.
    pub fn next(&mut self, threads: &mut Table<ThreadId, Thread>) -> Option<(ThreadId, Timeslice)> {
        let mut timeslice = self.scheduler.next(self.ready.len());
        let id = self.ready.remove(timeslice.place)?;
        let previous = std::mem::replace(&mut self.last_thread, id);
        // One that takes over is likely to wake another soon, and in a long timeslice that is a stop.
        if previous != id {
            timeslice.ticks_alone = 0;
        }
        let is_interlude = previous != id
            && threads
                .get(&previous)
                .is_some_and(|thread| thread.credit > 0);
        let thread = &mut threads[id];
        thread.is_queued = false;
        match std::mem::take(&mut thread.credit) {
            0 if is_interlude => {
                (timeslice.ticks, timeslice.stores_more) = (timeslice.ticks.min(INTERLUDE), None)
            }
            0 => {}
            credit => timeslice.ticks = timeslice.ticks.min(credit),
        }
        Some((id, timeslice))
    }
}

/// Slices vary a little, as the kernel's do, so that reruns do not all take the same path.
struct Fair(Rng);

impl Scheduler for Fair {
    fn next(&mut self, _: usize) -> Timeslice {
        Timeslice {
            place: 0,
            ticks: self.0.u64(SLICE / 2..3 * SLICE / 2),
            stores_more: (self.0.u8(..4) == 0).then(|| self.0.usize(..)),
            ticks_alone: 8 * SLICE,
            skips_stops: true,
        }
    }
}

struct Chaos(Rng);

impl Scheduler for Chaos {
    fn next(&mut self, ready: usize) -> Timeslice {
        // Every order of magnitude is as likely as the next.
        let longest = 2 << self.0.u32(..=SLICE.ilog2());
        Timeslice {
            place: self.0.usize(..ready),
            ticks: self.0.u64(1..=longest),
            stores_more: self.0.bool().then(|| self.0.usize(..)),
            // Whether it is alone depends on the kernel's timing, and a seed must not.
            ticks_alone: 0,
            // A stop ends a short timeslice, and races are likely just after a wake.
            skips_stops: false,
        }
    }
}
