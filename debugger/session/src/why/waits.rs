//! The steps for threads and tasks that wait. What has not happened is in no slice.

use super::{Explanation, Step};
use crate::{Locks, Session, task_name};

impl Session {
    /// Each waiting thread or task, followed by those that hold what it waits for.
    pub(crate) fn deadlock(&self, locks: &Locks, limit: usize) -> Explanation {
        let (cycle, mut waits) = (locks.members(), Vec::from_iter(&locks.waits));
        waits.sort_by_key(|it| !cycle.contains(&(it.thread, it.task)));
        let mut steps = Vec::new();
        for wait in waits {
            let (who, holders) = ((wait.thread, wait.task), wait.reason.others());
            let name = task_name(wait.thread, wait.task);
            let remark = match wait.blocks_worker {
                true => format!(
                    "{name} blocks its thread here, waiting for {}",
                    wait.waits_for
                ),
                false => format!("{name} waits here for {}", wait.waits_for),
            };
            steps.push(Step {
                from: (steps.len() + 1..).take(holders.len()).collect(),
                ..self.remark_step(self.position().moment, who, &wait.place, remark)
            });
            steps.extend(holders.iter().map(|it| {
                self.remark_step(
                    it.moment,
                    (it.thread, it.task),
                    &it.place,
                    it.describe("here"),
                )
            }));
        }
        let names = Vec::from_iter(cycle.iter().map(|&(thread, task)| task_name(thread, task)));
        let summary = match (&names[..], &cycle[..]) {
            ([], _) => "deadlock: every thread waits, and none is left to wake them".into(),
            ([only], [(_, None)]) => format!("deadlock: {only} waits for a lock that it holds"),
            ([only], _) => format!("deadlock: {only} waits for itself"),
            _ => format!("deadlock: {} wait for each other", names.join(" and ")),
        };
        let omitted = steps.split_off(limit.min(steps.len())).len();
        (steps.iter_mut()).for_each(|step| step.from.retain(|&it| it < limit));
        Explanation {
            complete: !cycle.is_empty() && omitted == 0,
            omitted,
            summary,
            steps,
        }
    }

    /// Adds to the explanation of a timeout what the selected thread waits for, and what that does.
    pub(crate) fn add_waits(&self, explanation: &mut Explanation, mut locks: Locks, limit: usize) {
        let mut others = std::mem::take(&mut locks.waits);
        let mut awaited = vec![(self.thread(), None), (self.thread(), Some(0))];
        while let Some(who) = awaited.pop() {
            for wait in others.extract_if(.., |it| (it.thread, it.task) == who) {
                awaited.extend(wait.reason.others().iter().map(|it| (it.thread, it.task)));
                locks.waits.push(wait);
            }
        }
        // It may be a thread that only keeps the others' hang from being a deadlock.
        let leading = if locks.waits.is_empty() { 0 } else { limit };
        if locks.waits.is_empty() {
            locks.waits = others;
        }
        let mut chain = self.deadlock(&locks, limit);
        chain.complete = chain.omitted == 0;
        explanation.merge(chain, leading, limit);
    }
}
