//! Breakpoints and watches. A breakpoint is a print point that prints nothing, so a false
//! condition costs no stop.

use reprise_abi::{AddressRange, Moment, StreamId};
use reprise_symbols::Location;

use crate::print::{Bindings, Evaluation, Tracepoints};
use crate::process::Process;
use crate::watcher::{Target, Watcher};
use crate::{Arrival, BreakpointId, Direction, Error, Position, PrintPoint, Result, Session, Site};

/// A reason for [`Motion::Continue`](crate::Motion::Continue) to stop.
#[derive(Clone, Debug)]
pub struct Breakpoint {
    /// Its number.
    pub id: BreakpointId,
    /// What it waits for.
    pub trigger: Trigger,
}

/// What a breakpoint waits for.
#[derive(Clone, Debug)]
pub enum Trigger {
    /// A hit of some code.
    Code {
        /// What was asked for.
        location: Location,
        /// Where that is.
        site: Site,
        /// What must be true there.
        condition: Option<String>,
    },
    /// A write that changes a value.
    Watch {
        /// What was asked for.
        expression: String,
        /// The memory that it named then.
        range: AddressRange,
    },
}

/// How a trigger is detected: by probes on code, or by a watch on memory.
enum Detector {
    Code(Bindings),
    Watch(StreamId, Target),
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<(Breakpoint, Detector)>,
    made: u32,
    /// Kept from one motion to the next, with what its probes have learnt.
    search: Option<(StreamId, StopSearch)>,
}

impl Breakpoints {
    fn add(&mut self, trigger: Trigger, detector: Detector) -> Breakpoint {
        (self.made, self.search) = (self.made + 1, None);
        let id = BreakpointId(self.made);
        self.all.push((Breakpoint { id, trigger }, detector));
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

    fn search(&mut self, process: &Process) -> &mut StopSearch {
        let stream = process.stream();
        self.search.take_if(|(other, _)| *other != stream);
        let prepare = || {
            let (mut points, mut targets, mut watches) = (Vec::new(), Vec::new(), Vec::new());
            for (breakpoint, detector) in &self.all {
                let owner = breakpoint.id.0 as usize;
                match detector {
                    Detector::Code(bindings) => {
                        points.extend(bindings.get(&stream).map(|it| (owner, it)))
                    }
                    Detector::Watch(own, target) if *own == stream => {
                        targets.push(target.clone());
                        watches.push(breakpoint.id);
                    }
                    Detector::Watch(..) => {}
                }
            }
            let (tracepoints, watcher) = (
                Tracepoints::new(&process.lines, points),
                Watcher::new(targets, false),
            );
            (
                stream,
                StopSearch {
                    tracepoints,
                    watcher,
                    watches,
                },
            )
        };
        &mut self.search.get_or_insert_with(prepare).1
    }
}

impl Session {
    /// Sets a breakpoint in every process that has the code.
    pub fn add_breakpoint(
        &mut self,
        location: Location,
        condition: Option<&str>,
    ) -> Result<Breakpoint> {
        let point = PrintPoint::silent(location, condition)?;
        let (site, bindings) = self.bind(&point, &self.streams())?;
        let trigger = Trigger::Code {
            location: point.location,
            site,
            condition: condition.map(Into::into),
        };
        Ok(self.breakpoints.add(trigger, Detector::Code(bindings)))
    }

    /// Watches the memory that an expression names now: if that is on the stack, for as long as
    /// its frame lives.
    pub fn add_watch(&mut self, expression: &str) -> Result<Breakpoint> {
        let target = self.attempt(|session| session.target(expression, false))?;
        let trigger = Trigger::Watch {
            expression: expression.into(),
            range: target.range(),
        };
        Ok((self.breakpoints).add(trigger, Detector::Watch(self.process.stream(), target)))
    }

    /// Removes a breakpoint or a watch.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        let index = self.breakpoints().position(|it| it.id == id);
        (self.breakpoints.all).remove(index.ok_or(Error::NoBreakpoint(id))?);
        self.breakpoints.search = None;
        Ok(())
    }

    /// Those that are set, oldest first.
    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all.iter().map(|(public, _)| public)
    }

    /// Goes to the nearest breakpoint or watched write in the present process.
    pub(crate) fn run_to_breakpoint(&mut self, direction: Direction) -> Result<Option<Arrival>> {
        let search = self.breakpoints.search(&self.process);
        let found = search.nearest(&mut self.process, self.focus.position, direction)?;
        found
            .map(|(at, arrival)| self.arrive(at).map(|()| arrival))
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

type Stop = (Position, Arrival);
type Test<'a> = &'a dyn Fn(Position) -> bool;

impl StopSearch {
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
        let here = self.tracepoints.here(process)?.into_iter().map(by_code);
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

    fn first(&mut self, process: &mut Process, is_ahead: Test<'_>) -> Result<Option<Stop>> {
        self.watcher.reset();
        while self.watcher.has_more(process, None) {
            let (changing_writes, evaluations) =
                self.watcher.advance(process, &mut self.tracepoints, None)?;
            let end = process.replay.moment();
            let evaluation = evaluations
                .into_iter()
                .map(by_code)
                .find(|it| is_ahead(it.0));
            let limit = evaluation.as_ref().map_or(end, |(at, _)| at.moment);
            for changing in changing_writes
                .iter()
                .take_while(|it| it.write.moment < limit)
            {
                if let Some(stop) = self.confirm(process, changing.target, changing.write.moment)? {
                    return Ok(Some(stop));
                }
            }
            if evaluation.is_some() {
                return Ok(evaluation);
            }
            process.seek(end)?;
        }
        Ok(None)
    }

    fn latest(
        &mut self,
        process: &mut Process,
        origin: Moment,
        is_ahead: Test<'_>,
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
        is_ahead: Test<'_>,
    ) -> Result<Option<Stop>> {
        self.watcher.reset();
        let (mut found, mut writes) = (None, Vec::new());
        while self.watcher.has_more(process, Some(until)) {
            let (changing_writes, evaluations) =
                self.watcher
                    .advance(process, &mut self.tracepoints, Some(until))?;
            found = (evaluations
                .into_iter()
                .map(by_code)
                .rfind(|it| is_ahead(it.0)))
            .or(found);
            writes.extend(
                changing_writes
                    .iter()
                    .map(|it| (it.target, it.write.moment)),
            );
        }
        let hit_at = found.as_ref().map(|(at, _)| at.moment);
        writes.retain(|&(_, at)| is_ahead(at.into()) && Some(at) >= hit_at);
        if let Some((target, moment)) = writes.pop()
            && let Some(stop) = self.confirm(process, target, moment)?
        {
            return Ok(Some(stop));
        }
        // Going forward through the rest is cheaper than going back to each.
        for (target, moment) in writes {
            found = self.confirm(process, target, moment)?.or(found);
        }
        Ok(found)
    }

    /// Looks at a write that the watcher has reported.
    fn confirm(&self, process: &mut Process, target: usize, at: Moment) -> Result<Option<Stop>> {
        process.seek(at)?;
        let change = self.watcher.targets[target].apply_write(process)?;
        Ok(change.map(|change| (at.into(), Arrival::Watch(self.watches[target], change))))
    }
}

fn by_code(evaluation: Evaluation) -> Stop {
    let id = BreakpointId(evaluation.owner as u32);
    let arrival = match evaluation.undecided {
        None => Arrival::Breakpoint(id),
        Some(error) => Arrival::Undecided(id, error),
    };
    (evaluation.hit.position, arrival)
}
