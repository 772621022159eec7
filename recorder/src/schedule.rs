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
    /// Whether it may wait, wake others, yield and print without a stop.
    pub skips_stops: bool,
}

impl Timeslice {
    /// Slices vary a little, as the kernel's do, so that reruns do not all take the same path.
    fn fair(random: &mut Rng) -> Self {
        Self {
            place: 0,
            ticks: random.u64(SLICE / 2..3 * SLICE / 2),
            stores_more: (random.u8(..4) == 0).then(|| random.usize(..)),
            ticks_alone: 8 * SLICE,
            skips_stops: true,
        }
    }

    /// For any of the `ready` threads.
    fn chaotic(random: &mut Rng, ready: usize) -> Self {
        // Every order of magnitude is as likely as the next.
        let longest = 2 << random.u32(..=SLICE.ilog2());
        Self {
            place: random.usize(..ready),
            ticks: random.u64(1..=longest),
            stores_more: random.bool().then(|| random.usize(..)),
            // Whether it is alone depends on the kernel's timing, and a seed must not.
            ticks_alone: 0,
            // A stop ends a short timeslice, and races are likely just after a wake.
            skips_stops: false,
        }
    }
}

/// The threads that can run, the one that has waited longest first.
pub struct RunQueue {
    pub ready: VecDeque<ThreadId>,
    last_thread: ThreadId,
    schedule: Schedule,
    random: Rng,
}

impl RunQueue {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            ready: VecDeque::new(),
            last_thread: ThreadId(0),
            schedule,
            random: match schedule {
                Schedule::Fair => Rng::new(),
                Schedule::Chaos { seed } => Rng::with_seed(seed),
            },
        }
    }

    /// If not, a seed decides who runs next.
    pub fn is_fair(&self) -> bool {
        self.schedule == Schedule::Fair
    }

    /// Takes the next thread to run off the queue.
    ///
    /// Most calls that may wait do not. Their thread gets the rest of its timeslice back, and whoever
    /// runs meanwhile is kept short: otherwise each such call would cost a spinner's whole slice.
    pub fn next(&mut self, threads: &mut Table<ThreadId, Thread>) -> Option<(ThreadId, Timeslice)> {
        let mut timeslice = match self.schedule {
            Schedule::Fair => Timeslice::fair(&mut self.random),
            Schedule::Chaos { .. } => Timeslice::chaotic(&mut self.random, self.ready.len()),
        };
        let id = self.ready.remove(timeslice.place)?;
        let previous = std::mem::replace(&mut self.last_thread, id);
        // One that takes over is likely to wake another soon, and in a long timeslice that is a stop.
        if previous != id {
            timeslice.ticks_alone = 0;
        }
        let is_interlude =
            previous != id && threads.get(&previous).is_some_and(|it| it.unused_ticks > 0);
        let thread = &mut threads[id];
        thread.is_queued = false;
        match std::mem::take(&mut thread.unused_ticks) {
            0 if is_interlude => {
                (timeslice.ticks, timeslice.stores_more) = (timeslice.ticks.min(INTERLUDE), None)
            }
            0 => {}
            unused_ticks => timeslice.ticks = timeslice.ticks.min(unused_ticks),
        }
        Some((id, timeslice))
    }
}
