//! Putting a slice in order: a row for each line, the most telling first.

use std::rc::Rc;

use reprise_abi::Moment;
use reprise_slicer::{Cause, Code, LineId, Slice, StepId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::StepKind;
use super::inputs::{HASH_SEED, Source};
use super::statement::{self, Work};
use crate::process::{Filter, Next, Process, Scan};
use crate::{Result, lines};

/// How many of the nearest lines are compared with the rest of the run, and over how many ticks.
const COMPARED_LINES: usize = 400;
const COMPARED_TICKS: u64 = 1 << 24;
/// A way of a branch is unusual if the other is taken this many times as often.
const UNUSUAL: u64 = 4;

/// What moves a line down the list. The figures did best on the real bugs that are not held out.
mod penalty {
    /// For each doubling of its distance from the question.
    pub const DISTANCE: f64 = 16.0;
    /// For each doubling of its runs. A fault survives longest on a path that is seldom taken.
    pub const RUNS: f64 = 4.0;
    /// At most, if it also ran for other ends, as in a passing test or call.
    pub const PASSING: f64 = 16.0;
    /// If it is in the test itself, which its author knows.
    pub const TEST: f64 = 16.0;
    /// If it is the head of a `for`.
    pub const LOOP: f64 = 8.0;
    /// If it has no operator or constant, but calls or changes something.
    pub const CALL: f64 = 8.0;
    /// If it only hands a value on.
    pub const MOVE: f64 = 24.0;
    /// If it is the seed of hash tables, on which the place of every entry depends.
    pub const HASH_SEED: f64 = 48.0;
}

/// The steps of a slice that are shown as one.
pub struct Row {
    /// The nearest of them.
    pub step: StepId,
    pub kind: StepKind,
    pub count: u64,
    /// For the rare way of a branch, how often it went another.
    pub unlike: Option<u64>,
    /// The rows that it depends on.
    pub from: Vec<usize>,
    /// What it took in, if it is an input.
    pub input: Option<Source>,
    members: Vec<StepId>,
    score: f64,
}

/// Folds the steps of each line. An input and the rare way of a branch stay apart.
pub fn fold(slice: &Slice, code: &Code) -> Vec<Row> {
    let mut ids = Vec::from_iter((0..slice.steps.len() as u32).map(StepId));
    ids.sort_by_key(|&id| (slice[id].distance, id));
    let mut usual = FxHashMap::default();
    for step in &slice.steps {
        if let Cause::Branch {
            edge: Some((branch, _)),
        } = step.cause
        {
            let most = usual.entry(branch).or_insert(0);
            *most = step.count.max(*most);
        }
    }
    let (mut rows, mut indices) = (Vec::<Row>::new(), FxHashMap::default());
    for id in ids {
        let step = &slice[id];
        let is_loop = || {
            step.line
                .and_then(|it| code.text(&code.place(it)))
                .is_some_and(|it| statement::is_loop(&it))
        };
        let unlike = match step.cause {
            Cause::Branch {
                edge: Some((branch, _)),
            } => Some(usual[&branch]).filter(|&most| most >= UNUSUAL * step.count && !is_loop()),
            _ => None,
        };
        let key = (step.line, step.cause == Cause::Input, unlike.is_some());
        let index = *indices.entry(key).or_insert(rows.len());
        if index == rows.len() {
            rows.push(Row {
                step: id,
                kind: match step.cause {
                    Cause::Question | Cause::Value => StepKind::Value,
                    Cause::Branch { .. } | Cause::Call => StepKind::Branch,
                    Cause::Input => StepKind::Input,
                },
                count: 0,
                unlike,
                from: Vec::new(),
                input: None,
                members: Vec::new(),
                score: penalty::DISTANCE
                    * (4.0 + f64::from(step.distance.unwrap_or(u8::MAX))).log2(),
            });
        }
        rows[index].count = rows[index].count.max(step.count);
        rows[index].members.push(id);
    }
    rows
}

/// Puts the likeliest lines first, after the question. `runs` says how often some lines ran in all.
pub fn sort(
    rows: &mut [Row],
    slice: &Slice,
    code: &Code,
    runs: &FxHashMap<LineId, u64>,
    test: Option<&str>,
) {
    let Some((_, rows)) = rows.split_first_mut() else {
        return;
    };
    for row in rows.iter_mut() {
        let Some(line) = slice[row.step].line else {
            continue;
        };
        let all = runs.get(&line).filter(|_| row.unlike.is_none());
        let (place, all) = (
            code.place(line),
            all.map_or(row.count, |&it| it.max(row.count)),
        );
        // Ochiai's measure, for a single failure.
        let suspicion = (row.count as f64 / all as f64).sqrt();
        let function = place
            .function
            .as_deref()
            .and_then(|it| it.split("::{").next());
        let text = code.text(&place).unwrap_or_default();
        row.score += penalty::RUNS * (all as f64).log2() + penalty::PASSING * (1.0 - suspicion);
        row.score += if function == test { penalty::TEST } else { 0.0 };
        row.score += if text.starts_with("for ") {
            penalty::LOOP
        } else {
            0.0
        };
        row.score += match statement::work(&text) {
            _ if (row.input.as_ref()).is_some_and(|it| it.name == HASH_SEED) => penalty::HASH_SEED,
            _ if row.kind == StepKind::Input => 0.0,
            Work::Computes => 0.0,
            Work::Calls => penalty::CALL,
            Work::Moves => penalty::MOVE,
        };
    }
    rows.sort_by(|a, b| a.score.total_cmp(&b.score));
}

/// Fills in what each of the first `shown` rows depends on among them, also by way of the others. It
/// tells constants from other values too.
pub fn link(rows: &mut [Row], slice: &Slice, shown: usize) {
    let mut row_of = FxHashMap::default();
    for (index, row) in rows.iter().enumerate() {
        row_of.extend(row.members.iter().map(|&id| (id, index)));
    }
    let (mut reads, mut sources) = (vec![false; rows.len()], vec![Vec::new(); rows.len()]);
    for (reader, source) in slice.dependences() {
        let (Some(&index), Some(&from)) = (row_of.get(&reader), row_of.get(&source)) else {
            continue;
        };
        let cause = slice[source].cause;
        let is_data = matches!(cause, Cause::Value | Cause::Input);
        reads[index] |= is_data;
        // That a function was called by a line which uses its result goes without saying.
        if cause != Cause::Call || slice[rows[from].step].cause == Cause::Call {
            sources[index].push((from, is_data));
        }
    }
    for (index, row) in rows.iter_mut().enumerate().take(shown) {
        let (mut seen, mut pending) = (FxHashSet::from_iter([index]), sources[index].clone());
        while let Some((from, _)) = pending.pop() {
            match seen.insert(from) {
                true if from < shown => row.from.push(from),
                true => pending.extend(sources[from].iter().filter(|(_, is_data)| *is_data)),
                false => {}
            }
        }
        row.from.sort_unstable();
        if slice[row.step].cause == Cause::Value && !reads[index] {
            row.kind = StepKind::Constant;
        }
    }
}

impl Process {
    /// How often the nearest lines ran, around the moment of the question. A line is counted until it
    /// has clearly run for other ends too.
    pub(super) fn count_runs(
        &mut self,
        rows: &[Row],
        slice: &Slice,
        code: &Code,
        asked: Moment,
    ) -> Result<FxHashMap<LineId, u64>> {
        /// A line with more runs in the slice is not worth a probe.
        const BUSY: u64 = 1 << 12;
        let mut wanted = FxHashMap::default();
        for row in rows
            .iter()
            .take(COMPARED_LINES)
            .filter(|it| it.count < BUSY)
        {
            if let Some(line) = slice[row.step].line {
                let place = code.place(line);
                wanted.insert((place.file, place.line), (line, 64 * row.count));
            }
        }
        let lines = self.lines.clone();
        let filter = |wanted: &FxHashMap<_, _>| {
            let wanted = wanted.clone();
            Filter::new(lines.user_probes(move |it| {
                wanted.contains_key(&(Some(it.file.clone()), Some(it.line)))
            }))
        };
        let near = |ticks| {
            self.at(ticks)
                .clamp(self.replay.first_moment(), self.replay.last_moment())
        };
        let from = near(reprise_abi::Ticks(
            asked.ticks.0.saturating_sub(COMPARED_TICKS),
        ));
        let until = near(asked.ticks + COMPARED_TICKS);
        let from = self
            .replay
            .checkpoint_before(from)
            .unwrap_or(self.replay.first_moment());
        let (mut runs, mut at) = (FxHashMap::default(), FxHashMap::<_, Rc<[_]>>::default());
        self.scan(
            Scan::until(until).from(from),
            &filter(&wanted),
            |process, _| {
                for hit in process.replay.hits() {
                    let pc = hit.moment.pc;
                    let here = at.entry(pc).or_insert_with(|| {
                        let points = lines.of_function(pc, lines::Whose::User);
                        let keys = lines::at(&points, pc)
                            .iter()
                            .map(|it| (Some(it.file.clone()), Some(it.line)));
                        keys.filter_map(|key| Some(wanted.get(&key)?.0)).collect()
                    });
                    here.iter()
                        .for_each(|&line| *runs.entry(line).or_insert(0) += 1);
                }
                let count = wanted.len();
                wanted.retain(|_, (line, enough)| runs.get(line).is_none_or(|it| it < enough));
                Ok(match wanted.len() {
                    0 => Next::Stop(()),
                    same if same == count => Next::Continue,
                    _ => Next::Refilter(filter(&wanted)),
                })
            },
        )?;
        Ok(runs)
    }
}
