//! The main loop: give a timeslice to a thread that can run, or wait until there is one.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reprise_abi::syscall::Call;
use reprise_abi::{Memory, Pid, Registers, SignalSet, StreamId, ThreadId, Ticks};
use reprise_cpu::frame::Action;
use reprise_machine::Error::Died;
use reprise_machine::{Launch, Pin, PreemptionTimer, Progress, Status, Tracee, next_status};
use reprise_trace::{Ending, Kind, Origin, Summary, Writer};

use crate::event_log::EventLog;
use crate::interrupts::Interrupts;
use crate::model::descriptors::Channels;
use crate::model::kernel::KernelModel;
use crate::model::outsiders::Outsiders;
use crate::model::spares::Spares;
use crate::model::stream::Stream;
use crate::model::task::{Process, State, Thread};
use crate::model::tree::ProcessTree;
use crate::schedule::{RunQueue, Schedule};
use crate::{Error, Result, procfs};

/// How often to check for a timeout, a deadlock and the recorder's own signals.
const CHECK_PERIOD: Duration = Duration::from_millis(10);
/// At most this much is lost if the recorder is killed.
const FLUSH: Duration = Duration::from_millis(500);

/// Is told of a call before the thread with this id makes it. It sees each call that may change
/// what a path leads to.
pub type CallObserver<'a> = dyn FnMut(&Call, Pid, &dyn Memory) + 'a;

/// What to record. The program inherits this process's environment, folder and descriptors.
#[derive(Clone, Debug)]
pub struct Request {
    /// The file to run.
    pub program: PathBuf,
    /// Its arguments, from the zeroth.
    pub arguments: Vec<OsString>,
    /// How its threads take turns.
    pub schedule: Schedule,
    /// How long it may run.
    pub timeout: Option<Duration>,
}

/// How a recording went.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What to finish the trace with.
    pub summary: Summary,
    /// The ELF files that ran, with their contents.
    pub binaries: Vec<(PathBuf, Arc<[u8]>)>,
}

pub struct Recorder<'a> {
    pub log: EventLog<'a>,
    pub tree: ProcessTree,
    pub kernel: KernelModel,
    pub outsiders: Outsiders,
    pub queue: RunQueue,
    pub pin: Pin,
    pub interrupts: Interrupts,
    pub spares: Spares,
    pub call_observer: Option<&'a mut CallObserver<'a>>,
    pub rounds: Rounds,
}

/// The times by which the main loop goes.
pub struct Rounds {
    pub started: Instant,
    checks_at: Instant,
    flush_at: Instant,
    /// When a thread could last run.
    busy_at: Instant,
}

impl<'a> Recorder<'a> {
    pub fn new(
        trace: &'a mut Writer,
        schedule: Schedule,
        channels: Channels,
        interrupts: Interrupts,
    ) -> Self {
        let now = Instant::now();
        Self {
            log: EventLog::new(trace),
            tree: ProcessTree::default(),
            kernel: KernelModel {
                channels,
                ..KernelModel::default()
            },
            outsiders: Outsiders::default(),
            queue: RunQueue::new(schedule),
            pin: Pin::here(),
            interrupts,
            spares: Spares::default(),
            call_observer: None,
            rounds: Rounds {
                started: now,
                checks_at: now + CHECK_PERIOD,
                flush_at: now + FLUSH,
                busy_at: now,
            },
        }
    }

    pub fn record(
        mut self,
        request: &Request,
        is_wanted: impl FnOnce(Ending) -> bool,
    ) -> Result<Outcome> {
        if let Some(cpus) = self.pin.others() {
            self.log.trace.compress_on(cpus)?;
        }
        let launch = Launch {
            program: &request.program,
            arguments: &request.arguments,
            blocked: self.interrupts.blocked_before,
            single_threaded: false,
        };
        self.take_command(launch.start()?)?;
        let _timer = PreemptionTimer::start()?;
        while self.round()? {}
        Ok(self.outcome(is_wanted))
    }

    pub fn outcome(&mut self, is_wanted: impl FnOnce(Ending) -> bool) -> Outcome {
        let ending = self.tree.ending.unwrap_or(Ending::Killed(libc::SIGKILL));
        let binaries = is_wanted(ending).then(|| self.kernel.files.binaries());
        Outcome {
            summary: Summary {
                ending,
                duration: self.rounds.started.elapsed(),
                events: self.log.events,
                warnings: std::mem::take(&mut self.log.warnings).into_iter().collect(),
            },
            binaries: binaries.unwrap_or_default(),
        }
    }

    /// Takes over the command's process, which stands before its first instruction.
    pub fn take_command(&mut self, tracee: Tracee) -> Result<()> {
        let [ignored, blocked] = ["SigIgn:", "SigBlk:"].map(|it| procfs::signals(tracee.tid(), it));
        let mut actions = [Action::default(); 65];
        for (signal, action) in (0..).zip(&mut actions) {
            action.handler.0 = ignored.contains(signal).into();
        }
        let id = self.add_root(tracee, actions, blocked);
        self.begin_program(id, Origin::Command)?;
        self.make_ready(id);
        Ok(())
    }

    /// Adds the command's process and its first thread to the tree.
    pub fn add_root(&mut self, tracee: Tracee, actions: [Action; 65], mask: SignalSet) -> ThreadId {
        let pid = tracee.tid();
        self.tree.root = pid;
        self.tree.processes.insert(pid, Process::new(actions));
        self.add_thread(Thread::new(tracee, pid, mask, self.pin.allowed().into()))
    }

    /// Gives one thread a timeslice, or waits for a while. Says whether the tree still lives.
    pub fn round(&mut self) -> Result<bool> {
        let Some(now) = self.between_timeslices()? else {
            return Ok(false);
        };
        self.expire_futexes(now);
        if self.queue.ready.is_empty() {
            let deadline = self.kernel.futexes.next_deadline();
            self.idle(deadline.unwrap_or(now + CHECK_PERIOD));
        } else if let Some(ids) = self.parallel_threads() {
            self.run_in_parallel(ids)?;
        } else if let Some((id, timeslice)) = self.queue.next(&mut self.tree.threads) {
            let mut last = id;
            self.unless_killed(id, |this| this.run_timeslice(&mut last, timeslice))?;
            self.make_ready(last);
        }
        Ok(true)
    }

    /// Handles each wait status that the kernel has ready.
    pub fn poll_statuses(&mut self) -> Result<()> {
        while let Some((tid, status)) = next_status()? {
            if let Some(&id) = self.tree.by_tid.get(&tid) {
                self.unless_killed(id, |this| this.handle_status(id, status))?;
            }
        }
        Ok(())
    }

    /// Does the work that is due between timeslices. Gives the time, unless the tree is gone.
    pub fn between_timeslices(&mut self) -> Result<Option<Instant>> {
        self.poll_statuses()?;
        let now = Instant::now();
        self.watch_outsiders(now);
        if !self.queue.ready.is_empty() {
            self.rounds.busy_at = now;
        }
        if now >= self.rounds.checks_at && !self.tree.processes.is_empty() {
            self.rounds.checks_at = now + CHECK_PERIOD;
            if let Some(ending) = self.periodic_checks(now, now - self.rounds.busy_at)? {
                self.abandon(ending)?;
            }
        }
        if now >= self.rounds.flush_at {
            self.rounds.flush_at = now + FLUSH;
            self.log.trace.secure()?;
        }
        Ok((!self.tree.processes.is_empty()).then_some(now))
    }

    /// Sleeps until a thread may have something to report, or something is due.
    pub fn idle(&self, until: Instant) {
        let until = until.min(self.rounds.checks_at);
        (self.interrupts).sleep(until.saturating_duration_since(Instant::now()));
    }

    /// Has the next check for a deadlock come no later than `at`.
    pub fn check_by(&mut self, at: Instant) {
        self.rounds.checks_at = self.rounds.checks_at.min(at);
    }

    fn periodic_checks(&mut self, now: Instant, idle: Duration) -> Result<Option<Ending>> {
        // A held thread hears of no signal, so those that are in for a longer wait go to sleep.
        // The others take their next turn on their own kernel threads.
        for id in self.tree.threads.ids() {
            self.unless_killed(id, |this| match &mut this.tree.threads[id] {
                thread if thread.is_queued => {
                    thread.may_borrow = false;
                    Ok(())
                }
                thread => thread.park(),
            })?;
        }
        self.unblock_wanted_signals()?;
        let ending = self.relay_signals(now);
        Ok(ending.or_else(|| self.is_deadlocked(idle).then_some(Ending::Deadlock)))
    }

    /// Does something to a thread, if it lives. It may be killed at any point.
    pub fn unless_killed(
        &mut self,
        id: ThreadId,
        act: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(pid) = self.tree.threads.get(&id).map(|thread| thread.pid) else {
            return Ok(());
        };
        let is_dying = || procfs::pending(pid).contains(libc::SIGKILL);
        match act(self) {
            Err(Error::Machine(error)) if matches!(error, Died(_)) || is_dying() => {
                self.tree.kill(pid);
                self.handle_exit(pid, None)
            }
            other => other,
        }
    }

    /// Takes the kernel's report of a thread that was left in a call, or parked.
    fn handle_status(&mut self, id: ThreadId, status: Status) -> Result<()> {
        let thread = &mut self.tree.threads[id];
        thread.tracee.note(status);
        let (pid, progress) = (thread.pid, thread.tracee.advance(status)?);
        if let Progress::Returned(result) = progress {
            thread.is_parked = false;
            thread.return_from_kernel(result);
            self.interrupt_futex_wait(id);
            self.make_ready(id);
        }
        // Another thread may only now be telling of the `SIGCONT` that ended an earlier stop.
        let suspended_by = &mut self.tree.processes[pid].suspended_by;
        if status == Status::Woken && suspended_by.take_if(|it| *it == id).is_some() {
            for id in self.tree.processes[pid].threads.clone() {
                self.make_ready(id);
            }
        }
        Ok(())
    }

    /// Queues a thread, if it lives and has something to do.
    pub fn make_ready(&mut self, id: ThreadId) {
        if let Some(thread) = self.tree.threads.get_mut(&id)
            && matches!(thread.state, State::Ready | State::Returning(..))
            && !self.tree.processes[thread.pid].is_suspended()
            && !self.kernel.is_attached(id)
            && !std::mem::replace(&mut thread.is_queued, true)
        {
            match thread.unused_ticks {
                0 => self.queue.ready.push_back(id),
                _ => self.queue.ready.push_front(id),
            }
        }
    }

    pub fn dequeue(&mut self, id: ThreadId) {
        if std::mem::take(&mut self.tree.threads[id].is_queued) {
            self.queue.ready.retain(|&queued| queued != id);
        }
    }

    /// Numbers a new thread, whose process is known.
    pub fn add_thread(&mut self, mut thread: Thread) -> ThreadId {
        thread.born = self.kernel.clock.now();
        self.outsiders.mappers.insiders.insert(thread.pid);
        self.tree.threads_born += 1;
        let id = ThreadId(self.tree.threads_born);
        self.tree.by_tid.insert(thread.tid(), id);
        self.tree.processes[thread.pid].threads.push(id);
        self.tree.threads.insert(id, thread);
        id
    }

    /// Numbers a new stream, and moves its first thread in.
    pub fn open_stream(&mut self, mut stream: Stream) -> StreamId {
        self.tree.streams_opened += 1;
        let id = StreamId(self.tree.streams_opened);
        self.tree.threads[stream.running].stream = id;
        stream.thread_count = 1;
        if self.spares.is_repeated {
            stream.machine.cache.keep_code();
        }
        self.tree.streams.insert(id, stream);
        self.track_environment(id);
        id
    }

    /// Makes `id` its stream's running thread, and logs what has changed while others ran.
    pub fn enter(&mut self, id: ThreadId) -> Result<()> {
        let stream_id = self.tree.threads[id].stream;
        self.tree.streams[stream_id].log_outside_changes();
        if std::mem::replace(&mut self.log.entered, stream_id) != stream_id {
            self.snapshot_others(stream_id);
        }
        let stream = &mut self.tree.streams[stream_id];
        let previous = std::mem::replace(&mut stream.running, id);
        if previous != id {
            let location =
                (stream.exited_at.take()).unwrap_or_else(|| self.tree.threads[previous].location());
            let own_ticks = Ticks(0);
            let kind = Kind::Switch { to: id, own_ticks };
            self.log.append(stream_id, stream, location, kind)
        } else if !stream.effects.is_empty() {
            self.log(id, Kind::Outside)
        } else {
            Ok(())
        }
    }

    /// Logs an event where the running thread stands, with the effects that have gathered.
    pub fn log(&mut self, id: ThreadId, kind: Kind) -> Result<()> {
        let (thread, stream) = self.tree.both(id);
        (self.log).append(thread.stream, stream, thread.location(), kind)
    }

    /// Logs an event that ends the thread's instruction, and leaves it with these registers.
    pub fn log_and_move(&mut self, id: ThreadId, kind: Kind, registers: Registers) -> Result<()> {
        self.log(id, kind)?;
        let thread = &mut self.tree.threads[id];
        (thread.registers, thread.begun) = (registers, false);
        Ok(())
    }
}

impl Drop for Recorder<'_> {
    /// After an error, there may be processes left.
    fn drop(&mut self) {
        // Their last events are still to be written, and need the values that they have read.
        for stream in self.tree.streams.ids() {
            self.poll_environment(stream);
        }
        for pid in self.tree.processes.ids() {
            self.tree.kill(pid);
            self.tree.reap(pid);
        }
    }
}
