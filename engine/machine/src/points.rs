//! Switch points, and the log of accesses from which more of them are found.

use reprise_abi::{Address, Registers};
use reprise_translator::layout::{ACCESS_COUNT, ACCESS_LOG, ACCESS_ROWS, AT_POINT, MUTED, SKIPS};
use reprise_translator::runtime::Routine;
use reprise_translator::{MemoryAccess, skip_counter};

use crate::Machine;

impl Machine {
    /// Says whether switch points stop the program. A run must be told before it meets one.
    pub fn enable_points(&mut self, is_on: bool) {
        let routine = match is_on {
            true => Routine::Point,
            false => Routine::NoPoint,
        };
        self.cache.shared.set_word(AT_POINT, routine.address().0);
    }

    /// Lets every thread pass these switch points without a stop, and no others. A few may still stop.
    pub fn mute_points(&mut self, points: &[Address]) {
        let shared = &mut self.cache.shared;
        shared.clear(MUTED);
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
            self.cache.shared.clear(SKIPS);
        }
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
