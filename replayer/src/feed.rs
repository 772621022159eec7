//! Handing runs of simple system calls to the process, which replays them without a stop.

use reprise_abi::{AddressRange, Protection};
use reprise_machine::Machine;
use reprise_machine::journal::Entry;
use reprise_trace::{Cursor, Event, SimpleCall};

use crate::{CallFilter, Replay, Result};

/// What the journal holds. It is kept from run to run, since a run may take only a little of it.
#[derive(Default)]
pub struct Feed {
    /// The serial number of each entry's event, and where the entry starts.
    starts: Vec<(u64, usize)>,
    entries: Vec<u8>,
    /// The calls that it must leave to the replayer.
    pub stops_at: Option<CallFilter>,
}

impl Feed {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.entries.clear();
    }

    pub fn stops_at(&self, number: u32) -> bool {
        self.stops_at.as_ref().is_some_and(|filter| filter(number))
    }

    /// Takes the simple calls from `events` on, but never the last event at hand.
    fn fill(&mut self, events: &Cursor, machine: &Machine) {
        self.clear();
        let mut last_range = AddressRange::default();
        for call in events.calls().take(events.at_hand() - 1) {
            let range = AddressRange::sized(call.address, call.bytes.len() as u64);
            let is_plain = || {
                range.len() <= Entry::MAX_OUTPUT
                    && machine.space().allows(range, Protection::writable)
                    && !machine.is_watched(range)
            };
            if self.entries.len() as u64 >= Machine::JOURNAL_LEN
                || self.stops_at(call.number)
                || range != last_range && !is_plain()
            {
                break;
            }
            last_range = range;
            self.starts.push((call.serial, self.entries.len()));
            entry_for(call).append_to(&mut self.entries);
        }
    }
}

fn entry_for(call: SimpleCall<'_>) -> Entry<'_> {
    const { assert!(Entry::UNCHECKED == Event::UNCHECKED) };
    Entry {
        ticks: call.ticks,
        pc: call.pc,
        digest: call.digest,
        number: call.number,
        result: call.result,
        argument: 0,
        address: call.address,
        bytes: call.bytes,
    }
}

impl Replay {
    /// Lets the next run replay the first of `events` by itself, and says how many. It is never all
    /// that are at hand.
    pub(crate) fn offer(&mut self, events: &Cursor) -> usize {
        let (first, feed) = (events.peek().map(|event| event.serial), &mut self.feed);
        let known = (feed.starts).binary_search_by_key(&first, |&(serial, _)| Some(serial));
        let index = known.unwrap_or_else(|_| {
            feed.fill(events, &self.machine);
            self.machine.fill_journal(&feed.entries);
            0
        });
        let start = feed.starts.get(index).map_or(0, |&(_, start)| start);
        self.machine.replay_calls(start..feed.entries.len());
        (feed.starts.len() - index).min(events.at_hand() - 1)
    }

    /// Moves past the events that the last run has replayed by itself, and counts them.
    pub(crate) fn collect_offer(&mut self, offered: usize) -> Result<usize> {
        let mut count = 0;
        for entry in self.machine.journal().take(offered) {
            (self.state).follow_clock(entry.number.into(), entry.argument, entry.bytes);
            count += 1;
        }
        self.state.events.advance_by(count, &self.trace)?;
        self.applied += count as u64;
        Ok(count)
    }
}
