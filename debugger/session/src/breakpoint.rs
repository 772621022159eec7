//! Breakpoints and watches. A breakpoint is a print point that prints nothing, so a false
//! condition costs no stop.

use reprise_abi::{AddressRange, Moment, StreamId};
use reprise_debuginfo::Location;

use crate::print::{Bindings, Sighting, Sweep};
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

/// What it takes to wait for a trigger.
enum Means {
    Code(Bindings),
    Watch(StreamId, Target),
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<(Breakpoint, Means)>,
    made: u32,
    /// Kept from one motion to the next, with what its probes have learnt.
    hunt: Option<(StreamId, Hunt)>,
}

impl Breakpoints {
    fn add(&mut self, trigger: Trigger, means: Means) -> Breakpoint {
        (self.made, self.hunt) = (self.made + 1, None);
        let id = BreakpointId(self.made);
        self.all.push((Breakpoint { id, trigger }, means));
        self.all[self.all.len() - 1].0.clone()
    }

    /// The streams in which any can be met.
    pub fn streams(&self) -> Vec<StreamId> {
        let streams = |(_, means): &(Breakpoint, Means)| match means {
            Means::Code(bindings) => bindings.keys().copied().collect(),
            Means::Watch(stream, _) => vec![*stream],
        };
        self.all.iter().flat_map(streams).collect()
    }

    fn hunt(&mut self, process: &Process) -> &mut Hunt {
        let stream = process.stream();
        self.hunt.take_if(|(other, _)| *other != stream);
        let prepare = || {
            let (mut points, mut targets, mut watches) = (Vec::new(), Vec::new(), Vec::new());
            for (breakpoint, means) in &self.all {
                let owner = breakpoint.id.0 as usize;
                match means {
                    Means::Code(bindings) => {
                        points.extend(bindings.get(&stream).map(|it| (owner, it)))
                    }
                    Means::Watch(own, target) if *own == stream => {
                        targets.push(target.clone());
                        watches.push(breakpoint.id);
                    }
                    Means::Watch(..) => {}
                }
            }
            let (sweep, watcher) = (
                Sweep::new(&process.lines, points),
                Watcher::new(targets, false),
            );
            (
                stream,
                Hunt {
                    sweep,
                    watcher,
                    watches,
                },
            )
        };
        &mut self.hunt.get_or_insert_with(prepare).1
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
        Ok(self.breakpoints.add(trigger, Means::Code(bindings)))
    }

    /// Watches the memory that an expression names now: if that is on the stack, for as long as
    /// its frame lives.
    pub fn add_watch(&mut self, expression: &str) -> Result<Breakpoint> {
        let target = self.attempt(|session| session.target(expression, false))?;
        let trigger = Trigger::Watch {
            expression: expression.into(),
            range: target.range(),
        };
        Ok((self.breakpoints).add(trigger, Means::Watch(self.process.stream(), target)))
    }

    /// Removes a breakpoint or a watch.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        let index = self.breakpoints().position(|it| it.id == id);
        (self.breakpoints.all).remove(index.ok_or(Error::NoBreakpoint(id))?);
        self.breakpoints.hunt = None;
        Ok(())
    }

    /// Those that are set, oldest first.
    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all.iter().map(|(public, _)| public)
    }

    /// Goes to the nearest breakpoint or watched write in the present process.
    pub(crate) fn run_to_breakpoint(&mut self, direction: Direction) -> Result<Option<Arrival>> {
        let hunt = self.breakpoints.hunt(&self.process);
        let found = hunt.nearest(&mut self.process, self.focus.position, direction)?;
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
        let mut hunt = Hunt {
            sweep: Sweep::new(&self.process.lines, bindings.values().enumerate()),
            watcher: Watcher::default(),
            watches: Vec::new(),
        };
        let found = hunt.nearest(&mut self.process, self.focus.position, direction)?;
        Ok(found.map(|(position, _)| position))
    }
}

/// The breakpoints and watches of one process.
struct Hunt {
    sweep: Sweep,
    watcher: Watcher,
    /// The number of each of its targets.
    watches: Vec<BreakpointId>,
}

type Catch = (Position, Arrival);
type Test<'a> = &'a dyn Fn(Position) -> bool;

impl Hunt {
    /// Takes the replay from `origin` to the nearest stop.
    fn nearest(
        &mut self,
        process: &mut Process,
        origin: Position,
        direction: Direction,
    ) -> Result<Option<Catch>> {
        let lines = process.lines.clone();
        let order = |position: Position| (position.moment, lines.depth(position));
        let is_ahead = |at: Position| direction.leads(order(origin), order(at));
        let here = self.sweep.here(process)?.into_iter().map(by_code);
        let mut found = direction.first(here.filter(|&(at, _)| is_ahead(at)));
        self.sweep.slow_down();
        if found.is_none() {
            found = match direction {
                Direction::Forward => self.first(process, &is_ahead)?,
                _ if self.sweep.is_empty() && self.watches.is_empty() => None,
                _ => self.latest(process, origin.moment, &is_ahead)?,
            };
        }
        if let Some((position, _)) = &found {
            process.seek(position.moment)?;
        }
        Ok(found)
    }

    fn first(&mut self, process: &mut Process, is_ahead: Test<'_>) -> Result<Option<Catch>> {
        self.watcher.reset();
        while self.watcher.has_more(process, None) {
            let (alarms, sightings) = self.watcher.advance(process, &mut self.sweep, None)?;
            let end = process.replay.moment();
            let sighting = sightings.into_iter().map(by_code).find(|it| is_ahead(it.0));
            let limit = sighting.as_ref().map_or(end, |(at, _)| at.moment);
            for alarm in alarms.iter().take_while(|it| it.write.moment < limit) {
                if let Some(catch) = self.confirm(process, alarm.target, alarm.write.moment)? {
                    return Ok(Some(catch));
                }
            }
            if sighting.is_some() {
                return Ok(sighting);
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
    ) -> Result<Option<Catch>> {
        let ranges: Vec<_> = self.watcher.ranges().collect();
        let probes = ranges.is_empty().then(|| self.sweep.filter.probes.clone());
        process.scan_backward(probes.as_ref(), |process, until| {
            match self.sweep.is_empty() && process.leaves_alone(&ranges, until, origin)? {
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
    ) -> Result<Option<Catch>> {
        self.watcher.reset();
        let (mut found, mut writes) = (None, Vec::new());
        while self.watcher.has_more(process, Some(until)) {
            let (alarms, sightings) =
                self.watcher
                    .advance(process, &mut self.sweep, Some(until))?;
            found = (sightings
                .into_iter()
                .map(by_code)
                .rfind(|it| is_ahead(it.0)))
            .or(found);
            writes.extend(alarms.iter().map(|it| (it.target, it.write.moment)));
        }
        let sighted = found.as_ref().map(|(at, _)| at.moment);
        writes.retain(|&(_, at)| is_ahead(at.into()) && Some(at) >= sighted);
        if let Some((target, moment)) = writes.pop()
            && let Some(catch) = self.confirm(process, target, moment)?
        {
            return Ok(Some(catch));
        }
        // Going forward through the rest is cheaper than going back to each.
        for (target, moment) in writes {
            found = self.confirm(process, target, moment)?.or(found);
        }
        Ok(found)
    }

    /// Looks at a write that the watcher has reported.
    fn confirm(&self, process: &mut Process, target: usize, at: Moment) -> Result<Option<Catch>> {
        process.seek(at)?;
        let change = self.watcher.targets[target].undergo(process)?;
        Ok(change.map(|change| (at.into(), Arrival::Watch(self.watches[target], change))))
    }
}

fn by_code(sighting: Sighting) -> Catch {
    let id = BreakpointId(sighting.owner as u32);
    let arrival = match sighting.undecided {
        None => Arrival::Breakpoint(id),
        Some(error) => Arrival::Undecided(id, error),
    };
    (sighting.hit.position, arrival)
}
