//! Handing runs of simple system calls to the process, which replays them without a stop.

use reprise_abi::{AddressRange, Protection};
use reprise_machine::Machine;
use reprise_machine::journal::Entry;
use reprise_trace::{Effect, Event, Kind};

use crate::{Replay, Result};

/// What the journal holds. It is kept from run to run, since a run may take only a little of it.
#[derive(Default)]
pub struct Feed {
    /// The serial number of each entry's event, and where the entry starts.
    starts: Vec<(u64, usize)>,
    entries: Vec<u8>,
}

impl Feed {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.entries.clear();
    }
}

fn entry_for<'a>(event: &'a Event, machine: &Machine) -> Option<Entry<'a>> {
    let Kind::Syscall { number, result } = event.kind else {
        return None;
    };
    let (address, bytes) = match &event.effects[..] {
        [] => Default::default(),
        [Effect::Write(address, bytes)] => (*address, &bytes[..]),
        _ => return None,
    };
    let range = AddressRange::sized(address, bytes.len() as u64);
    let is_simple = range.len() <= Entry::MAX_OUTPUT
        && machine.space().allows(range, Protection::writable)
        && !machine.is_watched(range);
    is_simple.then_some(Entry {
        ticks: event.ticks,
        pc: event.pc,
        digest: event.digest,
        number: number as u32,
        result,
        argument: 0,
        address,
        bytes,
    })
}

impl Replay {
    /// Lets the next run replay the first of `events` by itself, and says how many. It is never all.
    pub(crate) fn offer(&mut self, events: &[Event]) -> usize {
        let (first, feed) = (&events[0], &mut self.feed);
        let known = feed
            .starts
            .binary_search_by_key(&first.serial, |&(serial, _)| serial);
        let index = known.unwrap_or_else(|_| {
            feed.clear();
            for event in &events[..events.len() - 1] {
                let has_room = (feed.entries.len() as u64) < Machine::JOURNAL_LEN;
                let Some(entry) = entry_for(event, &self.machine).filter(|_| has_room) else {
                    break;
                };
                feed.starts.push((event.serial, feed.entries.len()));
                entry.append_to(&mut feed.entries);
            }
            self.machine.fill_journal(&feed.entries);
            0
        });
        let start = feed.starts.get(index).map_or(0, |&(_, start)| start);
        self.machine.replay_calls(start..feed.entries.len());
        (feed.starts.len() - index).min(events.len() - 1)
    }

    /// Moves past the events that the last run has replayed by itself, and counts them.
    pub(crate) fn collect_offer(&mut self, offered: usize) -> Result<usize> {
        let before = self.applied;
        for entry in self.machine.journal().take(offered) {
            self.state
                .follow_clock(entry.number.into(), entry.argument, entry.bytes);
            self.state.events.advance(&self.trace)?;
            self.applied += 1;
        }
        Ok((self.applied - before) as usize)
    }
}
