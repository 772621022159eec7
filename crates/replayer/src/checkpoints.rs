//! When to take checkpoints, and which to keep.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use reprise_abi::{Moment, Pid};
use reprise_machine::AddressSpace;

use crate::replay::State;
use crate::storage::Contents;
use crate::stub::Stub;

/// The most work between two new checkpoints: some tens of milliseconds.
const WIDEST: u64 = 16_000_000;
/// The least, which they come down to next to where the replay is going.
const NARROWEST: u64 = 250_000;
/// Copying a large process is slow. Replay runs this many times as long before it does so again.
const PATIENCE: u32 = 8;
/// What a fork costs afterwards, for each page that is then written.
const PAGE_COPY: Duration = Duration::from_micros(1);
const MEMORY_BUDGET: u64 = 2 << 30;
const FEWEST: u64 = 4;
const MOST: u64 = 100;

/// A replay, frozen.
pub struct Checkpoint {
    pub stub: Stub,
    pub state: State,
    pub space: AddressSpace,
    pub shared: Contents,
}

pub struct Checkpoints {
    by_moment: BTreeMap<Moment, Checkpoint>,
    rested_at: Instant,
    /// The process that was last copied, and its page faults until then.
    copied: (Pid, u32),
}

impl Checkpoints {
    pub fn new() -> Self {
        Self {
            by_moment: BTreeMap::new(),
            rested_at: Instant::now(),
            copied: (Pid(0), 0),
        }
    }

    /// How much work to leave between checkpoints, this many ticks short of the goal.
    pub fn spacing(ticks_to_go: u64) -> u64 {
        (ticks_to_go / 2).clamp(NARROWEST, WIDEST)
    }

    pub fn is_due(&self, now: &State, spacing: u64) -> bool {
        let last = self.by_moment.range(..=now.moment()).next_back();
        last.is_some_and(|(_, last)| now.work - last.state.work >= spacing)
            && Instant::now() >= self.rested_at
    }

    /// Adds one at the moment where the replay stands, which took `cost` to make of `live`.
    pub fn add(&mut self, checkpoint: Checkpoint, cost: Duration, live: &Stub) {
        // It will write about as many pages after this fork as it did after the last.
        let faults = live.page_faults().unwrap_or(0);
        let (last, before) = std::mem::replace(&mut self.copied, (live.tid(), faults));
        let written = faults.saturating_sub(if last == live.tid() { before } else { 0 });
        let cost = cost + written * PAGE_COPY;
        let size = checkpoint.stub.resident_bytes().unwrap_or(0) + checkpoint.shared.bytes();
        let room = (MEMORY_BUDGET / size.max(1)).clamp(FEWEST, MOST);
        let here = checkpoint.state.work;
        self.by_moment.insert(checkpoint.state.moment(), checkpoint);
        while self.by_moment.len() as u64 > room
            && let Some(moment) = self.least_useful(here)
        {
            self.by_moment.remove(&moment);
        }
        self.rested_at = Instant::now() + PATIENCE * cost;
    }

    /// The one whose loss leaves the smallest gap for its distance. Never the first or the last.
    fn least_useful(&self, here: u64) -> Option<Moment> {
        let all: Vec<_> = self.by_moment.values().map(|kept| &kept.state).collect();
        let loss = |three: &[&State]| {
            let gap = three[2].work - three[0].work;
            gap as f64 / (three[1].work.abs_diff(here) + NARROWEST) as f64
        };
        let least = all.windows(3).min_by(|a, b| loss(a).total_cmp(&loss(b)))?;
        Some(least[1].moment())
    }

    /// The last one at or before `moment`.
    pub fn up_to(&mut self, moment: Moment) -> Option<&mut Checkpoint> {
        Some(self.by_moment.range_mut(..=moment).next_back()?.1)
    }

    pub fn before(&self, moment: Moment) -> Option<Moment> {
        Some(*self.by_moment.range(..moment).next_back()?.0)
    }
}
