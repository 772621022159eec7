//! Logging the calls that a process has made without a stop, and following them in our model.

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, AddressRange, Protection, ThreadId, Ticks};
use reprise_cpu::frame::Action;
use reprise_machine::journal::Entry;
use reprise_machine::{Error::LostControl, Slot};
use reprise_trace::{Backing, Effect, Kind, Output, SimpleCall};

use super::mapping::pages;
use crate::Result;
use crate::model::stream::Inherited;
use crate::recorder::Recorder;

/// What the calls in a journal have done that our model has yet to follow.
#[derive(Default)]
pub struct Journaled {
    pub entries: u64,
    /// The futex words that were waited on or woken, each with how many threads that woke.
    pub futexes: Vec<(Address, usize)>,
    /// The slot of each thread that was switched from, and whether it was to wait.
    pub switched_from: Vec<(Slot, bool)>,
    /// The slot of the thread that ran last.
    pub running: Slot,
}

fn call_of<'a>(entry: &Entry<'a>, serial: u64) -> SimpleCall<'a> {
    SimpleCall {
        serial,
        ticks: entry.ticks,
        pc: entry.pc,
        digest: entry.digest,
        number: entry.number,
        result: entry.result,
        address: entry.address,
        bytes: entry.bytes,
    }
}

/// What a call on anonymous memory has done to the mappings.
fn change_of(entry: &Entry<'_>, inherited: &mut Inherited) -> Option<Effect> {
    let &[len, rights] = entry.bytes.as_chunks().0 else {
        return None;
    };
    let (len, result) = (u64::from_le_bytes(len), entry.result as u64);
    let protection = Protection::from_bits(u64::from_le_bytes(rights));
    let range = Some(pages(entry.argument, len)).filter(|_| len > 0);
    Some(match Sysno::new(entry.number as usize)? {
        Sysno::brk => inherited.move_break(Address(result))?,
        Sysno::mmap => Effect::Map(pages(result, len), protection, Backing::Anonymous),
        Sysno::munmap => Effect::Unmap(range?),
        Sysno::mprotect => Effect::Protect(range?, protection),
        Sysno::madvise => Effect::Discard(range?),
        _ => return None,
    })
}

impl Recorder<'_> {
    /// Logs the journal of the last run, which had these threads in its slots.
    pub fn log_journal(&mut self, threads: &[ThreadId]) -> Result<Journaled> {
        let damaged = || LostControl("it has overwritten the engine's memory".into());
        let (first, thread) = (self.log.events, &self.tree.threads[threads[0]]);
        let process = &mut self.tree.processes[thread.pid];
        let channels = [1, 2].map(|it| process.descriptors.known(it).and_then(|it| it.channel));
        let stream = &mut self.tree.streams[thread.stream];
        let (mut done, mut changes) = (Journaled::default(), Vec::new());
        let mut entries = stream.machine.journal();
        loop {
            // Simple calls come by the million, and are logged in a row.
            let mut other = None;
            let calls = entries.by_ref().map_while(|entry| {
                if entry.number >= Entry::OUTPUT || entry.has_input() {
                    other = Some(entry);
                    return None;
                }
                if entry.is(Sysno::close) {
                    (process.descriptors).follow(&Call::new(Sysno::close, [entry.argument]));
                }
                if entry.is(Sysno::futex) && entry.result > 0 {
                    (done.futexes).push((Address(entry.argument), entry.result as usize));
                }
                self.log.events += 1;
                Some(call_of(&entry, self.log.events - 1))
            });
            self.log.trace.calls(thread.stream, calls)?;
            let Some(entry) = other else {
                break;
            };
            let bytes = &[];
            let mut event = call_of(&Entry { bytes, ..entry }, self.log.events).to_event();
            if entry.is_switch() {
                let slot = Slot(entry.result as usize);
                let (&to, own_ticks) = (threads.get(slot.0).ok_or_else(damaged)?, Ticks(0));
                event.kind = Kind::Switch { to, own_ticks };
                event.begun = entry.number == Entry::SWITCH_IN_CALL;
                let from = std::mem::replace(&mut done.running, slot);
                done.switched_from.push((from, event.begun));
                (done.futexes).extend(event.begun.then_some((Address(entry.argument), 0)));
            } else if entry.number == Entry::OUTPUT {
                let (number, result) = (Sysno::write.id() as u64, entry.result);
                let channel = channels[usize::from(entry.argument as i32 == libc::STDERR_FILENO)];
                let range = AddressRange::sized(entry.address, entry.bytes.len() as u64);
                let output = Output::Memory(vec![range], Output::checksum(entry.bytes));
                event.kind = Kind::Syscall { number, result };
                event.effects = vec![Effect::Output(channel.ok_or_else(damaged)?, output)];
            } else if entry.is(Sysno::bind) {
                self.kernel.isolation.note_address(entry.bytes);
            } else if entry.is(Sysno::rt_sigaction) {
                let action = process.actions.get_mut(entry.argument as u32 as usize);
                let new = entry.bytes.try_into().map_err(|_| damaged())?;
                *action.ok_or_else(damaged)? = Action::from_bytes(new);
            } else {
                (event.effects).extend(change_of(&entry, &mut stream.inherited));
                changes.extend(event.effects.clone());
            }
            self.log.events += 1;
            self.log.trace.event(thread.stream, &event)?;
        }
        drop(entries);
        changes.iter().for_each(|it| _ = stream.machine.follow(it));
        done.entries = self.log.events - first;
        Ok(done)
    }
}
