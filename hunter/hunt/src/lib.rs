//! Reruns a command to catch a failure, and to make it smaller.
//!
//! A [`Hunter`] runs the command under one schedule after another. Threads switch only at *switch
//! points*: system calls, locked instructions, and the plain accesses that some run has shown to
//! race. A strategy sees the step that each thread would take next, and picks one.

#![forbid(unsafe_code)]

mod code;
pub mod company;
mod confirm;
mod executor;
mod follow;
mod hunter;
mod knowledge;
mod leftovers;
mod limits;
mod minimize;
mod options;
mod output;
mod races;
mod random;
mod role;
mod scheduler;
mod script;
mod sighting;
mod step;
mod strategy;
mod trials;
mod verdict;

pub use executor::Recording;
pub use hunter::{Catch, Hunter, Progress};
pub use knowledge::Line;
pub use limits::{Budget, Pace};
pub use minimize::{Case, Minimized, Racer};
pub use options::{Method, Options, Shard};
pub use output::Output;
pub use reprise_recorder::Error;
pub use reprise_recorder::directed::Command;
pub use role::is_primitive;
pub use sighting::Sighting;
pub use strategy::{Frontier, Pair};
pub use verdict::Failure;

type Result<T> = std::result::Result<T, Error>;
