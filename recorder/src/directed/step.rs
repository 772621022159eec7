//! Running one thread up to its next halt.

use iced_x86::Mnemonic;
use nix::time::ClockId;
use reprise_abi::syscall::{Call, Reach, Sysno};
use reprise_abi::{Address, Registers, ThreadId};
use reprise_machine::{Machine, Phase, Region, Stop};

use super::{CallChange, Halt, Leeway, MemoryAccess};
use crate::Result;
use crate::recorder::Recorder;
use crate::run_loop::Policy;

/// About a millisecond.
const SLICE: u64 = 500_000;
/// So few ticks that their accesses fit in the log.
const LOGGED_BUDGET: u64 = 2_000;
/// So few ticks that a loop of clock readings soon gives the others their timeslice.
const SHORT_BUDGET: u64 = 10_000;
/// What a clock reading takes from a slice. A loop of them takes far longer than its ticks say.
const READING_TICKS: u64 = 4_000;

/// One thread's run from a halt to the next.
#[derive(Default)]
pub struct Slice {
    /// What becomes of the call that it has halted before, unless that is made as it is.
    pub change: Option<CallChange>,
    /// Whether it is likely to read the clock over and over.
    pub expects_readings: bool,
    /// How often it has read the clock or the processor's counter without a halt.
    pub readings: u64,
    /// How far it may run ahead, unless its call disturbs another thread.
    pub leeway: Option<Leeway>,
    ticks: u64,
    /// How many threads were ready when it began.
    ready: usize,
    /// The ticks and the events that the clock has been told of.
    counted: (u64, u64),
}

impl Slice {
    /// The ticks that it may still run for. `None` once it is over.
    fn left(&self) -> Option<u64> {
        SLICE.checked_sub(self.ticks + READING_TICKS * self.readings)
    }
}

/// The halt of a thread that stands at a switch point or a call with these registers.
pub fn halt_at(machine: &mut Machine, registers: &Registers) -> Halt {
    let instruction = machine.decode(registers.pc).ok();
    if instruction.is_some_and(|it| it.mnemonic() == Mnemonic::Syscall) {
        return Halt::Call(Call::from_registers(registers));
    }
    let access = machine.access(registers.pc);
    Halt::Point(registers.pc, access.map(|access| access.touch(registers)))
}

/// What goes into a process's code once it has a second thread, or can write shared memory. Until then it runs
/// as in any recording, and so can take its code from the persisted cache.
pub struct Hooks<'a> {
    /// The switch points besides locked instructions.
    pub points: &'a [Address],
    /// The switch points that do not halt.
    pub muted: &'a [Address],
    pub logs_accesses: bool,
    /// Whether it gets them even with one thread, as its async tasks need no second one to race.
    pub keeps_points: bool,
    /// Is told of the accesses that are logged.
    pub seen: &'a mut dyn FnMut(MemoryAccess),
}

/// The policy of a directed run: a thread runs up to a switch point, a call or the end of its slice.
struct UntilHalt<'a, 'h> {
    slice: &'a mut Slice,
    hooks: Hooks<'h>,
}

impl Policy for UntilHalt<'_, '_> {
    type End = Halt;

    fn advance(&mut self, recorder: &mut Recorder<'_>, id: &mut ThreadId) -> Result<Option<Halt>> {
        recorder.advance(*id, self.slice, &mut self.hooks)
    }
}

impl Recorder<'_> {
    pub(super) fn step(
        &mut self,
        id: ThreadId,
        slice: &mut Slice,
        hooks: Hooks<'_>,
    ) -> Result<Halt> {
        (slice.ready, slice.counted) = (self.queue.ready.len(), (self.tree.ticks, self.log.events));
        let (policy, mut halt) = (UntilHalt { slice, hooks }, None);
        self.unless_killed(id, |this| {
            this.run_thread(&mut { id }, |_| policy).map(|at| halt = at)
        })?;
        self.count_work(slice);
        Ok(halt.unwrap_or(Halt::Off))
    }

    fn count_work(&mut self, slice: &mut Slice) {
        let now = (self.tree.ticks, self.log.events);
        let (ticks, events) = std::mem::replace(&mut slice.counted, now);
        (self.kernel.clock).count_work(now.0 - ticks, now.1 - events);
    }

    /// Tells the process what it needs to pass switch points by itself, in its next run.
    fn prepare_to_pass(&mut self, id: ThreadId, slice: &mut Slice) {
        self.count_work(slice);
        let has_sleeper = self.tree.in_kernel().next().is_some();
        let is_disturbed =
            self.queue.ready.len() != slice.ready || has_sleeper && self.kernel.has_acted;
        let ((thread, stream), clock) = (self.tree.both(id), &mut self.kernel.clock);
        stream.machine.log_stack(thread.registers.sp());
        if let Some(mut leeway) = slice.leeway.take().filter(|_| !is_disturbed) {
            if has_sleeper {
                leeway.reach = leeway.reach.min(Reach::Threads);
            }
            stream.machine.log_points(stream.ticks, &leeway);
        }
        if clock.is_virtual() {
            let clocks = [ClockId::CLOCK_REALTIME, ClockId::CLOCK_MONOTONIC];
            let readings = clocks.map(|it| clock.reading(it).unwrap_or_default());
            stream.machine.set_virtual_clock(stream.ticks, readings);
        }
    }

    /// Makes the call that a thread has halted before, or else runs it up to its next stop.
    fn advance(
        &mut self,
        id: ThreadId,
        slice: &mut Slice,
        hooks: &mut Hooks<'_>,
    ) -> Result<Option<Halt>> {
        let (thread, stream) = self.tree.both(id);
        let (pc, before) = (thread.registers.pc, stream.ticks);
        let halted = thread.halted.take().filter(|&(at, _)| at == pc);
        let is_at_call = matches!(halted, Some((_, Stop::Syscall)));
        if is_at_call && let Some(change) = slice.change.take() {
            return self.changed_syscall(id, change).map(|()| None);
        }
        if is_at_call && !self.delegate_call(id) {
            return self.handle_stop(id, Stop::Syscall, &mut 0).map(|()| None);
        }
        let phase = halted.map_or(Phase::Arrived, |_| Phase::PastBreakpoint);
        let stream = self.tree.stream_of(id);
        let is_common = |region: &Region| region.is_shared() && region.protection.writable();
        let is_concurrent = stream.thread_count > 1
            || hooks.keeps_points
            || stream.inherited.shares && stream.machine.space().regions().any(is_common);
        if is_concurrent && !stream.machine.cache.has_points() {
            stream.machine.cache.add_points(hooks.points);
            stream.machine.cache.log_accesses(hooks.logs_accesses);
            stream.machine.mute_points(hooks.muted);
        }
        let is_logged = is_concurrent && stream.machine.cache.logs_accesses();
        stream.machine.enable_points(is_concurrent);
        let longest = match (is_logged, slice.expects_readings) {
            (true, _) => LOGGED_BUDGET,
            (false, true) => SHORT_BUDGET,
            (false, false) => SLICE,
        };
        let mut budget = slice.left().unwrap_or(0).min(longest);
        self.prepare_to_pass(id, slice);
        let stop = self.run(&[id], &mut budget, phase)?;
        self.count_work(slice);

        let (thread, stream) = self.tree.both(id);
        // Each reading of a clock that is ahead is a halt.
        if !self.kernel.clock.is_ahead() {
            let calls = stream.machine.journal();
            slice.readings += calls.filter(|it| it.is(Sysno::clock_gettime)).count() as u64;
        }
        slice.readings += u64::from(matches!(stop, Stop::Special));
        let is_left_to_us = is_at_call && stream.ticks == before;
        let accesses = stream.machine.take_accesses();
        accesses.take_while(|_| is_logged).for_each(&mut hooks.seen);
        // A slice begins anew at each switch point, whether or not that has stopped.
        let last = stream.machine.passed_points(thread.registers).last();
        slice.ticks = match last {
            Some(point) if point.ticks >= before => stream.ticks.since(point.ticks),
            _ => slice.ticks + stream.ticks.since(before),
        };
        let halt = match stop {
            // The budget may have been cut, or be only a part of the slice.
            Stop::Budget => return Ok(slice.left().is_none().then_some(Halt::Slice)),
            // It has not moved. Which thread hears of an ignored signal must not add a halt.
            Stop::Signalled if stream.ticks == before && thread.registers.pc == pc => {
                thread.halted = halted;
                return Ok(None);
            }
            Stop::Syscall if thread.tracee.held.is_empty() && !is_left_to_us => {
                Halt::Call(Call::from_registers(&thread.registers))
            }
            Stop::Breakpoint => halt_at(&mut stream.machine, &thread.registers),
            _ => return self.handle_stop(id, stop, &mut 0).map(|()| None),
        };
        thread.halted = Some((thread.registers.pc, stop));
        Ok(Some(halt))
    }
}
