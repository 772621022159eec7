//! From a slice to the steps of an answer.

use reprise_abi::{Moment, ThreadId};
use reprise_runtimes::libtest;
use reprise_slicer::{Code, Input, Slice};
use reprise_symbols::Place;
use reprise_words as words;

use super::rank::{self, Row};
use super::readings::Run;
use super::transfers::Transfers;
use super::{Explanation, Step, StepKind, Walked};
use crate::stack::name;
use crate::{CaveatKind, Result, Session, limits};

impl Session {
    pub(super) fn steps(&mut self, walked: &mut Walked, limit: usize) -> Result<Explanation> {
        let (slice, code) = (&walked.walk.slice, &*walked.code);
        let mut rows = rank::fold(slice, code);
        self.name_inputs(&mut rows, slice, &mut walked.transfers)?;
        let runs = self
            .process
            .count_runs(&rows, slice, code, self.focus.position.moment)?;
        rank::sort(
            &mut rows,
            slice,
            code,
            &runs,
            self.test_function().as_deref(),
        );
        rank::link(&mut rows, slice, limit);
        if (slice.steps.iter()).any(|it| it.line.is_some_and(|it| code.is_optimised(it))) {
            let text = "the code is optimised, or lacks debug info for its variables, so lines may be \
                missing or merged; a debug build gives the whole answer";
            self.process.add_caveat(CaveatKind::Optimised, text);
        }
        let omitted = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        let mut steps = Vec::from_iter(rows.iter().map(|row| step(row, slice, code)));

        let mut streams = Vec::from_iter(steps.iter().map(|it| it.instruction.stream));
        streams.sort();
        streams.dedup();
        for stream in streams {
            self.visit(stream, |process| {
                let mut runs = Vec::new();
                for (index, (step, row)) in steps.iter_mut().zip(&rows).enumerate() {
                    let found = &slice[row.step];
                    if step.instruction.stream != stream {
                        continue;
                    }
                    if let Some(line) = found.line.filter(|_| index < limits::STEPS_WITH_VALUES) {
                        let (frame, is_optimised) = (found.instance.frame, code.is_optimised(line));
                        runs.push(Run {
                            step,
                            frame,
                            is_optimised,
                        });
                    }
                }
                process.read_steps(&mut runs)
            })?;
        }
        let stream = self.process.stream();
        let own = steps.iter().filter(|it| it.instruction.stream == stream);
        if let Some(last) = own.map(|it| it.instruction).max() {
            let history = self.task_history(Some(last))?;
            for step in steps
                .iter_mut()
                .filter(|it| it.instruction.stream == stream)
            {
                step.task = history.task_at(step.thread, step.instruction);
            }
        }
        Ok(Explanation {
            summary: String::new(),
            complete: !walked.effort.is_cut && omitted == 0,
            steps,
            omitted,
        })
    }

    fn name_inputs(
        &mut self,
        rows: &mut [Row],
        slice: &Slice,
        transfers: &mut Transfers,
    ) -> Result<()> {
        let instance = |row: &Row| &slice[row.step].instance;
        let calls = rows.iter().filter_map(|row| match instance(row).input? {
            Input::Byte(moment, _) | Input::Result(moment) => Some(moment.stream),
            Input::Initial(..) | Input::Outside(_) => None,
        });
        if !self.is_what_if() {
            self.find_transfers(transfers, calls)?;
        }
        for row in rows {
            if let Some(input) = instance(row).input {
                let stream = instance(row).moment.stream;
                row.input = self.visit(stream, |process| process.name_input(input, transfers))?;
            }
        }
        Ok(())
    }

    /// The path of the test that the selected thread runs.
    fn test_function(&self) -> Option<String> {
        let frames = self.frames();
        let outermost = frames.iter().rposition(|it| it.place.is_user)?;
        let is_test = frames[outermost..]
            .iter()
            .any(|it| name(it).starts_with(libtest::PREFIX));
        let path = name(&frames[outermost]).split("::{").next();
        path.filter(|_| is_test).map(String::from)
    }
}

/// A step without its values.
fn step(row: &Row, slice: &Slice, code: &Code) -> Step {
    let found = &slice[row.step];
    let place = found.line.map(|it| code.place(it)).unwrap_or_default();
    let skipped = found.instance.skipped.and_then(|it| code.place(it).line);
    let skipped = skipped.map(|it| format!("skips line {it}, which could have changed the value"));
    let unlike =
        (row.unlike).map(|it| format!("unlike {}", words::count(it as usize, "other time")));
    Step {
        kind: row.kind,
        moment: found.instance.moment.into(),
        thread: found.instance.thread,
        task: None,
        source: code.text(&place),
        variable: None,
        value: None,
        operands: Vec::new(),
        input: row.input.clone(),
        remark: [skipped, unlike]
            .into_iter()
            .flatten()
            .reduce(|a, b| format!("{a}; {b}")),
        count: row.count,
        from: row.from.clone(),
        instruction: found.instance.moment,
        place,
    }
}

impl Session {
    /// A step that is in no slice, and only remarks on what a thread or its task does at a place.
    pub(super) fn remark_step(
        &self,
        moment: Moment,
        (thread, task): (ThreadId, Option<usize>),
        place: &Place,
        remark: String,
    ) -> Step {
        Step {
            kind: StepKind::Branch,
            moment: moment.into(),
            thread,
            task,
            place: place.clone(),
            source: self.binaries.source_line(place).map(|it| it.trim().into()),
            variable: None,
            value: None,
            operands: Vec::new(),
            input: None,
            remark: Some(remark),
            count: 1,
            from: Vec::new(),
            instruction: moment,
        }
    }
}
