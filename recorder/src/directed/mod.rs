//! Running one command many times, with the caller saying which thread takes each step.
//!
//! A [`ForkServer`] starts the command once, and holds it before the program's own code. Each
//! [`Execution`] is a fork of that, with the same addresses and so with the same translated code.

mod backlog;
mod capture;
mod changes;
mod execution;
mod fork_server;
mod start_up;
mod step;
mod timers;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reprise_abi::Address;
use reprise_abi::syscall::Call;
use reprise_cache::DiskCache;
pub use reprise_machine::passed::CALL_TICKS;
pub use reprise_machine::{Leeway, Mark, MemoryAccess, Mode};

pub use self::capture::OutputSink;
pub use self::changes::{CallChange, Descriptor, Rewrite, is_port_free};
pub use self::execution::Execution;
pub use self::fork_server::ForkServer;
pub use self::timers::Wait;
pub use crate::model::file_times::LONGEST_TICK;

/// A program, with all that it starts with but its stdin, which is empty.
#[derive(Clone, Debug)]
pub struct Command {
    /// The file to run.
    pub program: PathBuf,
    /// Its arguments, from the zeroth.
    pub arguments: Vec<OsString>,
    /// Its environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether its traces hold every value, and not only those that are used.
    pub keeps_environment: bool,
    /// The folder that it starts in.
    pub folder: PathBuf,
    /// Where its children's translated code is kept from run to run.
    pub disk_cache: Option<DiskCache>,
}

impl Command {
    /// Makes `folder` its `TMPDIR`.
    pub fn set_temporary_folder(&mut self, folder: &Path) {
        self.environment.retain(|(name, _)| name != "TMPDIR");
        self.environment.push(("TMPDIR".into(), folder.into()));
    }
}

/// How an execution is run. By default, that is as any recording is, by [`Execution::round`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunMode {
    /// Whether it goes by [`Execution::step`]. The rest applies only then.
    pub is_directed: bool,
    /// Whether the accesses to memory are reported.
    pub logs_accesses: bool,
    /// Whether the clock jumps to a timer, where it would else be waited for.
    pub skips_time: bool,
    /// For this many halts the clock goes by the program's progress, and so leaves out the cost of
    /// our stops and the load of the machine.
    pub virtual_halts: u64,
    /// That clock's time of day starts this many nanoseconds past a whole millisecond.
    pub clock_phase: u32,
}

/// Why a thread has halted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It stands before a switch point, with the access that this makes, if any.
    Point(Address, Option<MemoryAccess>),
    /// It stands before a system call.
    Call(Call),
    /// It has run for a whole slice.
    Slice,
    /// It waits, or is gone.
    Off,
}
