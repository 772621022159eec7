//! A replay as its users see it: where it stands, what is there, and how to get elsewhere.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use reprise_abi::{
    Address, AddressRange, Memory, Moment, Registers, StreamId, ThreadId, Ticks, VectorState,
    timespec,
};
use reprise_cache::DiskCache;
use reprise_machine::{Machine, Options, Pin, Probes, Region, Translation};
use reprise_trace::{Backing, Channel, Cursor, Event, Kind, Mapped, Origin, Trace, Walk};

use crate::aliases::Watches;
use crate::breakpoints::Breakpoints;
use crate::checkpoints::{Checkpoint, Checkpoints};
use crate::coverage::{Coverage, CoverageLog};
use crate::feed::Feed;
use crate::hits::Stretch;
use crate::storage::Storage;
use crate::stub::Stub;
use crate::threads::Threads;
use crate::what_if::WhatIf;
use crate::{Error, Hit, LoggedEvent, Result, Run, Stop, ThreadView, Write};

/// Bytes that the replayed program wrote to the recorded stdout or stderr.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    /// The place of the write among the events of all streams.
    pub serial: u64,
    /// When the system call returned.
    pub moment: Moment,
    /// Who made it.
    pub thread: ThreadId,
    /// Where the bytes went.
    pub channel: Channel,
    /// The bytes.
    pub bytes: Vec<u8>,
}

/// What a replay knows of the present, besides what is in its process.
#[derive(Clone)]
pub struct State {
    pub events: Cursor,
    pub ticks: Ticks,
    pub threads: Threads,
    /// The stream's last event, which is never applied: its serial number and its moment.
    pub last: (u64, Moment),
    /// In a what-if, how many of its events have been applied. `events` then stands still.
    pub generated: usize,
    /// The last reading of each clock.
    pub clocks: [Duration; 8],
}

impl State {
    /// Remembers what a call has read from a clock, since in a what-if time must not run back.
    pub fn follow_clock(&mut self, number: u64, clock: u64, written: &[u8]) {
        if number == libc::SYS_clock_gettime as u64
            && let Some(time) = timespec::decode(written)
            && let Some(clock) = self.clocks.get_mut(clock as usize)
        {
            *clock = time;
        }
    }

    /// About how much memory it keeps in use, which is mostly events.
    pub fn bytes(&self) -> u64 {
        (2 * size_of::<Event>() * self.events.at_hand()) as u64
    }

    pub fn moment(&self) -> Moment {
        Moment {
            stream: self.events.stream(),
            ticks: self.ticks,
            pc: self.threads.running.registers.pc,
        }
    }
}

/// One stream of a trace, being replayed. It belongs to the thread that opened it.
pub struct Replay {
    pub(crate) trace: Rc<Trace>,
    pub(crate) machine: Machine,
    pub(crate) stub: Stub,
    /// The one before, which may not be quite dead.
    pub(crate) dying: Option<Stub>,
    pub(crate) storage: Storage,
    pub(crate) state: State,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) what_if: Option<WhatIf>,
    /// The recording's checkpoints, during a what-if.
    pub(crate) recording_checkpoints: Option<Checkpoints>,
    /// Whether it is in a [trial](Self::trial).
    pub(crate) is_one_way: bool,
    pub(crate) feed: Feed,
    pub(crate) breakpoints: Breakpoints,
    pub(crate) coverage_log: CoverageLog,
    /// How many events it has applied in all.
    pub(crate) applied: u64,
    pub(crate) stretches: Vec<Stretch>,
    /// Those since a [logged run](Self::run_logged) began.
    pub(crate) logged_events: Vec<LoggedEvent>,
    /// The write by an event that the last run has stopped at.
    pub(crate) outside_write: Option<Write>,
    pub(crate) watches: Watches,
    /// Where another process has last changed memory. The state is then past that moment's.
    pub(crate) changed_at: Option<Moment>,
    /// The memory that is under [guard](Self::guard).
    pub(crate) guarded: Vec<AddressRange>,
    /// What the program has written, if anyone wants it.
    pub(crate) printed: Option<Vec<Printed>>,
    pub(crate) interrupt: Arc<AtomicBool>,
    /// Whether its registers may hold pieces of stand-ins, where the digests are of the true values.
    pub(crate) has_unchecked_walk: bool,
    first: Moment,
    _pin: Pin,
}

impl Replay {
    /// A replay that stands at the first moment of `stream`.
    pub fn open(trace: Rc<Trace>, stream: StreamId) -> Result<Self> {
        Self::open_with(trace, stream, Options::default())
    }

    /// Like [`Self::open`], with a choice of how to translate. That changes nothing but the speed.
    pub fn open_with(trace: Rc<Trace>, stream: StreamId, options: Options) -> Result<Self> {
        let forks: Vec<_> = trace.forks_before(stream).collect();
        let root = trace.stream(trace.root_of(stream));
        let root = root.ok_or(Error::NoSuchStream(stream))?;
        if let Origin::Fork(_) = root.origin {
            return Err(Error::Nonsense("a process is older than its parent"));
        }
        let mut replay = Self::launch(trace.clone(), root.id, options)?;
        let children = forks.iter().rev().skip(1).map(|at| at.stream);
        for (&at, child) in forks.iter().rev().zip(children.chain([stream])) {
            replay.run_to_fork(at)?;
            replay.begin_stream(child)?;
        }
        replay.first = replay.moment();
        replay.checkpoints = Checkpoints::new(replay.first.ticks);
        let (now, end) = (replay.state.ticks, replay.last_moment().ticks);
        (replay.coverage_log).start(&mut replay.machine, now, end);
        replay.checkpoint()?;
        Ok(replay)
    }

    /// Starts a stream that began with an `exec`. It has no checkpoint, and so gets no others.
    pub(crate) fn launch(trace: Rc<Trace>, stream: StreamId, options: Options) -> Result<Self> {
        let events = trace.events(stream)?;
        let start = events.peek().ok_or(Error::NoSuchStream(stream))?;
        let (Kind::Start { cache, .. }, first) = (&start.kind, start.moment(stream)) else {
            return Err(Error::Nonsense("a process has no start"));
        };
        let has_unchecked_walk = trace.environment().walks().get(&stream) == Some(&Walk::Unchecked);
        let pin = Pin::here();
        let (stub, mut machine) = Stub::start(*cache, options)?;
        if options == Options::default()
            && let Some((disk_cache, info)) = DiskCache::of_user().zip(trace.stream(stream))
            && let Ok(program) = trace.file(info.program)
        {
            (machine.cache).open_persisted(&disk_cache, &program.path, false);
        }
        let threads = Threads::new(stub.vectors()?);
        let mut replay = Self {
            trace,
            machine,
            stub,
            dying: None,
            storage: Storage::default(),
            state: State {
                events,
                ticks: first.ticks,
                threads,
                last: (0, first),
                generated: 0,
                clocks: Default::default(),
            },
            checkpoints: Checkpoints::new(first.ticks),
            what_if: None,
            recording_checkpoints: None,
            is_one_way: false,
            feed: Feed::default(),
            breakpoints: Breakpoints::default(),
            coverage_log: CoverageLog::default(),
            applied: 0,
            stretches: Vec::new(),
            logged_events: Vec::new(),
            outside_write: None,
            watches: Watches::default(),
            changed_at: None,
            guarded: Vec::new(),
            printed: None,
            interrupt: Arc::default(),
            has_unchecked_walk,
            first,
            _pin: pin,
        };
        replay.begin_stream(stream)?;
        Ok(replay)
    }

    /// The trace.
    pub fn trace(&self) -> &Rc<Trace> {
        &self.trace
    }

    /// Where it stands.
    pub fn moment(&self) -> Moment {
        self.state.moment()
    }

    /// Where the stream begins, or where a what-if was last changed.
    pub fn first_moment(&self) -> Moment {
        (self.what_if.as_ref()).map_or(self.first, |it| it.changed_at)
    }

    /// Where the stream ends, or the trace is cut off. For a what-if whose end is not known yet,
    /// it is later than any real moment.
    pub fn last_moment(&self) -> Moment {
        (self.what_if.as_ref()).map_or(self.state.last.1, WhatIf::last_moment)
    }

    /// The running thread.
    pub fn thread(&self) -> ThreadId {
        self.state.threads.running.id
    }

    /// All the threads, in the order of their birth.
    pub fn threads(&self) -> Vec<ThreadView> {
        self.state.threads.views()
    }

    /// The running thread's registers.
    pub fn registers(&self) -> &Registers {
        &self.state.threads.running.registers
    }

    /// A thread's vector registers.
    pub fn vectors(&self, thread: ThreadId) -> Option<VectorState> {
        self.state.threads.vectors(thread).cloned()
    }

    /// The memory that the program could read.
    pub fn memory(&self) -> &dyn Memory {
        &self.machine
    }

    /// The program's mappings, in order.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.machine.space().regions()
    }

    /// The code that is mapped now.
    pub fn modules(&self) -> Vec<Mapped> {
        let is_mapped = |module: &Mapped| {
            let first = self.machine.space().within(module.range).next();
            first.is_some_and(|region| {
                let skipped = region.range.start - module.range.start;
                region.backing == Backing::File(module.file, module.offset).advanced(skipped)
            })
        };
        let all = self.trace.modules(self.first.stream).iter().copied();
        all.filter(is_mapped).collect()
    }

    /// The code that the function or block around `pc` is translated to, and where that would lie.
    pub fn translation_at(&mut self, pc: Address) -> Option<(Address, Translation)> {
        self.machine.cache.preview(pc)
    }

    /// Replaces the probes. They are asked for lazily, as code is translated.
    pub fn set_probes(&mut self, probes: Probes) {
        self.machine.cache.set_probes(probes);
    }

    /// The hits of the last [`run`](Self::run), in order.
    pub fn hits(&self) -> impl Iterator<Item = Hit<'_>> {
        self.records()
            .filter_map(|(hit, is_probed)| is_probed.then_some(hit))
    }

    /// Every record of the last run, and whether a probe has asked for it.
    pub(crate) fn records(&self) -> impl Iterator<Item = (Hit<'_>, bool)> {
        let (stream, records) = (self.first.stream, self.machine.records());
        self.stretches.iter().flat_map(move |stretch| {
            let hits = stretch.hits(stream, records);
            hits.map(|hit| (hit, hit.record.is_probed(stretch.frame_floor)))
        })
    }

    /// Makes runs and seeks give up soon after `flag` is set. It is for the caller to clear it.
    pub fn interrupt_on(&mut self, flag: Arc<AtomicBool>) {
        self.interrupt = flag;
    }

    /// Starts or stops keeping what the program writes to stdout and stderr.
    pub fn keep_output(&mut self, keep: bool) {
        self.printed = keep.then(Vec::new);
    }

    /// What has been kept since the last call.
    pub fn take_output(&mut self) -> Vec<Printed> {
        self.printed.as_mut().map_or_else(Vec::new, std::mem::take)
    }

    /// Goes to `moment`, without hits. After an error it may stand anywhere.
    pub fn seek(&mut self, moment: Moment) -> Result<()> {
        self.prepare_seek(moment)?;
        match self.run(Run::quietly(Some(moment)))? {
            _ if self.moment() == moment => Ok(()),
            Stop::Interrupted => Err(Error::Interrupted),
            _ => Err(Error::NoSuchMoment(moment)),
        }
    }

    /// Gets ready to run to `moment`: goes to the best place to start from, which may be the
    /// present, and has runs leave checkpoints ever closer to it.
    pub fn prepare_seek(&mut self, moment: Moment) -> Result<()> {
        let now = self.moment();
        if !(self.first_moment()..=self.last_moment()).contains(&moment) {
            return Err(Error::NoSuchMoment(moment));
        }
        self.checkpoints.destination = Some(moment.ticks);
        let nearest = self.checkpoints.up_to(moment);
        if moment < now || nearest.is_some_and(|nearest| now < nearest.state.moment()) {
            self.restore_up_to(moment)?;
        }
        Ok(())
    }

    /// The latest moment before `moment` that a seek reaches without running anything.
    pub fn checkpoint_before(&self, moment: Moment) -> Option<Moment> {
        self.checkpoints.before(moment)
    }

    /// Goes to the last checkpoint at or before `moment`.
    pub(crate) fn restore_up_to(&mut self, moment: Moment) -> Result<()> {
        let nearest = self.checkpoints.up_to(moment);
        let nearest = nearest.ok_or(Error::NoSuchMoment(moment))?;
        tracing::debug!(at = %nearest.state.moment(), goal = %moment, "checkpoint restored");
        let stub = nearest.stub.duplicate()?;
        self.storage.restore(&nearest.shared)?;
        self.machine.move_to(&stub, nearest.space.clone())?;
        (self.state, self.changed_at) = (nearest.state.clone(), None);
        let old = std::mem::replace(&mut self.stub, stub);
        if self.checkpoints.is_large() {
            old.kill_elsewhere();
            self.dying = Some(old);
        }
        self.checkpoints.note_fork(&self.stub);
        Ok(())
    }

    pub(crate) fn fork_checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(Checkpoint {
            stub: self.stub.duplicate()?,
            state: self.state.clone(),
            space: self.machine.space().clone(),
            shared: self.storage.save()?,
        })
    }

    /// Goes back to a checkpoint, and uses it up.
    pub(crate) fn resume_from(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.storage.restore(&checkpoint.shared)?;
        self.machine.move_to(&checkpoint.stub, checkpoint.space)?;
        (self.stub, self.state) = (checkpoint.stub, checkpoint.state);
        Ok(())
    }

    /// The ticks up to which the recording has been passed over, as far as [`Self::coverage_of`] knows.
    pub fn covered_until(&self) -> Ticks {
        self.coverage_log.known_until
    }

    /// The stretches of the recording outside of which none of `probes` can be hit.
    pub fn coverage_of(&self, probes: &Probes) -> Coverage {
        let is_probed = |code| !probes(code).is_empty();
        (self.coverage_log).coverage(|unit| self.machine.cache.code_of(unit).any(is_probed))
    }
}
