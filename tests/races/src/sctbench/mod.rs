//! Programs with the bugs, thread counts and order of creation of seven from SCTBench (Thomson,
//! Donaldson and Betts, PPoPP 2014). Relaxed atomics stand for C's unguarded variables.

mod account;
mod deadlock01;
mod reorder;
mod stack;
mod twostage;
mod wronglock;

use crate::Program;

pub const PROGRAMS: &[Program] = &[
    ("account", account::run),
    ("deadlock01", deadlock01::run),
    ("stack", stack::run),
    ("wronglock", wronglock::run),
    ("twostage_20", |version| twostage::run(19, version)),
    ("twostage_100", |version| twostage::run(99, version)),
    ("reorder_10", |version| reorder::run(9, version)),
];
