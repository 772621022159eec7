//! Delays threads at a site, after "Efficient Scalable Thread-Safety-Violation Detection" (Li, Lu,
//! Musuvathi, Nath and Padhye, SOSP 2019).
//!
//! As there, the sites to try come from near misses, and one that has been tried in vain counts for
//! less. But nothing sleeps: a thread is held for as long as any other can run, and meanwhile the
//! clock may jump to their timeouts. Every thread that comes to the site is held, so a hundred
//! threads that run the same code take no more runs than two.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Strategy, draw, draw_conditions, highest};
use crate::knowledge::{Knowledge, Site};
use crate::role::Role;
use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, Conditions, Hold, Kind, Point, SiteId, Step, ThreadName, mix};
use crate::{Method, Options, SavedCause};

/// So many runs favour the likeliest sites more. The many unlikely ones would else get half of them.
const FIRST_RUNS: u32 = 8;
/// The user's own sites together weigh as much as all others, but each at most this many times its own weight.
const MOST_FAVOUR: f64 = 1000.0;

#[derive(Default)]
pub struct Delay {
    runs: u32,
    most_holds: u32,
    max_delay: Duration,
    /// Whether the longest delay stretches to the end of a sleep. It does unless the user has set it.
    outlasts_sleep: bool,
    /// With this, the first hold is in one of its functions.
    focus: Option<Arc<SavedCause>>,
    tries: FxHashMap<SiteId, u32>,
    holds: Vec<Hold>,
    /// The threads that go first, so that they get to the first hold before the others are done.
    early: FxHashSet<ThreadName>,
    shuffle: u64,
    /// Whether a timeout may come before a thread that is not held.
    wakes_early: bool,
}

impl Delay {
    pub fn new(options: &Options) -> Self {
        Self {
            most_holds: options.preemptions.unwrap_or(3),
            max_delay: options.longest_delay(),
            outlasts_sleep: options.max_delay.is_none(),
            ..Self::default()
        }
    }

    /// One that holds threads near the cause of an earlier failure.
    pub fn near(cause: Arc<SavedCause>, options: &Options) -> Self {
        Self {
            focus: Some(cause),
            ..Self::new(options)
        }
    }

    fn draw_hold(&self, known: &Knowledge, is_first: bool, rng: &mut Rng) -> Option<Hold> {
        let sharpness = if self.runs <= FIRST_RUNS { 2 } else { 1 };
        let sites = known.sites.iter().filter(|(_, site)| site.most_visits > 0);
        let weight = |site: &Site| site.weight().powi(sharpness);
        let [direct, others] = [true, false].map(|is_direct| {
            let sites = sites.clone().filter(|it| it.1.is_direct == is_direct);
            sites.map(|it| weight(it.1)).sum::<f64>()
        });
        // A runtime has hundreds of sites for each of the user's, and far fewer faults.
        let favour = (others / direct).clamp(1.0, MOST_FAVOUR);
        let weighed = sites.map(|(id, site)| {
            let tries = self.tries.get(id).filter(|_| is_first).unwrap_or(&0);
            let nearness = self
                .focus
                .as_ref()
                .filter(|_| is_first)
                .map_or(1.0, |cause| {
                    let distance = cause.distance(site);
                    distance.map_or(0.0, |lines| 1.0 / (1.0 + f64::from(lines)))
                });
            let weight = weight(site) * if site.is_direct { favour } else { 1.0 };
            (
                (*id, site),
                nearness * weight / f64::from(1 + tries).powi(3),
            )
        });
        let (id, site) = draw(weighed, rng)?;
        let only = rng.choice(&site.threads).copied();
        Some(Hold {
            site: id,
            visit: match rng.bool() {
                true => 1,
                false => rng.u32(1..=site.most_visits),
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
        self.runs += 1;
        let first = self.draw_hold(known, true, rng);
        self.holds = Vec::from_iter(first.filter(|_| self.most_holds > 0));
        (self.early, self.shuffle) = (FxHashSet::default(), rng.u64(..));
        self.wakes_early = rng.bool();
        let mut conditions = Conditions {
            allowance: self.draw_delay(rng),
            ..draw_conditions(known, rng)
        };
        conditions.outlasts_sleep =
            self.outlasts_sleep && conditions.allowance > self.max_delay / 2;
        conditions.slow_children = known.forks && rng.bool();
        let Some(&Hold { site, only, .. }) = self.holds.first() else {
            return Plan::Directed(conditions);
        };
        let tries = self.tries.entry(site).or_default();
        *tries += 1;
        if *tries == 1 || rng.u8(..4) > 0 {
            let threads = known.sites[&site].threads.iter();
            self.early
                .extend(threads.filter(|&&thread| only.is_none_or(|it| it == thread)));
        }
        if *tries > 1 {
            for _ in 0..rng.u32(..self.most_holds.min(100)) {
                self.holds.extend(self.draw_hold(known, false, rng));
            }
        }
        // A program may read the clock itself, and set no timer.
        let first = Hold {
            site,
            visit: 1,
            only: None,
        };
        conditions.stall = (rng.u8(..4) == 0).then_some((first, conditions.allowance));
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
            let Point { thread, .. } = step.point;
            let is_held = self.holds.iter().any(|hold| hold.catches(step.point));
            let is_early = !is_held && self.early.contains(&thread);
            let may_go = self.wakes_early || step.kind != Kind::Wake;
            (!is_held, may_go, is_early, mix((self.shuffle, thread)))
        })
    }

    fn stay(&self, _: &Step) -> Option<Stay> {
        Some(Stay::until(self.holds.iter().map(|hold| hold.site)))
    }
}
