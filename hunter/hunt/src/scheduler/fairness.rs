//! Keeps a thread that waits by spinning from starving the others.
//!
//! Whatever is chosen, the run goes on: a thread that spins has to let the others run, as in fair
//! stateless model checking (Musuvathi and Qadeer, PLDI 2008), but only after a number of rounds.

use reprise_abi::ThreadId;

use super::Scheduler;
use crate::Result;

/// How many steps the others get for each turn of a thread that spins with a deadline. Its clock
/// runs on while they take them, so they must not have to alternate with it.
const BACKOFF: u32 = 200;
/// For this many ticks of a run, work between readings of the clock is taken to have no deadline. It
/// may have one after all, so the others lose no more to it than they may to a delay.
const MOST_STAMPED_TICKS: u64 = 25_000_000;

impl Scheduler<'_, '_> {
    /// A thread that spins may be waiting for one that sleeps, which must then wake on time. Says
    /// whether any has.
    pub(super) fn wakes_sleepers(&mut self, ready: &[ThreadId]) -> Result<bool> {
        let (is_alone, thread) = (ready == [self.current], self.thread(self.current));
        let (watches_clock, spins) = (thread.watches_clock(), thread.spins);
        let is_waiting =
            watches_clock || spins && is_alone && self.execution.sleepers().count() > 0;
        if is_waiting && is_alone {
            self.execution.count_spin();
        }
        Ok(is_waiting && self.execution.fire_due()?)
    }

    /// Whether a thread seems to spin with a deadline. Its count of readings then begins anew.
    fn awaits_time(&mut self, id: ThreadId) -> bool {
        let thread = self.thread(id);
        if !thread.watches_clock() {
            return false;
        }
        let readings = std::mem::take(&mut thread.readings);
        self.stamped_ticks += readings.ticks;
        readings.are_dense() || self.stamped_ticks > MOST_STAMPED_TICKS
    }

    /// Puts a thread that spins, or has had a long turn, behind the others that are ready.
    pub(super) fn keep_fair(&mut self, ready: &[ThreadId]) {
        let (id, is_long) = (self.current, self.turn_ticks > self.conditions.longest_turn);
        let awaits_time = self.awaits_time(id);
        let thread = self.thread(id);
        if awaits_time {
            thread.backoff = BACKOFF;
        }
        if std::mem::take(&mut thread.spins) || is_long || awaits_time {
            thread.behind = ready.iter().copied().filter(|&it| it != id).collect();
            self.turn_ticks = 0;
            // No two may wait for each other.
            for other in &mut self.threads {
                other.behind.retain(|&ahead| ahead != id);
            }
        }
        for &id in ready {
            let behind = &mut self.thread(id).behind;
            behind.retain(|other| ready.binary_search(other).is_ok());
        }
    }
}
