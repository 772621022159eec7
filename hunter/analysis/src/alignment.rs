//! The line traces of two corresponding processes, aligned thread by thread and task by task.

use std::collections::BTreeMap;
use std::hash::Hash;

use reprise_abi::{Moment, ThreadId};
use reprise_debugger::state::{LineFilter, LineTrace, WorkerId};
use reprise_symbols::Place;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::align::{self, Fork, LineHit};
use crate::{Both, Side, Spot};

/// Numbers are indexes of steps, unless it says otherwise.
pub(crate) struct Alignment {
    pub traces: Both<LineTrace>,
    /// Each thread or task with its counterpart, if it has one.
    pub thread_pairs: Vec<ThreadPair>,
    /// The lines that were followed. It excludes those that ran too often.
    pub filter: LineFilter,
    /// For each step, the one that corresponds to it.
    partners: Both<Vec<Option<u32>>>,
    /// For each place of a line trace, numbers for its line and its function that both runs share.
    numbers: Both<Vec<(u32, u32)>>,
}

#[derive(Default)]
pub(crate) struct ThreadPair {
    pub steps: Both<Vec<u32>>,
    pub pairs: Vec<Both<u32>>,
    pub forks: Vec<Fork>,
}

/// A step of the failing run, and the index of its thread pair.
#[derive(Clone, Copy)]
pub(crate) struct LastStep {
    pub step: u32,
    pub thread_pair: usize,
}

impl Alignment {
    pub fn new(traces: Both<LineTrace>, filter: LineFilter) -> Self {
        let (mut lines, mut functions) = (FxHashMap::default(), FxHashMap::default());
        let numbers = Both::new(|side| {
            let number = |it: &Place| {
                let line = number(&mut lines, (it.function.clone(), it.file.clone(), it.line));
                (line, number(&mut functions, it.function.clone()))
            };
            traces[side].places.iter().map(number).collect()
        });
        let mut alignment = Self {
            partners: Both::new(|side| vec![None; traces[side].steps.len()]),
            thread_pairs: Vec::new(),
            filter,
            traces,
            numbers,
        };
        for steps in alignment.pair_workers() {
            let thread_pair = alignment.align(steps);
            for pair in &thread_pair.pairs {
                for side in Side::ALL {
                    alignment.partners[side][pair[side] as usize] = Some(pair[side.other()]);
                }
            }
            alignment.thread_pairs.push(thread_pair);
        }
        alignment
    }

    /// Whether either line trace ends before its run does.
    pub fn is_partial(&self) -> bool {
        self.traces.pass.is_full || self.traces.fail.is_full
    }

    pub fn line_hit(&self, side: Side, step: u32) -> LineHit {
        let step = self.traces[side].steps[step as usize];
        let (line, function) = self.numbers[side][step.place as usize];
        LineHit {
            line,
            function,
            level: step.level,
            is_first: step.is_first,
        }
    }

    pub fn partner(&self, side: Side, step: u32) -> Option<u32> {
        self.partners[side][step as usize]
    }

    pub fn moment(&self, side: Side, step: u32) -> Moment {
        self.traces[side].position(step as usize).moment
    }

    pub fn spot(&self, side: Side, step: u32) -> Spot {
        let trace = &self.traces[side];
        let found = trace.steps[step as usize];
        Spot {
            position: trace.position(step as usize),
            thread: found.thread,
            place: trace.places[found.place as usize].clone(),
        }
    }

    pub fn spots(&self, pair: Both<u32>) -> Both<Spot> {
        Both::new(|side| self.spot(side, pair[side]))
    }

    /// The last step of the failing run that a thread had begun by `moment`.
    pub fn last_by(&self, moment: Moment, thread: ThreadId) -> Option<LastStep> {
        let trace = &self.traces.fail;
        let end = trace.step_from(Moment {
            pc: moment.pc + 1,
            ..moment
        });
        let step = (trace.steps[..end].iter()).rposition(|it| it.thread == thread)? as u32;
        let is_own = |thread_pair: &ThreadPair| thread_pair.steps.fail.binary_search(&step).is_ok();
        let thread_pair = self.thread_pairs.iter().position(is_own)?;
        Some(LastStep { step, thread_pair })
    }

    fn line_hits(&self, side: Side, steps: &[u32]) -> impl Iterator<Item = LineHit> {
        steps.iter().map(move |&step| self.line_hit(side, step))
    }

    fn align(&self, steps: Both<Vec<u32>>) -> ThreadPair {
        let line_hits = Both::new(|side| Vec::from_iter(self.line_hits(side, &steps[side])));
        let alignment = align::align(Both::new(|side| &line_hits[side][..]));
        let global = |pair: Both<u32>| Both::new(|side| steps[side][pair[side] as usize]);
        let fork = |Fork { at, next }| Fork {
            at: global(at),
            next: Both::new(|side| next[side].map(|line_hit| steps[side][line_hit as usize])),
        };
        ThreadPair {
            pairs: alignment.pairs.into_iter().map(global).collect(),
            forks: alignment.forks.into_iter().map(fork).collect(),
            steps,
        }
    }

    /// The steps of each thread or task, with those of its counterpart. Counterparts begin in the
    /// same function. Threads are then taken in the order of their birth. Tasks have no such order
    /// that is known, so those that did the same are paired first.
    fn pair_workers(&self) -> Vec<Both<Vec<u32>>> {
        let mut groups = BTreeMap::<(u32, bool), Both<Vec<Vec<u32>>>>::new();
        for side in Side::ALL {
            let trace = &self.traces[side];
            let mut workers = BTreeMap::<(Option<ThreadId>, WorkerId), Vec<u32>>::new();
            for (index, step) in (0..).zip(&trace.steps) {
                let key = (trace.thread_of(step.worker_id), step.worker_id);
                workers.entry(key).or_default().push(index);
            }
            for ((thread, _), steps) in workers {
                let function = self.line_hit(side, steps[0]).function;
                groups.entry((function, thread.is_none())).or_default()[side].push(steps);
            }
        }
        let (mut pairs, mut singles) = (Vec::new(), Both::<Vec<_>>::default());
        for ((_, is_task), mut group) in groups {
            if is_task {
                pairs.extend(self.take_equal(&mut group));
            }
            if group.pass.is_empty() || group.fail.is_empty() {
                singles.pass.append(&mut group.pass);
                singles.fail.append(&mut group.fail);
            }
            let count = group.pass.len().max(group.fail.len());
            let mut group = group.map(Vec::into_iter);
            let next = |_| Both::new(|side| group[side].next().unwrap_or_default());
            pairs.extend((0..count).map(next));
        }
        pairs.extend(self.pair_by_callees(singles));
        pairs
    }

    fn take_equal(&self, group: &mut Both<Vec<Vec<u32>>>) -> Vec<Both<Vec<u32>>> {
        let lines =
            |side, steps: &[u32]| Vec::from_iter(self.line_hits(side, steps).map(|it| it.line));
        let mut waiting = FxHashMap::<_, Vec<usize>>::default();
        for (index, steps) in group.pass.iter().enumerate().rev() {
            let alike = waiting.entry(lines(Side::Pass, steps)).or_default();
            alike.push(index);
        }
        let mut pairs = Vec::new();
        for fail in &mut group.fail {
            if let Some(index) = waiting.get_mut(&lines(Side::Fail, fail)).and_then(Vec::pop) {
                pairs.push([&mut group.pass[index], fail].map(std::mem::take).into());
            }
        }
        group.pass.retain(|steps| !steps.is_empty());
        group.fail.retain(|steps| !steps.is_empty());
        pairs
    }

    /// Pairs those that began differently, such as two tests, by the functions that they share.
    fn pair_by_callees(&self, workers: Both<Vec<Vec<u32>>>) -> Vec<Both<Vec<u32>>> {
        let functions = |side, steps: &[u32]| {
            FxHashSet::from_iter(self.line_hits(side, steps).map(|it| it.function))
        };
        let mut passing: Vec<_> = (workers.pass.into_iter())
            .map(|it| (functions(Side::Pass, &it), it))
            .collect();
        let mut pairs = Vec::new();
        for fail in workers.fail {
            let own = functions(Side::Fail, &fail);
            let shared = passing.iter().map(|it| it.0.intersection(&own).count());
            let best = shared.zip(0..).max().filter(|&(count, _)| count > 0);
            let pass = best.map_or(Vec::new(), |(_, index)| passing.swap_remove(index).1);
            pairs.push(Both { pass, fail });
        }
        pairs.extend((passing.into_iter()).map(|(_, pass)| Both::from([pass, Vec::new()])));
        pairs
    }
}

fn number<K: Eq + Hash>(known: &mut FxHashMap<K, u32>, key: K) -> u32 {
    let next = known.len() as u32;
    *known.entry(key).or_insert(next)
}
