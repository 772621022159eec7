//! Switch points, and the log of accesses from which more of them are found.

use reprise_abi::{Address, Registers};
use reprise_translator::layout::{ACCESS_COUNT, ACCESS_LOG, ACCESS_ROWS, AT_POINT, MUTED, SKIPS};
use reprise_translator::runtime::Routine;
use reprise_translator::{MemoryAccess, skip_counter};

use crate::Machine;

impl Machine {
    /// Makes switch points of these instructions, and of every locked one. The program stops at one
    /// as at a breakpoint, whatever its budget.
    pub fn add_points(&mut self, points: &[Address]) {
        self.cache.add_points(points);
    }

    /// Says whether switch points stop the program. A run must be told before it meets one.
    pub fn heed_points(&mut self, heeds: bool) {
        let routine = if heeds {
            Routine::Point
        } else {
            Routine::NoPoint
        };
        self.cache.shared.set_word(AT_POINT, routine.address().0);
    }

    /// Lets every thread pass these switch points without a stop, and no others. A few may still stop.
    pub fn mute_points(&mut self, points: &[Address]) {
        let shared = &mut self.cache.shared;
        shared.bytes_mut(MUTED.start, MUTED.len() as usize).fill(0);
        for point in points {
            shared.set_word(MUTED.start + point.0.wrapping_mul(8) % MUTED.len(), point.0);
        }
    }

    /// Lets a thread pass the switch point that it stands at so many times, without a stop.
    pub fn skip_point(&mut self, registers: &Registers, passes: u32) {
        let passes = passes.min(i32::MAX as u32).to_le_bytes();
        self.cache.shared.write(skip_counter(registers), &passes);
        self.has_skips = true;
    }

    /// Undoes every [`Self::skip_point`].
    pub fn clear_skips(&mut self) {
        if std::mem::take(&mut self.has_skips) {
            let shared = &mut self.cache.shared;
            shared.bytes_mut(SKIPS.start, SKIPS.len() as usize).fill(0);
        }
    }

    /// Says whether accesses to memory are logged. A change empties the cache.
    pub fn log_accesses(&mut self, logs: bool) {
        self.cache.log_accesses(logs);
    }

    /// Whether accesses to memory are logged.
    pub fn logs_accesses(&self) -> bool {
        self.cache.logs_accesses()
    }

    /// Empties the log of accesses. If it has wrapped round, only the latest are there.
    pub fn take_accesses(&mut self) -> impl Iterator<Item = MemoryAccess> {
        let count = self.cache.shared.word(ACCESS_COUNT);
        self.cache.shared.set_word(ACCESS_COUNT, 0);
        let shared = &self.cache.shared;
        (count.saturating_sub(ACCESS_ROWS)..count).map(|index| {
            let row = (index + 1) % ACCESS_ROWS;
            let [address, label] = ACCESS_LOG.map(|column| shared.word(column + 8 * row));
            MemoryAccess::logged(address, label)
        })
    }
}
