//! Breakpoints and watches. A breakpoint is a print point that prints nothing, so a false
//! condition costs no stop.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use reprise_abi::{Address, Moment, StreamId};
use reprise_replayer::Write;
use reprise_symbols::Location;
use serde::Serialize;

use crate::caveat::as_text;
use crate::print::{Bindings, Evaluation, Tracepoints};
use crate::process::Process;
use crate::watch::Followed;
use crate::watcher::Watcher;
use crate::{
    BreakpointId, Direction, Error, Position, PrintPoint, Result, Session, Site, StopReason,
};

/// A reason for [`Motion::Continue`](crate::Motion::Continue) to stop.
#[derive(Clone, Debug, Serialize)]
pub struct Breakpoint {
    /// Its number.
    pub id: BreakpointId,
    /// What it waits for.
    #[serde(flatten)]
    pub trigger: Trigger,
    /// Whether it is removed once a move has stopped at it.
    #[serde(rename = "temporary", skip_serializing_if = "std::ops::Not::not")]
    pub is_temporary: bool,
}

/// What a breakpoint waits for.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Trigger {
    /// A hit of some code.
    Code {
        /// What was asked for.
        #[serde(serialize_with = "as_text")]
        location: Location,
        /// The file that this resolves to.
        #[serde(serialize_with = "reprise_words::lossy_path")]
        file: Arc<Path>,
        /// And the line.
        line: u32,
        /// What must be true there.
        condition: Option<String>,
    },
    /// A write that changes a value.
    Watch {
        /// What was asked for.
        #[serde(rename = "watch")]
        expression: String,
        /// The memory that it named then.
        #[serde(serialize_with = "as_text")]
        address: Address,
        /// In bytes.
        size: u64,
    },
}

/// How a trigger is detected: by probes on code, or by a watch on memory.
enum Detector {
    Code(Bindings),
    Watch(StreamId, Box<Followed>),
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<(Breakpoint, Detector)>,
    made: u32,
    /// Kept from one motion to the next, with what its probes have learnt. It is for one stream, or
    /// for the what-if that begins at a moment of it.
    search: Option<((StreamId, Option<Moment>), StopSearch)>,
}

impl Breakpoints {
    fn add(&mut self, trigger: Trigger, detector: Detector, is_temporary: bool) -> Breakpoint {
        (self.made, self.search) = (self.made + 1, None);
        let id = BreakpointId(self.made);
        self.all.push((
            Breakpoint {
                id,
                trigger,
                is_temporary,
            },
            detector,
        ));
        self.all[self.all.len() - 1].0.clone()
    }

    /// The streams in which any can be met.
    pub fn streams(&self) -> Vec<StreamId> {
        let streams = |(_, detector): &(Breakpoint, Detector)| match detector {
            Detector::Code(bindings) => bindings.keys().copied().collect(),
            Detector::Watch(stream, _) => vec![*stream],
        };
        self.all.iter().flat_map(streams).collect()
    }

    /// Takes the replay from `origin` to the nearest stop.
    ///
    /// A watched value on the heap may have been moved or freed on the way. That is looked into
    /// afterwards, so that it takes no pass over all of the run.
    fn nearest(
        &mut self,
        process: &mut Process,
        origin: Position,
        direction: Direction,
    ) -> Result<Option<Stop>> {
        loop {
            let found = self.search(process).nearest(process, origin, direction)?;
            let left_at = process.replay.moment();
            let reached = match (&found, direction) {
                (None, Direction::Backward) => process.replay.first_moment(),
                _ => left_at,
            };
            for (_, detector) in &mut self.all {
                if let Detector::Watch(stream, value) = detector
                    && *stream == process.stream()
                {
                    for moment in [origin.moment, reached] {
                        if value.reach(process, moment.ticks)? {
                            self.search = None;
                        }
                    }
                }
            }
            if self.search.is_some() {
                return process.seek(left_at).map(|()| found);
            }
            process.jump(origin.moment)?;
        }
    }

    fn search(&mut self, process: &Process) -> &mut StopSearch {
        let run = (process.stream(), process.replay.what_if_origin());
        self.search.take_if(|(other, _)| *other != run);
        let prepare = || (run, StopSearch::new(process, &self.all));
        &mut self.search.get_or_insert_with(prepare).1
    }
}

impl Session {
    /// Sets a breakpoint in every process that has the code.
    pub(crate) fn add_breakpoint(
        &mut self,
        location: Location,
        condition: Option<String>,
        is_temporary: bool,
    ) -> Result<(Breakpoint, Site)> {
        let point = PrintPoint::silent(location, condition.as_deref())?;
        let (site, bindings) = self.bind(&point, &self.streams())?;
        let trigger = Trigger::Code {
            location: point.location,
            file: site.file.clone(),
            line: site.line,
            condition,
        };
        Ok((
            self.breakpoints
                .add(trigger, Detector::Code(bindings), is_temporary),
            site,
        ))
    }

    /// Watches the memory that an expression names now, for as long as its frame or its block lives.
    pub(crate) fn add_watch(&mut self, expression: String) -> Result<Breakpoint> {
        let target = self.attempt(|session| session.target(&expression, false))?;
        let trigger = Trigger::Watch {
            expression,
            address: target.range().start,
            size: target.range().len(),
        };
        Ok((self.breakpoints).add(
            trigger,
            Detector::Watch(self.process.stream(), Followed::new(target).into()),
            false,
        ))
    }

    /// Fails unless an expression names some memory, as that of a watch must.
    pub fn check_watch(&self, expression: &str) -> Result<()> {
        self.locate(expression).map(drop)
    }

    /// Removes a breakpoint or a watch.
    pub(crate) fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        let index = self.breakpoints().position(|it| it.id == id);
        (self.breakpoints.all).remove(index.ok_or(Error::NoBreakpoint(id))?);
        self.breakpoints.search = None;
        Ok(())
    }

    /// Those that are set, oldest first.
    pub(crate) fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all.iter().map(|(public, _)| public)
    }

    /// Goes to the nearest breakpoint or watched write in the present process.
    pub(crate) fn run_to_breakpoint(&mut self, direction: Direction) -> Result<Option<StopReason>> {
        let found =
            (self.breakpoints).nearest(&mut self.process, self.focus.position, direction)?;
        if let Some((_, StopReason::Breakpoint { breakpoint, .. })) = found
            && (self.breakpoints()).any(|it| it.id == breakpoint && it.is_temporary)
        {
            self.remove_breakpoint(breakpoint)?;
        }
        found
            .map(|(at, reason)| self.arrive(at).map(|()| reason))
            .transpose()
    }

    /// Goes to the nearest hit of a location in the present process.
    pub(crate) fn run_to(
        &mut self,
        location: &Location,
        direction: Direction,
    ) -> Result<Option<Position>> {
        let point = PrintPoint::silent(location.clone(), None)?;
        let (_, bindings) = self.bind(&point, &[self.process.stream()])?;
        let mut search = StopSearch {
            tracepoints: Tracepoints::new(&self.process.lines, bindings.values().enumerate()),
            watcher: Watcher::default(),
            watches: Vec::new(),
        };
        let found = search.nearest(&mut self.process, self.focus.position, direction)?;
        Ok(found.map(|(position, _)| position))
    }
}

/// Searches one process for the nearest of its breakpoints and watches.
struct StopSearch {
    tracepoints: Tracepoints,
    watcher: Watcher,
    /// The number of each of its targets.
    watches: Vec<BreakpointId>,
}

type Stop = (Position, StopReason);
type IsAhead<'a> = &'a dyn Fn(Position) -> bool;

impl StopSearch {
    fn new(process: &Process, all: &[(Breakpoint, Detector)]) -> Self {
        let (mut points, mut targets, mut watches) = (Vec::new(), Vec::new(), Vec::new());
        for (Breakpoint { id, .. }, detector) in all {
            match detector {
                Detector::Code(bindings) => points.extend(
                    bindings
                        .get(&process.stream())
                        .map(|it| (id.0 as usize, it)),
                ),
                Detector::Watch(stream, value) if *stream == process.stream() => {
                    targets.extend(value.targets(process));
                    watches.resize(targets.len(), *id);
                }
                Detector::Watch(..) => {}
            }
        }
        Self {
            tracepoints: Tracepoints::new(&process.lines, points),
            watcher: Watcher::new(targets, false),
            watches,
        }
    }

    /// Takes the replay from `origin` to the nearest stop.
    fn nearest(
        &mut self,
        process: &mut Process,
        origin: Position,
        direction: Direction,
    ) -> Result<Option<Stop>> {
        let lines = process.lines.clone();
        let order = |position: Position| (position.moment, lines.depth(position));
        let is_ahead = |at: Position| direction.leads(order(origin), order(at));
        let here = self
            .tracepoints
            .here(process)?
            .into_iter()
            .map(at_breakpoint);
        let mut found = direction.first(here.filter(|&(at, _)| is_ahead(at)));
        self.tracepoints.slow_down();
        if found.is_none() {
            found = match direction {
                Direction::Forward => self.first(process, &is_ahead)?,
                _ if self.tracepoints.is_empty() && self.watches.is_empty() => None,
                _ => self.latest(process, origin.moment, &is_ahead)?,
            };
        }
        if let Some((position, _)) = &found {
            process.seek(position.moment)?;
        }
        Ok(found)
    }

    fn first(&mut self, process: &mut Process, is_ahead: IsAhead<'_>) -> Result<Option<Stop>> {
        self.watcher.reset();
        // For each target, the last write of an assignment that has been looked at.
        let mut seen = vec![None; self.watches.len()];
        while self.watcher.has_more(process, None) {
            let (writes, hits) = self.watcher.advance(process, &mut self.tracepoints, None)?;
            let end = process.replay.moment();
            let hit = hits
                .into_iter()
                .map(at_breakpoint)
                .find(|it| is_ahead(it.0));
            let limit = hit.as_ref().map_or(end, |(at, _)| at.moment);
            for it in writes.iter().take_while(|it| it.write.moment < limit) {
                if Some(it.write.moment) > seen[it.target] {
                    let (writes, stop) = self.confirm(process, it.target, it.write, is_ahead)?;
                    if stop.is_some() {
                        return Ok(stop);
                    }
                    seen[it.target] = Some(*writes.end());
                }
            }
            if hit.is_some() {
                return Ok(hit);
            }
            process.seek(end)?;
        }
        Ok(None)
    }

    fn latest(
        &mut self,
        process: &mut Process,
        origin: Moment,
        is_ahead: IsAhead<'_>,
    ) -> Result<Option<Stop>> {
        let ranges: Vec<_> = self.watcher.ranges().collect();
        let probes = ranges
            .is_empty()
            .then(|| self.tracepoints.filter.probes.clone());
        process.scan_backward(probes.as_ref(), |process, until| {
            match self.tracepoints.is_empty() && process.never_writes(&ranges, until, origin)? {
                true => Ok(None),
                false => self.last_before(process, until, is_ahead),
            }
        })
    }

    fn last_before(
        &mut self,
        process: &mut Process,
        until: Moment,
        is_ahead: IsAhead<'_>,
    ) -> Result<Option<Stop>> {
        self.watcher.reset();
        let (mut found, mut writes) = (None, Vec::new());
        while self.watcher.has_more(process, Some(until)) {
            let (more, hits) =
                (self.watcher).advance(process, &mut self.tracepoints, Some(until))?;
            let mut stops = hits.into_iter().map(at_breakpoint);
            found = stops.rfind(|it| is_ahead(it.0)).or(found);
            writes.extend(more.iter().map(|it| (it.target, it.write)));
        }
        let hit_at = found.as_ref().map(|(at, _)| at.moment);
        writes.retain(|(_, it)| is_ahead(it.moment.into()) && Some(it.moment) >= hit_at);
        while let Some((target, write)) = writes.pop() {
            let (seen, stop) = self.confirm(process, target, write, is_ahead)?;
            if let Some(stop) = stop.filter(|(at, _)| Some(at.moment) >= hit_at) {
                return Ok(Some(stop));
            }
            let is_seen =
                |(other, it): &mut (usize, Write)| *other == target && seen.contains(&it.moment);
            while writes.pop_if(is_seen).is_some() {}
        }
        Ok(found)
    }

    /// Looks at the assignment of a write that the watcher has reported. Gives the moments of its
    /// writes, and the stop if it is one.
    fn confirm(
        &self,
        process: &mut Process,
        index: usize,
        write: Write,
        is_ahead: IsAhead<'_>,
    ) -> Result<(RangeInclusive<Moment>, Option<Stop>)> {
        let target = &self.watcher.targets[index];
        let Some(assignment) = target.assignment(process, write)? else {
            return Ok((write.moment..=write.moment, None));
        };
        let at = assignment.write.moment;
        let mut stop = None;
        if assignment.is_change && !assignment.author.is_foreign && is_ahead(at.into()) {
            let (breakpoint, change) = (self.watches[index], target.change(process, &assignment)?);
            let is_news = assignment.is_news(&change.old);
            stop = is_news.then_some((at.into(), StopReason::Watch { breakpoint, change }));
        }
        Ok((assignment.first..=assignment.last, stop))
    }
}

fn at_breakpoint(evaluation: Evaluation) -> Stop {
    let reason = StopReason::Breakpoint {
        breakpoint: BreakpointId(evaluation.owner as u32),
        undecided: evaluation.undecided,
    };
    (evaluation.hit.position, reason)
}
