//! The locks of parking_lot.

use crate::facts::{Lock, own_name};

/// The crates that it is made of.
pub const CRATES: [&str; 3] = ["lock_api", "parking_lot", "parking_lot_core"];
/// A part of the paths of its sources.
pub const SOURCES: &str = "/parking_lot";
/// The end of the name of the function in which a writer, having claimed a lock, waits for readers.
pub const WAIT_FOR_READERS: &str = "wait_for_readers";

const RAW_LOCKS: &str = "parking_lot::raw_";
pub(crate) const MACHINERY: &[&str] = &[RAW_LOCKS, "parking_lot_core::"];

pub(crate) const MUTEX: Lock = Lock {
    runtime: "parking_lot",
    kind: "Mutex",
    module: "raw_mutex::RawMutex",
    waits: &["lock_slow"],
    is_acquire: |path| {
        path.trim_start_matches('<').starts_with(RAW_LOCKS) && own_name(path).starts_with("lock")
    },
    hands_over: true,
    size: 1,
    count: |word| word & 1,
};

pub(crate) const RW_LOCK: Lock = Lock {
    kind: "RwLock",
    module: "raw_rwlock::RawRwLock",
    waits: &[
        "lock_exclusive_slow",
        "lock_shared_slow",
        "lock_upgradable_slow",
    ],
    size: 8,
    count: |word| (word >> 4) + (word >> 3 & 1),
    ..MUTEX
};
