//! What reprise knows of the internals of the libraries that programs run on: names of functions,
//! designs of locks, layouts. There is one module for each library, and all of it is plain data.
//!
//! No library promises any of this, so what an answer rests on comes with a check. A [`Function`]
//! says which other symbols imply it, and a [`Lock`] says which calls lead to its waits. When a
//! check fails, the answer gets a caveat that names the library.

#![forbid(unsafe_code)]

pub mod blocking;
pub mod executors;
mod facts;
pub mod futures;
pub mod glibc;
pub mod libtest;
pub mod libtest_mimic;
pub mod parking_lot;
pub mod proptest;
pub mod rayon;
mod rules;
pub mod smol;
pub mod stdlib;
pub mod tokio;
pub mod tracing;

pub use facts::{Function, Lock};
pub use rules::RULES;

/// Every kind of lock whose holders can be found.
pub const LOCKS: [Lock; 4] = [
    stdlib::MUTEX,
    stdlib::RW_LOCK,
    parking_lot::MUTEX,
    parking_lot::RW_LOCK,
];

/// Whether a function or a type only keeps threads and tasks going. Its state says how a run was
/// scheduled, so it is neither compared with another run's nor copied there.
pub fn is_machinery(path: &str) -> bool {
    let path = path.trim_start_matches('<');
    let prefixes = [
        stdlib::MACHINERY,
        &[libtest::PREFIX],
        parking_lot::MACHINERY,
        tokio::MACHINERY,
    ];
    (prefixes.into_iter().flatten()).any(|prefix| path.starts_with(prefix))
}

/// Whether a function is [machinery](is_machinery) that computes none of the program's values.
pub fn is_scheduler(path: &str) -> bool {
    is_machinery(path) && !path.trim_start_matches('<').starts_with(stdlib::FORMATTING)
}
