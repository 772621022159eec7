//! Replaying a program and its forks one event at a time, for a caller that looks at each.

use std::rc::Rc;

use reprise_abi::{Address, StreamId};
use reprise_machine::{Options, Phase, Probes};
use reprise_trace::{Effect, Event, Kind, SimpleCall, Trace};

use crate::checkpoints::Checkpoint;
use crate::feed::CallFilter;
use crate::{Error, Replay, Result, Run};

/// Where a [`Family`] has come to.
#[derive(Clone, Debug)]
pub enum FamilyStop {
    /// This event is due. It must be [applied](Family::apply) next.
    Event(Event),
    /// It stands at a probe.
    Probe,
    /// Every stream has ended.
    Done,
}

/// A stream that began with an `exec`, and all that are forked from it. At a fork the child runs first,
/// while the parent waits in a checkpoint.
pub struct Family {
    replay: Replay,
    start: Option<Checkpoint>,
    parents: Vec<Checkpoint>,
    phase: Phase,
    /// How many hits it gathers before it stops at a probe.
    batch: u32,
    /// The start of a child, or the end of all, which the caller has yet to hear of.
    queued: Option<FamilyStop>,
    /// Whether the next event's child has already run.
    has_forked: bool,
    /// The events since the start at which the registers were not those of the recording.
    pub mismatches: Vec<(StreamId, u64)>,
}

impl Family {
    /// One that stands at the start of `root`.
    pub fn open(trace: Rc<Trace>, root: StreamId, filter: CallFilter) -> Result<Self> {
        let mut replay = Replay::launch(trace, root, Options::default())?;
        replay.feed.stops_at = Some(filter);
        Ok(Self {
            start: Some(replay.fork_checkpoint()?),
            replay,
            parents: Vec::new(),
            phase: Phase::Arrived,
            batch: 1,
            queued: None,
            has_forked: false,
            mismatches: Vec::new(),
        })
    }

    /// The stream that runs now.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// Replaces the probes, and says how many hits make a [batch](Run::batch).
    pub fn set_probes(&mut self, probes: Probes, batch: u32) {
        self.batch = batch;
        self.replay.set_probes(probes);
    }

    /// Changes the memory of the stream that runs now.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.replay.write(address, bytes)
    }

    /// Goes back to the start. The code stays translated.
    pub fn rewind(&mut self) -> Result<()> {
        let start = self.start.take().ok_or(Error::Interrupted)?;
        self.replay.resume_from(start)?;
        self.start = Some(self.replay.fork_checkpoint()?);
        self.replay.feed.clear();
        self.parents.clear();
        self.mismatches.clear();
        (self.phase, self.queued, self.has_forked) = (Phase::Arrived, None, false);
        Ok(())
    }

    /// Runs up to the next probe, or the next event that the filter does not leave out. The
    /// replay then has the [hits](Replay::hits) on the way.
    pub fn advance(&mut self) -> Result<FamilyStop> {
        self.replay.clear_hits();
        if let Some(stop) = self.queued.take() {
            return Ok(stop);
        }
        let run = Run {
            batch: self.batch,
            ..Run::default()
        };
        loop {
            let (cursor, replay) = (self.replay.state.events.clone(), &mut self.replay);
            let event = (cursor.peek()).ok_or(Error::Nonsense("an event is missing"))?;
            if !replay.is_due(event) {
                match replay.step(&run, &mut self.phase)? {
                    Some(_) => return Ok(FamilyStop::Probe),
                    None => continue,
                }
            }
            let is_last = event.serial == replay.state.last.0;
            if !event.agrees_with(replay.registers()) {
                self.mismatches.push((cursor.stream(), event.serial));
            }
            let is_quiet = SimpleCall::of(event).is_some_and(|it| !replay.feed.stops_at(it.number));
            if is_last || !is_quiet {
                return Ok(FamilyStop::Event(event.clone()));
            }
            self.apply(event)?;
        }
    }

    /// Applies the event that is due. It may have been given other effects.
    pub fn apply(&mut self, event: &Event) -> Result<()> {
        let replay = &mut self.replay;
        if let Kind::Start { .. } = event.kind {
            for effect in &event.effects {
                if let Effect::Registers(registers) = effect {
                    replay.state.threads.running.registers = **registers;
                }
            }
            return Ok(());
        }
        if event.kind != Kind::Outside {
            self.phase = Phase::Arrived;
        }
        let has_forked = std::mem::take(&mut self.has_forked);
        if let Some(child) = replay.next_child().filter(|_| !has_forked) {
            self.parents.push(replay.fork_checkpoint()?);
            let start = replay.trace.events(child)?.peek().cloned();
            self.queued = start.map(FamilyStop::Event);
            return replay.begin_stream(child);
        }
        if event.serial != replay.state.last.0 {
            return replay.apply(event);
        }
        // A stream's last event is never applied.
        match self.parents.pop() {
            Some(parent) => replay.resume_from(parent)?,
            None => self.queued = Some(FamilyStop::Done),
        }
        self.has_forked = true;
        Ok(())
    }
}
