//! A random walk that is weighted by the work that each thread has left, after "Selectively Uniform
//! Concurrency Testing" (Zhao, Wolff, Mathur and Roychoudhury, ASPLOS 2025).
//!
//! Each run picks one object, and makes every order of the steps on it about as likely as any other.
//! A plain random walk would hardly ever let one thread get far ahead. The paper picks the object by
//! its address; addresses here vary with the schedule, so it stands for the sites that touched it.

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Strategy, draw, draw_conditions, highest};
use crate::Method;
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, SiteId, Step, ThreadName, mix};

#[derive(Default)]
pub struct Random {
    rng: Rng,
    /// The sites whose steps are ordered uniformly. With `None`, all are.
    focus: Option<FxHashSet<SiteId>>,
    /// How many such steps each thread is expected still to take.
    left: FxHashMap<ThreadName, u32>,
    /// The thread that is to take the next.
    intended: Option<ThreadName>,
    /// The other steps go by priorities that this gives.
    shuffle: u64,
}

fn reshuffles(rng: &mut Rng) -> bool {
    rng.u8(..8) == 0
}

impl Random {
    fn is_in_focus(&self, step: &Step) -> bool {
        (self.focus.as_ref()).is_none_or(|focus| focus.contains(&step.point.site))
    }
}

impl Strategy for Random {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        let steps = &known.last_steps;
        let objects = steps
            .iter()
            .filter_map(|it| Some((it.object?, known.weight(it.point.site))));
        let object = draw(objects, rng).filter(|_| rng.u8(..4) > 0);
        let sites = |object| steps.iter().filter(move |it| it.object == Some(object));
        *self = Self {
            rng: rng.fork(),
            focus: object.map(|object| sites(object).map(|step| step.point.site).collect()),
            shuffle: rng.u64(..),
            ..Self::default()
        };
        for step in steps {
            let counts = self.is_in_focus(step);
            *self.left.entry(step.point.thread).or_default() += u32::from(counts);
        }
        let mut conditions = draw_conditions(known, rng);
        // The runtime's own locks can hide a race, by ordering threads that run one after another.
        conditions.splits_runtime = !steps.is_empty() && rng.u8(..3) == 0;
        Plan::Directed(conditions)
    }

    fn method(&self) -> Method {
        Method::Random
    }
}

impl Chooser for Random {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        if self.intended.is_none() {
            let left = self
                .left
                .iter()
                .map(|(&thread, &left)| (thread, left.into()));
            self.intended = draw(left, &mut self.rng);
        }
        if reshuffles(&mut self.rng) {
            self.shuffle = self.rng.u64(..);
        }
        let may_go =
            |step: &Step| !self.is_in_focus(step) || Some(step.point.thread) == self.intended;
        let mut index = highest(choice, |step| {
            (may_go(step), mix((self.shuffle, step.point.thread)))
        });
        if !may_go(&choice.offers[index]) {
            // The intended thread cannot get there yet.
            let left = |step: &Step| self.left.get(&step.point.thread).map_or(1, |&it| it.max(1));
            let weights = choice.offers.iter().map(|step| f64::from(left(step)));
            index = draw(weights.enumerate(), &mut self.rng).unwrap_or(index);
        }
        let step = &choice.offers[index];
        if self.is_in_focus(step) {
            let left = self.left.entry(step.point.thread).or_default();
            (*left, self.intended) = (left.saturating_sub(1), None);
        }
        index
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        let focus = self.focus.as_ref()?;
        let mut rng = self.rng.clone();
        let steps = (0..).find(|_| reshuffles(&mut rng))?;
        (self.intended.is_some() && !self.is_in_focus(chosen)).then(|| Stay {
            steps,
            ..Stay::until(focus.iter().copied())
        })
    }
}
