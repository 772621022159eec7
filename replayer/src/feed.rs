//! Handing runs of simple system calls to the process, which replays them without a stop.

use std::rc::Rc;

use reprise_abi::{AddressRange, Protection};
use reprise_machine::Machine;
use reprise_machine::journal::Entry;
use reprise_trace::{Cursor, Event, SimpleCall};

/// Says, by its number, whether the caller wants to see a simple system call.
pub type CallFilter = Rc<dyn Fn(u32) -> bool>;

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

    /// Lets the next run replay the first of `events` by itself, and says how many. It is never all
    /// that are at hand.
    pub fn offer(&mut self, events: &Cursor, machine: &mut Machine) -> usize {
        let first = events.peek().map(|event| event.serial);
        let known = (self.starts).binary_search_by_key(&first, |&(serial, _)| Some(serial));
        let index = known.unwrap_or_else(|_| {
            self.fill(events, machine);
            machine.fill_journal(&self.entries);
            0
        });
        let start = self.starts.get(index).map_or(0, |&(_, start)| start);
        machine.replay_calls(start..self.entries.len());
        (self.starts.len() - index).min(events.at_hand() - 1)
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

pub fn entry_for(call: SimpleCall<'_>) -> Entry<'_> {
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
