//! Probes and watches, and the records that they leave.

use reprise_abi::{Address, AddressRange, Registers};
use reprise_translator::{Probe, Store, Watching, layout};

use crate::Machine;

const WATCH_LEN: u64 = 16;

/// Which probes leave records, and how many.
#[derive(Clone, Copy, Debug)]
pub struct ProbeFilter {
    /// Probes ignore frames below this address.
    pub frame_floor: Address,
    /// Whether stores into watched memory leave records.
    pub stores: bool,
    /// The probe that takes the records past this many bytes stops the program.
    pub limit: u64,
}

impl ProbeFilter {
    /// No frame is that high.
    pub const NONE: Self = Self {
        frame_floor: Address(u64::MAX),
        stores: false,
        limit: 0,
    };
    /// The highest limit that there is room for.
    pub const MAX_LIMIT: u64 = layout::PROBE_RECORDS.len() - Probe::MAX_RECORD;
}

impl Machine {
    /// Replaces the watches. `on_stack` says whether any could be reached by the stack pointer.
    pub fn set_watches(&mut self, mut ranges: Vec<AddressRange>, on_stack: bool) {
        ranges.retain(|range| !range.is_empty());
        ranges.sort();
        // If there are too many, the last one takes in all the rest.
        let mut room = layout::WATCHES.len() / WATCH_LEN;
        ranges.dedup_by(|next, kept| {
            let merges = next.start <= kept.end || room == 1;
            match merges {
                true => kept.end = kept.end.max(next.end),
                false => room -= 1,
            }
            merges
        });
        let shared = &mut self.cache.shared;
        for (index, range) in (0..).zip(&ranges) {
            let row = layout::WATCHES.start + WATCH_LEN * index;
            shared.set_words(row, [range.start.0, range.end.0]);
        }
        let filter = shared.clear(layout::WATCH_FILTER);
        for range in &ranges {
            let reach = u64::from(Store::FILTERED) - 1;
            for offset in 0..range.len().min(filter.len() as u64) + reach {
                let entry = &mut filter[usize::from((range.start - reach + offset).0 as u16)];
                *entry = (*entry).max(offset.min(reach) as u8 + 1);
            }
        }
        self.cache.set_watching(match on_stack {
            _ if ranges.is_empty() => Watching::Nothing,
            true => Watching::Everything,
            false => Watching::OffStack,
        });
        self.watches = ranges;
    }

    /// Whether any of `range` is watched.
    pub fn is_watched(&self, range: AddressRange) -> bool {
        let next = self.watches.partition_point(|it| it.end <= range.start);
        self.watches.get(next).is_some_and(|it| it.overlaps(range))
    }

    /// Whether a thread with these registers would leave a record before its next instruction.
    pub fn would_record(&mut self, registers: &Registers, filter: ProbeFilter) -> bool {
        let next = self.decode(registers.pc).ok();
        let store = next.and_then(|next| self.cache.watching().checked(&next));
        let is_recorded = |probe: &Probe| probe.frame_address(registers) >= filter.frame_floor;
        store.is_some_and(|store| filter.stores && self.is_watched(store.range(registers)))
            || self.cache.probe_at(registers.pc).is_some_and(is_recorded)
    }

    /// Empties the buffer of records.
    pub fn clear_records(&mut self) {
        let start = layout::PROBE_RECORDS.start.0;
        self.cache.shared.set_word(layout::RECORD_CURSOR, start);
    }

    /// Says what goes in the buffer of records from now on.
    pub fn set_probe_filter(&mut self, filter: ProbeFilter) {
        let (shared, start) = (&mut self.cache.shared, layout::PROBE_RECORDS.start.0);
        let limit = start + filter.limit.min(ProbeFilter::MAX_LIMIT);
        let watched = WATCH_LEN * u64::from(filter.stores) * self.watches.len() as u64;
        shared.set_word(layout::RECORD_LIMIT, limit);
        shared.set_word(layout::WATCHES_END, layout::WATCHES.start.0 + watched);
        shared.set_word(layout::FRAME_FLOOR, filter.frame_floor.0);
    }

    /// The records since [`Self::clear_records`].
    pub fn records(&self) -> &[u8] {
        let cursor = Address(self.cache.shared.word(layout::RECORD_CURSOR));
        let end = cursor.clamp(layout::PROBE_RECORDS.start, layout::PROBE_RECORDS.end);
        let filled = AddressRange::new(layout::PROBE_RECORDS.start, end);
        self.cache.shared.bytes(filled)
    }
}
