//! What is known of the processes outside the recording that can reach its files and memory.

pub mod baseline;
pub mod mappers;
pub mod watches;

use std::time::Instant;

use rustc_hash::FxHashMap;

use self::baseline::Baseline;
use self::mappers::Mappers;
use self::watches::Watches;
use crate::model::inode::Inode;
use crate::model::released::Released;

pub struct Outsiders {
    pub released: Released,
    pub started: Instant,
    pub checked_at: Instant,
    /// Since when every thread has slept.
    pub asleep_since: Option<Instant>,
    /// Whether any data file or segment has been mapped.
    pub has_data: bool,
    pub watches: Watches,
    pub mappers: Mappers,
    pub baselines: FxHashMap<Inode, Baseline>,
    /// The file that the call under way may change.
    pub own_target: Option<Inode>,
    /// With more files than this, those that are no longer mapped are dropped.
    pub most_files: usize,
}

impl Default for Outsiders {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            released: Released::default(),
            started: now,
            checked_at: now,
            asleep_since: None,
            has_data: false,
            watches: Watches::default(),
            mappers: Mappers::default(),
            baselines: FxHashMap::default(),
            own_target: None,
            most_files: 256,
        }
    }
}
