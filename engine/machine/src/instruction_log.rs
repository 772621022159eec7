//! Collecting the instruction log from the process, each time that it stops.

use reprise_abi::{Address, AddressRange, Registers, Ticks};
use reprise_translator::LogEntry;
use reprise_translator::layout::{LOG_ENTRIES, LOG_ROOM, LOG_WORD_COUNT, LOG_WORDS};

use crate::Machine;

/// All that the program has logged for some time.
#[derive(Debug, Default)]
pub struct InstructionLog {
    /// In order. The last is a stop.
    pub entries: Vec<LogEntry>,
    /// The values that were asked for, in order.
    pub words: Vec<u64>,
}

impl InstructionLog {
    fn add(&mut self, registers: &Registers, ticks: Ticks, is_stop: bool) {
        self.entries.push(LogEntry {
            ticks,
            pc: registers.pc,
            sp: registers.sp(),
            first_word: self.words.len() as u32,
            is_stop,
        });
    }
}

impl Machine {
    /// Empties the process's own buffers, as it resumes with these registers.
    pub(crate) fn resume_log(&mut self, registers: &Registers, ticks: Ticks) {
        self.cache.shared.set_word(LOG_ROOM, LOG_ENTRIES.len() / 8);
        self.cache.shared.set_word(LOG_WORD_COUNT, 0);
        if let Some(log) = &mut self.log {
            log.add(registers, ticks, false);
        }
    }

    /// Takes in what it has logged since. Its budget was zero at `spent_at`.
    pub(crate) fn collect_log(&mut self, registers: &Registers, ticks: Ticks, spent_at: u64) {
        let (Some(log), shared) = (&mut self.log, &self.cache.shared) else {
            return;
        };
        let words = |range| {
            let (words, _) = shared.bytes(range).as_chunks();
            words
        };
        let count = shared.word(LOG_WORD_COUNT).min(LOG_WORDS.len() / 8);
        let room = shared.word(LOG_ROOM).min(LOG_ENTRIES.len() / 8);
        let filled = AddressRange::new(LOG_ENTRIES.start + 8 * room, LOG_ENTRIES.end);
        let (rows, _) = words(filled).as_chunks();
        let earlier = log.words.len() as u64;
        log.entries.extend(rows.iter().rev().map(|row| {
            let [pc, sp, budget, first_word] = row.map(u64::from_le_bytes);
            LogEntry {
                ticks: Ticks(spent_at.wrapping_sub(budget)),
                pc: Address(pc),
                sp: Address(sp),
                first_word: (earlier + first_word.min(count)) as u32,
                is_stop: false,
            }
        }));
        let logged = words(AddressRange::sized(LOG_WORDS.start, 8 * count));
        (log.words).extend(logged.iter().copied().map(u64::from_le_bytes));
        log.add(registers, ticks, true);
    }
}
