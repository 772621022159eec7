//! Handing runs of events to the process, which replays them without a stop: simple system calls,
//! writes to the output, and the switches of threads that come at a call.

use std::ops::Range;
use std::rc::Rc;

use reprise_abi::syscall::Sysno;
use reprise_abi::{Address, AddressRange, Protection, ThreadId};
use reprise_machine::journal::Entry;
use reprise_machine::layout::PROBE_RECORDS;
use reprise_machine::{Machine, Slot, can_switch_threads};
use reprise_trace::{Cursor, Effect, Event, Kind, Output, SimpleCall};

use crate::threads::Threads;
use crate::{Printed, Replay, Result, Run};

const CHECKSUM_LEN: usize = size_of::<u32>();

/// Says, by its number, whether the caller wants to see a simple system call.
pub type CallFilter = Rc<dyn Fn(u32) -> bool>;

/// What the journal holds. It is kept from run to run, since a run may take only a little of it.
#[derive(Default)]
pub struct Feed {
    /// The serial number of each entry's event, and where the entry starts.
    starts: Vec<(u64, usize)>,
    entries: Vec<u8>,
    /// The thread in each slot, if there is a switch among the entries.
    slots: Vec<ThreadId>,
    /// Whether the next run is to have those.
    is_offered: bool,
    /// The calls that it must leave to the replayer. With this, it leaves all other events too.
    pub stops_at: Option<CallFilter>,
}

impl Feed {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.entries.clear();
        self.slots.clear();
    }

    pub fn stops_at(&self, number: u32) -> bool {
        self.stops_at.as_ref().is_some_and(|filter| filter(number))
    }

    /// The threads among which the next run may switch.
    pub fn take_slots(&mut self) -> Vec<ThreadId> {
        match std::mem::take(&mut self.is_offered) {
            true => self.slots.clone(),
            false => Vec::new(),
        }
    }

    fn push(&mut self, serial: u64, entry: Entry<'_>) {
        self.starts.push((serial, self.entries.len()));
        entry.append_to(&mut self.entries);
    }

    fn is_full(&self) -> bool {
        self.entries.len() as u64 >= Machine::JOURNAL_LEN
    }

    /// Takes what it can from `events` on, but never the last event at hand. It takes switches
    /// only if it is given the `threads`.
    fn fill(&mut self, events: &Cursor, machine: &Machine, threads: Option<&Threads>) {
        self.clear();
        let (most, mut running) = (events.at_hand() - 1, threads.map(|it| it.running.id));
        let mut last_range = AddressRange::default();
        loop {
            // Where the last call has returned to, if it was a yield.
            let mut yielded_at = None;
            for call in events
                .calls(self.starts.len())
                .take(most - self.starts.len())
            {
                let range = AddressRange::sized(call.address, call.bytes.len() as u64);
                let is_plain = || {
                    range.len() <= Entry::MAX_OUTPUT
                        && machine.space().allows(range, Protection::writable)
                        && !machine.is_watched(range)
                };
                if self.is_full()
                    || call.number >= Entry::OUTPUT
                    || self.stops_at(call.number)
                    || range != last_range && !is_plain()
                {
                    return;
                }
                last_range = range;
                let is_yield = call.number == Sysno::sched_yield.id() as u32;
                yielded_at = is_yield.then(|| (call.ticks + 1, call.pc + 2));
                self.push(call.serial, entry_for(call));
            }
            let has_room = self.starts.len() < most && !self.is_full() && self.stops_at.is_none();
            let Some(event) = events.event(self.starts.len()).filter(|_| has_room) else {
                return;
            };
            let is_at_call = event.begun || yielded_at == Some((event.ticks, event.pc));
            let taken = match (&event.kind, &event.effects[..], &mut running) {
                (&Kind::Syscall { result, .. }, [Effect::Output(_, output)], _) => {
                    self.push_output(event, result, output)
                }
                (&Kind::Switch { to, .. }, [], Some(from))
                    if is_at_call && to != *from && threads.is_some_and(|it| it.has(to)) =>
                {
                    self.push_switch(event, std::mem::replace(from, to), to)
                }
                _ => None,
            };
            if taken.is_none() {
                return;
            }
        }
    }

    fn push_output(&mut self, event: &Event, result: i64, output: &Output) -> Option<()> {
        let Output::Memory(ranges, checksum) = output else {
            return None;
        };
        let &[range] = &ranges[..] else {
            return None;
        };
        ((1..=Entry::MAX_PRINTED).contains(&range.len()) && result as u64 == range.len()).then(
            || {
                let mut bytes = vec![0; range.len() as usize];
                bytes.extend(checksum.to_le_bytes());
                let entry = Entry {
                    address: range.start,
                    bytes: &bytes,
                    ..entry_at(event, Entry::OUTPUT, result)
                };
                self.push(event.serial, entry);
            },
        )
    }

    fn push_switch(&mut self, event: &Event, from: ThreadId, to: ThreadId) -> Option<()> {
        if self.slots.is_empty() {
            self.slots.push(from);
        }
        if self.slots.len() < Slot::COUNT && !self.slots.contains(&to) {
            self.slots.push(to);
        }
        let slot = self.slots.iter().position(|&it| it == to)?;
        let number = match event.begun {
            true => Entry::SWITCH_IN_CALL,
            false => Entry::SWITCH,
        };
        self.push(event.serial, entry_at(event, number, slot as i64));
        Some(())
    }
}

fn entry_at(event: &Event, number: u32, result: i64) -> Entry<'static> {
    Entry {
        ticks: event.ticks,
        pc: event.pc,
        digest: event.digest,
        number,
        result,
        argument: 0,
        address: Address::NULL,
        bytes: &[],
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

/// Which thread has left which of the probes' records in the last run. That began with the thread
/// `first`, and with `start` bytes of records.
pub fn turns(
    machine: &Machine,
    slots: &[ThreadId],
    first: ThreadId,
    start: usize,
) -> Vec<(ThreadId, Range<usize>)> {
    let end = machine.records().len();
    let mut turns = vec![(first, start..end)];
    let journal = (machine.journal()).take_while(|_| end > start && !slots.is_empty());
    for (index, switch) in journal.filter(Entry::is_switch).enumerate() {
        let at = (switch.address - PROBE_RECORDS.start) as usize;
        turns[index].1.end = at;
        turns.push((slots[switch.result as usize % slots.len()], at..end));
    }
    turns.retain(|(_, records)| !records.is_empty());
    turns
}

impl Replay {
    /// Whether the process may switch threads by itself. A run has one filter for them all.
    fn may_switch(&self, run: &Run) -> bool {
        run.thread.is_none() && can_switch_threads()
    }

    /// Lets the next run replay the first of `events` by itself, and says how many. It is never all
    /// that are at hand.
    pub(crate) fn offer(&mut self, events: &Cursor, run: &Run) -> usize {
        let threads = self.may_switch(run).then_some(&self.state.threads);
        let (feed, first) = (&mut self.feed, events.peek().map(|event| event.serial));
        let known = (feed.starts).binary_search_by_key(&first, |&(serial, _)| Some(serial));
        let known = (known.ok()).filter(|_| threads.is_some() || feed.slots.is_empty());
        let index = known.unwrap_or_else(|| {
            feed.fill(events, &self.machine, threads);
            self.machine.fill_journal(&feed.entries);
            0
        });
        let start = feed.starts.get(index).map_or(0, |&(_, start)| start);
        self.machine.replay_calls(start..feed.entries.len());
        feed.is_offered = true;
        (feed.starts.len() - index).min(events.at_hand() - 1)
    }

    /// Moves past the events that the last run has replayed by itself, and counts them. That run
    /// began with `thread`.
    pub(crate) fn collect_offer(&mut self, offered: usize, mut thread: ThreadId) -> Result<usize> {
        let mut count = 0;
        for entry in self.machine.journal().take(offered) {
            if entry.number < Entry::OUTPUT {
                (self.state).follow_clock(entry.number.into(), entry.argument, entry.bytes);
            } else if let Some(printed) = &mut self.printed
                && let Some(event) = self.state.events.event(count)
            {
                match (&event.kind, &event.effects[..]) {
                    (&Kind::Switch { to, .. }, _) => thread = to,
                    (_, &[Effect::Output(channel, _)]) => printed.push(Printed {
                        serial: event.serial,
                        moment: event.moment(self.state.events.stream()),
                        thread,
                        channel,
                        bytes: entry.bytes[..entry.bytes.len().saturating_sub(CHECKSUM_LEN)].into(),
                    }),
                    _ => {}
                }
            }
            count += 1;
        }
        self.state.events.advance_by(count, &self.trace)?;
        self.applied += count as u64;
        Ok(count)
    }
}
