//! Every schedule in turn, by rising number of preemptions, after "Iterative Context Bounding for
//! Systematic Testing of Multithreaded Programs" (Musuvathi and Qadeer, PLDI 2007).
//!
//! Left alone, a thread runs until it waits and then the oldest takes over. A schedule is a list of
//! departures from that, and a run yields the schedules with one more departure, after its last. So
//! each is found exactly once.

use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;

use super::{Frontier, Plan, Strategy};
use crate::knowledge::Knowledge;
use crate::scheduler::{Chooser, History, Stay};
use crate::step::{Choice, Conditions, Step, mix};
use crate::{Method, Options, Shard, Statistics};

/// Running this many would take days, so no more are kept.
const MOST_QUEUED: usize = 20_000_000;

#[derive(Clone, Copy)]
struct Departure {
    /// The number of the choice.
    at: u32,
    /// The [`tag`] of the step to take there.
    to: u32,
}

fn tag(step: &Step) -> u32 {
    mix(step.point) as u32
}

/// Schedules that share all but their last departure.
struct Siblings {
    shared: Rc<[Departure]>,
    last: VecDeque<Departure>,
}

#[derive(Default)]
pub struct Bounded {
    limit: Option<u32>,
    shard: Shard,
    conditions: Conditions,
    /// How many racy instructions were known when the search began. `None` before that.
    racy: Option<usize>,
    pub frontier: Frontier,
    /// The preemptions of the schedules in the first queue. Those in the second have one more.
    level: u32,
    queues: [VecDeque<Siblings>; 2],
    queued: usize,
    /// Whether any schedule was beyond the limit.
    has_more: bool,
    /// Of the run at hand: its departures, how many are behind it, its choices so far, and what it
    /// yields for each queue.
    path: Rc<[Departure]>,
    followed: usize,
    choices: u32,
    yielded: [VecDeque<Departure>; 2],
}

impl Bounded {
    pub fn new(options: &Options) -> Self {
        let conditions = Conditions {
            visits_in_full: 1_000,
            ..Conditions::plain(options.seed)
        };
        Self::under(conditions, options.preemptions, options.shard)
    }

    /// A search among the schedules with at most `limit` preemptions.
    pub fn under(conditions: Conditions, limit: Option<u32>, shard: Shard) -> Self {
        Self {
            limit,
            shard,
            conditions,
            ..Self::default()
        }
    }

    fn next_path(&mut self) -> Option<Rc<[Departure]>> {
        loop {
            if let Some(Siblings { shared, last }) = self.queues[0].front_mut() {
                match last.pop_front() {
                    Some(last) => return Some(shared.iter().copied().chain([last]).collect()),
                    None => drop(self.queues[0].pop_front()),
                }
                continue;
            }
            self.frontier.bound = Some(self.level);
            if self.queues[1].is_empty() {
                self.frontier.is_complete = !self.has_more;
                return None;
            }
            self.queues.swap(0, 1);
            self.level += 1;
        }
    }
}

impl Strategy for Bounded {
    fn plan(&mut self, known: &Knowledge, _: &mut Rng) -> Plan {
        if self.racy == Some(known.racy.len()) {
            let Some(path) = self.next_path() else {
                return Plan::Exhausted;
            };
            (self.path, self.queued) = (path, self.queued - 1);
        } else {
            // New switch points make another tree of it.
            *self = Self::under(self.conditions, self.limit, self.shard);
            self.racy = Some(known.racy.len());
        }
        (self.followed, self.choices, self.yielded) = Default::default();
        Plan::Directed(self.conditions)
    }

    fn learn(&mut self, _: &Knowledge, history: &History) {
        self.frontier.schedules += 1;
        self.frontier.is_sampled |= history.is_sampled;
        self.frontier.is_unsteady |= self.followed < self.path.len();
        let yielded = std::mem::take(&mut self.yielded);
        for (queue, last) in self.queues.iter_mut().zip(yielded) {
            self.frontier.is_sampled |= self.queued > MOST_QUEUED;
            if !last.is_empty() && self.queued <= MOST_QUEUED {
                self.queued += last.len();
                let shared = self.path.clone();
                queue.push_back(Siblings { shared, last });
            }
        }
    }

    fn method(&self) -> Method {
        Method::Bounded
    }

    fn add_to(&self, statistics: &mut Statistics, _: &Knowledge) {
        statistics.frontiers.push(self.frontier);
    }
}

impl Chooser for Bounded {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        let (at, usual) = (self.choices, choice.current.unwrap_or(0));
        self.choices += 1;
        if let Some(departure) = self.path.get(self.followed) {
            let wanted = |step| (departure.at, departure.to) == (at, tag(step));
            let index = choice.offers.iter().position(wanted);
            self.followed += usize::from(index.is_some());
            return index.unwrap_or(usual);
        }
        let preempts = choice.current.is_some();
        if preempts && self.limit == Some(self.level) {
            self.has_more |= choice.offers.len() > 1;
            return usual;
        }
        for (_, step) in (choice.offers.iter().enumerate()).filter(|&(index, _)| index != usual) {
            // Shards part at the first departure, and so need not talk.
            let branch = (choice.offers[usual].point, step.point);
            if !self.path.is_empty() || self.shard.owns(mix(branch)) {
                self.yielded[usize::from(preempts)].push_back(Departure { at, to: tag(step) });
            }
        }
        usual
    }

    fn stay(&self, _: &Step) -> Option<Stay> {
        let next = self.path.get(self.followed);
        let steps = next.and_then(|it| it.at.checked_sub(self.choices));
        Some(Stay {
            steps: steps.unwrap_or(u32::MAX),
            ..Stay::until([])
        })
    }
}
