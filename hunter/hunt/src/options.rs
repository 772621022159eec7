//! The options of a hunt.

use std::sync::Arc;
use std::time::Duration;

use crate::{CauseKind, Extra, SavedCause};

/// The default for the longest delay. A test that allows a second or more means "never".
const LONGEST_DELAY: Duration = Duration::from_millis(750);

/// A way to choose schedules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// All the others in turn.
    #[default]
    Auto,
    /// Plain reruns.
    Native,
    /// A random walk, weighted by the work that each thread has left.
    Random,
    /// Random priorities that change at a few random steps.
    Pct,
    /// Every schedule, by rising number of preemptions.
    Bounded,
    /// Delays at one place at a time, and early timeouts.
    Delay,
    /// Toward writes that no read has seen yet.
    Feedback,
}

/// One of several parts of a hunt, which need not know of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

/// The whole hunt.
impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl Shard {
    /// Part `index` of `count`. Part `count` is part 0, so parts may be counted from 0 or from 1.
    pub fn new(index: u32, count: u32) -> Option<Self> {
        let (index, count) = (u64::from(index), u64::from(count));
        (index <= count && count > 0).then(|| Self {
            index: index % count,
            count,
        })
    }

    /// Part `index`, from 0, of `count` parts of this part.
    #[must_use]
    pub fn split(self, index: u32, count: u32) -> Self {
        Self {
            index: self.index + self.count * u64::from(index),
            count: self.count * u64::from(count),
        }
    }

    /// Whether the piece of work with this number is this part's.
    pub fn owns(self, hash: u64) -> bool {
        hash % self.count == self.index
    }
}

/// How to hunt.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How schedules are chosen.
    pub method: Method,
    /// Where every choice comes from.
    pub seed: u64,
    /// The most preemptions in a run of `bounded` or `pct`, and the most delays in one of `delay`.
    pub preemptions: Option<u32>,
    /// The part of the hunt to make.
    pub shard: Shard,
    /// A run that takes longer has failed. Without it, one has that takes far longer than any before.
    pub timeout: Option<Duration>,
    /// The most time that may pass in one run while a thread is held back.
    pub max_delay: Option<Duration>,
    /// Whether a run has failed if its output differs from the first run's.
    pub same_output: bool,
    /// A failure counts only if a line of its output holds this.
    pub matching: Option<Arc<str>>,
    /// What to try besides what Linux does by itself.
    pub vary: Vec<Extra>,
    /// What to leave alone.
    pub steady: Vec<CauseKind>,
    /// The cause of an earlier failure, to force again.
    pub recheck: Option<Arc<SavedCause>>,
}

impl Options {
    /// [`Self::max_delay`], or what stands in for it.
    pub(crate) fn longest_delay(&self) -> Duration {
        let earlier = self.recheck.as_ref().map(|it| it.conditions.allowance);
        match self.steady.contains(&CauseKind::Late) {
            true => Duration::ZERO,
            false => (self.max_delay).unwrap_or(LONGEST_DELAY.max(earlier.unwrap_or_default())),
        }
    }

    /// The seed of the whole hunt that makes the same random choices as this part of one.
    pub fn own_seed(&self) -> u64 {
        /// So that hunts with neighbouring seeds share no shard.
        const APART: u64 = 1_000_003;
        self.seed.wrapping_add(self.shard.index.wrapping_mul(APART))
    }
}
