//! Following the command's signals, to know which of the recorder's [own](crate::interrupts) to
//! pass on.

use std::time::Instant;

use reprise_abi::syscall::{Call, Sysno};
use reprise_abi::{Address, Memory, SignalInfo, ThreadId};
use reprise_trace::Ending;

use crate::interrupts::Command;
use crate::procfs;
use crate::recorder::Recorder;

impl Recorder<'_> {
    /// Acts on the signals that were sent to us. Says whether the recording must end now.
    pub fn relay_signals(&mut self, now: Instant) -> Option<Ending> {
        let process = self.tree.processes.get(&self.tree.root);
        let has_pending = |signal| {
            let mut threads = process.iter().flat_map(|process| &process.threads);
            threads.any(|&id| {
                let mut held = self.tree.threads[id].tracee.held.iter();
                held.any(|info| info.signal() == signal)
                    || procfs::pending(self.tree.tid(id)).contains(signal)
            })
        };
        let living = process.filter(|_| self.tree.ending.is_none());
        let command = living.map(|it| Command {
            pid: self.tree.root,
            is_suspended: it.is_suspended(),
            are_others_busy: !self.queue.ready.is_empty(),
            has_pending: &has_pending,
        });
        self.interrupts.poll(now, command)
    }

    /// Remembers the signal that has stopped a thread's process.
    pub(super) fn note_suspended(&mut self, id: ThreadId, info: SignalInfo) {
        // A program that reads Ctrl-Z as a key sends itself the signal.
        if info.signal() == libc::SIGTSTP
            && info.sender() == self.tree.root
            && self.tree.threads[id].pid == self.tree.root
            && self.tree.processes.len() == 1
        {
            self.interrupts.yield_terminal();
        }
    }

    /// Follows a call that has succeeded, since some take a signal without a handler.
    pub fn note_signals_taken(&mut self, id: ThreadId, call: &Call, result: i64) {
        let thread = &self.tree.threads[id];
        match call.sysno().filter(|_| thread.pid == self.tree.root) {
            Some(Sysno::rt_sigtimedwait) => self.interrupts.note_received(result as i32),
            Some(Sysno::signalfd | Sysno::signalfd4) => {
                self.interrupts.signalfds.insert(result as i32);
            }
            Some(Sysno::read) if self.interrupts.signalfds.contains(&call.int(0)) => {
                let memory = &self.tree.streams[thread.stream].machine;
                let bytes = memory.read_vec(Address(call.args[1]), result as u64);
                self.interrupts.note_read(&bytes.unwrap_or_default());
            }
            _ => {}
        }
    }

    /// Looks for signals that a thread has taken by the calls in its journal.
    pub fn note_signals_in_journal(&mut self, id: ThreadId) {
        if self.interrupts.signalfds.is_empty() || self.tree.threads[id].pid != self.tree.root {
            return;
        }
        for entry in self.tree.machine(id).journal() {
            if entry.is(Sysno::read) && self.interrupts.signalfds.contains(&(entry.argument as i32))
            {
                self.interrupts.note_read(entry.bytes);
            }
        }
    }
}
