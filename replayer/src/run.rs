//! A request to run forward, and why such a run stops.

use reprise_abi::{Address, Moment, ThreadId};
use reprise_machine::{ProbeFilter, ProbeRecord};

/// How far to run, and which hits to record on the way.
///
/// The hits are those after the moment where the run starts, up to and including where it stops.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Where to stop at the latest. If the program never stood there, it stops a little after.
    pub until: Option<Moment>,
    /// Only this thread's hits are recorded.
    pub thread: Option<ThreadId>,
    /// Only hits in frames at or above this address are recorded.
    pub frame_floor: u64,
    /// It stops at a hit once it has this many, or sooner if their captures are large.
    pub batch: u32,
}

impl Default for Run {
    /// To the next hit of any probe.
    fn default() -> Self {
        Self {
            until: None,
            thread: None,
            frame_floor: 0,
            batch: 1,
        }
    }
}

impl Run {
    /// A run that records no hits.
    pub fn quietly(until: Option<Moment>) -> Self {
        Self {
            until,
            frame_floor: ProbeFilter::NONE.frame_floor.0,
            ..Self::default()
        }
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.frame_floor == ProbeFilter::NONE.frame_floor.0
    }

    pub(crate) fn filter(&self, running: ThreadId) -> ProbeFilter {
        let is_wanted = self.thread.is_none_or(|thread| thread == running);
        ProbeFilter {
            frame_floor: match is_wanted {
                true => Address(self.frame_floor),
                false => ProbeFilter::NONE.frame_floor,
            },
            stores: !self.is_quiet(),
            limit: (u64::from(self.batch.saturating_sub(1)) * ProbeRecord::MIN_LEN)
                .min(ProbeFilter::MAX_LIMIT),
        }
    }
}

/// Why a run stopped. Whichever it is, there may be hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The batch is full, or an event is about to write watched memory. The replay stands at the
    /// last hit or write.
    Probe,
    /// It has come to `until`.
    Reached,
    /// It has come to the end of the stream.
    End,
    /// It was asked to.
    Interrupted,
}
