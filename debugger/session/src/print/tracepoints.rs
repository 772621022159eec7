//! Runs a process past print points, and evaluates them from the probes' notes where it can.

use std::rc::Rc;

use reprise_abi::{Address, Memory, Moment, Registers, ThreadId, VectorState};
use reprise_expr::{Format, PreparedCondition, PreparedFormat};
use reprise_replayer::Probe;
use reprise_symbols::{self as symbols, LinePoint, Program};
use rustc_hash::FxHashMap;

use super::plan::{Partial, Plan, Watched, require};
use super::{Bound, Hit, PrintPoint};
use crate::epochs::ModuleEpoch;
use crate::lines::{self, Lines};
use crate::process::{Filter, LARGE_BATCH, Process};
use crate::{Position, Result};

/// A hit that its note does not serve is cheap if the process has stopped there, and costly if it
/// must be gone back to. So it stops at every hit until this many in a row have been served.
const WARM_UP: u32 = 64;

/// A print point at one address, in one frame.
#[derive(Clone)]
pub(super) struct Action {
    epoch: ModuleEpoch,
    point: LinePoint,
    condition: Option<Rc<PreparedCondition>>,
    format: Option<Rc<Format>>,
    /// `None` if the format needs the program's own `Display`.
    prepared: Option<Rc<PreparedFormat>>,
    backtrace: bool,
}

impl Action {
    pub fn new(
        epoch: ModuleEpoch,
        program: &Program,
        print: &PrintPoint,
        point: LinePoint,
    ) -> symbols::Result<Self> {
        let condition =
            (print.condition.as_ref()).map(|it| PreparedCondition::at(program, &point, it));
        let prepared =
            match (print.format.as_ref()).map(|it| PreparedFormat::at(program, &point, it)) {
                Some(Err(symbols::Error::NeedsDisplay { .. })) => None,
                prepared => prepared.transpose()?,
            };
        Ok(Self {
            condition: condition.transpose()?.map(Rc::new),
            format: print.format.clone().map(Rc::new),
            prepared: prepared.map(Rc::new),
            backtrace: print.backtrace,
            epoch,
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

/// A print point evaluated at one hit. Hits whose condition is false have none.
pub(crate) struct Evaluation {
    /// Which of the print points it is of.
    pub owner: usize,
    pub depth: u32,
    pub hit: Hit,
    /// Why the condition is not true either.
    pub undecided: Option<symbols::Error>,
    /// A format that only the program can write, and so only while it stands at the hit.
    unwritten: Option<Rc<Format>>,
}

/// The registers and memory at a hit, from a probe's note or from the stopped process.
struct HitState<'a> {
    epoch: ModuleEpoch,
    moment: Moment,
    thread: ThreadId,
    registers: &'a Registers,
    vectors: Option<&'a VectorState>,
    memory: &'a dyn Memory,
}

/// One probed address, with the actions of all the print points there.
struct TracepointLocation {
    /// Each with its owner and its position's depth. Outer frames come first.
    actions: Vec<(Action, usize, Option<u32>)>,
    needs_stop: bool,
    probe: Probe,
    /// How many of the probe's captures serve to test a condition, before those of the plan.
    condition_captures: usize,
    plan: Plan,
    misses: u64,
}

impl TracepointLocation {
    /// Has the probe itself reject most hits, if its one action has a simple enough condition.
    fn push_down_condition(&mut self) {
        if let [(action, ..)] = &self.actions[..]
            && let Some(requirement) = action.condition.as_ref().and_then(|it| it.requirement())
        {
            require(&mut self.probe, &requirement);
            self.condition_captures = self.probe.captures.len();
        }
    }

    fn evaluate(&self, hit_state: &HitState<'_>, evaluations: &mut Vec<Evaluation>) {
        let &HitState {
            epoch,
            moment,
            thread,
            registers,
            vectors,
            memory,
        } = hit_state;
        for &(ref action, owner, depth) in self.actions.iter().filter(|it| it.0.epoch == epoch) {
            let verdict =
                (action.condition.as_ref()).map(|it| it.holds(registers, vectors, memory));
            let undecided = match verdict {
                Some(Ok(false)) => continue,
                verdict => verdict.and_then(|verdict| verdict.err()),
            };
            let mut text = String::new();
            let mut write =
                |format: &PreparedFormat| format.write(registers, vectors, memory, &mut text);
            let is_done =
                undecided.is_some() || action.prepared.as_ref().is_some_and(|it| write(it).is_ok());
            let unwritten = action.format.as_ref().filter(|_| !is_done).cloned();
            let hit = Hit {
                position: Position { moment, depth },
                thread,
                file: action.point.file.clone(),
                line: action.point.line,
                text,
                frames: Vec::new(),
            };
            let depth = action.point.scope.depth();
            evaluations.push(Evaluation {
                owner,
                depth,
                hit,
                undecided,
                unwritten,
            });
        }
    }

    /// Evaluates in a process that stands here. Returns whether that has changed the probe.
    fn evaluate_live(&mut self, process: &Process, evaluations: &mut Vec<Evaluation>) -> bool {
        let (replay, before) = (&process.replay, evaluations.len());
        let watched = Watched::new(replay.memory());
        let vectors = self.needs_stop.then(|| replay.vectors(replay.thread()));
        let hit_state = HitState {
            epoch: process.lines.epoch.get(),
            moment: replay.moment(),
            thread: replay.thread(),
            registers: replay.registers(),
            vectors: vectors.as_ref().and_then(Option::as_ref),
            memory: &watched,
        };
        self.evaluate(&hit_state, evaluations);
        if self.actions.iter().any(|(action, ..)| action.backtrace) {
            let frames = process.frames(hit_state.thread).unwrap_or_default();
            for Evaluation { hit, depth, .. } in &mut evaluations[before..] {
                let entered = frames.iter().skip_while(|it| it.scope.depth() > *depth);
                hit.frames = entered.cloned().collect();
            }
        }
        !self.needs_stop && self.learn(hit_state.registers, &watched)
    }

    /// A new probe means translating its function again, so after many misses the plan is
    /// updated ever less often.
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
        self.plan.apply(&mut self.probe, self.condition_captures);
        self.plan != old
    }
}

/// The print points that are installed in one process.
pub(crate) struct Tracepoints {
    locations: FxHashMap<Address, TracepointLocation>,
    pub filter: Filter,
    /// How many hits in a row their notes have served.
    streak: u32,
}

impl Tracepoints {
    /// Takes each print point with the number that its evaluations are to bear.
    pub fn new<'a>(lines: &Lines, points: impl IntoIterator<Item = (usize, &'a Bound)>) -> Self {
        let mut locations = FxHashMap::<Address, TracepointLocation>::default();
        for (owner, bound) in points {
            for action in &bound.actions {
                let LinePoint {
                    address,
                    cfa,
                    scope,
                    ..
                } = action.point;
                let location = locations
                    .entry(address)
                    .or_insert_with(|| TracepointLocation {
                        actions: Vec::new(),
                        needs_stop: false,
                        probe: lines::probe(address, cfa),
                        condition_captures: 0,
                        plan: Plan::default(),
                        misses: 0,
                    });
                location.needs_stop |= action.needs_stop();
                let suffix = lines.during(action.epoch, |it| it.suffix(address, scope.depth()));
                location.actions.push((action.clone(), owner, suffix));
                (location.actions).sort_by_key(|(action, ..)| action.point.scope.depth());
            }
        }
        locations
            .values_mut()
            .for_each(TracepointLocation::push_down_condition);
        Self {
            filter: Self::filter_for(&locations),
            locations,
            streak: 0,
        }
    }

    fn filter_for(locations: &FxHashMap<Address, TracepointLocation>) -> Filter {
        Filter::new(lines::fixed(locations.values().map(|it| it.probe.clone())))
    }

    pub fn is_empty(&self) -> bool {
        self.locations.is_empty()
    }

    /// Makes the next runs short again, for a search that may end at its first hit.
    pub fn slow_down(&mut self) {
        self.streak = 0;
    }

    /// The evaluations at the moment where the process stands.
    pub fn here(&mut self, process: &mut Process) -> Result<Vec<Evaluation>> {
        let mut evaluations = Vec::new();
        if let Some(location) = self.locations.get_mut(&process.replay.moment().pc)
            && location.evaluate_live(process, &mut evaluations)
        {
            self.filter = Self::filter_for(&self.locations);
        }
        for evaluation in &mut evaluations {
            if let Some(format) = evaluation.unwritten.take() {
                let frames = process.frames(evaluation.hit.thread).unwrap_or_default();
                if let Some(frame) = frames
                    .iter()
                    .find(|it| it.scope.depth() <= evaluation.depth)
                {
                    evaluation.hit.text = process.format(frame, &format)?;
                }
            }
        }
        Ok(evaluations)
    }

    /// Runs some of the way to `until`, and returns the evaluations there, in order.
    pub fn advance(&mut self, process: &mut Process, until: Moment) -> Result<Vec<Evaluation>> {
        let batch = match self.streak {
            ..WARM_UP => 1,
            streak => streak.saturating_mul(4).min(LARGE_BATCH),
        };
        process.run(&self.filter, Some(until), batch)?;

        self.collect(process)
    }

    /// The evaluations of a run that has just been made with their filter.
    pub fn collect(&mut self, process: &mut Process) -> Result<Vec<Evaluation>> {
        let (mut evaluations, mut missed) = (Vec::new(), Vec::new());
        for hit in process.replay.hits() {
            let Some(location) = self.locations.get(&hit.moment.pc) else {
                continue;
            };
            let (memory, before) = (
                Partial::new(hit.record.memory(&location.probe)),
                evaluations.len(),
            );
            if !location.needs_stop {
                let hit_state = HitState {
                    epoch: process.lines.epoch.get(),
                    moment: hit.moment,
                    thread: hit.thread,
                    registers: &hit.registers(),
                    vectors: None,
                    memory: &memory,
                };
                location.evaluate(&hit_state, &mut evaluations);
            }
            self.streak = self.streak.saturating_add(1);
            let needs_code = evaluations[before..]
                .iter()
                .any(|it| it.unwritten.is_some());
            if location.needs_stop || needs_code || !memory.sufficed() {
                evaluations.truncate(before);
                missed.push(hit.moment);
                self.streak = 0;
            }
        }

        if !missed.is_empty() {
            let end = process.replay.moment();
            for moment in missed {
                process.seek(moment)?;
                evaluations.extend(self.here(process)?);
            }
            process.seek(end)?;
            evaluations.sort_by_key(|evaluation| evaluation.hit.position.moment);
        }
        Ok(evaluations)
    }
}
