//! One run of a fork server's command, a step at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Moment, Pid, Registers, StreamId, ThreadId};
use reprise_machine::{Cache, Doing, EarlierStack, PassedPoint, PreemptionTimer, Stop};
use reprise_trace::{Ending, FileId, Mapped};
use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::Backlog;
use super::capture::Capture;
use super::step::{Hooks, Slice};
use super::{Halt, Leeway, MemoryAccess, OutputSink, RunMode};
use crate::model::spares::Spares;
use crate::procfs::Stat;
use crate::recorder::Recorder;
use crate::{Outcome, Result};

/// A thread that has read the clock this often in one step is likely to go on with that.
const MANY_READINGS: u64 = 16;
/// Each takes a descriptor, and a program may have thousands of threads.
const MOST_STATS: usize = 32;
const READ_OUTPUT: &str = "read the program's output";
/// How long to wait for a thread in the kernel to come back or to fall asleep.
const SETTLING: Duration = Duration::from_secs(1);
/// How often to ask the kernel about the threads, while only the world outside could wake one.
const POLL_PERIOD: Duration = Duration::from_micros(500);

/// A run in progress. Any method that takes a thread needs one that is [ready](Self::ready).
pub struct Execution<'a> {
    pub(super) recorder: Recorder<'a>,
    pub(super) mode: RunMode,
    points: &'a mut Vec<Address>,
    muted: Vec<Address>,
    /// Whether a call has been made since the threads in the kernel were last looked at.
    pub(super) may_be_unsettled: bool,
    pub(super) backlog: Option<Backlog>,
    /// The thread that has run last and the copy of its stack, while that is up to date.
    pub(super) last_stop: Option<(ThreadId, PassedPoint)>,
    polled_at: Instant,
    is_machine_busy: bool,
    /// Those of some threads that have been in the kernel, kept open.
    stats: FxHashMap<Pid, Stat>,
    /// What is known of the next step of some threads.
    pub(super) slices: FxHashMap<ThreadId, Slice>,
    readings: u64,
    halts: u64,
    /// The streams that have their switch points even with one thread.
    with_points: FxHashSet<StreamId>,
    capture: &'a mut Capture,
    output: &'a mut OutputSink<'a>,
    _timer: PreemptionTimer,
}

impl<'a> Execution<'a> {
    pub(super) fn new(
        recorder: Recorder<'a>,
        mode: RunMode,
        points: &'a mut Vec<Address>,
        capture: &'a mut Capture,
        output: &'a mut OutputSink<'a>,
    ) -> Result<Self> {
        Ok(Self {
            recorder,
            mode,
            points,
            muted: Vec::new(),
            may_be_unsettled: false,
            backlog: None,
            last_stop: None,
            polled_at: Instant::now(),
            is_machine_busy: false,
            stats: FxHashMap::default(),
            slices: FxHashMap::default(),
            readings: 0,
            halts: 0,
            with_points: FxHashSet::default(),
            capture,
            output,
            _timer: PreemptionTimer::start()?,
        })
    }

    /// Gives the machines that it has left.
    pub(super) fn end(mut self) -> Result<Spares> {
        self.recorder.abandon(Ending::Interrupted(libc::SIGKILL))?;
        self.capture.drain(self.output).doing(READ_OUTPUT)?;
        Ok(std::mem::take(&mut self.recorder.spares))
    }

    /// For a run that is not directed: gives a thread a timeslice. Says whether the run goes on.
    pub fn round(&mut self) -> Result<bool> {
        self.drain_output()?;
        self.recorder.round()
    }

    fn drain_output(&mut self) -> Result<()> {
        Ok(self.capture.drain_if_full(self.output).doing(READ_OUTPUT)?)
    }

    /// Catches up with the kernel, so that which threads are ready does not depend on its timing.
    /// Says whether the run goes on.
    pub fn settle(&mut self) -> Result<bool> {
        if self.backlog.is_some() {
            return Ok(true);
        }
        let now = Instant::now();
        if std::mem::take(&mut self.may_be_unsettled) {
            self.await_kernel()?;
        }
        if now < self.polled_at + POLL_PERIOD && self.ready().next().is_some() {
            return self.fire_overdue().map(|()| true);
        }
        self.polled_at = now;
        let goes_on = self.recorder.between_timeslices()?.is_some();
        self.fire_overdue()?;
        Ok(goes_on)
    }

    /// Whether a thread in the kernel may be on its way back.
    pub(super) fn may_have_woken(&self) -> bool {
        self.may_be_unsettled && self.recorder.tree.in_kernel().next().is_some()
    }

    /// The call that a thread has halted before.
    pub(super) fn next_call(&self, id: ThreadId) -> Option<Call> {
        let thread = &self.recorder.tree.threads[id];
        let is_at_call = matches!(thread.halted, Some((_, Stop::Syscall)));
        is_at_call.then(|| Call::from_registers(&thread.registers))
    }

    /// Waits until each thread in the kernel has come back or fallen asleep.
    fn await_kernel(&mut self) -> Result<()> {
        let since = Instant::now();
        self.recorder.poll_statuses()?;
        while self.is_kernel_busy() && since.elapsed() < SETTLING {
            self.give_way();
            self.recorder.poll_statuses()?;
        }
        Ok(())
    }

    /// Lets a thread in the kernel have the CPU. A yield is quickest, but on a busy machine it gives
    /// some other program a whole time slice, and a sleep does not.
    fn give_way(&mut self) {
        const SLOW_YIELD: Duration = Duration::from_millis(1);
        const MOMENT: Duration = Duration::from_micros(20);
        let since = Instant::now();
        if self.is_machine_busy {
            self.recorder.idle(since + MOMENT);
        } else {
            std::thread::yield_now();
            self.is_machine_busy = since.elapsed() > SLOW_YIELD;
        }
    }

    fn is_kernel_busy(&mut self) -> bool {
        let tree = &self.recorder.tree;
        self.stats.retain(|tid, _| tree.by_tid.contains_key(tid));
        tree.in_kernel().any(|thread| {
            if self.stats.len() == MOST_STATS {
                self.stats.clear();
            }
            let stat = self.stats.entry(thread.tid());
            !stat.or_insert_with_key(|&tid| Stat::of(tid)).is_asleep()
        })
    }

    /// The threads that can take a step, in no order.
    pub fn ready(&self) -> impl Iterator<Item = ThreadId> {
        self.recorder.queue.ready.iter().copied()
    }

    /// How many threads have been born. They are numbered from 1, in that order.
    pub fn births(&self) -> u32 {
        self.recorder.tree.threads_born
    }

    /// The ticks of all the steps so far.
    pub fn ticks(&self) -> u64 {
        self.recorder.tree.ticks - self.ticks_ahead()
    }

    /// How many halts there have been.
    pub fn halts(&self) -> u64 {
        self.halts
    }

    /// Gives a thread's process its switch points even while that has one thread.
    pub fn keep_points(&mut self, id: ThreadId) {
        self.with_points
            .insert(self.recorder.tree.threads[id].stream);
    }

    /// How often the threads have read the clock without a halt, near enough.
    pub fn readings(&self) -> u64 {
        self.readings
    }

    /// Runs a thread past where it stands, up to its next halt. If accesses are logged, `seen` is told of the
    /// accesses that it makes while another thread or process could see them.
    ///
    /// With a `leeway`, it may be past the halts that are given. Within that, the caller promises to run
    /// no other thread, to let no time pass, to change no call, and to look at no memory but its stack.
    /// It gets none if its call makes another thread ready.
    pub fn step(
        &mut self,
        id: ThreadId,
        leeway: Option<Leeway>,
        seen: &mut dyn FnMut(MemoryAccess),
    ) -> Result<Halt> {
        self.halts += 1;
        if self.halts == self.mode.virtual_halts {
            self.recorder.kernel.clock.make_real();
            self.recorder.reconfigure_buffers();
        }
        if let Some(halt) = self.next_in_backlog() {
            return Ok(halt);
        }
        self.last_stop = None;
        let leeway = leeway.filter(|_| self.is_undisturbed(id));
        // A sleeper must wake from one call before the next, or timing would decide what it sees.
        if self.may_have_woken() && self.next_call(id).is_some_and(|it| it.may_wake_sleeper()) {
            self.await_kernel()?;
            if !self.recorder.tree.threads.contains_key(&id) {
                return Ok(Halt::Off);
            }
        }
        self.recorder.tree.stream_of(id).machine.log_no_points();
        let halt = self.run_to_halt(id, leeway, seen)?;
        self.open_backlog(id, halt);
        Ok(self.next_in_backlog().unwrap_or(halt))
    }

    fn run_to_halt(
        &mut self,
        id: ThreadId,
        leeway: Option<Leeway>,
        seen: &mut dyn FnMut(MemoryAccess),
    ) -> Result<Halt> {
        let recorder = &mut self.recorder;
        let events = recorder.log.events;
        let mut slice = self.slices.remove(&id).unwrap_or_default();
        slice.leeway = leeway;
        let hooks = Hooks {
            points: self.points,
            muted: &self.muted,
            logs_accesses: self.mode.logs_accesses,
            keeps_points: self.with_points.contains(&recorder.tree.threads[id].stream),
            seen,
        };
        let halt = recorder.step(id, &mut slice, hooks)?;
        tracing::trace!(thread = %id, ?halt, ready = recorder.queue.ready.len(), "halt");
        if halt == Halt::Off && recorder.tree.threads.contains_key(&id) {
            recorder.dequeue(id);
            recorder.make_ready(id);
        }
        self.may_be_unsettled |=
            halt == Halt::Off || std::mem::take(&mut recorder.kernel.has_acted);
        self.readings += slice.readings;
        if slice.readings >= MANY_READINGS {
            self.slices.entry(id).or_default().expects_readings = true;
        }
        if self.recorder.log.events > events && self.recorder.kernel.printer == Some(id) {
            self.drain_output()?;
        }
        Ok(halt)
    }

    /// Makes switch points of these instructions, from now on.
    pub fn add_points(&mut self, points: &[Address]) {
        self.points.extend(points);
        self.hooked_caches().for_each(|it| it.add_points(points));
    }

    fn hooked_caches(&mut self) -> impl Iterator<Item = &mut Cache> {
        let streams = self.recorder.tree.streams.values_mut();
        (streams.map(|it| &mut it.machine.cache)).filter(|it| it.has_points())
    }

    /// Has every process pass these switch points without a halt, and no others.
    pub fn mute_points(&mut self, points: Vec<Address>) {
        for stream in self.recorder.tree.streams.values_mut() {
            stream.machine.mute_points(&points);
        }
        self.muted = points;
    }

    /// Says whether accesses are reported from now on. A change means translating all anew.
    pub fn log_accesses(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.mode.logs_accesses, is_on) != is_on {
            self.hooked_caches().for_each(|it| it.log_accesses(is_on));
        }
    }

    /// Undoes every [`Self::skip`] in a thread's process.
    pub fn skip_none(&mut self, id: ThreadId) {
        self.recorder.tree.stream_of(id).machine.clear_skips();
    }

    /// Lets a thread pass so many times, without a halt, where it stood with these registers.
    pub fn skip(&mut self, id: ThreadId, registers: &Registers, passes: u32) {
        let stream = self.recorder.tree.stream_of(id);
        stream.machine.skip_point(registers, passes);
    }

    /// Changes a thread's memory, if it could itself. The trace has that as an input.
    pub fn write(&mut self, id: ThreadId, address: Address, bytes: Vec<u8>) {
        self.last_stop = None;
        // If it could not, its own store is about to fault.
        let _ = self.recorder.tree.stream_of(id).store(address, bytes);
    }

    /// Ends the run as `ending`, if it still goes on, and says how it went.
    pub fn finish(&mut self, ending: Ending) -> Result<Outcome> {
        self.recorder.abandon(ending)?;
        Ok(self.recorder.outcome(|_| true))
    }

    /// A thread's registers.
    pub fn registers(&self, id: ThreadId) -> &Registers {
        let passed = self.passed_point(id).map(|it| &it.registers);
        passed.unwrap_or(&self.recorder.tree.threads[id].registers)
    }

    /// The kernel's number for a thread.
    pub fn tid(&self, id: ThreadId) -> Pid {
        self.recorder.tree.tid(id)
    }

    /// The moment at which a thread would take its next step, if it were the next to run.
    pub fn moment(&self, id: ThreadId) -> Moment {
        let mut moment = self.recorder.tree.moment_of(id);
        if let Some(point) = self.passed_point(id) {
            (moment.ticks, moment.pc) = (point.ticks, point.registers.pc);
        }
        moment.ticks += u64::from(self.recorder.tree.streams[moment.stream].running != id);
        moment
    }

    /// A thread's memory.
    pub fn memory(&self, id: ThreadId) -> EarlierStack<'_> {
        let stop = self.last_stop.as_ref().filter(|it| it.0 == id);
        let point = self.passed_point(id).or(stop.map(|it| &it.1));
        self.recorder.tree.machine(id).memory_at(point)
    }

    /// The code that a thread's process has mapped.
    pub fn modules(&self, id: ThreadId) -> &[Mapped] {
        let stream = &self.recorder.tree.streams[self.recorder.tree.threads[id].stream];
        &stream.inherited.modules
    }

    /// The program of a thread's process, unless that is the command's own.
    pub fn other_program(&self, id: ThreadId) -> Option<&Path> {
        let stream = &self.recorder.tree.streams[self.recorder.tree.threads[id].stream];
        let binaries = &self.recorder.kernel.files.binaries;
        // The command's binary is the first that is stored.
        let is_other = binaries.keys().any(|it| it.0 < stream.inherited.program.0);
        Some(
            &*binaries
                .get(&stream.inherited.program)
                .filter(|_| is_other)?
                .path,
        )
    }

    /// The path and the contents of a module's file.
    pub fn binary(&self, file: FileId) -> Option<(PathBuf, Arc<[u8]>)> {
        self.recorder.kernel.files.read(file)
    }
}
