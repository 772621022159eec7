//! Steers toward writes that no read has seen yet, after "Greybox Fuzzing for Concurrency Testing"
//! (Wolff, Shi, Duck, Mathur and Roychoudhury, ASPLOS 2024).
//!
//! A pair is a write and a read of the same memory by different threads. It is covered once the read
//! has seen that very write. Each run aims at a pair or two that are not, and builds on the aims of a
//! run that covered something new. Pairs that share a site with a recent find come first. Some runs
//! have the read just miss the write instead, since that is how an update is lost.

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Strategy, draw, draw_conditions, highest};
use crate::knowledge::{Knowledge, by_object};
use crate::role::Role;
use crate::scheduler::{Chooser, History, Stay};
use crate::step::{Choice, SiteId, Step, ThreadName, mix};
use crate::{Method, Statistics};

/// The pairs of one object grow with the square of its sites, so only this many count.
const MOST_SITES: usize = 48;
const MOST_AIMS: usize = 3;

/// The site that writes, and the site that reads.
type Aim = (SiteId, SiteId);

#[derive(Default)]
struct Record {
    is_covered: bool,
    tries: u32,
}

#[derive(Default)]
pub struct Feedback {
    pairs: FxHashMap<Aim, Record>,
    /// The aims of the runs that covered something new.
    corpus: Vec<Vec<Aim>>,
    /// The sites of the pairs that were covered last.
    fresh: FxHashSet<SiteId>,
    /// Of the run at hand: its aims, those that it has yet to reach, and the thread that is to go
    /// next, to reach one.
    aims: Vec<Aim>,
    open: Vec<Aim>,
    second: Option<ThreadName>,
    /// Whether each read is to come just before its write, and so to miss it.
    is_reversed: bool,
    /// Whether the last step was one of an aim's two.
    is_aiming: bool,
    shuffle: u64,
}

impl Feedback {
    fn weight(&self, known: &Knowledge, (write, read): Aim, record: &Record) -> f64 {
        let is_near = self.fresh.contains(&write) || self.fresh.contains(&read);
        let novelty = if record.is_covered { 0.05 } else { 1.0 } * if is_near { 4.0 } else { 1.0 };
        novelty * known.weight(write).max(known.weight(read)) / f64::from(1 + record.tries).powi(2)
    }

    /// An open aim whose two steps are both on offer, with their indices.
    fn within_reach(&self, offers: &[Step]) -> Option<(usize, usize, usize)> {
        let at = |site| (0..offers.len()).filter(move |&index| offers[index].point.site == site);
        (0..).zip(&self.open).find_map(|(aim, &(write, read))| {
            let mut pairs =
                at(write).flat_map(|write| at(read).map(move |read| (aim, write, read)));
            pairs.find(|&(_, write, read)| {
                write != read && offers[write].object == offers[read].object
            })
        })
    }
}

impl Strategy for Feedback {
    fn plan(&mut self, known: &Knowledge, rng: &mut Rng) -> Plan {
        let earlier = rng.choice(&self.corpus).filter(|_| rng.bool());
        let mut aims = earlier.cloned().unwrap_or_default();
        rng.shuffle(&mut aims);
        aims.truncate(MOST_AIMS - 1);
        for _ in 0..rng.usize(1..=(MOST_AIMS - aims.len()).min(2)) {
            let pairs = self.pairs.iter();
            let weighed = pairs.map(|(&aim, it)| (aim, self.weight(known, aim, it)));
            if let Some(aim) = draw(weighed, rng) {
                self.pairs.entry(aim).or_default().tries += 1;
                aims.push(aim);
            }
        }
        (self.open, self.aims, self.second, self.shuffle) = (aims.clone(), aims, None, rng.u64(..));
        self.is_reversed = rng.u8(..3) == 0;
        Plan::Directed(draw_conditions(known, rng))
    }

    /// It may be any strategy's run.
    fn learn(&mut self, known: &Knowledge, _: &History) {
        let mut finds = FxHashSet::default();
        let counts = |step: &&Step| known.sites[&step.point.site].role != Role::Runtime;
        for mut steps in by_object(&known.last_steps).into_values() {
            steps.retain(counts);
            let (mut last_write, mut sites) = (None::<&Step>, Vec::<&Step>::new());
            for step in steps {
                let is_foreign = |other: &&Step| other.point.thread != step.point.thread;
                if let Some(write) = last_write.filter(is_foreign).filter(|_| step.kind.reads()) {
                    let aim = (write.point.site, step.point.site);
                    if !std::mem::replace(&mut self.pairs.entry(aim).or_default().is_covered, true)
                    {
                        finds.extend([aim.0, aim.1]);
                    }
                }
                last_write = Some(step).filter(|_| step.kind.writes()).or(last_write);
                // Two threads at a site are as good as any number.
                let same = || sites.iter().filter(|it| it.point.site == step.point.site);
                if sites.len() < MOST_SITES && same().count() < 2 && same().all(is_foreign) {
                    sites.push(step);
                }
            }
            for write in sites.iter().filter(|step| step.kind.writes()) {
                let sees =
                    |read: &&&Step| read.kind.reads() && read.point.thread != write.point.thread;
                for read in sites.iter().filter(sees) {
                    self.pairs
                        .entry((write.point.site, read.point.site))
                        .or_default();
                }
            }
        }
        let aims = std::mem::take(&mut self.aims);
        if !finds.is_empty() {
            self.corpus
                .extend(Some(aims).filter(|aims| !aims.is_empty()));
            self.fresh = finds;
        }
    }

    fn method(&self) -> Method {
        Method::Feedback
    }

    fn add_to(&self, statistics: &mut Statistics, known: &Knowledge) {
        for (&(write, read), record) in &self.pairs {
            let [write, read] = [write, read].map(|site| known.sites[&site].line());
            if let Some(lines) = write.zip(read) {
                *statistics.coverage.entry(lines).or_default() |= record.is_covered;
            }
        }
    }
}

impl Chooser for Feedback {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        if self.second.is_none()
            && let Some((aim, write, read)) = self.within_reach(choice.offers)
        {
            self.open.swap_remove(aim);
            let (first, second) = match self.is_reversed {
                true => (read, write),
                false => (write, read),
            };
            self.second = Some(choice.offers[second].point.thread);
            self.is_aiming = true;
            return first;
        }
        let second = self.second.take();
        self.is_aiming = second.is_some();
        highest(choice, |step| {
            let (thread, site) = (step.point.thread, step.point.site);
            let is_held = self.open.iter().any(|it| site == it.0 || site == it.1);
            (
                Some(thread) == second,
                !is_held,
                mix((self.shuffle, thread)),
            )
        })
    }

    fn stay(&self, _: &Step) -> Option<Stay> {
        (!self.is_aiming).then(|| Stay::until(self.open.iter().flat_map(|it| [it.0, it.1])))
    }
}
