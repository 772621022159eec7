//! Runs a program live, and logs everything that comes into it from outside.
//!
//! The threads of the whole process tree take turns, so that only their order needs recording. Each
//! runs translated code until it needs the kernel or its slice of ticks is spent. What the kernel,
//! the processor or another process then does to it is written down as an event with plain effects.
//! Processes that only compute run in parallel.

mod access;
mod deadlock;
pub mod directed;
mod environment;
mod error;
mod event_log;
mod files;
mod image;
mod interrupts;
mod model;
mod outsiders;
mod paging;
mod parallel;
mod procfs;
mod recorder;
mod run_loop;
mod schedule;
mod sharing;
mod signal;
mod switching;
mod syscall;
mod vdso;

use reprise_trace::{Ending, Writer};

pub use self::error::Error;
use self::error::Result;
use self::interrupts::Interrupts;
use self::model::descriptors::Channels;
use self::recorder::Recorder;
pub use self::recorder::{Outcome, Request};
pub use self::schedule::Schedule;

/// Records one run into `trace`, which the caller then finishes. No process outlives the call.
///
/// Meanwhile this thread takes `SIGCHLD` and the signals that ask a program to stop, so every other
/// thread must block them. It also takes the reports of any other child that it has.
///
/// The outcome has no binaries unless the run is wanted, given how it has ended.
pub fn record(
    request: &Request,
    trace: &mut Writer,
    is_wanted: impl FnOnce(Ending) -> bool,
) -> Result<Outcome> {
    let channels = Channels::new([libc::STDOUT_FILENO, libc::STDERR_FILENO]);
    let interrupts = Interrupts::new(request.timeout, true)?;
    Recorder::new(trace, request.schedule, channels, interrupts).record(request, is_wanted)
}
