//! The main loop: give a timeslice to a thread that can run, or wait until there is one.

use std::time::{Duration, Instant};

use reprise_abi::syscall::Call;
use reprise_abi::{Memory, Pid, StreamId, ThreadId, Ticks};
use reprise_cpu::frame::{Action, SignalSet};
use reprise_machine::Error::Died;
use reprise_machine::{
    Launch, Machine, Pin, PreemptionTimer, Progress, Status, Tracee, next_status,
};
use reprise_trace::{Ending, Kind, Origin, Summary, Writer};

use crate::event_log::EventLog;
use crate::interrupts::Interrupts;
use crate::model::descriptors::Channels;
use crate::model::kernel::KernelModel;
use crate::model::stream::Stream;
use crate::model::task::{Process, State, Thread};
use crate::model::tree::ProcessTree;
use crate::schedule::{RunQueue, Schedule};
use crate::{Error, Outcome, Request, Result, procfs};

/// How often to check for a timeout, a deadlock and the recorder's own signals.
const CHECK_PERIOD: Duration = Duration::from_millis(10);
/// At most this much is lost if the recorder is killed.
const FLUSH: Duration = Duration::from_millis(500);

/// Is told of a call before the thread with this id makes it. It sees each call that may change
/// what a path leads to.
pub type CallObserver<'a> = dyn FnMut(&Call, Pid, &dyn Memory) + 'a;

pub struct Recorder<'a> {
    pub log: EventLog<'a>,
    pub tree: ProcessTree,
    pub kernel: KernelModel,
    pub queue: RunQueue,
    pub pin: Pin,
    pub interrupts: Interrupts,
    /// Where to put the first stream's machine when that stream ends, if its code cache is wanted.
    pub machine_return: Option<&'a mut Option<Machine>>,
    pub call_observer: Option<&'a mut CallObserver<'a>>,
    rounds: Rounds,
}

/// The times by which the main loop goes.
struct Rounds {
    started: Instant,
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
            kernel: KernelModel::new(channels),
            queue: RunQueue::new(schedule),
            pin: Pin::here(),
            interrupts,
            machine_return: None,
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
        let launch = Launch {
            program: &request.program,
            arguments: &request.arguments,
            blocked: self.interrupts.blocked_before(),
            single_threaded: false,
        };
        self.take_command(launch.start()?)?;
        let _timer = PreemptionTimer::start()?;
        while self.round()? {}
        Ok(self.outcome(is_wanted))
    }

    pub fn outcome(&mut self, is_wanted: impl FnOnce(Ending) -> bool) -> Outcome {
        let ending = self.tree.ending.unwrap_or(Ending::Killed(libc::SIGKILL));
        Outcome {
            summary: Summary {
                ending,
                duration: self.rounds.started.elapsed(),
                events: self.log.events,
                warnings: std::mem::take(&mut self.log.warnings).into_iter().collect(),
            },
            binaries: if is_wanted(ending) {
                self.kernel.files.binaries()
            } else {
                Vec::new()
            },
        }
    }

    /// Takes over the command's process, which stands before its first instruction.
    pub fn take_command(&mut self, tracee: Tracee) -> Result<()> {
        self.tree.root = tracee.tid();
        let signals = |field| SignalSet(procfs::signals(self.tree.root, field));
        let (ignored, blocked) = (signals("SigIgn"), signals("SigBlk"));
        let mut actions = [Action::default(); 65];
        for (signal, action) in (0..).zip(&mut actions) {
            action.handler.0 = ignored.contains(signal).into();
        }
        self.tree
            .processes
            .insert(self.tree.root, Process::new(actions));
        let id = self.admit(Thread::new(
            tracee,
            self.tree.root,
            blocked,
            self.pin.allowed().into(),
        ));
        self.begin_program(id, Origin::Command)?;
        self.make_ready(id);
        Ok(())
    }

    /// Gives one thread a timeslice, or waits for a while. Says whether the tree still lives.
    pub fn round(&mut self) -> Result<bool> {
        let Some(now) = self.housekeep()? else {
            return Ok(false);
        };
        self.expire_futexes(now);
        match self.queue.ready.is_empty() {
            true => self.idle(
                self.kernel
                    .futexes
                    .next_deadline()
                    .unwrap_or(now + CHECK_PERIOD),
            ),
            false => self.next_timeslice()?,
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
    pub fn housekeep(&mut self) -> Result<Option<Instant>> {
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

    fn next_timeslice(&mut self) -> Result<()> {
        if let Some((id, timeslice)) = self.queue.next(&mut self.tree.threads) {
            self.unless_killed(id, |this| this.run_timeslice(id, timeslice))?;
            self.make_ready(id);
        }
        Ok(())
    }

    fn periodic_checks(&mut self, now: Instant, idle: Duration) -> Result<Option<Ending>> {
        // A held thread hears of no signal, so those that are in for a longer wait go to sleep.
        let is_waiting = |thread: &Thread| thread.is_held() && !thread.is_queued;
        let waiting = self
            .tree
            .threads
            .iter()
            .filter(|(_, thread)| is_waiting(thread));
        for id in waiting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.unless_killed(id, |this| this.tree.threads[id].park())?;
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
        match act(self) {
            Err(Error::Machine(error)) if matches!(error, Died(_)) || procfs::is_dying(pid) => {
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
            match std::mem::take(&mut thread.state) {
                State::InKernel(call) => thread.state = State::Returning(call, result),
                other => thread.state = other,
            }
            self.interrupt_futex_wait(id);
            self.make_ready(id);
        }
        if status == Status::Woken && std::mem::take(&mut self.tree.processes[pid].is_suspended) {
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
            && !self.tree.processes[thread.pid].is_suspended
            && !self.kernel.attachments.holds(id)
            && !std::mem::replace(&mut thread.is_queued, true)
        {
            match thread.credit {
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
    pub fn admit(&mut self, mut thread: Thread) -> ThreadId {
        thread.born = self.kernel.clock.now();
        self.kernel
            .objects
            .outsiders
            .mappers
            .insiders
            .insert(thread.pid);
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
        stream.population = 1;
        self.tree.streams.insert(id, stream);
        self.track_environment(id);
        id
    }

    /// Makes `id` its stream's running thread, and logs what has changed while others ran.
    pub fn enter(&mut self, id: ThreadId) -> Result<()> {
        let stream_id = self.tree.threads[id].stream;
        self.tree.streams[stream_id].catch_up();
        if std::mem::replace(&mut self.log.entered, stream_id) != stream_id {
            self.expose(stream_id);
        }
        let stream = &mut self.tree.streams[stream_id];
        let previous = std::mem::replace(&mut stream.running, id);
        if previous != id {
            let location =
                (stream.departed.take()).unwrap_or_else(|| self.tree.threads[previous].location());
            let own_ticks = Ticks(0);
            self.log.append(
                stream_id,
                stream,
                location,
                Kind::Switch { to: id, own_ticks },
            )
        } else if !stream.effects.is_empty() {
            self.log(id, Kind::Outside)
        } else {
            Ok(())
        }
    }

    /// Logs an event where the running thread stands, with the effects that have gathered.
    pub fn log(&mut self, id: ThreadId, kind: Kind) -> Result<()> {
        let (thread, stream) = self.tree.both(id);
        self.log
            .append(thread.stream, stream, thread.location(), kind)
    }
}

impl Drop for Recorder<'_> {
    /// After an error, there may be processes left.
    fn drop(&mut self) {
        // Their last events are still to be written, and need the values that they have read.
        for stream in self.tree.streams.keys().copied().collect::<Vec<_>>() {
            self.poll_environment(stream);
        }
        for pid in self.tree.processes.keys().copied().collect::<Vec<_>>() {
            self.tree.kill(pid);
            self.tree.reap(pid);
        }
    }
}
