//! When to take checkpoints, and how many to keep.
//!
//! There are two reasons for one. The **backbone** has one every few hundredths of a second, so that
//! a jump to anywhere is short. A **ladder** leads up to each destination, so that steps back from
//! there are shorter still. All times are seconds of CPU time.

mod replay_times;
mod thinning;

use std::collections::BTreeMap;

use reprise_abi::{Moment, Ticks};
use reprise_machine::AddressSpace;

use self::replay_times::ReplayTimes;
use self::thinning::{Candidate, least_useful};
use crate::replay::State;
use crate::storage::Contents;
use crate::stub::{Stub, Usage};
use crate::{Replay, Result};

/// The gap in the backbone, where checkpoints are cheap.
const SPACING: f64 = 0.025;
/// Where they are not, a gap is this many times what its checkpoint costs: a fork, and then a copy
/// of each page that is written.
const PATIENCE: f64 = 5.0;
const PAGE_COPY: f64 = 4e-6;
/// Each rung of a ladder is this many times closer to the destination than the last. The first is
/// within [`SPACING`], so that none has many pages copied after it.
const RUNG_RATIO: f64 = 8.0;
/// A rung must save this many forks' worth of time.
const RUNG_SAVING: f64 = 3.0;
/// The program is stopped this often, to see whether a checkpoint is due.
const RUN_SECONDS: f64 = 2e-3;
/// The most ticks between those stops, in case they turn slow.
const LARGEST_BUDGET: u64 = 1 << 20;

const DEFAULT_BUDGET: u64 = 2 << 30;
const BUDGET_VARIABLE: &str = "REPRISE_CHECKPOINT_MB";
/// Each is a process, and a user may have only so many.
const MOST: usize = 800;

/// A fork of a replay's process, with the state that is needed to go on from it.
pub struct Checkpoint {
    pub stub: Stub,
    pub state: State,
    pub space: AddressSpace,
    pub shared: Contents,
}

struct Kept {
    checkpoint: Checkpoint,
    /// The bytes of the pages that no earlier checkpoint had.
    fresh: u64,
    /// The bytes that it takes besides pages of the program.
    upkeep: u64,
}

#[derive(Default)]
pub struct Checkpoints {
    by_moment: BTreeMap<Moment, Kept>,
    pub replay_times: ReplayTimes,
    /// Where the replay was last sent.
    pub destination: Option<Ticks>,
    /// The bytes that they hold between them. A page that several share counts once.
    held: u64,
    budget: u64,
    most: usize,
    /// Whether any has had to go.
    is_full: bool,
    /// The size of the largest.
    largest: u64,
    /// How long the last fork took.
    fork_time: f64,
    /// The replay's process, when it was last forked.
    forked: Usage,
    /// The gap below which the backbone's next is known to be too dear.
    affordable: f64,
}

impl Checkpoints {
    pub fn new(start: Ticks) -> Self {
        let megabytes = std::env::var(BUDGET_VARIABLE).ok();
        let megabytes = megabytes.and_then(|text| text.parse::<u32>().ok());
        Self {
            replay_times: ReplayTimes::new(start),
            budget: megabytes.map_or(DEFAULT_BUDGET, |it| u64::from(it) << 20),
            most: MOST,
            ..Self::default()
        }
    }

    /// How many ticks to run from `now`, before asking again whether one is due.
    pub fn budget(&self, now: Ticks) -> u64 {
        /// A stop costs about a tenth of this.
        const SHORTEST: f64 = 1e-4;
        if self.by_moment.is_empty() {
            return 16 * LARGEST_BUDGET;
        }
        let seconds = self.to_go(now).map_or(RUN_SECONDS, |it| it / 3.0);
        let ticks = seconds.clamp(SHORTEST, RUN_SECONDS) / self.replay_times.pace(now);
        (ticks as u64).clamp(1, LARGEST_BUDGET)
    }

    fn to_go(&self, now: Ticks) -> Option<f64> {
        let destination = self.destination.filter(|&it| it > now)?;
        Some(self.replay_times.reading(destination) - self.replay_times.reading(now))
    }

    /// Whether to take one of `live`, which has just run up to `now`.
    pub fn is_due(&mut self, now: Moment, live: &Stub) -> bool {
        let Some((last, _)) = self.by_moment.range(..=now).next_back() else {
            return false;
        };
        self.replay_times.lap(now.ticks, live.cpu_time());
        let here = self.replay_times.reading(now.ticks);
        let gap = here - self.replay_times.reading(last.ticks);
        let copying = || live.usage().copies_since(self.forked) as f64 * PAGE_COPY;
        if let Some(to_go) = self.to_go(now.ticks)
            && gap >= (RUNG_RATIO - 1.0) * to_go
            && to_go < SPACING
            && gap + copying() >= RUNG_SAVING * self.fork_time
        {
            return true;
        }
        let is_close = |(next, _): (&Moment, _)| self.replay_times.reading(next.ticks) - here < gap;
        if gap < SPACING.max(self.affordable)
            || self.by_moment.range(now..).next().is_some_and(is_close)
        {
            return false;
        }
        // With no room left, most new ones soon go again.
        let patience = PATIENCE * if self.is_full { 2.0 } else { 1.0 };
        self.affordable = patience * (self.fork_time + copying());
        gap >= self.affordable
    }

    /// Whether the process takes longer to die than to be moved to another CPU.
    pub fn is_large(&self) -> bool {
        self.forked.resident > 32 << 20
    }

    /// Remembers that `live` shares all its pages with a checkpoint.
    pub fn note_fork(&mut self, live: &Stub) {
        (self.forked, self.affordable) = (live.usage(), 0.0);
    }

    /// Adds one of the present, `fresh` bytes of which no other has.
    fn add(&mut self, checkpoint: Checkpoint, fresh: u64) {
        let now = checkpoint.state.moment();
        let upkeep = self.forked.kernel_bytes() + checkpoint.shared.bytes();
        let upkeep = upkeep + checkpoint.state.bytes();
        self.held += fresh + upkeep;
        self.largest = self.largest.max(self.forked.resident + upkeep);
        let kept = Kept {
            checkpoint,
            fresh,
            upkeep,
        };
        self.by_moment.insert(now, kept);
        // A process that is larger than the budget still needs a few, which share most of it.
        let budget = self.budget.max(self.largest + self.budget / 4);
        while (self.held > budget || self.by_moment.len() > self.most)
            && let Some(moment) = self.least_useful(now, self.held > budget)
        {
            self.remove(moment);
        }
    }

    fn least_useful(&self, now: Moment, by_memory: bool) -> Option<Moment> {
        let next_fresh = self.by_moment.values().skip(1).map(|next| next.fresh);
        let all = self.by_moment.iter().zip(next_fresh.chain([u64::MAX]));
        // What it alone holds was written both before it and after it.
        let candidate = |((moment, kept), next): ((&Moment, &Kept), u64)| Candidate {
            at: self.replay_times.reading(moment.ticks),
            bytes: u64::from(by_memory) * (kept.fresh.min(next) + kept.upkeep),
        };
        let all: Vec<_> = all.map(candidate).collect();
        let newest = self.by_moment.range(..now).count();
        let user = self.replay_times.reading(now.ticks);
        let index = least_useful(&all, newest, user, self.replay_times.whole())?;
        self.by_moment.keys().nth(index).copied()
    }

    /// The replay's own process must have no page that only this one shares.
    fn remove(&mut self, moment: Moment) {
        let Some(kept) = self.by_moment.remove(&moment) else {
            return;
        };
        let freed = kept.checkpoint.stub.unshared_bytes();
        self.held = self.held.saturating_sub(freed + kept.upkeep);
        if let Some((_, next)) = self.by_moment.range_mut(moment..).next() {
            next.fresh += kept.fresh.saturating_sub(freed);
        }
        self.is_full = true;
    }

    /// The last one at or before `moment`.
    pub fn up_to(&mut self, moment: Moment) -> Option<&mut Checkpoint> {
        let (_, kept) = self.by_moment.range_mut(..=moment).next_back()?;
        Some(&mut kept.checkpoint)
    }

    pub fn before(&self, moment: Moment) -> Option<Moment> {
        Some(*self.by_moment.range(..moment).next_back()?.0)
    }
}

impl Replay {
    /// Keeps a checkpoint of the present, unless there is to be no way back.
    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        if self.is_one_way {
            return Ok(());
        }
        self.dying = None;
        let fresh = self.stub.unshared_bytes();
        let started = self.stub.cpu_time();
        let checkpoint = self.fork_checkpoint()?;
        self.checkpoints.fork_time = self.stub.cpu_time().saturating_sub(started).as_secs_f64();
        self.checkpoints.note_fork(&self.stub);
        self.checkpoints.add(checkpoint, fresh);
        self.checkpoints.replay_times.resume(self.stub.cpu_time());
        Ok(())
    }

    /// Takes a checkpoint if one is due. Where the system has no process to spare, it makes do with
    /// fewer.
    pub(crate) fn checkpoint_if_due(&mut self) -> Result<()> {
        let now = self.moment();
        if !self.checkpoints.is_due(now, &self.stub) {
            return Ok(());
        }
        let count = self.checkpoints.by_moment.len();
        match self.checkpoint() {
            Err(error) if error.is_shortage() && count > 2 => {
                self.checkpoints.most = count / 2;
                for _ in count / 2..count {
                    if let Some(moment) = self.checkpoints.least_useful(now, false) {
                        self.checkpoints.remove(moment);
                    }
                }
                Ok(())
            }
            outcome => outcome,
        }
    }
}
