//! Why two runs cannot be compared, in words that say what to try.

use std::path::PathBuf;

use reprise_symbols::Location;

use crate::{Both, Side};

/// The answer to a question about two runs.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the runs could not be replayed or looked into, or the user asked to stop.
    #[error(transparent)]
    Debugger(#[from] reprise_debugger::Error),
    /// The runs have no binary in common. These are the paths of theirs.
    #[error(
        "the traces are of different binaries: {}\nhelp: record both runs from one build",
        different(.0)
    )]
    DifferentBinaries(Both<PathBuf>),
    /// A stretch is empty, or is not within one process.
    #[error(
        "a stretch must go forward in time, within one process\n\
         help: write `TRACE@FROM..TO`, with moments from `reprise log` or `when`"
    )]
    BadStretch,
    /// A stretch was given where only a whole run will do.
    #[error("only a whole run can be explained\nhelp: `reprise diff` compares stretches")]
    NotWhole,
    /// There is no failure to explain.
    #[error(
        "both runs passed, so there is no failure to explain\n\
         help: `reprise diff` shows how they differ, and `reprise hunt` looks for a failing run"
    )]
    BothPass,
    /// Nor is there one in what the second trace holds.
    #[error(
        "a trace is cut short before any failure, so there is none to explain\n\
         help: record the failing run to its end"
    )]
    CutShort,
    /// There is no passing run to experiment on.
    #[error(
        "both runs failed, and experiments need one that passes\n\
         help: `reprise diff` shows how they differ"
    )]
    BothFail,
    /// The runs were given the wrong way round.
    #[error("the first run failed and the second passed\nhelp: name the passing run first")]
    Reversed,
    /// Only this run comes to the location, or neither does.
    #[error(
        "{} reaches {location}\nhelp: choose a line that both run; `reprise diff` shows where they part",
        .only.map_or("neither run".into(), |it| format!("only {}", it.run()))
    )]
    Unreached {
        /// The location.
        location: Location,
        /// The run that does reach it.
        only: Option<Side>,
    },
}

fn different(paths: &Both<PathBuf>) -> String {
    match paths.pass == paths.fail {
        true => format!("{} was rebuilt between them", paths.pass.display()),
        false => format!("{} and {}", paths.pass.display(), paths.fail.display()),
    }
}

impl From<reprise_trace::Error> for Error {
    fn from(error: reprise_trace::Error) -> Self {
        Self::Debugger(error.into())
    }
}

impl From<reprise_symbols::Error> for Error {
    fn from(error: reprise_symbols::Error) -> Self {
        Self::Debugger(error.into())
    }
}
