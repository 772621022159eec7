//! Schedules that hold one thread at one place.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::scheduler::{Chooser, Stay};
use crate::step::{Choice, Hold, Kind, SiteId, Step, ThreadName};

/// For how many steps threads keep in lockstep. Each of those is a stop.
const LOCKSTEP: u32 = 600;

/// Preempts no thread but one, which it holds for as long as another can run or a timer can fire.
pub struct Holding {
    hold: Option<Hold>,
    /// The one thread that [may preempt the others](Self::favouring) on its way there.
    favourite: Option<ThreadName>,
    /// Who goes on when a thread waits: the youngest, or else the oldest.
    youngest_first: bool,
}

impl Holding {
    pub fn new(hold: Option<Hold>, youngest_first: bool) -> Self {
        Self {
            hold,
            favourite: None,
            youngest_first,
        }
    }

    /// Lets a thread preempt the others and end its waits early, until the hold has caught it. A
    /// worker in the background would else come there only once they are done.
    pub fn favouring(self, favourite: Option<ThreadName>) -> Self {
        Self { favourite, ..self }
    }

    fn holds(&self, step: &Step) -> bool {
        self.hold.is_some_and(|it| it.catches(step.point))
    }

    /// The offers of the threads that can run, and are not held.
    fn free(&self, offers: &[Step]) -> impl DoubleEndedIterator<Item = usize> {
        (0..offers.len()).filter(|&it| !self.holds(&offers[it]) && offers[it].kind != Kind::Wake)
    }
}

impl Chooser for Holding {
    fn choose(&mut self, Choice { offers, current }: Choice<'_>) -> usize {
        let is_favourite = |it: &Step| Some(it.point.thread) == self.favourite;
        match offers.iter().position(is_favourite) {
            Some(index) if self.holds(&offers[index]) => self.favourite = None,
            Some(index) => return index,
            None => {}
        }
        let mut free = self.free(offers);
        // If several are held and nothing else can happen, one of them goes on in the same order.
        let (next, released) = match self.youngest_first {
            true => (free.next_back(), offers.len() - 1),
            false => (free.next(), 0),
        };
        let wake = || offers.iter().position(|it| it.kind == Kind::Wake);
        let current = current.filter(|&it| !self.holds(&offers[it]));
        current.or(next).or_else(wake).unwrap_or(released)
    }

    fn stay(&self, _: &Step) -> Option<Stay> {
        Some(Stay::until(self.hold.map(|it| it.site)))
    }
}

/// Holds a thread, and then has the others run side by side, as on processors of their own. The
/// workers of a pool then all see the same state, before any of them has changed it.
pub struct Lockstep {
    holding: Holding,
    /// How many steps have been taken since the hold has caught a thread.
    steps: u32,
    /// The number of each thread's last step among those, and the visits that they have made.
    last_steps: FxHashMap<ThreadName, u32>,
    visited: FxHashSet<(SiteId, u32)>,
}

impl Lockstep {
    pub fn after(holding: Holding) -> Self {
        Self {
            holding,
            steps: 0,
            last_steps: FxHashMap::default(),
            visited: FxHashSet::default(),
        }
    }
}

impl Chooser for Lockstep {
    fn choose(&mut self, choice: Choice<'_>) -> usize {
        let offers = choice.offers;
        let has_begun = self.steps > 0 || offers.iter().any(|it| self.holding.holds(it));
        if !has_begun || self.steps >= LOCKSTEP {
            return self.holding.choose(choice);
        }
        self.steps += 1;
        // A thread that has fallen behind another in the same code catches up first.
        let next = self.holding.free(offers).min_by_key(|&it| {
            let point = offers[it].point;
            let is_behind = self.visited.contains(&(point.site, point.visit));
            (!is_behind, self.last_steps.get(&point.thread))
        });
        let index = next.unwrap_or_else(|| self.holding.choose(choice));
        let point = offers[index].point;
        self.last_steps.insert(point.thread, self.steps);
        self.visited.insert((point.site, point.visit));
        index
    }

    fn stay(&self, chosen: &Step) -> Option<Stay> {
        let is_in_lockstep = (1..LOCKSTEP).contains(&self.steps);
        self.holding.stay(chosen).filter(|_| !is_in_lockstep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::step::Point;

    /// The order of the steps. A thread is a string, and each letter a site.
    fn order(mut chooser: impl Chooser, threads: &[&str]) -> String {
        let (mut done, mut last, mut order) = (vec![0; threads.len()], None, String::new());
        loop {
            let next = |thread: usize| {
                let site = *threads[thread].as_bytes().get(done[thread])?;
                let point = Point {
                    thread: ThreadName(thread as u64),
                    site: SiteId(site.into()),
                    visit: 1,
                };
                let (kind, object) = (Kind::Update, None);
                Some(Step {
                    point,
                    kind,
                    object,
                })
            };
            let offers = &Vec::from_iter((0..threads.len()).filter_map(next))[..];
            if offers.is_empty() {
                return order;
            }
            let current = offers.iter().position(|it| Some(it.point.thread) == last);
            let point = offers[chooser.choose(Choice { offers, current })].point;
            last = Some(point.thread);
            done[point.thread.0 as usize] += 1;
            order.push(point.site.0 as u8 as char);
        }
    }

    fn holding_at(site: u8) -> Holding {
        let (site, visit, only) = (SiteId(site.into()), 1, None);
        Holding::new(Some(Hold { site, visit, only }), false)
    }

    #[test]
    fn a_favourite_gets_to_its_hold_first() {
        let threads = ["xy", "ab"];
        assert_eq!(order(holding_at(b'b'), &threads), "xyab");
        let favouring = holding_at(b'b').favouring(Some(ThreadName(1)));
        assert_eq!(order(favouring, &threads), "axyb");
    }

    #[test]
    fn either_of_two_held_threads_can_be_the_one_that_stays() {
        let (threads, mut holding) = (["abc", "xby"], holding_at(b'b'));
        holding.youngest_first = true;
        assert_eq!(order(holding, &threads), "xabybc");
        assert_eq!(order(holding_at(b'b'), &threads), "axbcby");
    }

    #[test]
    fn threads_in_the_same_code_keep_in_lockstep_after_a_detour() {
        let lockstep = Lockstep::after(holding_at(b'b'));
        assert_eq!(order(lockstep, &["ab", "wxyz", "wXxyz"]), "awwxXxyyzzb");
    }
}
