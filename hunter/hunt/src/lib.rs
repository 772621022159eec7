//! Reruns a command to catch a failure, and to make it smaller.
//!
//! A [`Hunter`] runs the command under one schedule after another. Threads switch only at *switch
//! points*: system calls, locked instructions, and the plain accesses that some run has shown to
//! race. A strategy sees the step that each thread would take next, and picks one.

#![forbid(unsafe_code)]

mod cause;
mod code;
mod confirm;
mod description;
mod executor;
mod files;
mod guide;
mod holding;
mod hunter;
mod knowledge;
mod limits;
mod minimize;
mod options;
mod oracle;
mod output;
pub mod polluters;
mod races;
mod random;
mod real_time;
mod report;
mod rerun;
mod role;
mod saved_schedule;
mod scheduler;
mod splice;
mod step;
mod strategy;
mod unrecorded;
mod variation;
mod verbs;
mod verdict;

pub use cause::{Cause, CauseKind, CauseSite};
pub use description::StepDescription;
pub use executor::Recording;
pub use hunter::{Hunter, Progress};
pub use knowledge::Line;
pub use limits::{Budget, PassTimes};
pub use minimize::{Minimized, RecordedFailure};
pub use options::{Method, Options, Shard};
pub use oracle::Failure;
pub use output::Output;
pub use report::{Finding, Report, Statistics};
pub use reprise_recorder::Error;
pub use reprise_recorder::directed::Command;
pub use role::is_primitive;
pub use saved_schedule::SavedCause;
pub use strategy::Frontier;
pub use variation::Extra;
pub use verdict::Verdict;

type Result<T, E = Error> = std::result::Result<T, E>;
