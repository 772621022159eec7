//! Switches of threads that the process makes by itself.
//!
//! Before a run, the process is lent the contexts of the threads that could follow the first. When one
//! waits or yields, the runtime goes on with another, on the same kernel thread. That one stops for any
//! call that could tell. After the run, our queues are brought up to date from the journal.

use reprise_abi::syscall::{Call, Check, Sysno};
use reprise_abi::{Address, Gpr, ThreadId};
use reprise_machine::{Context, Slot, can_switch_threads};

use crate::Result;
use crate::model::futex::FutexKey;
use crate::model::pending::PendingSyscall;
use crate::model::task::{State, Thread};
use crate::recorder::Recorder;
use crate::syscall::{ANY, Journaled};

/// While the kernel or a timer has a thread, only this many yields in a row go without a stop. A loop
/// of them is likely to be waiting for that thread, and would fill the trace.
const FEW_YIELDS: u32 = 8;
/// A switch without a stop saves as much time as it takes to lend this many threads.
const LOANS_PER_SWITCH: usize = 32;
/// Over time, a run may spend as long as it takes to lend this many in vain.
const LOANS_PER_RUN: usize = 4;

impl Recorder<'_> {
    /// Says which waits, wakes and yields the next run of a thread may settle. Gives the threads in
    /// its slots, of which this one is the first.
    pub fn lend_threads(&mut self, id: ThreadId, is_long_timeslice: bool) -> Vec<ThreadId> {
        let host = &self.tree.threads[id];
        let stream = &mut self.tree.streams[host.stream];
        let lends = stream.runs_without_loan == 0 && !is_long_timeslice && can_switch_threads();
        stream.runs_without_loan = stream.runs_without_loan.saturating_sub(1);
        let mut threads = vec![id];
        if lends {
            // Where there are too many, the youngest are the likeliest to be at work.
            let all = self.tree.processes[host.pid].threads.iter().rev();
            let others = all.take(Slot::COUNT).filter(|&&other| other != id);
            let able = others.filter(|&&other| self.can_borrow(other, host));
            threads.extend(able.take(Slot::COUNT - 1));
            // They take turns in the order of their slots.
            threads[1..].sort_unstable_by_key(|other| other.0.wrapping_sub(id.0));
        }
        let is_ready = |id: &&ThreadId| self.tree.threads[**id].is_queued;
        let has_all_ready = threads[1..].iter().filter(is_ready).count() == self.queue.ready.len();
        let is_undisturbed = has_all_ready && self.is_undisturbed();
        let to_others = match is_undisturbed {
            true => u32::MAX,
            false => FEW_YIELDS * u32::from(has_all_ready),
        };
        let is_alone = is_undisturbed
            && self.queue.ready.is_empty()
            && self.kernel.futexes.next_deadline().is_none();

        let machine = &mut self.tree.streams[host.stream].machine;
        // Those that it wakes must not have to wait through a long timeslice.
        let futex = match is_long_timeslice {
            true => Check::WakeNobody,
            false => Check::Futex,
        };
        machine.allow_one(Sysno::futex, Some(futex));
        machine.allow_yields([to_others, if is_alone { u32::MAX } else { 0 }]);
        machine.use_slots(threads.len(), Slot(0));
        for (index, &id) in threads.iter().enumerate().skip(1) {
            let thread = &self.tree.threads[id];
            machine.fill_slot(Slot(index), &thread.context(), thread.begun);
            if let State::OnFutex(key @ FutexKey::Private(_, word), _) = thread.state {
                let queue = self.kernel.futexes.queues[&key].iter();
                let ahead = queue.take_while(|&&(waiter, _)| waiter != id).count();
                machine.set_ticket(Slot(index), word, ahead as u64);
            }
        }
        threads
    }

    /// Whether a thread could go on in the place of `host`, with nothing left for us to do first.
    fn can_borrow(&self, id: ThreadId, host: &Thread) -> bool {
        let thread = &self.tree.threads[id];
        let shares = self.tree.streams[thread.stream].inherited.shares;
        let is_plain = match thread.state {
            State::Ready => !thread.begun,
            State::OnFutex(FutexKey::Private(..), _) | State::Returning(_, 0) => thread.begun,
            _ => false,
        };
        is_plain
            && thread.may_borrow
            && thread.mask == host.mask
            && thread.tracee.held.is_empty()
            && !(shares && thread.has_new_robust_list)
            && !self.kernel.is_attached(id)
    }

    /// Repeats in our model what a run with these threads has done. `last` is the context that it
    /// has stopped with.
    pub fn follow_run(
        &mut self,
        threads: &[ThreadId],
        done: Journaled,
        last: Context,
    ) -> Result<()> {
        let (host, running) = (threads[0], threads[done.running.0]);
        let home = self.tree.threads[host].stream;
        let stream = &mut self.tree.streams[home];
        stream.running = running;
        let unpaid =
            (threads.len() - 1).saturating_sub(LOANS_PER_SWITCH * done.switched_from.len());
        stream.runs_without_loan += unpaid / LOANS_PER_RUN;

        // Only each thread's last turn matters.
        let (mut left, mut is_seen) = (Vec::new(), [false; Slot::COUNT]);
        is_seen[done.running.0] = true;
        for &(slot, in_call) in done.switched_from.iter().rev() {
            if !std::mem::replace(&mut is_seen[slot.0], true) {
                let context = stream.machine.context_in(slot);
                let word = Address(context.registers[Gpr::Rdi]);
                let waits = in_call && stream.machine.still_waits(slot, word);
                let wait = waits.then(|| stream.machine.timeout_in(slot));
                left.push((threads[slot.0], context, in_call, wait));
            }
        }
        for &(word, _) in &done.futexes {
            stream.machine.forget_waits(word);
        }
        // The waiters from before the run were the first to be woken.
        for &(word, count) in done.futexes.iter().filter(|&&(_, count)| count > 0) {
            self.wake(FutexKey::Private(home, word), ANY, count);
        }
        if done.switched_from.is_empty() {
            self.tree.threads[host].set_context(last);
            return Ok(());
        }
        for (id, context, in_call, wait) in left.into_iter().rev() {
            let call = Call::from_registers(&context.registers);
            let thread = self.take_back(id, context, in_call);
            match wait {
                Some(timeout) => self.continue_wait(id, timeout),
                None if in_call => {
                    thread.state = State::Returning(PendingSyscall::unplanned(call), 0)
                }
                None => {}
            }
            self.make_ready(id);
        }
        self.take_back(running, last, false).unpark()?;
        // The signals that have come meanwhile are for the thread that the kernel knows of.
        self.interrupt_futex_wait(host);
        Ok(())
    }

    /// Takes a thread that has run out of all queues.
    fn take_back(&mut self, id: ThreadId, context: Context, begun: bool) -> &mut Thread {
        self.end_futex_wait(id, 0);
        self.dequeue(id);
        let thread = &mut self.tree.threads[id];
        (thread.state, thread.begun) = (State::Ready, begun);
        thread.set_context(context);
        thread
    }
}
