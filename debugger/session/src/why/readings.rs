//! The values that go with a step: what its line read, and what it left.
//!
//! They are read where the line begins and where the next does, since in between one may be half written.

use reprise_abi::{Address, Moment, ThreadId, Ticks};
use reprise_expr::{Inspector, Local, Printed};
use reprise_symbols::{Frame, LinePoint, Place};
use reprise_values::Style;
use reprise_values::variables::Scope;

use super::{Step, StepKind, statement};
use crate::lines::{self, Whose};
use crate::process::{Filter, Process, Scan};
use crate::{Position, Result};

/// How many ticks from a step the ends of its line are looked for.
const REACH: u64 = 1 << 15;
const MOST_OPERANDS: usize = 4;

/// One run of a line, by a moment within it.
pub struct Run<'a> {
    pub step: &'a mut Step,
    pub frame: Address,
    pub is_optimised: bool,
}

/// The name of a variable, and the line that declares it.
type Binding = (String, Option<u32>);

/// A hit of one of the user's lines.
#[derive(Clone)]
struct LineHit {
    moment: Moment,
    thread: ThreadId,
    frame: Address,
    point: LinePoint,
}

impl LineHit {
    fn is_on(&self, place: &Place) -> bool {
        (Some(&self.point.file), Some(self.point.line)) == (place.file.as_ref(), place.line)
    }
}

impl Process {
    /// Moves each step to the start of its line, and gives it its values.
    pub(super) fn read_steps(&mut self, runs: &mut [Run<'_>]) -> Result<()> {
        runs.sort_by_key(|run| run.step.moment.moment);
        let hits = self.lines_near(runs)?;
        let mut visits = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let (moment, place) = (run.step.moment.moment, &run.step.place);
            let is_own = |it: &&LineHit| {
                (it.thread, it.frame) == (run.step.thread, run.frame)
                    && it.moment.ticks.0.abs_diff(moment.ticks.0) <= REACH
            };
            let (past, future) = hits.split_at(hits.partition_point(|it| it.moment <= moment));
            // Across an `.await`, the same frame may have been another task's.
            let awaits = (run.step.source.as_ref()).is_some_and(|it| it.contains(".await"));
            let most = if awaits { 1 } else { usize::MAX };
            let mut earlier = past.iter().rev().filter(is_own).take(most);
            let start = earlier.find(|it| it.is_on(place));
            let next = future.iter().find(is_own).filter(|it| {
                let is_in_call = start.is_some_and(|start| {
                    start.point.scope.function() == it.point.scope.function()
                        && (!awaits || start.point.line < it.point.line)
                });
                is_in_call && !run.is_optimised && !it.is_on(place)
            });
            visits.extend(start.map(|it| (it, index, true)));
            visits.extend(next.map(|it| (it, index, false)));
        }
        visits.sort_by_key(|(hit, ..)| hit.moment);
        let mut bindings = vec![Vec::new(); runs.len()];
        for (hit, index, is_start) in visits {
            self.jump(hit.moment)?;
            let (replay, step) = (&self.replay, &mut *runs[index].step);
            let vectors = replay.vectors(hit.thread);
            let frames = (self.program()).innermost_frames(
                replay.registers(),
                vectors.as_ref(),
                replay.memory(),
            );
            let Some(frame) = frames.iter().find(|it| it.scope == hit.point.scope) else {
                continue;
            };
            if is_start {
                let position = self.lines.position(hit.moment, frame.scope.depth());
                self.read_before(step, frame, position);
                bindings[index] = self.bindings(frame);
            } else {
                self.read_after(step, frame, &bindings[index]);
            }
        }
        Ok(())
    }

    /// The hits, near each of some sorted runs, of the lines of their functions.
    fn lines_near(&mut self, runs: &[Run<'_>]) -> Result<Vec<LineHit>> {
        let frames = Vec::from_iter(runs.iter().map(|it| it.frame));
        let files = Vec::from_iter(runs.iter().filter_map(|it| it.step.place.file.clone()));
        let filter = Filter::new(self.lines.user_probes(move |it| files.contains(&it.file)));
        let (lines, mut hits) = (self.lines.clone(), Vec::new());
        let near = |a: &Run<'_>, b: &Run<'_>| {
            b.step.moment.moment.ticks.since(a.step.moment.moment.ticks) < 4 * REACH
        };
        for group in runs.chunk_by(near) {
            let [first, last] = [0, group.len() - 1].map(|it| group[it].step.moment.moment.ticks);
            self.clear_hooks();
            self.seek_near(Ticks(first.0.saturating_sub(REACH)))?;
            self.scan_hits(Scan::until(self.at(last + REACH)), &filter, |hit| {
                let (pc, frame) = (hit.moment.pc, hit.record.frame());
                if frames.contains(&frame) {
                    let points = lines.of_function(pc, Whose::User);
                    hits.extend(lines::at(&points, pc).iter().map(|point| LineHit {
                        moment: hit.moment,
                        thread: hit.thread,
                        point: point.clone(),
                        frame,
                    }));
                }
            })?;
        }
        Ok(hits)
    }

    fn value(&self, frame: &Frame, expression: &str) -> Option<Printed> {
        let inspector = Inspector::new(self.program(), frame, self.replay.memory());
        let printed = inspector
            .print(&expression.parse().ok()?, Style::BRIEF)
            .ok()?;
        // Such a text only says why there is no value.
        (!printed.text.starts_with('<')).then_some(printed)
    }

    fn read_before(&self, step: &mut Step, frame: &Frame, position: Position) {
        step.moment = position;
        let text = step.source.clone().unwrap_or_default();
        // What is only assigned to or declared here is not read.
        let read = text
            .split_once(" = ")
            .filter(|_| !text.starts_with("if ") || text.starts_with("if let "))
            .map_or(&*text, |(_, it)| it);
        let mut are_plain = true;
        for mention in statement::mentions(read) {
            if let Some(value) = self.value(frame, mention.path) {
                are_plain &= mention.is_receiver || is_plain(&value.type_name);
                let name = mention.path.into();
                step.operands.push(Local { name, value });
            }
        }
        // A type of the user's may compare in its own way.
        let is_safe = |it: &&str| are_plain || !it.contains(['<', '>', '=', '(']);
        let tested = statement::condition(&text)
            .filter(|_| step.kind == StepKind::Branch)
            .filter(is_safe);
        let returned = text
            .trim_start_matches("return ")
            .trim_end_matches([';', ',']);
        let returned = step
            .operands
            .iter()
            .any(|it| it.name == returned)
            .then_some(returned);
        if let Some(expression) = tested.or(returned) {
            self.set_variable(step, frame, expression);
            step.operands.retain(|it| it.name != expression);
        }
        step.operands.truncate(MOST_OPERANDS);
    }

    fn bindings(&self, frame: &Frame) -> Vec<Binding> {
        let scope = Scope::in_frame(self.program(), frame);
        let visible = scope.visible().into_iter();
        visible.map(|it| (it.name.clone(), it.line())).collect()
    }

    /// `before` are the variables that were in scope where the line began.
    fn read_after(&self, step: &mut Step, frame: &Frame, before: &[Binding]) {
        if step.variable.is_some() || step.kind == StepKind::Branch {
            return;
        }
        let (text, after) = (
            step.source.clone().unwrap_or_default(),
            self.bindings(frame),
        );
        // The line may end a block, after which a name is another variable's.
        let is_same = |mention: &statement::Mention<'_>| {
            let name = mention.path.split('.').next();
            let is_named = |it: &&Binding| Some(&*it.0) == name;
            before.iter().find(is_named) == after.iter().find(is_named)
        };
        let expression = match statement::target(&text) {
            Some(target) => statement::mentions(target)
                .iter()
                .all(is_same)
                .then_some(target),
            None => (after.iter().find(|it| it.1 == step.place.line)).map(|it| &*it.0),
        };
        if let Some(expression) = expression {
            self.set_variable(step, frame, expression);
        }
    }

    fn set_variable(&self, step: &mut Step, frame: &Frame, expression: &str) {
        if let Some(value) = self.value(frame, expression) {
            (step.variable, step.value) = (Some(expression.into()), Some(value.text));
        }
    }
}

/// Whether a type is a number, a `bool`, a `char` or a string.
fn is_plain(type_name: &str) -> bool {
    let name = type_name.trim_start_matches('&').trim_start_matches("mut ");
    name == "String"
        || name
            .chars()
            .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
}
