//! Running a schedule again, as it was or with changes. A change may take the program where the
//! schedule has never been, so it is followed only as far as it can be.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, Kind, Point, Schedule, SiteId, Step, ThreadName};

const LAST: usize = usize::MAX;
/// A thread that is preempted at more sites stops at every step, which is quicker than listing them.
const MOST_SITES: usize = 32;

/// Some of a thread's visits to each site.
type Visits = FxHashMap<SiteId, FxHashSet<u32>>;

/// Takes the step that came first in the schedule.
#[derive(Default)]
pub struct Guide {
    ranks: FxHashMap<Point, usize>,
    /// A step that is not in the schedule ranks with its thread's last one that is.
    reached: FxHashMap<ThreadName, usize>,
    /// The only places at which to preempt. With `None`, the order alone decides.
    preemptions: Option<FxHashMap<ThreadName, Visits>>,
    /// A step to pass over, the first time that there is another.
    deferred: Option<Point>,
}

impl Guide {
    /// Keeps to an order. The `untaken` steps come after all others, unless they are in it.
    fn order(order: impl IntoIterator<Item = Point>, untaken: &[Point]) -> Self {
        let (mut guide, untaken) = (Self::default(), untaken.iter().map(|&it| (it, LAST)));
        for (point, rank) in order.into_iter().zip(0..).chain(untaken) {
            guide.ranks.entry(point).or_insert(rank);
        }
        guide
    }

    /// Keeps to a schedule, but lets a thread run on wherever `preemptions` does not say otherwise.
    pub fn preempting(schedule: &Schedule, preemptions: &[Point]) -> Self {
        let mut places = FxHashMap::<_, Visits>::default();
        for point in preemptions {
            let own = places.entry(point.thread).or_default();
            own.entry(point.site).or_default().insert(point.visit);
        }
        Self {
            preemptions: Some(places),
            ..Self::order(schedule.order.iter().copied(), &schedule.untaken)
        }
    }

    /// Keeps to a schedule, but starts a thread later in place of each preemption that is not `kept`.
    pub fn postponing(schedule: &Schedule, kept: &[Point]) -> Self {
        let rest = [&schedule.order[..], &schedule.untaken].concat();
        Self::order(schedule.postponing(kept), &rest)
    }

    /// Keeps to a schedule exactly.
    pub fn again(schedule: &Schedule) -> Self {
        Self::preempting(schedule, &schedule.preemptions)
    }

    /// Lets another thread go first where the schedule takes this step.
    pub fn deferring(self, point: Point) -> Self {
        Self {
            deferred: Some(point),
            ..self
        }
    }

    /// Keeps track of a step that is taken, whoever chose it.
    pub fn note(&mut self, step: &Step) {
        self.reached.insert(step.point.thread, self.rank(step));
    }

    /// The next step of this thread comes last, unless it is in the schedule.
    pub fn forget(&mut self, thread: ThreadName) {
        self.reached.remove(&thread);
    }

    /// `None` if the order alone decides.
    fn preempts(&self, point: Point) -> Option<bool> {
        let own = self.preemptions.as_ref()?.get(&point.thread);
        let visits = own.and_then(|it| it.get(&point.site));
        Some(visits.is_some_and(|it| it.contains(&point.visit)))
    }

    fn rank(&self, step: &Step) -> usize {
        let reached = self.reached.get(&step.point.thread);
        let reached = reached.filter(|_| step.kind != Kind::Wake);
        *self.ranks.get(&step.point).or(reached).unwrap_or(&LAST)
    }

    fn first(&self, choice: Choice<'_>, but: Option<usize>) -> Option<usize> {
        let others = (0..choice.offers.len()).filter(|&index| Some(index) != but);
        others.min_by_key(|&it| (self.rank(&choice.offers[it]), Some(it) != choice.current))
    }
}

impl Chooser for Guide {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        let point = |index: usize| choice.offers[index].point;
        let preempts = choice.current.and_then(|it| self.preempts(point(it)));
        let mut index = match choice.current.zip(preempts) {
            Some((current, false)) => current,
            Some((current, true)) => self.first(choice, Some(current)).unwrap_or(current),
            None => self.first(choice, None).unwrap_or(0),
        };
        if self.deferred == Some(point(index)) {
            self.deferred = None;
            index = self.first(choice, Some(index)).unwrap_or(index);
        }
        self.note(&choice.offers[index]);
        index
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        let own = self.preemptions.as_ref()?.get(&chosen.point.thread);
        let is_few = own.is_none_or(|it| it.len() <= MOST_SITES);
        let sites = own.into_iter().flat_map(|it| it.keys().copied());
        is_few.then(|| Stay::until(sites.chain(self.deferred.map(|it| it.site))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(thread: ThreadName, site: u64, visit: u32) -> Point {
        let site = SiteId(site);
        Point {
            thread,
            site,
            visit,
        }
    }

    /// Where the main thread has to stop, on its way to some preemptions.
    fn stops(preemptions: impl Iterator<Item = Point>) -> Option<Vec<SiteId>> {
        let guide = Guide::preempting(&Schedule::default(), &Vec::from_iter(preemptions));
        let step = Step {
            point: point(ThreadName::MAIN, 0, 1),
            kind: Kind::Update,
            object: None,
        };
        guide.stay(&step).map(|it| it.sites)
    }

    #[test]
    fn what_a_step_costs_does_not_grow_with_the_preemptions() {
        let (main, other) = (ThreadName::MAIN, ThreadName::MAIN.child(1));
        let in_a_loop = (1..1000).map(|visit| point(main, 7, visit));
        let elsewhere = (1..1000).map(|site| point(other, site, 1));
        assert_eq!(stops(in_a_loop.chain(elsewhere)), Some(vec![SiteId(7)]));
        assert_eq!(stops((1..1000).map(|site| point(main, site, 1))), None);
    }
}
