//! Runs a program live, and logs everything that comes into it from outside.
//!
//! The threads of the whole process tree take turns, so that only their order needs recording. Each
//! runs translated code until it needs the kernel or its slice of ticks is spent. What the kernel,
//! the processor or another process then does to it is written down as an event with plain effects.

mod access;
mod credentials;
mod deadlock;
pub mod directed;
mod environment;
mod event_log;
mod files;
mod image;
mod interrupts;
mod model;
mod outsiders;
mod persistence;
mod procfs;
mod recorder;
mod run_loop;
mod schedule;
mod sharing;
mod signal;
mod syscall;
mod vdso;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reprise_trace::{Ending, Summary, Writer};

use self::interrupts::Interrupts;
use self::model::descriptors::Channels;
use self::recorder::Recorder;
pub use self::schedule::Schedule;

/// What to record. The program inherits this process's environment, folder and descriptors.
#[derive(Clone, Debug)]
pub struct Request {
    /// The file to run.
    pub program: PathBuf,
    /// Its arguments, from the zeroth.
    pub arguments: Vec<OsString>,
    /// How its threads take turns.
    pub schedule: Schedule,
    /// How long it may run.
    pub timeout: Option<Duration>,
}

/// How a recording went.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What to finish the trace with.
    pub summary: Summary,
    /// The ELF files that ran, with their contents.
    pub binaries: Vec<(PathBuf, Arc<[u8]>)>,
}

/// Why a program could not be recorded to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A traced process could not be started, or made to do something.
    #[error(transparent)]
    Machine(#[from] reprise_machine::Error),
    /// The trace could not be written.
    #[error(transparent)]
    Trace(#[from] reprise_trace::Error),
    /// A process turned to a program that is not for x86-64.
    #[error("{} is a 32-bit program, and reprise records only x86-64 programs", .0.display())]
    Foreign(PathBuf),
}

type Result<T> = std::result::Result<T, Error>;

/// Records one run into `trace`, which the caller then finishes. No process outlives the call.
///
/// Meanwhile this thread takes `SIGCHLD` and the signals that ask a program to stop, so every other
/// thread must block them. It also takes the reports of any other child that it has.
pub fn record(request: &Request, trace: &mut Writer) -> std::result::Result<Outcome, Error> {
    record_if(request, trace, |_| true)
}

/// Like [`record`], but the outcome has no binaries unless the run is wanted, given how it has ended.
pub fn record_if(
    request: &Request,
    trace: &mut Writer,
    is_wanted: impl FnOnce(Ending) -> bool,
) -> std::result::Result<Outcome, Error> {
    let channels = Channels::new([libc::STDOUT_FILENO, libc::STDERR_FILENO]);
    let interrupts = Interrupts::new(request.timeout, true)?;
    Recorder::new(trace, request.schedule, channels, interrupts).record(request, is_wanted)
}
