//! What can go wrong, in words that say what to try.

use std::io;
use std::path::PathBuf;

use reprise_abi::{BadMoment, Moment, StreamId, ThreadId, Unreadable};

use crate::{BreakpointId, Fate};

/// The result of a command.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The trace could not be read.
    #[error(transparent)]
    Trace(#[from] reprise_trace::Error),
    /// The replay failed, or diverged.
    #[error(transparent)]
    Replay(reprise_replayer::Error),
    /// The debug info has no answer.
    #[error(transparent)]
    DebugInfo(#[from] reprise_symbols::Error),
    /// The program has no memory there.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// The text is no moment.
    #[error(transparent)]
    BadMoment(#[from] BadMoment),
    /// The command is mistyped, or makes no sense here. The text says what to try.
    #[error("{0}")]
    Refused(String),
    /// The front end could not show a part of the answer.
    #[error(transparent)]
    Listener(#[from] io::Error),
    /// The user asked for the command to stop.
    #[error("interrupted")]
    Interrupted,
    /// The trace holds no event.
    #[error("the trace is cut off before the program starts\nhelp: record it again")]
    Empty,
    /// No process has this number.
    #[error("there is no process {0} in this trace\nhelp: `processes` lists them")]
    NoProcess(i64),
    /// The user's code is in this other stream.
    #[error("this process has no code of yours\nhelp: `process {0}` goes to one that has")]
    Elsewhere(StreamId),
    /// No frame has variables to look in.
    #[error(
        "none of your code is running on this thread at this moment\nhelp: `step` and `reverse-step` go to some"
    )]
    OutsideUserCode,
    /// No living thread has this number.
    #[error("there is no thread {0} at this moment\nhelp: `threads` lists those that are alive")]
    NoThread(ThreadId),
    /// The stack is not that deep.
    #[error("there is no frame {0}\nhelp: `backtrace` lists them")]
    NoFrame(usize),
    /// The selected frame has nowhere to return to.
    #[error("the outermost frame has no caller\nhelp: use `next` or `continue`")]
    NoCaller,
    /// No breakpoint has this number.
    #[error("there is no breakpoint {0}\nhelp: `info breakpoints` lists them")]
    NoBreakpoint(BreakpointId),
    /// The text of a source file is not to be had.
    #[error("{} is not in the trace, which holds only your own sources", .0.display())]
    NoSource(PathBuf),
    /// Nothing has written the memory of this expression.
    #[error(
        "nothing has written `{0}` since the process began\nhelp: `watch {0}` finds later writes"
    )]
    NeverWritten(String),
    /// The value's type has no size.
    #[error("`{0}` takes no memory, so nothing ever writes it")]
    NoBytes(String),
    /// It takes the recording to answer that.
    #[error("that lies outside this what-if\nhelp: `rejoin` returns to the recording")]
    WhatIf,
    /// A function that was called ended thus, after it had written this.
    #[error("{}", format!("the call did not return: {}\n{}", .0, .1.trim()).trim_end())]
    NoReturn(Fate, String),
    /// Only the running thread's registers can be changed.
    #[error(
        "that value is in a register of a thread that is not running\nhelp: `step` until it runs"
    )]
    NotRunning,
    /// A test failed without a panic, and its function never ran.
    #[error(
        "`{0}` failed without a panic, and its code was not found\nhelp: `output` shows what the harness said"
    )]
    NoTest(String),
    /// The run went well.
    #[error("nothing failed: the run did not end in a panic, a signal, a hang or an error")]
    NoFailure,
    /// The run went well, in spite of this panic.
    #[error(
        "nothing failed: the run survived its panics\nhelp: `goto {0}` goes to the last of them"
    )]
    Survived(Moment),
}

/// Returns [`Error::Refused`], with a text as for `format!`.
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::Error::Refused(format!($($text)*))) };
}
pub(crate) use refuse;

impl From<reprise_replayer::Error> for Error {
    fn from(error: reprise_replayer::Error) -> Self {
        match error {
            reprise_replayer::Error::Interrupted => Self::Interrupted,
            error => Self::Replay(error),
        }
    }
}
