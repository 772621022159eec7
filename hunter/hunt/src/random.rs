//! The answers to `getrandom` in a directed run.
//!
//! Hash seeds come from the run's conditions, so that an order of a hash table can be had again. All other
//! bytes are new in each run: a program may make names of them, and count on never meeting one twice.

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng as _, SeedableRng};
use fastrand::Rng;
use libc::{GRND_INSECURE, GRND_NONBLOCK, GRND_RANDOM};
use reprise_abi::syscall::Call;
use reprise_machine::Doing;
use reprise_symbols::Place;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::step::{ThreadName, mix};
use crate::{Result, role};

/// Parts of the names of the functions that seed hash tables: Rust's, ahash's and Python's.
const HASH_SEEDERS: [&str; 3] = ["hashmap_random_keys", "ahash::", "_Py_HashRandomization"];

/// Where a run's bytes come from, but for its hash seeds.
pub type Key = [u8; 32];

/// What random bytes are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    HashSeed,
    /// The C library's allocator takes some in every run, and the program never sees them.
    Allocator,
    Other,
}

impl Purpose {
    /// `calls` are innermost first, each with whether it is the C library's.
    pub fn of(call: &Call, calls: &[(Place, bool)]) -> Self {
        // The standard library's call is known by this even in a stripped binary.
        let is_stds = (call.args[1], call.args[2] as u32) == (16, GRND_INSECURE);
        let mut names = calls.iter().filter_map(|(it, _)| it.function.as_deref());
        if role::is_in_allocator(calls) {
            Self::Allocator
        } else if is_stds || names.any(|name| HASH_SEEDERS.iter().any(|it| name.contains(it))) {
            Self::HashSeed
        } else {
            Self::Other
        }
    }
}

/// How many bytes a `getrandom` asks for. `None` for one that is left to the kernel: it is very
/// long, or its flags are wrong.
pub fn asked_for(call: &Call) -> Option<usize> {
    const MOST: u64 = 1 << 20;
    let (len, flags) = (call.args[1], call.args[2] as u32 & !GRND_NONBLOCK);
    let is_plain = [0, GRND_RANDOM, GRND_INSECURE].contains(&flags);
    (is_plain && (1..=MOST).contains(&len)).then_some(len as usize)
}

/// Which bytes a run may share with an earlier one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reuse {
    /// Whether the same conditions give the same hash seeds.
    pub hash_seeds: bool,
    /// With this, they give the same other bytes too.
    pub key: Option<Key>,
}

impl Default for Reuse {
    fn default() -> Self {
        Self {
            hash_seeds: true,
            key: None,
        }
    }
}

/// What a run has drawn.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Draws {
    /// Whether it has had hash seeds that an earlier run may have had.
    pub has_hash_seeds: bool,
    /// The key of its other bytes, if it has had any.
    pub key: Option<Key>,
}

/// The random bytes of one run. Each thread has sequences of its own, so what it gets does not
/// depend on the schedule.
#[derive(Default)]
pub struct Source {
    entropy: u64,
    reuses_hash_seeds: bool,
    key: Key,
    hash_seeds: FxHashMap<ThreadName, Rng>,
    others: FxHashMap<ThreadName, ChaCha20Rng>,
    pub draws: Draws,
}

impl Source {
    pub fn new(entropy: u64, reuse: Reuse) -> Result<Self> {
        let mut fresh = Key::default();
        getrandom::fill(&mut fresh).doing("get random bytes")?;
        Ok(Self {
            entropy,
            reuses_hash_seeds: reuse.hash_seeds,
            key: reuse.key.unwrap_or(fresh),
            ..Self::default()
        })
    }

    pub fn draw(&mut self, thread: ThreadName, purpose: Purpose, len: usize) -> Vec<u8> {
        let (mut bytes, stream) = (vec![0; len], mix((self.entropy, thread)));
        match purpose {
            Purpose::Allocator => fastrand::fill(&mut bytes),
            Purpose::HashSeed if self.reuses_hash_seeds => {
                self.draws.has_hash_seeds = true;
                let seeds = self.hash_seeds.entry(thread);
                seeds.or_insert(Rng::with_seed(stream)).fill(&mut bytes);
            }
            Purpose::HashSeed | Purpose::Other => {
                self.draws.key = Some(self.key);
                let cipher = self.others.entry(thread).or_insert_with(|| {
                    let mut cipher = ChaCha20Rng::from_seed(self.key);
                    cipher.set_stream(stream);
                    cipher
                });
                cipher.fill_bytes(&mut bytes);
            }
        }
        bytes
    }
}
