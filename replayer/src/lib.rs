//! Re-executes a recorded stream from its trace alone.
//!
//! A [`Replay`] always stands at a [`Moment`](reprise_abi::Moment). It goes forward by running the
//! program and applying each event's effects, and backward by returning to a checkpoint. All the
//! program's threads share one kernel thread, so a checkpoint is one `fork`.

#![forbid(unsafe_code)]

mod advance;
mod aliases;
mod breakpoints;
mod checkpoints;
mod coverage;
mod effects;
mod error;
mod family;
mod feed;
mod hits;
mod logged_run;
mod processor;
mod replay;
mod run;
mod storage;
mod stub;
mod threads;
mod verify;
mod watch;
mod what_if;

pub use coverage::Coverage;
pub use error::{Divergence, Error, Result};
pub use family::{Family, FamilyStop};
pub use feed::CallFilter;
pub use hits::{Hit, Write};
pub use logged_run::{Change, LoggedEvent, LoggedRun};
pub use replay::{Printed, Replay};
pub use reprise_machine::{
    Capture, InstructionLog, LogEntry, Logged, Logger, Options, Probe, ProbeRecord, Probes, Region,
};
pub use run::{Run, Stop};
pub use threads::ThreadView;
pub use verify::{Verified, verify};
pub use what_if::Fate;
