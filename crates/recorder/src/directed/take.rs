//! One run of a staged command, a step at a time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Memory, Moment, Pid, Registers, StreamId, ThreadId};
use reprise_machine::{Access, Machine, Phase, Pulse, Stop};
use reprise_trace::{Ending, FileId, Mapped};

use super::{Halt, Manner, Touch};
use crate::recorder::Recorder;
use crate::task::State;
use crate::{Outcome, Result, procfs};

/// About a millisecond.
const SLICE: u64 = 500_000;
/// So few ticks that their accesses fit in the log.
const LOGGED_LEG: u64 = 2_000;
/// How long to wait for a thread in the kernel to come back or to fall asleep.
const SETTLING: Duration = Duration::from_millis(200);

/// A run in progress. Any method that takes a thread needs one that is [ready](Self::ready).
pub struct Take<'a> {
    pub(super) recorder: Recorder<'a>,
    pub(super) manner: Manner,
    points: &'a mut Vec<Address>,
    /// The streams below this number have the points.
    next_stream: u32,
    /// Whether a call has been made since the threads in the kernel were last looked at.
    is_stirred: bool,
    _pulse: Pulse,
}

impl<'a> Take<'a> {
    pub(super) fn new(
        recorder: Recorder<'a>,
        manner: Manner,
        points: &'a mut Vec<Address>,
    ) -> Result<Self> {
        Ok(Self {
            next_stream: recorder.counts.streams + 1,
            recorder,
            manner,
            points,
            is_stirred: false,
            _pulse: Pulse::start()?,
        })
    }

    pub(super) fn end(mut self) -> Result<Option<Machine>> {
        self.recorder.abandon(Ending::Interrupted(libc::SIGKILL))?;
        Ok(self.recorder.spare.take())
    }

    /// For a [free](Manner::Free) run: gives a thread a turn. Says whether the run goes on.
    pub fn round(&mut self) -> Result<bool> {
        self.recorder.round()
    }

    /// Catches up with the kernel, so that which threads are ready does not depend on its timing.
    /// Says whether the run goes on.
    pub fn settle(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_stirred) {
            let until = Instant::now() + SETTLING;
            while self.is_kernel_busy() && Instant::now() < until {
                std::thread::yield_now();
                self.recorder.listen()?;
            }
        }
        let goes_on = self.recorder.look_round()?.is_some();
        self.fire_overdue()?;
        Ok(goes_on)
    }

    fn is_kernel_busy(&self) -> bool {
        let mut threads = self.recorder.threads.0.values();
        threads.any(|it| matches!(it.state, State::InKernel(_)) && !procfs::is_asleep(it.tid()))
    }

    /// The threads that can take a step, in no order.
    pub fn ready(&self) -> impl Iterator<Item = ThreadId> {
        self.recorder.ready.iter().copied()
    }

    /// How many threads have been born. They are numbered from 1, in that order.
    pub fn births(&self) -> u32 {
        self.recorder.counts.threads
    }

    /// The ticks of all the steps so far.
    pub fn ticks(&self) -> u64 {
        self.recorder.counts.ticks
    }

    /// Runs a thread past where it stands, up to its next halt. In a survey, `seen` is told of the
    /// accesses that it makes while it has company.
    pub fn step(&mut self, id: ThreadId, seen: &mut dyn FnMut(Touch)) -> Result<Halt> {
        let surveys = matches!(self.manner, Manner::Directed { surveys: true, .. });
        let recorder = &mut self.recorder;
        for new in self.next_stream..=recorder.counts.streams {
            if let Some(stream) = recorder.streams.0.get_mut(&StreamId(new)) {
                stream.machine.add_points(self.points);
                stream.machine.log_accesses(surveys);
            }
            self.next_stream = new + 1;
        }
        let (events, mut halt) = (recorder.counts.events, Halt::Off);
        recorder.surviving(id, |this| this.step(id, seen).map(|at| halt = at))?;
        if halt == Halt::Off && recorder.threads.0.contains_key(&id) {
            recorder.dequeue(id);
            recorder.make_ready(id);
        }
        self.is_stirred |= halt == Halt::Off || recorder.counts.events != events;
        Ok(halt)
    }

    /// Makes switch points of these instructions, from now on.
    pub fn add_points(&mut self, points: &[Address]) {
        self.points.extend(points);
        for stream in self.recorder.streams.0.values_mut() {
            stream.machine.add_points(points);
        }
    }

    /// Has the processes that there are now pass these switch points without a halt, and no others.
    pub fn mute_points(&mut self, points: &[Address]) {
        for stream in self.recorder.streams.0.values_mut() {
            stream.machine.mute_points(points);
        }
    }

    /// Says whether accesses are reported from now on. A change means translating all anew.
    pub fn survey(&mut self, is_on: bool) {
        if let Manner::Directed { surveys, .. } = &mut self.manner
            && std::mem::replace(surveys, is_on) != is_on
        {
            for stream in self.recorder.streams.0.values_mut() {
                stream.machine.log_accesses(is_on);
            }
        }
    }

    /// Undoes every [`Self::skip`] in a thread's process.
    pub fn skip_none(&mut self, id: ThreadId) {
        self.recorder.stream_of(id).machine.clear_skips();
    }

    /// Lets a thread pass so many times, without a halt, where it stood with these registers.
    pub fn skip(&mut self, id: ThreadId, registers: &Registers, passes: u32) {
        let stream = self.recorder.stream_of(id);
        stream.machine.skip_point(registers, passes);
    }

    /// Changes a thread's memory, if it could itself. The trace has that as an input.
    pub fn write(&mut self, id: ThreadId, address: Address, bytes: Vec<u8>) {
        // If it could not, its own store is about to fault.
        let _ = self.recorder.stream_of(id).store(address, bytes);
    }

    /// Ends the run as `ending`, if it still goes on, and says how it went.
    pub fn finish(&mut self, ending: Ending) -> Result<Outcome> {
        self.recorder.abandon(ending)?;
        Ok(self.recorder.outcome(|_| true))
    }

    /// A thread's registers.
    pub fn registers(&self, id: ThreadId) -> &Registers {
        &self.recorder.threads[id].registers
    }

    /// The kernel's number for a thread.
    pub fn tid(&self, id: ThreadId) -> Pid {
        self.recorder.threads[id].tid()
    }

    /// The moment at which a thread would take its next step, if it were the next to run.
    pub fn moment(&self, id: ThreadId) -> Moment {
        let mut moment = self.recorder.moment_of(id);
        moment.ticks += u64::from(self.recorder.streams[moment.stream].running != id);
        moment
    }

    /// A thread's memory.
    pub fn memory(&self, id: ThreadId) -> &dyn Memory {
        &self.recorder.streams[self.recorder.threads[id].stream].machine
    }

    /// The code that a thread's process has mapped.
    pub fn modules(&self, id: ThreadId) -> &[Mapped] {
        let stream = &self.recorder.streams[self.recorder.threads[id].stream];
        &stream.heritage.modules
    }

    /// The path and the contents of a module's file.
    pub fn binary(&self, file: FileId) -> Option<(PathBuf, Arc<[u8]>)> {
        self.recorder.files.read(file)
    }
}

impl Recorder<'_> {
    pub(super) fn step(&mut self, id: ThreadId, seen: &mut dyn FnMut(Touch)) -> Result<Halt> {
        self.enter(id)?;
        self.threads[id].unpark()?;
        let mut left = SLICE;
        while let Some(thread) = self.threads.0.get_mut(&id)
            && !self.processes[thread.pid].is_suspended
        {
            match std::mem::take(&mut thread.state) {
                State::Returning(underway, result) => self.conclude(id, underway, result)?,
                State::Ready if !thread.tracee.held.is_empty() => self.take_signal(id)?,
                State::Ready => {
                    if let Some(halt) = self.advance(id, &mut left, seen)? {
                        return Ok(halt);
                    }
                }
                waiting => {
                    thread.state = waiting;
                    break;
                }
            }
        }
        Ok(Halt::Off)
    }

    /// Makes the call that a thread has halted before, or else runs it up to its next stop.
    fn advance(
        &mut self,
        id: ThreadId,
        left: &mut u64,
        seen: &mut dyn FnMut(Touch),
    ) -> Result<Option<Halt>> {
        let (thread, stream) = self.both(id);
        let (pc, before) = (thread.registers.pc, stream.ticks);
        let phase = match thread.halted.take() {
            Some((at, Stop::Syscall)) if at == pc => {
                return self.see_to(id, Stop::Syscall, &mut 0).map(|()| None);
            }
            Some((at, _)) if at == pc => Phase::PastGate,
            _ => Phase::Arrived,
        };
        let has_company = stream.population > 1 || stream.heritage.shares;
        let is_logged = has_company && stream.machine.logs_accesses();
        stream.machine.heed_points(has_company);
        let mut leg = if is_logged {
            LOGGED_LEG.min(*left)
        } else {
            *left
        };
        let stop = self.run(id, &mut leg, phase)?;

        let (thread, stream) = self.both(id);
        let accesses = stream.machine.take_accesses();
        accesses.take_while(|_| is_logged).for_each(seen);
        let (pc, rest) = (
            thread.registers.pc,
            left.checked_sub(stream.ticks.since(before)),
        );
        *left = rest.unwrap_or(0);
        let halt = match stop {
            // The budget may have been cut, or be only a leg's.
            Stop::Budget => return Ok(rest.is_none().then_some(Halt::Slice)),
            Stop::Syscall if thread.tracee.held.is_empty() => {
                Halt::Call(Call::from_registers(&thread.registers))
            }
            Stop::Gate => {
                let access = stream.machine.decode(pc).ok().as_ref().and_then(Access::of);
                Halt::Point(pc, access.map(|access| access.touch(&thread.registers)))
            }
            _ => return self.see_to(id, stop, &mut 0).map(|()| None),
        };
        thread.halted = Some((pc, stop));
        Ok(Some(halt))
    }
}
