//! The trails of two corresponding processes, aligned thread by thread and task by task.

use std::collections::BTreeMap;
use std::hash::Hash;

use reprise_abi::{Moment, ThreadId};
use reprise_debugger::state::{Lane, Trail};
use reprise_symbols::Place;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::align::{self, Fork, LineHit};
use crate::trails::Muted;
use crate::{Both, Side, Spot};

/// Numbers are indexes of steps, unless it says otherwise.
pub(crate) struct Alignment {
    pub trails: Both<Trail>,
    /// Each thread or task with its counterpart, if it has one.
    pub thread_pairs: Vec<ThreadPair>,
    /// The lines that ran too often to be followed.
    pub muted: Muted,
    /// For each step, the one that corresponds to it.
    partners: Both<Vec<Option<u32>>>,
    /// For each place of a trail, numbers for its line and its function that both runs share.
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
    pub fn new(trails: Both<Trail>, muted: Muted) -> Self {
        let (mut lines, mut functions) = (FxHashMap::default(), FxHashMap::default());
        let numbers = Both::new(|side| {
            let number = |it: &Place| {
                let line = number(&mut lines, (it.function.clone(), it.file.clone(), it.line));
                (line, number(&mut functions, it.function.clone()))
            };
            trails[side].places.iter().map(number).collect()
        });
        let mut alignment = Self {
            partners: Both::new(|side| vec![None; trails[side].steps.len()]),
            thread_pairs: Vec::new(),
            muted,
            trails,
            numbers,
        };
        for steps in alignment.pair_lanes() {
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

    /// Whether either trail ends before its run does.
    pub fn is_partial(&self) -> bool {
        self.trails.pass.is_full || self.trails.fail.is_full
    }

    pub fn line_hit(&self, side: Side, step: u32) -> LineHit {
        let step = self.trails[side].steps[step as usize];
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
        self.trails[side].position(step as usize).moment
    }

    pub fn spot(&self, side: Side, step: u32) -> Spot {
        let trail = &self.trails[side];
        let found = trail.steps[step as usize];
        Spot {
            position: trail.position(step as usize),
            thread: found.thread,
            place: trail.places[found.place as usize].clone(),
        }
    }

    pub fn spots(&self, pair: Both<u32>) -> Both<Spot> {
        Both::new(|side| self.spot(side, pair[side]))
    }

    /// The last step of the failing run that a thread had begun by `moment`.
    pub fn last_by(&self, moment: Moment, thread: ThreadId) -> Option<LastStep> {
        let trail = &self.trails.fail;
        let end = trail.step_from(Moment {
            pc: moment.pc + 1,
            ..moment
        });
        let step = trail.steps[..end]
            .iter()
            .rposition(|it| it.thread == thread)? as u32;
        let is_own = |thread_pair: &ThreadPair| thread_pair.steps.fail.binary_search(&step).is_ok();
        let thread_pair = self.thread_pairs.iter().position(is_own)?;
        Some(LastStep { step, thread_pair })
    }

    fn align(&self, steps: Both<Vec<u32>>) -> ThreadPair {
        let line_hits = Both::new(|side| {
            steps[side]
                .iter()
                .map(|&it| self.line_hit(side, it))
                .collect::<Vec<_>>()
        });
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
    fn pair_lanes(&self) -> Vec<Both<Vec<u32>>> {
        let mut groups = BTreeMap::<(u32, bool), Both<Vec<Vec<u32>>>>::new();
        for side in Side::ALL {
            let (trail, mut lanes) = (
                &self.trails[side],
                BTreeMap::<(Option<ThreadId>, Lane), Vec<u32>>::new(),
            );
            for (index, step) in (0..).zip(&trail.steps) {
                lanes
                    .entry((trail.thread_of(step.lane), step.lane))
                    .or_default()
                    .push(index);
            }
            for ((thread, _), steps) in lanes {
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
                Side::ALL
                    .into_iter()
                    .for_each(|side| singles[side].append(&mut group[side]));
            }
            let count = group.pass.len().max(group.fail.len());
            let mut group = group.map(Vec::into_iter);
            pairs.extend(
                (0..count).map(|_| Both::new(|side| group[side].next().unwrap_or_default())),
            );
        }
        pairs.extend(self.pair_strangers(singles));
        pairs
    }

    fn take_equal(&self, group: &mut Both<Vec<Vec<u32>>>) -> Vec<Both<Vec<u32>>> {
        let lines = |side, steps: &[u32]| {
            steps
                .iter()
                .map(|&it| self.line_hit(side, it).line)
                .collect::<Vec<_>>()
        };
        let mut waiting = FxHashMap::<_, Vec<usize>>::default();
        for (index, steps) in group.pass.iter().enumerate().rev() {
            waiting
                .entry(lines(Side::Pass, steps))
                .or_default()
                .push(index);
        }
        let mut pairs = Vec::new();
        for fail in &mut group.fail {
            if let Some(index) = waiting.get_mut(&lines(Side::Fail, fail)).and_then(Vec::pop) {
                pairs.push([&mut group.pass[index], fail].map(std::mem::take).into());
            }
        }
        Side::ALL
            .into_iter()
            .for_each(|side| group[side].retain(|steps| !steps.is_empty()));
        pairs
    }

    /// Pairs those that began differently, such as two tests, by the functions that they share.
    fn pair_strangers(&self, lanes: Both<Vec<Vec<u32>>>) -> Vec<Both<Vec<u32>>> {
        let functions = |side, steps: &[u32]| {
            steps
                .iter()
                .map(|&it| self.line_hit(side, it).function)
                .collect::<FxHashSet<_>>()
        };
        let mut passing: Vec<_> = (lanes.pass.into_iter())
            .map(|it| (functions(Side::Pass, &it), it))
            .collect();
        let mut pairs = Vec::new();
        for fail in lanes.fail {
            let own = functions(Side::Fail, &fail);
            let shared = passing
                .iter()
                .map(|(other, _)| other.intersection(&own).count());
            let best = shared.zip(0..).max().filter(|&(count, _)| count > 0);
            let pass = best
                .map(|(_, index)| passing.swap_remove(index).1)
                .unwrap_or_default();
            pairs.push(Both { pass, fail });
        }
        pairs.extend(passing.into_iter().map(|(_, pass)| Both {
            pass,
            fail: Vec::new(),
        }));
        pairs
    }
}

fn number<K: Eq + Hash>(known: &mut FxHashMap<K, u32>, key: K) -> u32 {
    let next = known.len() as u32;
    *known.entry(key).or_insert(next)
}
