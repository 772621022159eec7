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
use crate::model::untraced::Untraced;

#[derive(Default)]
pub struct Outsiders {
    pub untraced: Untraced,
    pub checked_at: Option<Instant>,
    /// Since when every thread has slept.
    pub asleep_since: Option<Instant>,
    /// Whether any data file or segment has been mapped.
    pub has_data: bool,
    pub watches: Watches,
    pub mappers: Mappers,
    pub baselines: FxHashMap<Inode, Baseline>,
    /// The file that the call under way may change.
    pub own_target: Option<Inode>,
    /// How many files were left when the unmapped ones were last dropped for their number.
    pub files_kept: usize,
}
