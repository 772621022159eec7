//! Breakpoints. Each is a print point that prints nothing, so a false condition costs no stop.

use std::fmt;

use reprise_abi::StreamId;
use reprise_debuginfo::Location;

use crate::print::{Bindings, Sighting, Sweep};
use crate::process::Process;
use crate::{Arrival, Direction, Error, PrintPoint, Result, Session, Site};

/// The number of a breakpoint, from 1. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BreakpointId(pub u32);

impl fmt::Display for BreakpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place for [`Motion::Continue`](crate::Motion::Continue) to stop.
#[derive(Clone, Debug)]
pub struct Breakpoint {
    /// Its number.
    pub id: BreakpointId,
    /// What was asked for.
    pub location: Location,
    /// Where that is.
    pub site: Site,
    /// What must be true there.
    pub condition: Option<String>,
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<(Breakpoint, Bindings)>,
    made: u32,
    /// Kept from one motion to the next, with what its probes have learnt.
    sweep: Option<(StreamId, Sweep)>,
}

impl Session {
    /// Sets a breakpoint in every process that has the code.
    pub fn add_breakpoint(
        &mut self,
        location: Location,
        condition: Option<&str>,
    ) -> Result<&Breakpoint> {
        let point = PrintPoint::silent(location, condition)?;
        let (site, bindings) = self.bind(&point, &self.streams())?;
        let Breakpoints { all, made, sweep } = &mut self.breakpoints;
        (*made, *sweep) = (*made + 1, None);
        let breakpoint = Breakpoint {
            id: BreakpointId(*made),
            location: point.location,
            site,
            condition: condition.map(Into::into),
        };
        all.push((breakpoint, bindings));
        Ok(&all[all.len() - 1].0)
    }

    /// Removes one.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        let index = self.breakpoints().position(|it| it.id == id);
        self.breakpoints
            .all
            .remove(index.ok_or(Error::NoBreakpoint(id))?);
        self.breakpoints.sweep = None;
        Ok(())
    }

    /// Those that are set, oldest first.
    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints
            .all
            .iter()
            .map(|(breakpoint, _)| breakpoint)
    }

    /// Goes to the nearest hit of a breakpoint in the present process.
    pub(crate) fn run_to_breakpoint(&mut self, direction: Direction) -> Result<Option<Arrival>> {
        let stream = self.process.stream();
        let kept = self
            .breakpoints
            .sweep
            .take()
            .filter(|kept| kept.0 == stream);
        let mut sweep = kept.map(|(_, sweep)| sweep).unwrap_or_else(|| {
            let all = self.breakpoints.all.iter().enumerate();
            let bound =
                all.filter_map(|(index, (_, bindings))| Some((index, bindings.get(&stream)?)));
            Sweep::new(&self.process.lines, bound)
        });
        let found = self.run_to_sighting(&mut sweep, direction);
        self.breakpoints.sweep = Some((stream, sweep));
        Ok(found?.map(|sighting| {
            let id = self.breakpoints.all[sighting.owner].0.id;
            match sighting.undecided {
                None => Arrival::Breakpoint(id),
                Some(error) => Arrival::Undecided(id, error),
            }
        }))
    }

    /// Goes to the nearest hit of a location in the present process.
    pub(crate) fn run_to(
        &mut self,
        location: &Location,
        direction: Direction,
    ) -> Result<Option<Arrival>> {
        let point = PrintPoint::silent(location.clone(), None)?;
        let (_, bindings) = self.bind(&point, &[self.process.stream()])?;
        let mut sweep = Sweep::new(&self.process.lines, bindings.values().enumerate());
        Ok(self
            .run_to_sighting(&mut sweep, direction)?
            .map(|_| Arrival::Done))
    }

    fn run_to_sighting(
        &mut self,
        sweep: &mut Sweep,
        direction: Direction,
    ) -> Result<Option<Sighting>> {
        let origin = (
            self.position().moment,
            self.process.lines.depth(self.position()),
        );
        let nearest = |mut sightings: Vec<Sighting>| {
            let place = |it: &Sighting| (it.hit.position.moment, it.depth);
            sightings.retain(|it| direction.leads(origin, place(it)));
            direction.first(sightings.into_iter())
        };
        let process = &mut self.process;
        let mut found = nearest(sweep.here(process));
        sweep.slow_down();
        match direction {
            Direction::Forward => {
                let last = process.replay.last_moment();
                while found.is_none() && process.replay.moment() < last {
                    found = nearest(sweep.advance(process, last)?);
                }
            }
            Direction::Backward if found.is_some() || sweep.is_empty() => {}
            Direction::Backward => {
                found = process.backward(|process: &mut Process, until| {
                    let mut last = None;
                    while process.replay.moment() < until {
                        last = nearest(sweep.advance(process, until)?).or(last);
                    }
                    Ok(last)
                })?;
            }
        }
        if let Some(sighting) = &found {
            self.process.seek(sighting.hit.position.moment)?;
            self.arrive(sighting.hit.position)?;
        }
        Ok(found)
    }
}
