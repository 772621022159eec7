//! Runs a process past print points, and evaluates them from the probes' notes where it can.

use std::cell::Cell;
use std::rc::Rc;

use reprise_abi::{Address, Memory, Moment, Registers, ThreadId, VectorState};
use reprise_expr::{PreparedCondition, PreparedFormat};
use reprise_replayer::Probe;
use reprise_symbols::registers::Known;
use reprise_symbols::{self as symbols, LinePoint, Program};
use reprise_values::value::{Code, Context};
use reprise_values::variables::{LostVariable, Recovered, Scope};
use rustc_hash::FxHashMap;

use super::plan::{Partial, PlannedProbe, Watched, batch_after};
use super::recall::Recall;
use super::{Bound, Hit, PrintPoint};
use crate::epochs::ModuleEpoch;
use crate::lines::{self, Lines};
use crate::process::{Filter, Process};
use crate::{CaveatKind, Position, Result};

/// So many hits that run the program's code take about a second.
const MANY_SLOW_HITS: u64 = 300;

/// A print point at one address, in one frame.
#[derive(Clone)]
pub(super) struct Action {
    epoch: ModuleEpoch,
    point: LinePoint,
    condition: Option<Rc<PreparedCondition>>,
    prepared: Option<Rc<PreparedFormat>>,
    backtrace: bool,
    /// The variables that it names, and that optimised code has lost here.
    lost: Vec<Rc<LostVariable>>,
}

impl Action {
    pub fn new(
        epoch: ModuleEpoch,
        program: &Program,
        print: &PrintPoint,
        point: LinePoint,
    ) -> symbols::Result<Self> {
        let (recovered, mut scope) = (Recovered::default(), Scope::at_point(program, &point));
        // A breakpoint is also searched for backward, and so cannot note values on its way.
        scope.recovered = print.format.as_ref().and(point.cfa).and(Some(&recovered));
        let condition =
            (print.condition.as_ref()).map(|it| PreparedCondition::in_scope(program, &scope, it));
        let prepared =
            (print.format.as_ref()).map(|it| PreparedFormat::in_scope(program, &scope, it));
        Ok(Self {
            condition: condition.transpose()?.map(Rc::new),
            prepared: prepared.transpose()?.map(Rc::new),
            backtrace: print.backtrace,
            lost: recovered.wanted(),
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
    /// A mistake in the format, which only this hit's values have brought out.
    mistake: Option<symbols::Error>,
}

/// The registers and memory at a hit, from a probe's note or from the stopped process.
struct HitState<'a> {
    epoch: ModuleEpoch,
    moment: Moment,
    thread: ThreadId,
    registers: &'a Registers,
    vectors: Option<&'a VectorState>,
    memory: &'a dyn Memory,
    code: Code<'a>,
}

/// One probed address, with the actions of all the print points there.
struct TracepointLocation {
    /// Each with its owner and its position's depth. Outer frames come first.
    actions: Vec<(Action, usize, Option<u32>)>,
    needs_stop: bool,
    planned: PlannedProbe,
    /// How many hits have run the program's code.
    slow_hits: u64,
    /// The lost variables that are last known here.
    to_note: Vec<Rc<LostVariable>>,
}

impl TracepointLocation {
    fn new(probe: Probe) -> Self {
        Self {
            actions: Vec::new(),
            needs_stop: false,
            planned: PlannedProbe::new(probe),
            slow_hits: 0,
            to_note: Vec::new(),
        }
    }

    fn lost(&self) -> impl Iterator<Item = &Rc<LostVariable>> {
        self.actions.iter().flat_map(|(action, ..)| &action.lost)
    }

    /// Has the probe itself reject most hits, if its one action has a simple enough condition.
    fn push_down_condition(&mut self) {
        if let [(action, ..)] = &self.actions[..]
            && self.to_note.is_empty()
            && let Some(requirement) = action.condition.as_ref().and_then(|it| it.requirement())
        {
            self.planned.require(&requirement);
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
            code,
        } = hit_state;
        for &(ref action, owner, depth) in self.actions.iter().filter(|it| it.0.epoch == epoch) {
            let verdict =
                (action.condition.as_ref()).map(|it| it.holds(registers, vectors, memory, code));
            let undecided = match verdict {
                Some(Ok(false)) => continue,
                verdict => verdict.and_then(|verdict| verdict.err()),
            };
            let mut text = String::new();
            let format = action.prepared.as_ref().filter(|_| undecided.is_none());
            let mistake =
                format.and_then(|it| it.write(registers, vectors, memory, code, &mut text).err());
            let hit = Hit {
                position: Position { moment, depth },
                thread,
                name: Default::default(),
                task: None,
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
                mistake,
            });
        }
    }

    /// Evaluates in a process that stands here. Also says whether that has changed the probe.
    fn evaluate_live(&mut self, process: &mut Process) -> Result<(Vec<Evaluation>, bool)> {
        let replay = &process.replay;
        let (epoch, moment, thread) = (process.lines.epoch.get(), replay.moment(), replay.thread());
        let registers = *replay.registers();
        let vectors = self.needs_stop.then(|| replay.vectors(thread)).flatten();
        let (mut evaluations, reads) = process.with_code(|memory, code| {
            let (watched, mut evaluations) = (Watched::new(memory), Vec::new());
            let hit_state = HitState {
                epoch,
                moment,
                thread,
                registers: &registers,
                vectors: vectors.as_ref(),
                memory: &watched,
                code,
            };
            self.evaluate(&hit_state, &mut evaluations);
            // No probe can stand in for the program's code.
            (
                evaluations,
                matches!(code, Code::Deferred(_)).then(|| watched.reads()),
            )
        })?;
        if let Some(mistake) = evaluations.iter_mut().find_map(|it| it.mistake.take()) {
            return Err(mistake.into());
        }
        self.slow_hits += u64::from(reads.is_none());
        if self.slow_hits == MANY_SLOW_HITS && reads.is_none() {
            let note = "each hit runs a method, a `Display` or a `Debug` of the program's, which is \
                        slow; fields and `raw(value)` are quick";
            process
                .monitor
                .remarks
                .borrow_mut()
                .notes
                .push(note.to_owned());
        }
        if self.actions.iter().any(|(action, ..)| action.backtrace) {
            let frames = process.frames(thread).unwrap_or_default();
            for Evaluation { hit, depth, .. } in &mut evaluations {
                let entered = frames.iter().skip_while(|it| it.scope.depth() > *depth);
                hit.frames = entered.cloned().collect();
            }
        }
        let is_changed = (reads.filter(|_| !self.needs_stop)).is_some_and(|reads| {
            self.planned
                .learn(&registers, &reads, process.replay.memory())
        });
        Ok((evaluations, is_changed))
    }
}

/// The print points that are installed in one process.
pub(crate) struct Tracepoints {
    locations: FxHashMap<Address, TracepointLocation>,
    pub filter: Filter,
    /// How many hits in a row their notes have served.
    streak: u32,
    recall: Recall,
}

impl Tracepoints {
    /// Takes each print point with the number that its evaluations are to bear.
    pub fn new<'a>(lines: &Lines, points: impl IntoIterator<Item = (usize, &'a Bound)>) -> Self {
        Self::of(Self::locations(lines, points))
    }

    /// Likewise, for a run that goes forward from the start. On its way, that notes the values
    /// which optimised code will have lost at the print points.
    pub fn recalling<'a>(
        lines: &Lines,
        points: impl IntoIterator<Item = (usize, &'a Bound)>,
    ) -> Self {
        let mut locations = Self::locations(lines, points);
        // To stop at each hit, the process would have to stop at each note too.
        let quick = locations.values().filter(|it| !it.needs_stop);
        let actions = quick.flat_map(|it| &it.actions).map(|it| it.0.clone());
        for action in actions.collect::<Vec<_>>() {
            for lost in &action.lost {
                for &(address, ref variable) in &lost.last_known {
                    let cfa = lines.epochs.program(action.epoch).cfa_rule(address);
                    let new = || TracepointLocation::new(lines::probe(address, cfa));
                    let location = locations.entry(address).or_insert_with(new);
                    location.to_note.push(lost.clone());
                    if let Some((Some(base), Some(offset))) =
                        variable.as_ref().and_then(|it| it.storage.word_at(0))
                    {
                        location.planned.copy_number(base, offset);
                    }
                }
            }
        }
        Self::of(locations)
    }

    fn locations<'a>(
        lines: &Lines,
        points: impl IntoIterator<Item = (usize, &'a Bound)>,
    ) -> FxHashMap<Address, TracepointLocation> {
        let mut locations = FxHashMap::<Address, TracepointLocation>::default();
        for (owner, bound) in points {
            for action in &bound.actions {
                let LinePoint {
                    address,
                    cfa,
                    scope,
                    ..
                } = action.point;
                let new = || TracepointLocation::new(lines::probe(address, cfa));
                let location = locations.entry(address).or_insert_with(new);
                location.needs_stop |= action.needs_stop();
                let suffix = lines.during(action.epoch, |it| it.suffix(address, scope.depth()));
                location.actions.push((action.clone(), owner, suffix));
                (location.actions).sort_by_key(|(action, ..)| action.point.scope.depth());
            }
        }
        locations
    }

    fn of(mut locations: FxHashMap<Address, TracepointLocation>) -> Self {
        locations
            .values_mut()
            .for_each(TracepointLocation::push_down_condition);
        Self {
            filter: Self::filter_for(&locations),
            locations,
            streak: 0,
            recall: Recall::default(),
        }
    }

    fn filter_for(locations: &FxHashMap<Address, TracepointLocation>) -> Filter {
        Filter::new(lines::fixed(
            locations.values().map(|it| it.planned.probe.clone()),
        ))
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
        let Some(location) = self.locations.get_mut(&process.replay.moment().pc) else {
            return Ok(Vec::new());
        };
        let (evaluations, is_changed) = location.evaluate_live(process)?;
        if is_changed {
            self.filter = Self::filter_for(&self.locations);
        }
        Ok(evaluations)
    }

    /// Runs some of the way to `until`, and returns the evaluations there, in order.
    pub fn advance(&mut self, process: &mut Process, until: Moment) -> Result<Vec<Evaluation>> {
        process.run(&self.filter, Some(until), batch_after(self.streak))?;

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
                Partial::new(hit.record.memory(&location.planned.probe)),
                evaluations.len(),
            );
            let (needs_code, registers) = (Cell::new(false), hit.registers());
            let call = (hit.thread, hit.record.frame());
            for lost in location.lost() {
                lost.value.set(self.recall.get(call, lost));
            }
            for lost in &location.to_note {
                let memory = hit.record.memory(&location.planned.probe);
                let cx = Context::new(process.program(), Known::all(&registers, None), &memory);
                self.recall.note(call, lost, &cx);
            }
            if !location.needs_stop {
                let hit_state = HitState {
                    epoch: process.lines.epoch.get(),
                    moment: hit.moment,
                    thread: hit.thread,
                    registers: &registers,
                    vectors: None,
                    memory: &memory,
                    code: Code::Deferred(&needs_code),
                };
                location.evaluate(&hit_state, &mut evaluations);
            }
            self.streak = self.streak.saturating_add(1);
            let is_mistaken = evaluations[before..].iter().any(|it| it.mistake.is_some());
            if location.needs_stop || needs_code.get() || is_mistaken || !memory.sufficed() {
                evaluations.truncate(before);
                let recalled = location.lost().map(|it| (it.clone(), it.value.get()));
                missed.push((hit.moment, recalled.collect::<Vec<_>>()));
                self.streak = 0;
            }
        }

        if !missed.is_empty() {
            let end = process.replay.moment();
            for (moment, recalled) in missed {
                for (lost, value) in recalled {
                    lost.value.set(value);
                }
                process.seek(moment)?;
                evaluations.extend(self.here(process)?);
            }
            process.seek(end)?;
            evaluations.sort_by_key(|evaluation| evaluation.hit.position.moment);
        }
        if self.recall.is_too_costly() {
            self.stop_recalling(process);
        }
        Ok(evaluations)
    }

    fn stop_recalling(&mut self, process: &Process) {
        self.recall = Recall::default();
        self.locations.retain(|_, location| {
            location.to_note.clear();
            !location.actions.is_empty()
        });
        self.filter = Self::filter_for(&self.locations);
        let text = "values that the optimiser has dropped were too costly to keep for the later \
                    hits; `print` finds them at any one";
        process.add_caveat(CaveatKind::Limit, text);
    }
}
