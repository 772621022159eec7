//! A traced process that runs translated code. Recording and replay both stand on it.
//!
//! A [`Machine`] is one address space with its code cache, and a [`Tracee`] is one kernel thread.
//! Whenever a tracee is held, it stands at the runtime's trap, and the program's registers are with
//! the caller. So any thread can run any of the program's threads, and the cache may change freely.

mod allocator;
mod cache;
mod install;
mod instruction_log;
pub mod limits;
mod machine;
mod memory;
mod pin;
mod points;
mod preemption;
mod probes;
mod seccomp;
mod segments;
mod shared;
mod slots;
mod space;
mod syscall_buffer;
mod tracee;

use std::io;

pub use allocator::Allocator;
pub use cache::{Cache, CoverageUnit, Logger, Probes};
pub use instruction_log::InstructionLog;
pub use limits::CACHE_LEN;
pub use machine::{Machine, Pause, ResumeRequest, Stop};
pub use memory::ProcessMemory;
pub use pin::Pin;
pub use points::{EarlierStack, Leeway, Mark, PassedPoint};
pub use preemption::PreemptionTimer;
pub use probes::ProbeFilter;
pub use reprise_translator::{
    Access, Capture, LogEntry, Logged, MemoryAccess, Mode, Options, Phase, Probe, ProbeRecord,
    Store, Translation, Watching, journal, layout, passed,
};
pub use slots::{Context, Slot, can_switch_threads};
pub use space::{AddressSpace, Region};
pub use tracee::{Death, Isolated, Launch, Progress, Status, Tracee, next_status};

/// Why a traced process could not be made to do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The thread is gone. Any request can meet this, since `SIGKILL` can come at any time.
    #[error("the traced process {0}")]
    Died(Death),
    /// The program could not be started.
    #[error("{0}")]
    Exec(io::Error),
    /// The system forbids tracing.
    #[error(
        "ptrace is not allowed here ({0}); run `reprise doctor` to see why. In a container, try \
         `--cap-add=SYS_PTRACE`; under another debugger or strace, run without it"
    )]
    Forbidden(io::Error),
    /// There is no room for the engine's memory.
    #[error(
        "cannot reserve address space for translated code ({0}); raise `ulimit -v` by 1 GB, or run `ulimit -v unlimited`"
    )]
    NoRoom(io::Error),
    /// A request to the kernel failed.
    #[error("cannot {}: {}{}", .0, .1, help(.1))]
    System(&'static str, io::Error),
    /// The process did what translated code never does.
    #[error("lost control of the traced process: {0}")]
    LostControl(String),
}

fn help(cause: &io::Error) -> String {
    let advice = cause.raw_os_error().and_then(limits::advice);
    advice.map_or(String::new(), |advice| format!("; {advice}"))
}

/// The result of anything that touches a traced process.
pub type Result<T> = std::result::Result<T, Error>;

/// Says what a failed request to the kernel was for.
pub trait Doing<T> {
    /// `what` completes the words "cannot …".
    fn doing(self, what: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, what: &'static str) -> Result<T> {
        self.map_err(|error| Error::System(what, error.into()))
    }
}
