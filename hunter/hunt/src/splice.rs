//! Following one schedule for a while, and another from then on.
//!
//! Only one thread is ever preempted where neither schedule has it so. Any other preemption could
//! bring on the failure in a second way, and so take the blame for the first.

use crate::guide::Guide;
use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, Kind, Point, Schedule, Step, ThreadName};

pub struct Splice {
    head: Guide,
    /// How many more steps follow the head. `None` once the cut is passed.
    left: Option<usize>,
    tail: Guide,
    /// The thread that is ahead of the tail. It waits for its turn there, and if it has to run
    /// before that, gives way again as soon as it can.
    ahead: Option<ThreadName>,
    is_yielding: bool,
    /// A step that goes first at the cut, and the next one of its thread.
    released: Option<(Point, Option<Point>)>,
}

impl Splice {
    /// Takes the first `len` steps of `head`, and then the others in the order of `tail`.
    pub fn new(head: &Schedule, len: usize, tail: &Schedule) -> Self {
        Self {
            head: Guide::again(head),
            left: Some(len),
            tail: Guide::again(tail),
            ahead: head.order[..len].last().map(|it| it.thread),
            is_yielding: false,
            released: None,
        }
    }

    /// The thread that is ahead also gives way before any step that the tail does not have.
    pub fn yielding(self) -> Self {
        Self {
            is_yielding: true,
            ..self
        }
    }

    /// From the cut on, the thread of `step` goes first until it has come to `next`. It may have to
    /// wait for a lock on the way, or try again.
    pub fn releasing(self, step: Point, next: Option<Point>) -> Self {
        Self {
            ahead: Some(step.thread),
            released: Some((step, next)),
            ..self
        }
    }

    fn released_offer(&mut self, offers: &[Step]) -> Option<usize> {
        let has_come = |&mut (_, next): &mut _| offers.iter().any(|it| Some(it.point) == next);
        self.released.take_if(has_come);
        let (step, _) = self.released?;
        let is_own = |it: &Step| it.point.thread == step.thread && it.kind != Kind::Wake;
        offers.iter().position(|it| it.point == step || is_own(it))
    }
}

impl Chooser for Splice {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        self.left = self.left.and_then(|it| it.checked_sub(1));
        if self.left.is_some() {
            let index = self.head.choose(choice);
            self.tail.note(&choice.offers[index]);
            return index;
        }
        if let Some(ahead) = self.ahead.filter(|_| self.is_yielding) {
            self.tail.forget(ahead);
        }
        let is_ahead = |&it: &usize| Some(choice.offers[it].point.thread) == self.ahead;
        let current = choice.current.filter(|it| !is_ahead(it));
        (self.released_offer(choice.offers))
            .unwrap_or_else(|| self.tail.choose(Choice { current, ..choice }))
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        let may_switch = self.released.is_some() || Some(chosen.point.thread) == self.ahead;
        match self.left {
            Some(left) => Some(Stay {
                steps: left as u32,
                ..self.head.stay(chosen)?
            }),
            None => self.tail.stay(chosen).filter(|_| !may_switch),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use fastrand::Rng;

    use super::*;
    use crate::step::SiteId;

    /// Runs three threads of `len` steps each, none of which ever waits.
    fn run(len: u32, mut choose: impl FnMut(Choice<'_>) -> usize) -> Schedule {
        let step = |thread, visit| Step {
            point: Point {
                thread: ThreadName::MAIN.child(thread),
                site: SiteId(1),
                visit,
            },
            kind: Kind::Update,
            object: None,
        };
        let mut threads = [1, 2, 3].map(|it| VecDeque::from_iter((1..=len).map(|n| step(it, n))));
        let mut schedule = Schedule::default();
        for _ in 0..3 * len {
            let offers = Vec::from_iter(threads.iter().filter_map(|it| it.front().copied()));
            let last = schedule.order.last().map(|it| it.thread);
            let current = offers.iter().position(|it| Some(it.point.thread) == last);
            let offers = &offers;
            let chosen = choose(Choice { offers, current });
            let passed_over = current.filter(|&it| it != chosen);
            (schedule.preemptions).extend(passed_over.map(|it| offers[it].point));
            schedule.order.push(offers[chosen].point);
            for thread in &mut threads {
                thread.pop_front_if(|it| it.point == offers[chosen].point);
            }
        }
        schedule
    }

    /// Calls `check` with two random schedules, each cut, and the run of their splice.
    fn for_each_splice(check: impl Fn([&Schedule; 2], usize, Schedule)) {
        for seed in 0..100 {
            let mut rng = Rng::with_seed(seed);
            let [head, tail] = [(); 2].map(|()| run(4, |it| rng.usize(..it.offers.len())));
            for cut in 0..=head.order.len() {
                let mut splice = Splice::new(&head, cut, &tail);
                check([&head, &tail], cut, run(4, |it| splice.choose(it)));
            }
        }
    }

    #[test]
    fn the_head_is_followed_up_to_the_cut_and_the_tail_without_one() {
        for_each_splice(|[head, tail], cut, spliced| {
            assert_eq!(spliced.order[..cut], head.order[..cut]);
            assert!(cut > 0 || spliced == *tail);
        });
    }

    #[test]
    fn only_the_thread_at_the_cut_is_preempted_in_a_new_place() {
        for_each_splice(|[head, tail], cut, spliced| {
            let is_new = |it: &&Point| ![head, tail].iter().any(|s| s.preemptions.contains(it));
            for point in spliced.preemptions.iter().filter(is_new) {
                assert_eq!(point.thread, head.order[cut - 1].thread);
            }
        });
    }
}
