//! Runs a process past print points, and evaluates them from the probes' notes where it can.

use std::rc::Rc;

use reprise_abi::{Address, Memory, Moment, Registers, ThreadId, VectorState};
use reprise_debuginfo::{
    self as debuginfo, Format, LinePoint, PreparedCondition, PreparedFormat, Program,
};
use reprise_replayer::Probe;
use rustc_hash::FxHashMap;

use super::plan::{Partial, Plan, Watched, require};
use super::{Bound, Hit, PrintPoint};
use crate::eras::Era;
use crate::lines::{self, Lines};
use crate::process::{Filter, LARGE_BATCH, Process};
use crate::{Position, Result};

/// A hit that its note does not serve is cheap if the process has stopped there, and dear if it
/// must be gone back to. So it stops at every hit until this many in a row have been served.
const TRIAL: u32 = 64;

/// A print point at one address, in one frame.
#[derive(Clone)]
pub(super) struct Task {
    era: Era,
    point: LinePoint,
    condition: Option<Rc<PreparedCondition>>,
    format: Option<Rc<Format>>,
    /// `None` if the format needs the program's own `Display`.
    prepared: Option<Rc<PreparedFormat>>,
    backtrace: bool,
}

impl Task {
    pub fn new(
        era: Era,
        program: &Program,
        print: &PrintPoint,
        point: LinePoint,
    ) -> debuginfo::Result<Self> {
        let condition = (print.condition.as_ref()).map(|it| program.prepare_condition(&point, it));
        let prepared = match (print.format.as_ref()).map(|it| program.prepare_format(&point, it)) {
            Some(Err(debuginfo::Error::NeedsDisplay { .. })) => None,
            prepared => prepared.transpose()?,
        };
        Ok(Self {
            condition: condition.transpose()?.map(Rc::new),
            format: print.format.clone().map(Rc::new),
            prepared: prepared.map(Rc::new),
            backtrace: print.backtrace,
            era,
            point,
        })
    }

    fn needs_stop(&self) -> bool {
        self.backtrace
            || self
                .condition
                .as_ref()
                .is_some_and(|it| it.needs_all_registers())
            || self
                .prepared
                .as_ref()
                .is_some_and(|it| it.needs_all_registers())
    }
}

/// A hit whose condition is not false.
pub(crate) struct Sighting {
    /// Which of the sweep's print points it is of.
    pub owner: usize,
    pub depth: u32,
    pub hit: Hit,
    /// Why the condition is not true either.
    pub undecided: Option<debuginfo::Error>,
    /// A format that only the program can write, and so only while it stands at the hit.
    unwritten: Option<Rc<Format>>,
}

/// The program at a hit, as far as it is known.
struct Scene<'a> {
    era: Era,
    moment: Moment,
    thread: ThreadId,
    registers: &'a Registers,
    vectors: Option<&'a VectorState>,
    memory: &'a dyn Memory,
}

/// All that is to be done at one address.
struct Station {
    /// Each with its owner and its position's depth. Outer frames come first.
    tasks: Vec<(Task, usize, Option<u32>)>,
    needs_stop: bool,
    probe: Probe,
    /// How many of the probe's captures serve to test a condition, before those of the plan.
    sieving: usize,
    plan: Plan,
    misses: u64,
}

impl Station {
    /// Has the probe itself turn most hits away, if its one task has a condition that allows that.
    fn sieve(&mut self) {
        if let [(task, ..)] = &self.tasks[..]
            && let Some(requirement) = task.condition.as_ref().and_then(|it| it.requirement())
        {
            require(&mut self.probe, &requirement);
            self.sieving = self.probe.captures.len();
        }
    }

    fn evaluate(&self, scene: &Scene<'_>, sightings: &mut Vec<Sighting>) {
        let &Scene {
            era,
            moment,
            thread,
            registers,
            vectors,
            memory,
        } = scene;
        for &(ref task, owner, depth) in self.tasks.iter().filter(|it| it.0.era == era) {
            let verdict = (task.condition.as_ref()).map(|it| it.holds(registers, vectors, memory));
            let undecided = match verdict {
                Some(Ok(false)) => continue,
                verdict => verdict.and_then(|verdict| verdict.err()),
            };
            let mut text = String::new();
            let mut write =
                |format: &PreparedFormat| format.write(registers, vectors, memory, &mut text);
            let is_done =
                undecided.is_some() || task.prepared.as_ref().is_some_and(|it| write(it).is_ok());
            let unwritten = task.format.as_ref().filter(|_| !is_done).cloned();
            let hit = Hit {
                position: Position { moment, depth },
                thread,
                file: task.point.file.clone(),
                line: task.point.line,
                text,
                frames: Vec::new(),
            };
            let depth = task.point.scope.depth();
            sightings.push(Sighting {
                owner,
                depth,
                hit,
                undecided,
                unwritten,
            });
        }
    }

    /// Evaluates in a process that stands here. Returns whether that has changed the probe.
    fn evaluate_live(&mut self, process: &Process, sightings: &mut Vec<Sighting>) -> bool {
        let (replay, before) = (&process.replay, sightings.len());
        let watched = Watched::new(replay.memory());
        let vectors = self.needs_stop.then(|| replay.vectors(replay.thread()));
        let scene = Scene {
            era: process.lines.era.get(),
            moment: replay.moment(),
            thread: replay.thread(),
            registers: replay.registers(),
            vectors: vectors.as_ref().and_then(Option::as_ref),
            memory: &watched,
        };
        self.evaluate(&scene, sightings);
        if self.tasks.iter().any(|(task, ..)| task.backtrace) {
            let frames = process.frames(scene.thread).unwrap_or_default();
            for Sighting { hit, depth, .. } in &mut sightings[before..] {
                let entered = frames.iter().skip_while(|it| it.scope.depth() > *depth);
                hit.frames = entered.cloned().collect();
            }
        }
        !self.needs_stop && self.learn(scene.registers, &watched)
    }

    /// A new probe means translating its function again, so a value that no plan suits gets ever
    /// fewer lessons.
    fn learn(&mut self, registers: &Registers, watched: &Watched<'_>) -> bool {
        const EAGER: u64 = 16;
        self.misses += 1;
        if self.misses > EAGER && !self.misses.is_power_of_two() {
            return false;
        }
        let old = self.plan.clone();
        if old.is_full() {
            self.plan = Plan::default();
        }
        let cfa = self
            .probe
            .frame
            .map(|_| self.probe.frame_address(registers));
        (self.plan).learn(registers, cfa.unwrap_or(registers.sp()), watched);
        self.plan.apply(&mut self.probe, self.sieving);
        self.plan != old
    }
}

/// Some print points in one process.
pub(crate) struct Sweep {
    stations: FxHashMap<Address, Station>,
    pub filter: Filter,
    /// How many hits in a row their notes have served.
    streak: u32,
}

impl Sweep {
    /// Takes each print point with the number that its sightings are to bear.
    pub fn new<'a>(lines: &Lines, points: impl IntoIterator<Item = (usize, &'a Bound)>) -> Self {
        let mut stations = FxHashMap::<Address, Station>::default();
        for (owner, bound) in points {
            for task in &bound.tasks {
                let LinePoint {
                    address,
                    cfa,
                    scope,
                    ..
                } = task.point;
                let station = stations.entry(address).or_insert_with(|| Station {
                    tasks: Vec::new(),
                    needs_stop: false,
                    probe: lines::probe(address, cfa),
                    sieving: 0,
                    plan: Plan::default(),
                    misses: 0,
                });
                station.needs_stop |= task.needs_stop();
                let suffix = lines.during(task.era, |it| it.suffix(address, scope.depth()));
                station.tasks.push((task.clone(), owner, suffix));
                (station.tasks).sort_by_key(|(task, ..)| task.point.scope.depth());
            }
        }
        stations.values_mut().for_each(Station::sieve);
        Self {
            filter: Self::filter_for(&stations),
            stations,
            streak: 0,
        }
    }

    fn filter_for(stations: &FxHashMap<Address, Station>) -> Filter {
        Filter::new(lines::fixed(stations.values().map(|it| it.probe.clone())))
    }

    pub fn is_empty(&self) -> bool {
        self.stations.is_empty()
    }

    /// Makes the next runs short again, for a search that may end at its first hit.
    pub fn slow_down(&mut self) {
        self.streak = 0;
    }

    /// The sightings at the moment where the process stands.
    pub fn here(&mut self, process: &mut Process) -> Result<Vec<Sighting>> {
        let mut sightings = Vec::new();
        if let Some(station) = self.stations.get_mut(&process.replay.moment().pc)
            && station.evaluate_live(process, &mut sightings)
        {
            self.filter = Self::filter_for(&self.stations);
        }
        for sighting in &mut sightings {
            if let Some(format) = sighting.unwritten.take() {
                let frames = process.frames(sighting.hit.thread).unwrap_or_default();
                if let Some(frame) = frames.iter().find(|it| it.scope.depth() <= sighting.depth) {
                    sighting.hit.text = process.format(frame, &format)?;
                }
            }
        }
        Ok(sightings)
    }

    /// Runs some of the way to `until`, and returns the sightings there, in order.
    pub fn advance(&mut self, process: &mut Process, until: Moment) -> Result<Vec<Sighting>> {
        let batch = match self.streak {
            ..TRIAL => 1,
            streak => streak.saturating_mul(4).min(LARGE_BATCH),
        };
        process.run(&self.filter, Some(until), batch)?;

        self.collect(process)
    }

    /// The sightings of a run that has just been made with the sweep's filter.
    pub fn collect(&mut self, process: &mut Process) -> Result<Vec<Sighting>> {
        let (mut sightings, mut missed) = (Vec::new(), Vec::new());
        for hit in process.replay.hits() {
            let Some(station) = self.stations.get(&hit.moment.pc) else {
                continue;
            };
            let (memory, before) = (
                Partial::new(hit.note.memory(&station.probe)),
                sightings.len(),
            );
            if !station.needs_stop {
                let scene = Scene {
                    era: process.lines.era.get(),
                    moment: hit.moment,
                    thread: hit.thread,
                    registers: &hit.registers(),
                    vectors: None,
                    memory: &memory,
                };
                station.evaluate(&scene, &mut sightings);
            }
            self.streak = self.streak.saturating_add(1);
            let needs_code = sightings[before..].iter().any(|it| it.unwritten.is_some());
            if station.needs_stop || needs_code || !memory.sufficed() {
                sightings.truncate(before);
                missed.push(hit.moment);
                self.streak = 0;
            }
        }

        if !missed.is_empty() {
            let end = process.replay.moment();
            for moment in missed {
                process.seek(moment)?;
                sightings.extend(self.here(process)?);
            }
            process.seek(end)?;
            sightings.sort_by_key(|sighting| sighting.hit.position.moment);
        }
        Ok(sightings)
    }
}
