//! Joining two explanations into one.

use super::{Explanation, Step};

impl Explanation {
    /// Makes the question depend on the first step of `other` too. The `leading` steps of that come
    /// right after the question, and the rest last. What both have stands once.
    pub(super) fn merge(&mut self, other: Self, leading: usize, limit: usize) {
        let (own, all) = (self.steps.len(), self.steps.len() + other.steps.len());
        if own == 0 || all == own {
            return;
        }
        let mut steps = std::mem::take(&mut self.steps);
        steps[0].from.insert(0, own);
        steps.extend(other.steps.into_iter().map(|step| Step {
            from: step.from.iter().map(|it| it + own).collect(),
            ..step
        }));
        let (rest, mut moved_to) = (all.min(own.saturating_add(leading)), vec![None; all]);
        for index in (0..1).chain(own..rest).chain(1..own).chain(rest..all) {
            let step = &steps[index];
            let is_same = |&it: &usize| step.remark.is_none() && says(&steps[it]) == says(step);
            let others = if index < own { own..all } else { 0..own };
            let twin = others.filter(is_same).find_map(|it| moved_to[it]);
            moved_to[index] = twin.or(Some(self.steps.len()));
            match twin {
                Some(twin) => self.steps[twin].from.extend(&step.from),
                None => self.steps.push(step.clone()),
            }
        }
        let cut = self.steps.split_off(limit.min(self.steps.len())).len();
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.from = step.from.iter().filter_map(|&it| moved_to[it]).collect();
            step.from.retain(|&it| it < limit && it != index);
            step.from.sort_unstable();
            step.from.dedup();
        }
        self.omitted += other.omitted + cut;
        self.complete &= other.complete && cut == 0;
    }
}

fn says(step: &Step) -> impl PartialEq {
    (
        &step.place.file,
        step.place.line,
        step.thread,
        step.task,
        &step.input,
        &step.value,
    )
}
