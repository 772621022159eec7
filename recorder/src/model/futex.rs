//! The queues of the threads that wait on futexes.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use reprise_abi::{Address, StreamId, ThreadId};
use rustc_hash::FxHashMap;

use crate::model::objects::Object;

/// A futex word, whatever address it is reached by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FutexKey {
    Private(StreamId, Address),
    Shared(Object, u64),
    /// No word: a call of any kind waits here for a moment, and is then made again.
    Retry,
    /// No word: a sleep, with the address for the time that is left of it.
    Sleep(Address),
    /// No one word: the thread is also in the queue of each of its [words](WaitvWords).
    Waitv,
}

impl FutexKey {
    /// Whether a process that we do not trace could have it too.
    pub fn is_in_file(self) -> bool {
        matches!(self, Self::Shared(Object::File(_), _))
    }
}

/// The words of a `futex_waitv`.
pub struct WaitvWords {
    pub keys: Vec<FutexKey>,
    /// Whether the timer is not the call's, but only makes it look at the words again.
    pub polls: bool,
}

#[derive(Default)]
pub struct Futexes {
    /// The waiters, each with the bits that it wakes for.
    pub queues: FxHashMap<FutexKey, VecDeque<(ThreadId, u32)>>,
    pub deadlines: BTreeSet<(Instant, ThreadId)>,
    pub waitv: FxHashMap<ThreadId, WaitvWords>,
}

impl Futexes {
    pub fn next_deadline(&self) -> Option<Instant> {
        Some(self.deadlines.first()?.0)
    }

    pub fn waiters(&self, key: FutexKey, bits: u32, most: usize) -> Vec<(ThreadId, u32)> {
        let queue = self.queues.get(&key).into_iter().flatten();
        let matching = queue.filter(|(_, wanted)| wanted & bits != 0);
        matching.take(most).copied().collect()
    }
}
