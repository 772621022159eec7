//! Delays threads at a site, after "Efficient Scalable Thread-Safety-Violation Detection" (Li, Lu,
//! Musuvathi, Nath and Padhye, SOSP 2019).
//!
//! As there, the sites to try come from near misses, and one that has been tried in vain counts for
//! less. But nothing sleeps: a thread is held for as long as any other can run, and meanwhile the
//! clock may jump to their timeouts. Every thread that comes to the site is held, so a hundred
//! threads that run the same code take no more runs than two.

use std::time::Duration;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Strategy, draw, draw_conditions, highest};
use crate::knowledge::Knowledge;
use crate::role::Role;
use crate::scheduler::Chooser;
use crate::step::{Choice, Conditions, Kind, Point, SiteId, ThreadName, mix};
use crate::{Method, Options};

struct Hold {
    site: SiteId,
    visit: u32,
    /// With `None`, any thread.
    only: Option<ThreadName>,
}

impl Hold {
    fn catches(&self, point: Point) -> bool {
        (self.site, self.visit) == (point.site, point.visit)
            && self.only.is_none_or(|only| only == point.actor)
    }
}

pub struct Delay {
    most_holds: u32,
    max_delay: Duration,
    tries: FxHashMap<SiteId, u32>,
    holds: Vec<Hold>,
    /// The threads that go first, so that they get to the first hold before the others are done.
    early: FxHashSet<ThreadName>,
    shuffle: u64,
    /// Whether a timeout may come before a thread that is not held.
    is_hasty: bool,
}

impl Delay {
    pub fn new(options: &Options) -> Self {
        Self {
            most_holds: options.preemptions.unwrap_or(3),
            max_delay: options.max_delay,
            tries: FxHashMap::default(),
            holds: Vec::new(),
            early: FxHashSet::default(),
            shuffle: 0,
            is_hasty: false,
        }
    }

    fn draw_hold(&self, known: &Knowledge, is_first: bool, rng: &mut Rng) -> Option<Hold> {
        let sites = known.sites.iter().filter(|(_, site)| site.most_visits > 0);
        let weighed = sites.map(|(id, site)| {
            let tries = self
                .tries
                .get(id)
                .filter(|_| is_first)
                .map_or(0, |&tries| tries);
            ((*id, site), site.promise() / f64::from(1 + tries).powi(3))
        });
        let (id, site) = draw(weighed, rng)?;
        let only = rng.choice(&site.visitors).copied();
        Some(Hold {
            site: id,
            visit: if rng.bool() {
                1
            } else {
                rng.u32(1..=site.most_visits)
            },
            only: only.filter(|_| self.tries.contains_key(&id) && rng.u8(..3) == 0),
        })
    }

    /// Half the time the longest, and else every order of magnitude is as likely as the next.
    fn draw_delay(&self, rng: &mut Rng) -> Duration {
        let shrink = if rng.bool() { 0.0 } else { 3.0 * rng.f64() };
        self.max_delay.div_f64(10_f64.powf(shrink))
    }
}

impl Strategy for Delay {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        self.holds = Vec::from_iter(
            self.draw_hold(known, true, rng)
                .filter(|_| self.most_holds > 0),
        );
        (self.early, self.shuffle) = (FxHashSet::default(), rng.u64(..));
        self.is_hasty = rng.bool();
        let mut conditions = Conditions {
            allowance: self.draw_delay(rng),
            ..draw_conditions(known, rng)
        };
        let Some(&Hold { site, only, .. }) = self.holds.first() else {
            return Plan::Directed(conditions);
        };
        let tries = self.tries.entry(site).or_default();
        *tries += 1;
        if *tries == 1 || rng.u8(..4) > 0 {
            let visitors = known.sites[&site].visitors.iter();
            self.early
                .extend(visitors.filter(|&&actor| only.is_none_or(|it| it == actor)));
        }
        if *tries > 1 {
            let more = rng.u32(..self.most_holds.min(100));
            let more: Vec<_> = (0..more)
                .filter_map(|_| self.draw_hold(known, false, rng))
                .collect();
            self.holds.extend(more);
        }
        // A program may read the clock itself, and set no timer.
        conditions.stall = (rng.u8(..4) == 0).then_some((site, conditions.allowance));
        conditions.splits_runtime =
            (self.holds.iter()).any(|it| known.sites[&it.site].role == Role::Runtime);
        Plan::Directed(conditions)
    }

    fn method(&self) -> Method {
        Method::Delay
    }
}

impl Chooser for Delay {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        highest(choice, |step| {
            let Point { actor, .. } = step.point;
            let is_held = self.holds.iter().any(|hold| hold.catches(step.point));
            let is_early = !is_held && self.early.contains(&actor);
            (
                !is_held,
                self.is_hasty || step.kind != Kind::Wake,
                is_early,
                mix((self.shuffle, actor)),
            )
        })
    }
}
