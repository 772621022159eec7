//! Why a recording fails.

use std::path::PathBuf;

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

pub(crate) type Result<T> = std::result::Result<T, Error>;
