//! One thread's turn: running it, and seeing to whatever stops it.

use std::time::Duration;

use iced_x86::{FlowControl, Instruction};
use reprise_abi::{Address, ThreadId, VectorState};
use reprise_cpu::Outcome;
use reprise_machine::{Leg, Machine, Notes, Phase, Pin, Stop, Store};
use reprise_trace::{Effect, Kind};

use crate::Result;
use crate::recorder::Recorder;
use crate::schedule::Turn;
use crate::signal::{Access, Exception};
use crate::task::{State, Thread};

/// A stop takes about as long as this many ticks.
const STOP_TICKS: u64 = 4_000;
/// And a call without a stop, this many.
const CALL_TICKS: u64 = 100;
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

impl Recorder<'_> {
    pub fn take_turn(&mut self, id: ThreadId, turn: Turn) -> Result<()> {
        self.enter(id)?;
        self.threads[id].unpark()?;
        let mut left = turn.ticks + u64::from(self.is_alone()) * turn.ticks_alone;
        while let Some(thread) = self.threads.0.get_mut(&id)
            && !self.processes[thread.pid].is_suspended
        {
            if !self.ready.is_empty() {
                left = left.min(turn.ticks);
            }
            match std::mem::take(&mut thread.state) {
                State::Returning(underway, result) => self.conclude(id, underway, result)?,
                State::Ready if !thread.tracee.held.is_empty() => self.take_signal(id)?,
                State::Ready if left == 0 => break,
                State::Ready => {
                    if turn.skips_stops && !self.clock.is_steered {
                        self.allow_thread_calls(id, left > turn.ticks);
                    }
                    match self.run(id, &mut left, Phase::Arrived)? {
                        Stop::Budget => return self.overrun(id, turn),
                        stop => self.see_to(id, stop, &mut left)?,
                    }
                }
                waiting => {
                    if matches!(waiting, State::InKernel(_)) {
                        thread.credit = left.min(turn.ticks);
                    }
                    thread.state = waiting;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Whether only the thread whose turn it is could make another ready, for a good while.
    pub fn is_alone(&self) -> bool {
        const A_GOOD_WHILE: Duration = Duration::from_millis(100);
        let is_in_kernel = |thread: &Thread| matches!(thread.state, State::InKernel(_));
        self.ready.is_empty()
            && !self.threads.0.values().any(is_in_kernel)
            && (self.futexes.next_deadline()).is_none_or(|at| at > self.clock.now() + A_GOOD_WHILE)
    }

    pub fn run(&mut self, id: ThreadId, left: &mut u64, phase: Phase) -> Result<Stop> {
        self.register_robust_list(id)?;
        let thread = &mut self.threads[id];
        let stream = &mut self.streams[thread.stream];
        for &call in self.settings.iter().flat_map(|(_, delayed)| delayed) {
            stream.machine.allow_one(call, None);
        }
        // A timer can be faster than we are. The program must get somewhere between its signals.
        let eager = !thread.is_starved();
        thread.restore_mask()?;
        stream.machine.take_notes(Notes::NONE);
        // If it is killed on the way, the recording ends where it last stood.
        let mut registers = thread.registers;
        let leg = Leg {
            phase,
            start: stream.ticks,
            budget: *left,
            eager,
        };
        stream.machine.record_calls();
        let pause = stream
            .machine
            .run(&mut thread.tracee, &mut registers, leg)?;
        thread.registers = registers;
        stream.ticks += pause.ticks;
        self.counts.ticks += pause.ticks;
        let calls = self.log_journal(id)?;
        self.note_signals_in_journal(id);
        *left = left.saturating_sub(pause.ticks + STOP_TICKS + CALL_TICKS * calls);
        Ok(pause.stop)
    }

    pub fn see_to(&mut self, id: ThreadId, stop: Stop, left: &mut u64) -> Result<()> {
        let thread = &mut self.threads[id];
        match stop {
            Stop::Syscall => {
                if thread.is_starved() {
                    thread.last_timed = None;
                    while let Some(info) = thread.tracee.held.pop_front() {
                        thread.tracee.put_back(info);
                    }
                }
                // A signal that came before the call is delivered before it.
                if thread.tracee.held.is_empty() && self.syscall(id)?.yields {
                    *left = 0;
                }
                Ok(())
            }
            Stop::Special => self.carry_out(id),
            Stop::Fault(info) => {
                let (thread, stream) = self.both(id);
                let exception = Exception::reported(info, &mut stream.machine, thread.registers.pc);
                self.raise(id, exception, None)
            }
            Stop::Signalled | Stop::Budget | Stop::Gate | Stop::Probe => Ok(()),
        }
    }

    /// Lets a thread whose ticks are spent go on to a store, if the turn says so and it matters.
    fn overrun(&mut self, id: ThreadId, turn: Turn) -> Result<()> {
        let Some(choice) = turn.stores_more.filter(|_| !self.ready.is_empty()) else {
            return Ok(());
        };
        let (thread, stream) = self.both(id);
        let stores = stores_ahead(&mut stream.machine, thread.registers.pc);
        let Some(gate) = choice.checked_rem(stores.len()).map(|index| stores[index]) else {
            return Ok(());
        };
        stream.machine.add_gate(gate);
        let stop = self.run(id, &mut 0, Phase::Arrived);
        self.stream_of(id).machine.remove_gate(gate);
        self.see_to(id, stop?, &mut 0)
    }

    /// Does what the next instruction would, since it may not run on the processor.
    fn carry_out(&mut self, id: ThreadId) -> Result<()> {
        let thread = &mut self.threads[id];
        let stream = &mut self.streams[thread.stream];
        let mut registers = thread.current_registers()?;
        thread.begun = true;
        self.cpu.set_core(Pin::apparent_cpu(&thread.affinity));
        let instruction = match stream.machine.decode(registers.pc) {
            Ok(instruction) => instruction,
            Err(address) => {
                let exception = Exception::page_fault(&stream.machine, address, Access::Fetch);
                return self.raise(id, exception, None);
            }
        };
        // If this fails the thread is dead, and the next request will say so.
        let mut vectors = || thread.tracee.vectors().unwrap_or(VectorState(Vec::new()));
        let (kind, writes) =
            match self
                .cpu
                .execute(&instruction, &mut registers, &mut vectors, &stream.machine)
            {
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
        stream.effects.push(Effect::Registers(registers.into()));
        self.log(id, kind)?;
        let thread = &mut self.threads[id];
        (thread.registers, thread.begun) = (registers, false);
        Ok(())
    }
}
