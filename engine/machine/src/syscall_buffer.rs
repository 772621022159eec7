//! The syscall buffer: calls that the process makes or replays without a stop, and lists in its
//! journal.

use reprise_abi::syscall::{Buffered, Check, Reach, Sysno, Writes};
use reprise_abi::{Address, AddressRange};
use reprise_translator::journal::{Entry, OutputKind, WaiterCount, encode_rule};
use reprise_translator::layout::{self, JOURNAL};
use reprise_translator::runtime::Routine;

use crate::Machine;

fn rule_of(call: Sysno) -> Address {
    layout::CALL_TABLE.start + 8 * call.id() as u64
}

impl Machine {
    /// The most bytes of entries that a journal is given or filled with, but for one more entry.
    pub const JOURNAL_LEN: u64 = 384 << 10;

    /// Says which calls a recorded process makes by itself. It still stops for one on the inodes of the
    /// recorded `outputs`, and for one that [reaches](Reach) beyond its thread and has no leeway.
    /// `clock` is the vDSO's own `clock_gettime`, or null.
    pub fn allow(
        &mut self,
        calls: impl Iterator<Item = Buffered>,
        outputs: [u64; 2],
        clock: Address,
    ) {
        let shared = &mut self.cache.shared;
        shared.clear(layout::CALL_TABLE);
        for call in calls {
            let rule = encode_rule(call.check, call.writes, call.reach);
            shared.write(rule_of(call.sysno), &rule);
        }
        shared.set_words(layout::OUTPUT_INODES, outputs);
        shared.set_word(layout::VDSO_CLOCK, clock.0);
    }

    /// Makes a call stop all the same if it points into one of these ranges, which are in order, or
    /// at a buffer that may run on into one.
    pub fn set_hidden(&mut self, ranges: &[AddressRange]) {
        let (shared, mut row) = (&mut self.cache.shared, layout::HIDDEN.start);
        let to_a_row = ranges.len().div_ceil(layout::HIDDEN.len() as usize / 16);
        for group in ranges.chunks(to_a_row.max(1)) {
            let (start, end) = (group[0].start, group[group.len() - 1].end);
            shared.set_words(row, [start.0.saturating_sub(Entry::MAX_OUTPUT), end.0]);
            row = row + 16;
        }
        shared.set_word(layout::HIDDEN_END, row.0);
    }

    /// Changes that for one call which writes nothing. With no check, it stops the program.
    pub fn allow_one(&mut self, call: Sysno, check: Option<Check>) {
        let rule = check.map(|check| encode_rule(check, Writes::Nothing, Reach::Thread));
        (self.cache.shared).write(rule_of(call), &rule.unwrap_or_default());
    }

    /// Allows the call that the next run starts with, and no later one of its kind.
    pub fn allow_first(&mut self, call: &Buffered) {
        let rule = encode_rule(call.check, call.writes, Reach::Thread);
        self.cache.shared.write(layout::FIRST_RULE, &rule);
    }

    /// Makes every call stop that changes a mapping in `range`, until the runtime maps that anew.
    pub fn disown_mappings(&mut self, range: AddressRange) {
        let rows = layout::OWN_MAPPINGS;
        let rows = self.cache.shared.bytes_mut(rows.start, rows.len() as usize);
        for row in rows.as_chunks_mut::<8>().0.as_chunks_mut::<2>().0 {
            let [start, end] = row.map(|it| Address(u64::from_le_bytes(it)));
            if range.overlaps(AddressRange { start, end }) {
                *row = Default::default();
            }
        }
    }

    /// Says how many yields need no stop: those to another thread, and those to nobody.
    pub fn allow_yields(&mut self, counts: [u32; 2]) {
        self.allow_one(Sysno::sched_yield, Some(Check::Yield));
        for (left, count) in layout::YIELDS_LEFT.into_iter().zip(counts) {
            self.cache.shared.set_word(left, count.into());
        }
    }

    /// Lets the next run write to descriptors 1 and 2, where they are the recorded output.
    pub fn allow_output(&mut self, kinds: [Option<OutputKind>; 2]) {
        let kinds = kinds.map(|kind| kind.map_or(0, |kind| kind as u8));
        self.cache.shared.write(layout::OUTPUT_KINDS, &kinds);
    }

    /// How many bytes have been written of the `write` that the last run has stopped at.
    pub fn partly_written(&self) -> u64 {
        self.cache.shared.word(layout::PARTLY_WRITTEN)
    }

    /// Gives that count, and forgets it.
    pub fn take_partly_written(&mut self) -> u64 {
        let count = self.partly_written();
        self.cache.shared.set_word(layout::PARTLY_WRITTEN, 0);
        count
    }

    /// Tells the process of a thread that has begun to wait on a private futex word.
    pub fn add_waiter(&mut self, word: Address) {
        let (waiters, shared) = (WaiterCount::of(word), &mut self.cache.shared);
        let count = shared.word(waiters.count);
        let is_alone = count == 0 || shared.word(waiters.word) == word.0;
        shared.set_word(waiters.word, if is_alone { word.0 } else { 0 });
        shared.set_word(waiters.count, count.wrapping_add(1));
    }

    /// Tells the process of a thread that has stopped waiting.
    pub fn remove_waiter(&mut self, word: Address) {
        let (waiters, shared) = (WaiterCount::of(word), &mut self.cache.shared);
        shared.set_word(waiters.count, shared.word(waiters.count).saturating_sub(1));
    }

    /// Takes back what the last run has counted of a word's waits and wakes, for the caller to repeat.
    pub fn forget_waits(&mut self, word: Address) {
        let (waiters, shared) = (WaiterCount::of(word), &mut self.cache.shared);
        shared.set_word(waiters.joined, 0);
        shared.set_word(waiters.woken, 0);
    }

    /// Lets the next run make calls by itself, into an empty journal.
    pub fn record_calls(&mut self) {
        self.open_journal(Routine::RecordCall, 0..Self::JOURNAL_LEN as usize);
    }

    /// Puts entries in the journal, to be replayed.
    pub fn fill_journal(&mut self, entries: &[u8]) {
        self.cache.shared.write(JOURNAL.start, entries);
    }

    /// Lets the next run replay the entries in this part of the journal.
    pub fn replay_calls(&mut self, part: std::ops::Range<usize>) {
        self.open_journal(Routine::ReplayCall, part);
    }

    fn open_journal(&mut self, routine: Routine, part: std::ops::Range<usize>) {
        let shared = &mut self.cache.shared;
        self.journal_from = JOURNAL.start + part.start as u64;
        shared.set_word(layout::JOURNAL_CURSOR, self.journal_from.0);
        shared.set_word(layout::JOURNAL_LIMIT, JOURNAL.start.0 + part.end as u64);
        shared.set_word(layout::AT_SYSCALL, routine.address().0);
    }

    /// Makes every call stop the program again.
    pub(crate) fn close_journal(&mut self) {
        let shared = &mut self.cache.shared;
        shared.set_word(layout::JOURNAL_LIMIT, 0);
        shared.set_word(layout::FIRST_RULE, 0);
        shared.set_word(layout::AT_SYSCALL, Routine::StopAtCall.address().0);
    }

    /// The calls that have been made or replayed since the journal was last opened.
    pub fn journal(&self) -> impl Iterator<Item = Entry<'_>> {
        let end = Address(self.cache.shared.word(layout::JOURNAL_CURSOR));
        let part = AddressRange::new(self.journal_from, end.clamp(self.journal_from, JOURNAL.end));
        Entry::all(self.cache.shared.bytes(part))
    }
}
