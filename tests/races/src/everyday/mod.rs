//! The kinds of bug that make tests flaky.

mod check_then_act;
mod hash_order;
mod lock_order;
mod lost_update;
mod lost_wakeup;
mod release_order;
mod spin_wait;
mod tight_timeout;
mod tokio_order;
mod two_preemptions;

use crate::Program;

pub const PROGRAMS: &[Program] = &[
    ("check_then_act", check_then_act::run),
    ("hash_order", hash_order::run),
    ("lock_order", lock_order::run),
    ("lost_update", lost_update::run),
    ("lost_wakeup", lost_wakeup::run),
    ("release_order", release_order::run),
    ("spin_wait", spin_wait::run),
    ("tight_timeout", tight_timeout::run),
    ("tokio_order", tokio_order::run),
    ("two_preemptions", two_preemptions::run),
];
