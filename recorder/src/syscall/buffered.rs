//! Setting up each process's syscall buffer, and logging the calls that it has made without a stop.

use reprise_abi::syscall::{BUFFERED, Buffered, Call, Check, PathEffect, Sysno};
use reprise_abi::{Address, AddressRange, StreamId, ThreadId, Ticks};
use reprise_cpu::frame::Action;
use reprise_machine::journal::Entry;
use reprise_machine::{Error::LostControl, Slot};
use reprise_trace::{Effect, Kind, Output, SimpleCall};

use crate::Result;
use crate::model::task::Process;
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

fn is(entry: &Entry<'_>, sysno: Sysno) -> bool {
    entry.number == sysno.id() as u32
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

impl Recorder<'_> {
    pub fn configure_buffer(&mut self, id: StreamId) {
        let clock = &self.kernel.clock;
        // In a directed run most calls are switch points, and a clock that is ahead is read by us.
        let is_allowed = |call: &&Buffered| {
            !clock.is_steered || call.is_local && (call.check != Check::Clock || !clock.is_ahead())
        };
        let is_unobserved = |call: &&Buffered| {
            let changes_file = call.sysno == Sysno::bind
                || PathEffect::of(call.sysno).is_some_and(|it| it != PathEffect::Inspect);
            self.call_observer.is_none() || !changes_file
        };
        let paged = self.paged_regions(id, AddressRange::ALL);
        // The runtime sees where the arguments point, but does not follow a vector.
        let is_flat = |call: &&Buffered| paged.is_empty() || call.sysno != Sysno::writev;
        let stream = &mut self.tree.streams[id];
        (stream.machine).set_hidden(&Vec::from_iter(paged.iter().map(|it| it.range)));
        let outputs = self.kernel.channels.inode_numbers();
        let calls = BUFFERED.iter().filter(is_allowed).filter(is_unobserved);
        let calls = calls
            .filter(is_flat)
            .take_while(|_| !self.kernel.is_template);
        stream.machine.allow(calls, outputs, stream.inherited.clock);
        let mapped = self.kernel.files.mapped.by_inode.keys();
        (stream.machine).set_mapped_inodes(mapped.map(|inode| inode.number));
    }

    /// Tells every stream anew, since what may be allowed has changed.
    pub fn reconfigure_buffers(&mut self) {
        for id in self.tree.streams.ids() {
            self.configure_buffer(id);
        }
    }

    /// Logs the journal of the last run, which had these threads in its slots.
    pub fn log_journal(&mut self, threads: &[ThreadId]) -> Result<Journaled> {
        let damaged = || LostControl("it has overwritten the engine's memory".into());
        let (first, thread) = (self.log.events, &self.tree.threads[threads[0]]);
        let Process {
            descriptors,
            actions,
            ..
        } = &mut self.tree.processes[thread.pid];
        let channels = [1, 2].map(|it| descriptors.known(it).and_then(|it| it.channel));
        let stream = &mut self.tree.streams[thread.stream];
        let (mut done, mut changes) = (Journaled::default(), Vec::new());
        let mut entries = stream.machine.journal();
        loop {
            // Simple calls come by the million, and are logged in a row.
            let mut other = None;
            let calls = entries.by_ref().map_while(|mut entry| {
                if entry.number >= Entry::OUTPUT || is(&entry, Sysno::brk) {
                    other = Some(entry);
                    return None;
                }
                if is(&entry, Sysno::close) {
                    descriptors.follow(&Call::new(Sysno::close, [entry.argument]));
                }
                if is(&entry, Sysno::bind) {
                    (self.kernel.isolation).note_address(std::mem::take(&mut entry.bytes));
                }
                if is(&entry, Sysno::rt_sigaction)
                    && entry.address.is_null()
                    && let Ok(new) = std::mem::take(&mut entry.bytes).try_into()
                    && let Some(action) = actions.get_mut(entry.argument as u32 as usize)
                {
                    *action = Action::from_bytes(new);
                }
                if is(&entry, Sysno::futex) && entry.result > 0 {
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
            } else {
                (event.effects).extend(stream.inherited.move_break(Address(entry.result as u64)));
                changes.extend(event.effects.clone());
            }
            self.log.events += 1;
            self.log.trace.event(thread.stream, &event)?;
        }
        drop(entries);
        changes.iter().for_each(|it| stream.machine.follow(it));
        done.entries = self.log.events - first;
        Ok(done)
    }
}
