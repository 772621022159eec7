//! The main loop: give a turn to a thread that can run, or wait until there is one.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use reprise_abi::syscall::{Setting, Sysno};
use reprise_abi::{Moment, Pid, StreamId, ThreadId, Ticks};
use reprise_cpu::Cpu;
use reprise_cpu::frame::{Action, SignalSet};
use reprise_machine::Error::Died;
use reprise_machine::{Launch, Machine, Pin, Progress, Pulse, Status, Tracee, next_status};
use reprise_trace::{Ending, Event, Kind, Origin, Summary, Writer};

use crate::clock::Clock;
use crate::descriptors::Channels;
use crate::enclosure::Enclosure;
use crate::files::Files;
use crate::interrupts::Interrupts;
use crate::schedule::{Schedule, Scheduler};
use crate::sharing::Objects;
use crate::stream::Stream;
use crate::syscall::{Attachments, Futexes};
use crate::task::{Process, Standing, State, Table, Thread};
use crate::{Error, Outcome, Request, Result, procfs};

/// How often to look up from the program, at the clock and at our own signals.
const CHORES: Duration = Duration::from_millis(10);
/// At most this much is lost if the recorder is killed.
const FLUSH: Duration = Duration::from_millis(500);

/// The recorded command's own.
pub const FIRST_STREAM: StreamId = StreamId(1);

/// Ticks enough for a call to come back that does not wait.
const INTERLUDE: u64 = 10_000;

pub struct Recorder<'a> {
    pub trace: &'a mut Writer,
    pub threads: Table<ThreadId, Thread>,
    pub by_tid: Table<Pid, ThreadId>,
    pub processes: Table<Pid, Process>,
    pub streams: Table<StreamId, Stream>,
    pub ready: VecDeque<ThreadId>,
    pub futexes: Futexes,
    pub attachments: Attachments,
    /// Those that any process has made, with the calls that can therefore wait.
    pub settings: Vec<(Setting, Vec<Sysno>)>,
    pub files: Files,
    pub objects: Objects,
    pub channels: Channels,
    pub enclosure: Enclosure,
    pub cpu: Cpu,
    pub pin: Pin,
    pub interrupts: Interrupts,
    /// The thread that last began to write to stdout or stderr.
    pub printer: Option<ThreadId>,
    pub warnings: BTreeSet<String>,
    /// The process of the recorded command.
    pub root: Pid,
    /// How that ended, once it has.
    pub ending: Option<Ending>,
    /// The stream that ran last.
    entered: StreamId,
    last_turn: ThreadId,
    scheduler: Box<dyn Scheduler>,
    pub counts: Counts,
    pub clock: Clock,
    /// Whether the first stream's machine outlives it, as `spare`, for the sake of its cache.
    pub keeps_machine: bool,
    pub spare: Option<Machine>,
    rounds: Rounds,
}

/// The times by which the main loop goes.
struct Rounds {
    started: Instant,
    chores_at: Instant,
    flush_at: Instant,
    /// When a thread could last run.
    busy_at: Instant,
}

#[derive(Clone, Default)]
pub struct Counts {
    pub events: u64,
    pub ticks: u64,
    pub threads: u32,
    pub streams: u32,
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
            trace,
            threads: Table::default(),
            by_tid: Table::default(),
            processes: Table::default(),
            streams: Table::default(),
            ready: VecDeque::new(),
            futexes: Futexes::default(),
            attachments: Attachments::default(),
            settings: Vec::new(),
            files: Files::default(),
            objects: Objects::default(),
            channels,
            enclosure: Enclosure::default(),
            cpu: Cpu::host(),
            pin: Pin::here(),
            interrupts,
            printer: None,
            warnings: BTreeSet::new(),
            root: Pid(0),
            ending: None,
            entered: StreamId(0),
            last_turn: ThreadId(0),
            scheduler: schedule.scheduler(),
            counts: Counts::default(),
            clock: Clock::default(),
            keeps_machine: false,
            spare: None,
            rounds: Rounds {
                started: now,
                chores_at: now + CHORES,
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
        let _pulse = Pulse::start()?;
        while self.round()? {}
        Ok(self.outcome(is_wanted))
    }

    pub fn outcome(&mut self, is_wanted: impl FnOnce(Ending) -> bool) -> Outcome {
        let ending = self.ending.unwrap_or(Ending::Killed(libc::SIGKILL));
        Outcome {
            summary: Summary {
                ending,
                duration: self.rounds.started.elapsed(),
                events: self.counts.events,
                warnings: std::mem::take(&mut self.warnings).into_iter().collect(),
            },
            binaries: if is_wanted(ending) {
                self.files.binaries()
            } else {
                Vec::new()
            },
        }
    }

    /// Takes over the command's process, which stands before its first instruction.
    pub fn take_command(&mut self, tracee: Tracee) -> Result<()> {
        self.root = tracee.tid();
        let signals = |field| SignalSet(procfs::signals(self.root, field));
        let (ignored, blocked) = (signals("SigIgn"), signals("SigBlk"));
        let mut actions = [Action::default(); 65];
        for (signal, action) in (0..).zip(&mut actions) {
            action.handler.0 = ignored.contains(signal).into();
        }
        self.processes.0.insert(self.root, Process::new(actions));
        let id = self.admit(Thread::new(
            tracee,
            self.root,
            blocked,
            self.pin.allowed().into(),
        ));
        self.begin_program(id, Origin::Command)?;
        self.make_ready(id);
        Ok(())
    }

    /// Gives one thread a turn, or waits for a while. Says whether the tree still lives.
    pub fn round(&mut self) -> Result<bool> {
        let Some(now) = self.look_round()? else {
            return Ok(false);
        };
        self.expire_futexes(now);
        match self.ready.is_empty() {
            true => self.idle(self.futexes.next_deadline().unwrap_or(now + CHORES)),
            false => self.next_turn()?,
        }
        Ok(true)
    }

    /// Takes the kernel's reports.
    pub fn listen(&mut self) -> Result<()> {
        while let Some((tid, status)) = next_status()? {
            if let Some(&id) = self.by_tid.0.get(&tid) {
                self.surviving(id, |this| this.hear(id, status))?;
            }
        }
        Ok(())
    }

    /// Sees to all that is due between turns. Gives the time, unless the tree is gone.
    pub fn look_round(&mut self) -> Result<Option<Instant>> {
        self.listen()?;
        let now = Instant::now();
        self.watch_outsiders(now);
        if !self.ready.is_empty() {
            self.rounds.busy_at = now;
        }
        if now >= self.rounds.chores_at && !self.processes.0.is_empty() {
            self.rounds.chores_at = now + CHORES;
            if let Some(ending) = self.chores(now, now - self.rounds.busy_at)? {
                self.abandon(ending)?;
            }
        }
        if now >= self.rounds.flush_at {
            self.rounds.flush_at = now + FLUSH;
            self.trace.secure()?;
        }
        Ok((!self.processes.0.is_empty()).then_some(now))
    }

    /// Sleeps until a thread may have something to report, or something is due.
    pub fn idle(&self, until: Instant) {
        let until = until.min(self.rounds.chores_at);
        (self.interrupts).sleep(until.saturating_duration_since(Instant::now()));
    }

    /// Most calls that may wait do not. Their thread gets the rest of its turn back, and whoever
    /// runs meanwhile is kept short: otherwise each such call would cost a spinner's whole slice.
    fn next_turn(&mut self) -> Result<()> {
        let mut turn = self.scheduler.next(self.ready.len());
        let Some(id) = self.ready.remove(turn.place) else {
            return Ok(());
        };
        let previous = std::mem::replace(&mut self.last_turn, id);
        // One that takes over is likely to wake another soon, and in a long turn that is a stop.
        if previous != id {
            turn.ticks_alone = 0;
        }
        let is_interlude = previous != id
            && self
                .threads
                .0
                .get(&previous)
                .is_some_and(|thread| thread.credit > 0);
        let thread = &mut self.threads[id];
        thread.is_queued = false;
        match std::mem::take(&mut thread.credit) {
            0 if is_interlude => (turn.ticks, turn.stores_more) = (turn.ticks.min(INTERLUDE), None),
            0 => {}
            credit => turn.ticks = turn.ticks.min(credit),
        }
        self.surviving(id, |this| this.take_turn(id, turn))?;
        self.make_ready(id);
        Ok(())
    }

    fn chores(&mut self, now: Instant, idle: Duration) -> Result<Option<Ending>> {
        // A held thread hears of no signal, so those that are in for a longer wait go to sleep.
        let is_waiting = |thread: &Thread| thread.is_held() && !thread.is_queued;
        let waiting = self
            .threads
            .0
            .iter()
            .filter(|(_, thread)| is_waiting(thread));
        for id in waiting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.surviving(id, |this| this.threads[id].park())?;
        }
        self.unblock_wanted_signals()?;
        let ending = self.relay_signals(now);
        Ok(ending.or_else(|| self.is_deadlocked(idle).then_some(Ending::Deadlock)))
    }

    /// Does something to a thread, if it lives. It may be killed at any point.
    pub fn surviving(
        &mut self,
        id: ThreadId,
        act: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(pid) = self.threads.0.get(&id).map(|thread| thread.pid) else {
            return Ok(());
        };
        match act(self) {
            Err(Error::Machine(error)) if matches!(error, Died(_)) || procfs::is_dying(pid) => {
                self.kill(pid);
                self.bury(pid, None)
            }
            other => other,
        }
    }

    /// Takes the kernel's report of a thread that was left in a call, or parked.
    fn hear(&mut self, id: ThreadId, status: Status) -> Result<()> {
        let thread = &mut self.threads[id];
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
        if status == Status::Woken && std::mem::take(&mut self.processes[pid].is_suspended) {
            for id in self.processes[pid].threads.clone() {
                self.make_ready(id);
            }
        }
        Ok(())
    }

    /// Queues a thread, if it lives and has something to do.
    pub fn make_ready(&mut self, id: ThreadId) {
        if let Some(thread) = self.threads.0.get_mut(&id)
            && matches!(thread.state, State::Ready | State::Returning(..))
            && !self.processes[thread.pid].is_suspended
            && !self.attachments.holds(id)
            && !std::mem::replace(&mut thread.is_queued, true)
        {
            match thread.credit {
                0 => self.ready.push_back(id),
                _ => self.ready.push_front(id),
            }
        }
    }

    pub fn dequeue(&mut self, id: ThreadId) {
        if std::mem::take(&mut self.threads[id].is_queued) {
            self.ready.retain(|&queued| queued != id);
        }
    }

    /// Numbers a new thread, whose process is known.
    pub fn admit(&mut self, mut thread: Thread) -> ThreadId {
        thread.born = self.clock.now();
        self.counts.threads += 1;
        let id = ThreadId(self.counts.threads);
        self.by_tid.0.insert(thread.tid(), id);
        self.processes[thread.pid].threads.push(id);
        self.threads.0.insert(id, thread);
        id
    }

    /// Numbers a new stream, and moves its first thread in.
    pub fn open_stream(&mut self, mut stream: Stream) -> StreamId {
        self.counts.streams += 1;
        let id = StreamId(self.counts.streams);
        self.threads[stream.running].stream = id;
        stream.population = 1;
        self.streams.0.insert(id, stream);
        self.track_environment(id);
        id
    }

    /// A thread and the stream that it lives in.
    pub fn both(&mut self, id: ThreadId) -> (&mut Thread, &mut Stream) {
        let thread = &mut self.threads[id];
        let stream = &mut self.streams[thread.stream];
        (thread, stream)
    }

    pub fn stream_of(&mut self, id: ThreadId) -> &mut Stream {
        self.both(id).1
    }

    pub fn moment_of(&self, id: ThreadId) -> Moment {
        let Thread {
            stream, registers, ..
        } = self.threads[id];
        Moment {
            stream,
            ticks: self.streams[stream].ticks,
            pc: registers.pc,
        }
    }

    /// Makes `id` its stream's running thread, and logs what has changed while others ran.
    pub fn enter(&mut self, id: ThreadId) -> Result<()> {
        let stream_id = self.threads[id].stream;
        self.streams[stream_id].catch_up();
        if std::mem::replace(&mut self.entered, stream_id) != stream_id {
            self.expose(stream_id);
        }
        let stream = &mut self.streams[stream_id];
        let previous = std::mem::replace(&mut stream.running, id);
        if previous != id {
            let standing =
                (stream.departed.take()).unwrap_or_else(|| self.threads[previous].standing());
            let own_ticks = Ticks(0);
            self.log_at(stream_id, standing, Kind::Switch { to: id, own_ticks })
        } else if !stream.effects.is_empty() {
            self.log(id, Kind::Outside)
        } else {
            Ok(())
        }
    }

    /// Logs an event where the running thread stands, with the effects that have gathered.
    pub fn log(&mut self, id: ThreadId, kind: Kind) -> Result<()> {
        let thread = &self.threads[id];
        let (stream, standing) = (thread.stream, thread.standing());
        self.log_at(stream, standing, kind)
    }

    fn log_at(&mut self, id: StreamId, standing: Standing, kind: Kind) -> Result<()> {
        let stream = &mut self.streams[id];
        let event = Event {
            serial: self.counts.events,
            ticks: stream.ticks,
            pc: standing.pc,
            digest: standing.digest,
            begun: standing.begun,
            kind,
            effects: std::mem::take(&mut stream.effects),
        };
        tracing::trace!(at = %event.moment(id), kind = ?event.kind, effects = event.effects.len(), "event");
        self.counts.events += 1;
        stream.ticks += event.kind.ticks().into();
        Ok(self.trace.event(id, &event)?)
    }
}

impl Drop for Recorder<'_> {
    /// After an error, there may be processes left.
    fn drop(&mut self) {
        for pid in self.processes.0.keys().copied().collect::<Vec<_>>() {
            self.kill(pid);
            self.reap(pid);
        }
    }
}
