//! Setting up each process's syscall buffer, and logging the calls that it has made without a stop.

use reprise_abi::syscall::{BUFFERED, Buffered, Call, Check, PathEffect, Sysno};
use reprise_abi::{Address, StreamId, ThreadId};
use reprise_trace::SimpleCall;

use super::futex::ANY;
use crate::Result;
use crate::model::futex::FutexKey;
use crate::recorder::Recorder;

impl Recorder<'_> {
    pub fn configure_buffer(&mut self, id: StreamId) {
        let clock = &self.kernel.clock;
        // In a directed run most calls are switch points, and a clock that is ahead is read by us.
        let is_allowed = |call: &&Buffered| {
            !clock.is_steered
                || call.is_local && (call.check != Check::Clock || clock.offset.is_zero())
        };
        let is_unobserved = |call: &&Buffered| {
            self.call_observer.is_none()
                || PathEffect::of(call.sysno).is_none_or(|it| it == PathEffect::Inspect)
        };
        let stream = &mut self.tree.streams[id];
        let outputs = self.kernel.channels.inode_numbers();
        let calls = BUFFERED.iter().filter(is_allowed).filter(is_unobserved);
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

    /// Says which of the calls that concern other threads the next run of this one may settle. Those
    /// that it wakes must not have to wait through a long timeslice.
    pub fn allow_thread_calls(&mut self, id: ThreadId, is_long_timeslice: bool) {
        let wake = match is_long_timeslice {
            true => Check::WakeNobody,
            false => Check::Wake,
        };
        // With anything to wait for, a loop of yields would fill the trace.
        let may_yield = self.kernel.futexes.next_deadline().is_none() && self.is_alone();
        let machine = &mut self.tree.stream_of(id).machine;
        machine.allow_one(Sysno::futex, Some(wake));
        machine.allow_one(Sysno::sched_yield, may_yield.then_some(Check::Nothing));
    }

    /// Logs the calls of the thread's last run, and says how many there were.
    pub fn log_journal(&mut self, id: ThreadId) -> Result<u64> {
        let thread = &self.tree.threads[id];
        let first = self.log.events;
        let descriptors = &mut self.tree.processes[thread.pid].descriptors;
        let stream = &mut self.tree.streams[thread.stream];
        let (machine, inherited) = (&mut stream.machine, &mut stream.inherited);
        let mut wakes = Vec::new();
        let mut calls = (machine.journal().zip(first..)).map(|(entry, serial)| {
            if entry.number == Sysno::close.id() as u32 {
                descriptors.follow(&Call::new(Sysno::close, [entry.argument]));
            }
            if entry.number == Sysno::futex.id() as u32 && entry.result > 0 {
                wakes.push((Address(entry.argument), entry.result as usize));
            }
            self.log.events = serial + 1;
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
        });
        let mut changes = Vec::new();
        loop {
            let mut brk = None;
            let up_to_brk = calls.by_ref().take_while(|&call| {
                if call.number == Sysno::brk.id() as u32 {
                    brk = Some(call);
                }
                brk.is_none()
            });
            self.log.trace.calls(thread.stream, up_to_brk)?;
            let Some(brk) = brk else {
                break;
            };
            let mut event = brk.to_event();
            (event.effects).extend(inherited.move_break(Address(brk.result as u64)));
            self.log.trace.event(thread.stream, &event)?;
            changes.extend(event.effects);
        }
        drop(calls);
        changes.iter().for_each(|effect| machine.follow(effect));
        let stream = thread.stream;
        for (word, count) in wakes {
            self.wake(FutexKey::Private(stream, word), ANY, count);
        }
        Ok(self.log.events - first)
    }
}
