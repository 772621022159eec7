//! The loop that runs one thread and handles its stops, and the policy of an ordinary recording.

use std::time::Duration;

use iced_x86::{FlowControl, Instruction};
use reprise_abi::syscall::{Buffered, Call, Check, Sysno};
use reprise_abi::{Address, AddressRange, ThreadId, VectorState};
use reprise_cpu::Outcome;
use reprise_machine::{Machine, Phase, Pin, ProbeFilter, ResumeRequest, Stop, Store};
use reprise_trace::Kind;

use crate::Result;
use crate::model::task::{State, Thread};
use crate::recorder::Recorder;
use crate::schedule::{RunQueue, Timeslice};
use crate::signal::{Access, Exception};

/// A stop takes about as long as this many ticks.
const STOP_TICKS: u64 = 4_000;
/// A call without a stop takes about as long as this many ticks.
const CALL_TICKS: u64 = 100;
/// A thread that has run for this many ticks without a call is likely to go on so.
const COMPUTING_TICKS: u64 = 200_000;
/// How many instructions to look through for a store.
const LOOKAHEAD: usize = 24;

/// The instructions after the one at `pc`, short of the first jump, that store off the stack.
fn stores_ahead(machine: &mut Machine, pc: Address) -> Vec<Address> {
    let mut next = Some(pc);
    let straight = std::iter::from_fn(|| {
        let instruction = machine.decode(next?).ok()?;
        let goes_on = matches!(
            instruction.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        );
        next = goes_on.then_some(Address(instruction.next_ip()));
        Some(instruction)
    });
    let is_shared = |instruction: &Instruction| {
        Store::of(instruction).is_some_and(|store| !store.is_on_stack())
    };
    let ahead = straight.skip(1).take(LOOKAHEAD).filter(is_shared);
    ahead.map(|instruction| Address(instruction.ip())).collect()
}

/// Decides how far [`Recorder::run_thread`] runs a thread.
pub trait Policy {
    /// Why it stops a thread that could go on.
    type End;

    /// Called before each thing that is done to the thread.
    fn review(&mut self, _queue: &RunQueue) {}

    /// Runs a thread that is ready up to its next stop, and handles that. `None` means to go on.
    /// If the process switches threads on the way, `id` follows.
    fn advance(
        &mut self,
        recorder: &mut Recorder<'_>,
        id: &mut ThreadId,
    ) -> Result<Option<Self::End>>;

    /// Called if the thread is left waiting in a real system call.
    fn leave_in_kernel(&self, _thread: &mut Thread) {}
}

/// The policy of an ordinary recording: a thread runs until its ticks are spent.
struct UntilSpent {
    timeslice: Timeslice,
    left: u64,
}

impl Policy for UntilSpent {
    type End = ();

    fn review(&mut self, queue: &RunQueue) {
        if !queue.ready.is_empty() {
            self.left = self.left.min(self.timeslice.ticks);
        }
    }

    fn advance(&mut self, recorder: &mut Recorder<'_>, id: &mut ThreadId) -> Result<Option<()>> {
        let Self { timeslice, left } = self;
        if *left == 0 {
            return Ok(Some(()));
        }
        let host = *id;
        let mut threads = vec![host];
        if timeslice.skips_stops && !recorder.kernel.clock.is_steered {
            threads = recorder.lend_threads(host, *left > timeslice.ticks);
            recorder.allow_output(host);
        }
        let (ticks, events) = (recorder.tree.ticks, recorder.log.events);
        let stop = recorder.run(&threads, left, Phase::Arrived)?;
        *id = recorder.tree.stream_of(host).running;
        recorder.tree.threads[*id].is_computing = matches!(stop, Stop::Budget)
            && recorder.log.events == events
            && recorder.tree.ticks - ticks >= COMPUTING_TICKS;
        let is_buffered = || {
            let call = Call::from_registers(&recorder.tree.threads[*id].registers);
            Buffered::of(&call).is_some_and(|it| it.check != Check::Mapping)
        };
        match stop {
            Stop::Budget => recorder.run_to_store(*id, *timeslice).map(Some),
            // On its own kernel thread, it can make that call by itself.
            Stop::Syscall if *id != host && is_buffered() => Ok(None),
            stop => recorder.handle_stop(*id, stop, left).map(|()| None),
        }
    }

    fn leave_in_kernel(&self, thread: &mut Thread) {
        thread.unused_ticks = self.left.min(self.timeslice.ticks);
    }
}

impl Recorder<'_> {
    /// Runs a thread until the policy ends that. `None` if it waits or is gone before then.
    /// `id` is left with the thread that has run last.
    pub fn run_thread<P: Policy>(
        &mut self,
        id: &mut ThreadId,
        policy: impl FnOnce(&Self) -> P,
    ) -> Result<Option<P::End>> {
        self.enter(*id)?;
        self.tree.threads[*id].unpark()?;
        let mut policy = policy(self);
        while let Some(thread) = self.tree.threads.get_mut(id)
            && !self.tree.processes[thread.pid].is_suspended()
        {
            policy.review(&self.queue);
            match std::mem::take(&mut thread.state) {
                State::Returning(pending, result) => self.finish_call(*id, pending, result)?,
                State::Ready if !thread.tracee.held.is_empty() => self.take_signal(*id)?,
                State::Ready => {
                    if let Some(end) = policy.advance(self, id)? {
                        return Ok(Some(end));
                    }
                }
                waiting => {
                    if matches!(waiting, State::InKernel(_)) {
                        policy.leave_in_kernel(thread);
                    }
                    thread.state = waiting;
                    break;
                }
            }
        }
        Ok(None)
    }

    pub fn run_timeslice(&mut self, id: &mut ThreadId, timeslice: Timeslice) -> Result<()> {
        let policy = |this: &Self| {
            let is_alone = this.queue.ready.is_empty() && this.is_undisturbed();
            let left = timeslice.ticks + u64::from(is_alone) * timeslice.ticks_alone;
            UntilSpent { timeslice, left }
        };
        self.run_thread(id, policy).map(drop)
    }

    /// Whether only a thread that runs could make another ready, for a good while.
    pub fn is_undisturbed(&self) -> bool {
        const A_GOOD_WHILE: Duration = Duration::from_millis(100);
        self.tree.in_kernel().next().is_none()
            && (self.kernel.futexes.next_deadline())
                .is_none_or(|at| at > self.kernel.clock.now() + A_GOOD_WHILE)
    }

    /// Runs the first of the [threads in the slots](Self::lend_threads), up to the next stop of any.
    pub fn run(&mut self, threads: &[ThreadId], left: &mut u64, phase: Phase) -> Result<Stop> {
        let (mut host, mut last_fault) = (threads[0], None);
        // A timer can be faster than we are. The program must get somewhere between its signals.
        let eager = !self.tree.threads[host].is_starved_by_timer();
        let mut stop = self.run_once(threads, left, phase, eager)?;
        // A string instruction may be half done at such a fault, and no event can come there.
        while let Stop::Fault(info) = stop
            && let stream = self.tree.stream_of(host)
            && let (id, fault) = (stream.running, Some((stream.ticks, info.address())))
            && info.signal() == libc::SIGSEGV
            && (stream.machine.space().at(info.address())).is_some_and(|it| it.partial.is_some())
            && std::mem::replace(&mut last_fault, fault) != fault
        {
            self.undo_fault(std::mem::replace(&mut host, id))?;
            self.reveal(id, AddressRange::sized(info.address(), 1))?;
            *left *= u64::from(self.tree.threads[id].tracee.held.is_empty());
            stop = self.run_once(&[id], left, Phase::PastBreakpoint, false)?;
        }
        Ok(stop)
    }

    /// Brings the kernel and the process up to date, for a thread that is about to run.
    pub fn prepare_run(&mut self, id: ThreadId) -> Result<()> {
        self.register_robust_list(id)?;
        let (thread, stream) = self.tree.both(id);
        for &call in self.kernel.settings.iter().flat_map(|(_, delayed)| delayed) {
            stream.machine.allow_one(call, None);
        }
        stream.machine.set_probe_filter(ProbeFilter::NONE);
        thread.restore_mask()
    }

    fn run_once(
        &mut self,
        threads: &[ThreadId],
        left: &mut u64,
        phase: Phase,
        eager: bool,
    ) -> Result<Stop> {
        let id = threads[0];
        self.prepare_run(id)?;
        let (thread, stream) = self.tree.both(id);
        // If it is killed on the way, the recording ends where it last stood.
        let mut context = thread.context();
        let request = ResumeRequest {
            phase,
            start: stream.ticks,
            budget: *left,
            eager,
        };
        stream.machine.record_calls();
        let pause = (stream.machine).run(&mut thread.tracee, &mut context, request)?;
        thread.may_borrow = true;
        stream.ticks += pause.ticks;
        self.tree.ticks += pause.ticks;
        let done = self.log_journal(threads)?;
        *left = left.saturating_sub(pause.ticks + STOP_TICKS + CALL_TICKS * done.entries);
        self.note_signals_in_journal(id);
        self.follow_run(threads, done, context)?;
        Ok(pause.stop)
    }

    pub fn handle_stop(&mut self, id: ThreadId, stop: Stop, left: &mut u64) -> Result<()> {
        let (thread, stream) = self.tree.both(id);
        match stop {
            Stop::Syscall => {
                if thread.is_starved_by_timer() {
                    thread.last_timed = None;
                    while let Some(info) = thread.tracee.held.pop_front() {
                        thread.tracee.put_back(info);
                    }
                }
                // A signal that came before the call is delivered before it.
                let is_due = thread.tracee.held.is_empty() || stream.machine.partly_written() > 0;
                if is_due && self.syscall(id)? == Some(Sysno::sched_yield) {
                    *left = 0;
                }
                Ok(())
            }
            Stop::Special => self.emulate_instruction(id),
            Stop::Fault(info) => {
                let (thread, stream) = self.tree.both(id);
                let exception = Exception::reported(info, &mut stream.machine, thread.registers.pc);
                self.raise(id, exception, None)
            }
            Stop::Signalled | Stop::Budget | Stop::Breakpoint | Stop::Probe => Ok(()),
        }
    }

    /// Lets a thread whose ticks are spent go on to a store, if the timeslice says so and it matters.
    fn run_to_store(&mut self, id: ThreadId, timeslice: Timeslice) -> Result<()> {
        let Some(choice) = timeslice
            .stores_more
            .filter(|_| !self.queue.ready.is_empty())
        else {
            return Ok(());
        };
        let (thread, stream) = self.tree.both(id);
        let stores = stores_ahead(&mut stream.machine, thread.registers.pc);
        let Some(breakpoint) = choice.checked_rem(stores.len()).map(|index| stores[index]) else {
            return Ok(());
        };
        stream.machine.cache.add_breakpoint(breakpoint);
        let stop = self.run(&[id], &mut 0, Phase::Arrived);
        (self.tree.stream_of(id).machine.cache).remove_breakpoint(breakpoint);
        self.handle_stop(id, stop?, &mut 0)
    }

    /// Does what the next instruction would, since it may not run on the processor.
    fn emulate_instruction(&mut self, id: ThreadId) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        let stream = &mut self.tree.streams[thread.stream];
        let mut registers = thread.registers;
        thread.begun = true;
        let cpu = &mut self.kernel.cpu;
        cpu.core = Pin::apparent_cpu(&thread.affinity);
        cpu.timestamp = self.kernel.clock.timestamp();
        let instruction = match stream.machine.decode(registers.pc) {
            Ok(instruction) => instruction,
            Err(address) => {
                let exception = Exception::page_fault(&stream.machine, address, Access::Fetch);
                return self.raise(id, exception, None);
            }
        };
        let mut vectors = || VectorState::clone(&thread.vectors);
        let outcome = cpu.execute(&instruction, &mut registers, &mut vectors, &stream.machine);
        let (kind, writes) = match outcome {
            Outcome::Done { writes } => (Kind::Instruction, writes),
            Outcome::Returned => (Kind::FarReturn, Vec::new()),
            Outcome::Fault(fault) => return self.raise(id, fault.into(), Some(registers)),
        };
        for (address, bytes) in writes {
            if stream.store(address, bytes).is_err() {
                let exception = Exception::page_fault(&stream.machine, address, Access::Write);
                return self.raise(id, exception, None);
            }
        }
        stream.log_registers(registers);
        self.log_and_move(id, kind, registers)
    }
}
