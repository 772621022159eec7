//! What a schedule is made of, in terms that mean the same from one run to the next.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::variation::{Deviation, VariationId, select};

/// Any machine is late by this much now and then.
pub const USUAL_DELAY: Duration = Duration::from_millis(2);
/// The usual [turn](Conditions::longest_turn): some 10 ms.
pub const LONGEST_TURN: u64 = 5_000_000;

/// A well-mixed hash that is the same in every process.
pub fn mix(value: impl Hash) -> u64 {
    fastrand::Rng::with_seed(FxBuildHasher.hash_one(value)).u64(..)
}

/// A thread, named by the threads that led to its start. Its number would depend on the schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadName(pub u64);

impl ThreadName {
    pub const MAIN: Self = Self(0);

    pub fn child(self, nth: u32) -> Self {
        Self(mix((self, nth)))
    }
}

/// An instruction, with the calls that led to it. All the atomics of a debug build share a few
/// instructions, so the address alone would say little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u64);

/// One visit of a thread to a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point {
    pub thread: ThreadName,
    pub site: SiteId,
    /// From 1.
    pub visit: u32,
}

/// The visit to a site at which threads are held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub site: SiteId,
    pub visit: u32,
    /// With `None`, any thread.
    pub only: Option<ThreadName>,
}

impl Hold {
    pub fn at(
        Point {
            thread,
            site,
            visit,
        }: Point,
    ) -> Self {
        Self {
            site,
            visit,
            only: Some(thread),
        }
    }

    pub fn catches(&self, point: Point) -> bool {
        (self.site, self.visit) == (point.site, point.visit)
            && self.only.is_none_or(|only| only == point.thread)
    }
}

/// An async task that goes to the back of its queue whenever it would be polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskHold {
    /// The poll with which that begins.
    pub from: Hold,
    pub until: Release,
    /// It ends sooner if the other tasks have nothing left to do, and this much time has passed.
    pub span: Duration,
}

/// When a held task goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Release {
    /// After so many polls of other tasks.
    Polls(u32),
    /// When the runtime next looks at its sockets, after so many rounds in which it has polled other
    /// tasks. For a poll that begins by reading from TCP, it is as if the data had come late.
    Rounds(u32),
}

/// What a step begins with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The thread's own code.
    Start,
    Read,
    Write,
    /// A locked instruction.
    Update,
    /// A system call.
    Call,
    Yield,
    /// More of a long computation.
    Slice,
    /// The early end of a wait.
    Wake,
    /// A reading of the clock.
    Reading,
    /// The poll of an async task, which is its object.
    Poll,
}

impl Kind {
    pub fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }
}

/// A place in memory, in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object(pub reprise_abi::StreamId, pub reprise_abi::Address);

/// What a thread does from one switch point to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub point: Point,
    pub kind: Kind,
    pub object: Option<Object>,
}

/// The steps that could be next. There is at least one.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    /// At most one for each thread: by age, and early wakes last.
    pub offers: &'a [Step],
    /// The offer of the thread that took the last step. To pass it over is a preemption.
    pub current: Option<usize>,
}

/// All that shapes a run besides the choices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// The seed of the program's hash tables.
    pub entropy: u64,
    /// The time of day starts this many nanoseconds past a whole millisecond.
    pub clock_phase: u32,
    /// How much time may pass while a thread could run.
    pub allowance: Duration,
    /// Before the first step that this catches, time passes until so much has in the run.
    pub stall: Option<(Hold, Duration)>,
    /// How often a thread may go round a spin-wait before the others get their turn.
    pub spin_limit: u32,
    /// The most ticks that a thread may run for before they do.
    pub longest_turn: u64,
    /// After this many visits to a site, ever fewer of a thread's visits are switch points.
    pub visits_in_full: u32,
    /// Whether there are switch points inside the allocator and the code that starts threads.
    pub splits_runtime: bool,
    /// With this, the accesses that earlier runs have halted at are no switch points, but for this site's.
    pub only_at: Option<SiteId>,
    /// Whether one sleep may end while a thread could run, though it is longer than the allowance.
    pub outlasts_sleep: bool,
    /// Whether a child process that starts while other threads could run waits for them.
    pub slow_children: bool,
    pub task_hold: Option<TaskHold>,
    /// What goes another way, besides the schedule.
    pub deviation: Option<Deviation>,
}

impl Conditions {
    /// Those under which a thread runs on for as long as is reasonable.
    pub fn plain(entropy: u64) -> Self {
        Self {
            entropy,
            clock_phase: (mix(entropy) % 1_000_000) as u32,
            allowance: USUAL_DELAY,
            stall: None,
            spin_limit: 50,
            longest_turn: LONGEST_TURN,
            visits_in_full: 64,
            splits_runtime: false,
            only_at: None,
            outlasts_sleep: false,
            slow_children: false,
            task_hold: None,
            deviation: None,
        }
    }

    /// If not, a thread may have done anything between two of its steps.
    pub fn sees_all_accesses(&self) -> bool {
        self.only_at.is_none()
    }

    /// What each `select!` draws its first branch from, if that is varied.
    pub fn select_bound(&self) -> Option<u32> {
        let deviation = (self.deviation).filter(|it| it.variation == VariationId::Select)?;
        select::BOUNDS.get(usize::from(deviation.value)).copied()
    }

    /// The same, but with no more delay than any machine has.
    pub fn undelayed(self) -> Self {
        Self {
            stall: None,
            task_hold: None,
            allowance: USUAL_DELAY,
            outlasts_sleep: false,
            ..self
        }
    }

    pub fn with_entropy(self, entropy: u64) -> Self {
        Self { entropy, ..self }
    }
}

/// The choices of one run, from which it can be run again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// The steps that were taken.
    pub order: Vec<Point>,
    /// The steps that were still on offer at the end.
    pub untaken: Vec<Point>,
    /// Where a thread was preempted.
    pub preemptions: Vec<Point>,
}

impl Schedule {
    /// The order without some preemptions: a thread does not even begin the stretch that such a one
    /// would cut, until it would have gone on with it.
    pub fn postponing(&self, kept: &[Point]) -> Vec<Point> {
        let cut = FxHashSet::from_iter(self.preemptions.iter().filter(|it| !kept.contains(it)));
        // For each thread, whether its next step is one that it was preempted before.
        let next = self.untaken.iter().map(|it| (it.thread, cut.contains(it)));
        let mut is_cut = FxHashMap::from_iter(next);
        let mut stretches: Vec<Vec<&[Point]>> = Vec::new();
        let mut resumes_in = FxHashMap::default();
        for stretch in self.order.chunk_by(|a, b| a.thread == b.thread).rev() {
            let thread = stretch[0].thread;
            if is_cut.insert(thread, cut.contains(&stretch[0])) != Some(true) {
                resumes_in.insert(thread, stretches.len());
                stretches.push(Vec::new());
            }
            // A thread that never went on is left out.
            if let Some(&index) = resumes_in.get(&thread) {
                stretches[index].push(stretch);
            }
        }
        Vec::from_iter(stretches.into_iter().flatten().rev()).concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_postponed_stretch_joins_the_next_of_its_thread() {
        let points = |text: &str| {
            let point = |c: u8| Point {
                thread: ThreadName((c / 3).into()),
                site: SiteId(c.into()),
                visit: 1,
            };
            text.bytes().map(|c| point(c - b'a')).collect::<Vec<_>>()
        };
        // The threads are abc, def and ghi.
        let schedule = Schedule {
            order: points("adgebcf"),
            untaken: points("h"),
            preemptions: points("behf"),
        };
        assert_eq!(schedule.postponing(&points("behf")), schedule.order);
        assert_eq!(schedule.postponing(&points("hf")), points("gdeabcf"));
        assert_eq!(schedule.postponing(&[]), points("abcdef"));
    }
}
