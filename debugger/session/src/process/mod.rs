//! One replayed process with its debug info, and the ways to move it.

mod idle;
mod scan;
mod search;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use reprise_abi::{Address, AddressRange, Gpr, Moment, StreamId, ThreadId, Ticks};
use reprise_replayer::{Printed, Probes, Replay, Run, Stop, Write};
use reprise_symbols::{Frame, Place, Program};

use self::idle::CachedCoverage;
pub use self::scan::{Next, Scan};
pub use self::search::Pass;
use crate::caveat::Remarks;
use crate::lines::{self, Lines, Whose};
use crate::stack::{Paged, places_up_to_user};
use crate::{Binaries, Caveat, CaveatKind, Error, Result};

/// How many hits to note before looking at them, when all of a stretch is wanted. Their notes
/// fit in the processor's cache.
pub const LARGE_BATCH: u32 = 1 << 11;

/// A long run reports progress at least this often, in ticks: a few times a second.
const SLICE: u64 = 1 << 26;

/// No thread has this number, so a filter for it notes only writes.
const NOBODY: ThreadId = ThreadId(u32::MAX);

/// Which passes of the program a search looks at. The rest never leave the replayed process.
#[derive(Clone)]
pub struct Filter {
    pub probes: Probes,
    pub thread: Option<ThreadId>,
    /// Frames below this address are left out.
    pub frame_floor: Address,
    /// Writes to this memory are noted, on any thread and in any frame.
    pub watches: Vec<AddressRange>,
}

impl Filter {
    pub fn new(probes: Probes) -> Self {
        Self {
            probes,
            thread: None,
            frame_floor: Address::NULL,
            watches: Vec::new(),
        }
    }

    /// For the passes of these instructions, with their registers only.
    pub fn at(addresses: impl IntoIterator<Item = Address>) -> Self {
        Self::new(lines::fixed(
            addresses.into_iter().map(|it| lines::probe(it, None)),
        ))
    }

    /// Leaves out all other threads.
    pub fn on(self, thread: ThreadId) -> Self {
        let thread = Some(thread);
        Self { thread, ..self }
    }
}

/// The interrupt flag and the progress callback of a long command, and the remarks on its answer.
#[derive(Default)]
pub struct Monitor {
    pub interrupt: Arc<AtomicBool>,
    pub progress: RefCell<Option<Progress>>,
    pub remarks: RefCell<Remarks>,
}

impl Monitor {
    pub fn add_caveat(&self, caveat: Caveat) {
        self.remarks.borrow_mut().add(caveat);
    }

    pub fn add_caveats(&self, caveats: impl IntoIterator<Item = Caveat>) {
        caveats.into_iter().for_each(|it| self.add_caveat(it));
    }
}

/// Takes how much of a stream lies before the replay, from 0 to 1.
type Progress = Box<dyn Fn(f64)>;

/// The replay of one stream, with its debug info and the probes that are installed in it.
pub struct Process {
    pub replay: Replay,
    pub lines: Rc<Lines>,
    /// Probes on all the user's lines.
    pub user_probes: Probes,
    /// On those of downloaded crates too.
    pub crate_probes: Probes,
    no_probes: Probes,
    installed: Probes,
    watched: Vec<AddressRange>,
    cached_coverage: Option<CachedCoverage>,
    /// Whether output is kept, and so no stretch may be left out.
    is_listening: bool,
    pub monitor: Rc<Monitor>,
}

impl Process {
    pub fn open(binaries: &Binaries, stream: StreamId, monitor: &Rc<Monitor>) -> Result<Self> {
        let lines = Rc::new(Lines::new(binaries.epochs(stream)?));
        let mut replay = Replay::open(binaries.trace().clone(), stream)?;
        replay.interrupt_on(monitor.interrupt.clone());
        lines.epoch.set(lines.epochs.at(replay.moment()));
        let no_probes = lines::fixed([]);
        Ok(Self {
            replay,
            user_probes: lines.user_probes(|_| true),
            crate_probes: lines.probes(Whose::Crates, |_| true),
            lines,
            installed: no_probes.clone(),
            watched: Vec::new(),
            cached_coverage: None,
            is_listening: false,
            monitor: monitor.clone(),
            no_probes,
        })
    }

    pub fn program(&self) -> &Program {
        self.lines.program()
    }

    /// Says that the answer which is being worked out is not whole.
    pub fn add_caveat(&self, kind: CaveatKind, text: impl std::fmt::Display) {
        self.monitor.add_caveat(Caveat::new(kind, text));
    }

    pub fn stream(&self) -> StreamId {
        self.replay.moment().stream
    }

    /// The stack of a living thread, with every inlined call that holds its next instruction.
    pub fn frames(&self, thread: ThreadId) -> Option<Vec<Frame>> {
        let replay = &self.replay;
        let registers = match thread == replay.thread() {
            true => *replay.registers(),
            false => (replay.threads().iter().find(|view| view.id == thread)?).registers,
        };
        let vectors = replay.vectors(thread);
        let stack = Paged::new(replay.memory());
        Some(
            self.program()
                .frames(&registers, vectors.as_ref(), &stack)
                .collect(),
        )
    }

    pub fn install(&mut self, probes: &Probes) {
        if !Rc::ptr_eq(probes, &self.installed) {
            self.installed = probes.clone();
            self.replay.set_probes(probes.clone());
        }
    }

    /// Turns to the code that is loaded at the present moment.
    pub fn follow_epoch(&mut self) {
        let moment = (self.replay.what_if_origin()).unwrap_or(self.replay.moment());
        let epoch = self.lines.epochs.at(moment);
        if self.lines.epoch.replace(epoch) != epoch {
            self.replay.set_probes(self.installed.clone());
        }
    }

    /// Starting or ceasing to watch means translating all code again.
    pub fn watch(&mut self, ranges: &[AddressRange]) {
        if self.watched != ranges {
            self.watched = ranges.to_vec();
            self.replay.set_watches(ranges.to_vec());
        }
    }

    /// Takes out all probes and watches.
    pub fn clear_hooks(&mut self) {
        self.install(&self.no_probes.clone());
        self.watch(&[]);
    }

    /// Goes to a moment with these ticks, or a few more, and leaves the probes as they are.
    pub fn seek_near(&mut self, ticks: Ticks) -> Result<()> {
        let bound = (self.at(ticks)).clamp(self.replay.first_moment(), self.replay.last_moment());
        self.replay.prepare_seek(bound)?;
        match self.replay.run(Run::quietly(Some(bound)))? {
            Stop::Interrupted => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// Goes to a moment close by, where changing the probes would cost more than passing them.
    pub fn seek(&mut self, moment: Moment) -> Result<()> {
        if self.replay.moment() != moment {
            self.replay.seek(moment)?;
        }
        self.follow_epoch();
        Ok(())
    }

    /// Goes to a moment that may be far away.
    pub fn jump(&mut self, moment: Moment) -> Result<()> {
        if self.replay.moment() == moment {
            return Ok(());
        }
        self.clear_hooks();
        self.replay.prepare_seek(moment)?;
        // The first time through, that is a long run, so it reports progress.
        if moment.ticks.since(self.replay.moment().ticks) > SLICE {
            self.run(&Filter::new(self.no_probes.clone()), Some(moment), 1)?;
        }
        self.seek(moment)
    }

    /// Runs until about `batch` hits are noted, or until there are some and a slice has passed.
    /// Returns whether there may be more before `until`.
    pub fn run(&mut self, filter: &Filter, until: Option<Moment>, batch: u32) -> Result<bool> {
        self.install(&filter.probes);
        self.watch(&filter.watches);
        let start = self.replay.moment();
        loop {
            let ticks = self.skip_idle(filter, start, until, batch)?.min(SLICE);
            self.follow_epoch();
            let change = self.lines.epochs.next_change(self.replay.moment());
            let slice = change.map_or(self.after(ticks), |it| it.min(self.after(ticks)));
            let bound = until.filter(|&until| until < slice).unwrap_or(slice);
            let stop = self.replay.run(Run {
                until: Some(bound),
                thread: filter.thread,
                frame_floor: filter.frame_floor.0,
                batch,
            })?;
            self.report();
            let has_notes =
                || self.replay.hits().next().is_some() || self.replay.writes().next().is_some();
            match stop {
                Stop::Reached if Some(bound) != until && !has_notes() => {}
                Stop::Reached => return Ok(Some(bound) != until),
                Stop::Probe => return Ok(Some(self.replay.moment()) != until),
                Stop::End => return Ok(false),
                Stop::Interrupted => return Err(Error::Interrupted),
            }
        }
    }

    /// Runs from the entry of a function to its return, and says whether that comes by `until`.
    pub fn run_to_return(&mut self, until: Moment) -> Result<bool> {
        let sp = self.replay.registers().sp();
        let back = Address(self.replay.memory().read_u64(sp)?);
        let filter = Filter {
            thread: Some(self.replay.thread()),
            frame_floor: sp + 8,
            ..Filter::new(lines::fixed([lines::probe(back, Some((Gpr::Rsp, 0)))]))
        };
        self.run(&filter, Some(until), 1)?;
        Ok(self.replay.hits().next().is_some())
    }

    /// Runs for a tick, or up to a write to `range` if that comes first.
    pub fn run_to_write(&mut self, range: AddressRange) -> Result<()> {
        let filter = self.filter_for_writes(range);
        self.run(&filter, Some(self.after(1)), 1).map(drop)
    }

    /// Goes to the first write to `range` after the moment `passed`, if one comes by `until`. The
    /// last run may have stopped at it.
    pub fn next_write(
        &mut self,
        range: AddressRange,
        passed: Moment,
        until: Moment,
    ) -> Result<Option<Write>> {
        let (filter, mut has_more) = (self.filter_for_writes(range), true);
        loop {
            let is_next = |it: &Write| it.moment > passed && it.range.overlaps(range);
            let next = self.replay.writes().find(is_next);
            if let Some(write) = next.filter(|it| it.moment == self.replay.moment()) {
                return Ok(Some(write));
            }
            if !has_more || self.replay.moment() >= until {
                return Ok(None);
            }
            has_more = self.run(&filter, Some(until), 1)?;
        }
    }

    /// The probes and watches stay as they are if they can, since a change is costly.
    fn filter_for_writes(&self, range: AddressRange) -> Filter {
        let mut filter = Filter::new(self.installed.clone()).on(NOBODY);
        filter.watches = self.watched.clone();
        (filter.watches).extend((!self.watched.contains(&range)).then_some(range));
        filter
    }

    /// Tells the front end where the replay stands.
    pub fn report(&self) {
        if let Some(progress) = &*self.monitor.progress.borrow() {
            let first = self.replay.first_moment().ticks;
            let [done, all] =
                [self.replay.moment(), self.replay.last_moment()].map(|it| it.ticks.since(first));
            progress(done as f64 / all.max(1) as f64);
        }
    }

    /// Goes to the start, and returns what the program writes while `action` runs it.
    pub fn listen(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Printed>> {
        self.jump(self.replay.first_moment())?;
        self.replay.keep_output(true);
        self.is_listening = true;
        let outcome = action(self);
        self.is_listening = false;
        let writes = self.replay.take_output();
        self.replay.keep_output(false);
        outcome.map(|()| writes)
    }

    /// Runs on for some ticks, and notes nothing.
    pub fn skip(&mut self, ticks: u64) -> Result<()> {
        /// Passing probes for this long costs as much as taking them out and putting them back.
        const FAR: u64 = 1 << 20;
        if ticks > FAR {
            self.install(&self.no_probes.clone());
        }
        match ticks {
            0 => Ok(()),
            _ => self.seek_near(self.replay.moment().ticks + ticks),
        }
    }

    /// Runs all the rest, with no short cut by a checkpoint.
    pub fn run_to_end(&mut self) -> Result<()> {
        self.run(&Filter::new(self.no_probes.clone()), None, 1)
            .map(drop)
    }

    /// Goes to the last moment. A what-if has none until it has been run that far.
    pub fn jump_to_end(&mut self) -> Result<()> {
        if self.replay.what_if_origin().is_some() && self.replay.fate().is_none() {
            self.run_to_end()?;
        }
        self.jump(self.replay.last_moment())
    }

    /// Where the running thread is: its frames up to and including the user's innermost.
    pub fn places(&self) -> Vec<Place> {
        let replay = &self.replay;
        places_up_to_user(
            &mut self
                .program()
                .frames(replay.registers(), None, replay.memory()),
        )
    }

    /// A bound for a run, some ticks from now. The run may overshoot it by a few.
    pub fn after(&self, ticks: u64) -> Moment {
        self.at(self.replay.moment().ticks + ticks)
    }

    /// A bound that comes before every moment with these ticks.
    pub fn at(&self, ticks: Ticks) -> Moment {
        Moment {
            stream: self.stream(),
            ticks,
            pc: Address::NULL,
        }
    }
}
