//! One thread of a run: where it has been, and whether it is getting anywhere.

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Registers, ThreadId};
use reprise_recorder::directed::MemoryAccess;
use rustc_hash::FxHashMap;

use super::store_buffer::Store;
use crate::step::{Conditions, Kind, Object, Point, SiteId, Step, ThreadName, mix};

/// A slice that ends as the last one did is worth this many rounds of a spin-wait.
const SLICE_ROUNDS: u32 = 25;
/// A thread that reads the clock more often, and neither waits nor gets anywhere new, is waiting
/// with a deadline. Its state differs in each round, so that does not show it.
const MOST_READINGS: u64 = 100;
/// With more ticks than this to each reading, it more likely stamps its work with the time.
const TICKS_PER_ROUND: u64 = 1_000;

/// A thread's readings of the clock, and the ticks that it has run for meanwhile.
#[derive(Default)]
pub struct Readings {
    count: u64,
    pub ticks: u64,
}

impl Readings {
    pub fn add(&mut self, count: u64, ticks: u64) {
        self.count += count;
        // What comes before the first reading is no round of a wait.
        self.ticks += if self.count > 0 { ticks } else { 0 };
    }

    /// Whether the thread has done little else.
    pub fn are_dense(&self) -> bool {
        self.ticks < self.count * TICKS_PER_ROUND
    }
}

#[derive(Default)]
struct Visits {
    count: u32,
    /// The hash of the thread's state at the last one.
    state: u64,
    object: Option<Object>,
    /// [`ThreadState::changes`] at the last one.
    changes: u64,
    /// [`ThreadState::visits`] had this many sites at the last one.
    explored: usize,
    /// How many in a row have been in vain.
    vain: u32,
}

/// What is left of an instruction that makes more than one step.
pub enum Unfinished {
    /// The access of a thread's very first instruction.
    Access(MemoryAccess),
    /// The load of this many bytes, and then a store.
    Load(Address, u8),
    /// That store, after these were loaded.
    Store(Address, Vec<u8>),
}

#[derive(Default)]
pub struct ThreadState {
    pub name: ThreadName,
    pub children: u32,
    /// Whether it has yet to run the library's spawn hooks, which start as its own code does.
    pub has_prelude: bool,
    /// The step that it stands before, if it has halted there.
    pub next: Option<Step>,
    /// The call that it has halted before.
    pub call: Option<Call>,
    pub unfinished: Option<Unfinished>,
    /// The two steps that it took last, the latest first.
    recent: [Option<Step>; 2],
    /// How many halts it has passed since its last step.
    pub unseen: u32,
    /// It spins, and takes no step until each of these threads has taken one or cannot.
    pub behind: Vec<ThreadId>,
    /// For this many more steps it stays behind them, even those that have taken one.
    pub backoff: u32,
    /// Those since it last waited, came to a new site, or was found to watch the clock.
    pub readings: Readings,
    /// How many of its readings have been looked at as switch points.
    pub timed: u32,
    /// Whether it is a child process that takes its first step only when no other can.
    pub is_slow_child: bool,
    /// The poll in which it has resumed a task, if that has made no call yet.
    pub resumed: Option<Point>,
    /// The registers to go on with, in place of those of the call that it stands at.
    pub diversion: Option<Registers>,
    /// The plain store that it stands before or has made, if it has not halted since.
    pub last_store: Option<Store>,
    /// The store that the load of its next step could pass.
    pub passed_store: Option<Store>,
    /// Whether its next step would be one more round of a spin-wait.
    pub spins: bool,
    /// Its registers at a load that it repeats without a halt.
    pub polls_at: Option<Registers>,
    visits: FxHashMap<SiteId, Visits>,
    /// How many of its steps may have changed something.
    changes: u64,
}

impl ThreadState {
    pub fn new(name: ThreadName) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// Takes note that it has come to a site, in a state with this hash.
    ///
    /// A visit is in vain if the thread has been nowhere new since the last one, and has yielded, or
    /// only read the same memory, or come back to the very same state.
    pub fn arrive(
        &mut self,
        site: SiteId,
        kind: Kind,
        object: Option<Object>,
        state: u64,
        conditions: &Conditions,
    ) {
        let explored = self.visits.len();
        let visits = self.visits.entry(site).or_default();
        let only_reads = kind == Kind::Read
            && conditions.sees_all_accesses()
            && (visits.object, visits.changes) == (object, self.changes);
        let is_vain = visits.count > 0
            && visits.explored >= explored
            && (kind == Kind::Yield || only_reads || visits.state == state);
        if visits.count == 0 && kind != Kind::Slice {
            self.readings = Readings::default();
        }
        let rounds = if kind == Kind::Slice { SLICE_ROUNDS } else { 1 };
        *visits = Visits {
            count: visits.count + 1,
            state,
            object,
            changes: self.changes,
            explored: explored + usize::from(visits.count == 0),
            vain: if is_vain { visits.vain + rounds } else { 0 },
        };
        self.spins = visits.vain > conditions.spin_limit;
        self.changes += u64::from(kind.writes() || kind == Kind::Call);
        let point = Point {
            thread: self.name,
            site,
            visit: visits.count,
        };
        self.next = Some(Step {
            point,
            kind,
            object,
        });
    }

    /// How many of its last visits to a site have been in vain.
    pub fn rounds_at(&self, site: SiteId) -> u32 {
        self.visits.get(&site).map_or(0, |it| it.vain)
    }

    /// Whether its next step is the load that its last two began with. A switch before the second
    /// load can show it two values. One before any later load shows it nothing new.
    pub fn is_polling(&self) -> bool {
        let load = |step: Option<Step>| {
            step.filter(|it| it.kind == Kind::Read)
                .map(|it| (it.point.site, it.object))
        };
        load(self.next).is_some_and(|next| self.recent.map(load) == [Some(next); 2])
    }

    /// Whether it seems to be in a spin-wait with a deadline.
    pub fn watches_clock(&self) -> bool {
        self.readings.count > MOST_READINGS
    }

    /// How many more readings it can make before it seems so.
    pub fn readings_left(&self) -> u64 {
        MOST_READINGS.saturating_sub(self.readings.count)
    }

    /// Takes note that it takes its next step.
    pub fn proceed(&mut self) {
        (self.recent, self.unseen) = ([self.next.take(), self.last()], 0);
        self.is_slow_child = false;
    }

    /// The step that it took last.
    pub fn last(&self) -> Option<Step> {
        self.recent[0]
    }

    /// How often it may pass the site of its next step without a halt. That grows by a tenth or so
    /// with each halt, so a million visits take a few hundred.
    pub fn stride(&self, conditions: &Conditions) -> Option<u32> {
        let point = self.next.filter(|_| !self.spins)?.point;
        let over = point.visit.checked_sub(conditions.visits_in_full)?;
        let most = 1.1_f64.powi(over.min(200) as i32 + 8) as u64;
        Some((mix((point, conditions.entropy)) % most) as u32)
    }

    /// The step by which its wait would end early.
    pub fn wake(&self) -> Step {
        let last = self.last().map(|step| step.point);
        let point = Point {
            thread: self.name,
            site: SiteId(mix(last.map(|point| point.site))),
            visit: last.map_or(1, |point| point.visit),
        };
        Step {
            point,
            kind: Kind::Wake,
            object: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use reprise_abi::StreamId;

    use super::*;

    /// Whether a thread is found to spin in 200 rounds of a loop with these steps.
    fn spins(body: &[Kind], state: impl Fn(u64) -> u64) -> bool {
        let mut thread = ThreadState::new(ThreadName::MAIN);
        let object = Object(StreamId(1), Address(8));
        (0..200).any(|round| {
            (0..).zip(body).any(|(site, &kind)| {
                thread.arrive(
                    SiteId(site),
                    kind,
                    Some(object),
                    state(round),
                    &Conditions::plain(0),
                );
                thread.spins
            })
        })
    }

    #[test]
    fn waiting_is_told_from_working() {
        let counting = |round| round;
        assert!(spins(&[Kind::Read], counting));
        assert!(spins(&[Kind::Update, Kind::Yield], counting));
        assert!(spins(&[Kind::Update, Kind::Update], |_| 7));
        assert!(!spins(&[Kind::Update, Kind::Update], counting));
        assert!(!spins(&[Kind::Read, Kind::Write], counting));
    }
}
