//! Runs a command, and then takes back what it did to files.
//!
//! A seccomp filter holds each system call that would change a file, until the [`UndoLog`] has
//! saved what the call would replace. That takes no privileges and no namespace. It covers every
//! path and every child process, and what other processes do is never in the log. If the process
//! with the log dies, those calls fail, so nothing is ever changed that was not saved.

mod attributes;
mod backup;
mod calls;
mod log;
mod paths;
mod seccomp;
mod supervise;

use std::io;
use std::path::PathBuf;

pub use backup::abandoned_backups;
pub use log::UndoLog;
pub use supervise::{Scope, supervise};

/// Why a run could not be made, or not be taken back.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel does not report system calls.
    #[error(
        "cannot follow changes to files, so they could not be put back: {0}\n\
         help: that needs Linux 5.5, and permission to use seccomp's user notification"
    )]
    Seccomp(io::Error),
    /// The command could not be started or waited for.
    #[error("cannot run the command: {0}")]
    Run(#[from] io::Error),
    /// A file could not be saved. The run was ended before it changed that.
    #[error(
        "cannot back up {0} before it is changed: {1}\n\
         help: it must be readable, and the folder for backups needs room for it"
    )]
    Save(PathBuf, io::Error),
    /// A file could not be put back. The others have been.
    #[error("cannot put back {path}: {cause}{}", where_to_look(backup))]
    Restore {
        /// The first such file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
        /// The folder of backups, which is left in place.
        backup: Option<PathBuf>,
    },
}

fn where_to_look(backup: &Option<PathBuf>) -> String {
    let help = |it: &PathBuf| format!("\nhelp: the originals are in {}", it.display());
    backup.as_ref().map(help).unwrap_or_default()
}
