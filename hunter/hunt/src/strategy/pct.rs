//! Random priorities that change at a few random steps, after "A Randomized Scheduler with
//! Probabilistic Guarantees of Finding Bugs" (Burckhardt, Kothari, Musuvathi and Nagarakatte,
//! ASPLOS 2010).
//!
//! With `n` threads and `k` steps, a run finds a bug that needs `d` orderings with a probability of
//! at least 1 / (n k^(d-1)). The paper takes `d` as given; here each run draws it.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::{Plan, Strategy, draw_conditions, highest};
use crate::Method;
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, Step, ThreadName, mix};

#[derive(Default)]
pub struct Pct {
    most_changes: u32,
    shuffle: u64,
    /// The steps, by number, before which the leading thread falls behind.
    changes: Vec<usize>,
    /// The threads that have, each with a priority below every first one.
    lowered: FxHashMap<ThreadName, usize>,
    steps: usize,
}

impl Pct {
    pub fn new(most_changes: Option<u32>) -> Self {
        Self {
            most_changes: most_changes.unwrap_or(3).min(1000),
            ..Self::default()
        }
    }

    fn leader(&self, choice: Choice<'_>) -> usize {
        highest(choice, |step| {
            let thread = step.point.thread;
            let lowered = self.lowered.get(&thread);
            (lowered.is_none(), lowered, mix((self.shuffle, thread)))
        })
    }
}

impl Strategy for Pct {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        let count = rng.u32(self.most_changes.min(1)..=self.most_changes);
        let steps = known.last_steps.len();
        *self = Self {
            shuffle: rng.u64(..),
            changes: (0..count).map(|_| rng.usize(..=steps)).collect(),
            ..Self::new(Some(self.most_changes))
        };
        Plan::Directed(draw_conditions(known, rng))
    }

    fn method(&self) -> Method {
        Method::Pct
    }
}

impl Chooser for Pct {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        if let Some(priority) = self.changes.iter().position(|&step| step == self.steps) {
            let thread = choice.offers[self.leader(choice)].point.thread;
            self.lowered.insert(thread, priority);
        }
        self.steps += 1;
        self.leader(choice)
    }

    fn stay(&self, _: &Step) -> Option<Stay> {
        let ahead = self
            .changes
            .iter()
            .filter_map(|it| it.checked_sub(self.steps));
        let steps = ahead.min().map_or(u32::MAX, |it| it as u32);
        Some(Stay {
            steps,
            ..Stay::until([])
        })
    }
}
