//! Why a replay cannot go on.

use reprise_abi::syscall::Call;
use reprise_abi::{Address, Moment, Registers, StreamId, ThreadId};
use reprise_trace::{Event, Kind};

/// The result of anything that moves a replay.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a replay cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace cannot be read.
    #[error(transparent)]
    Trace(#[from] reprise_trace::Error),
    /// The process that replays could not be made to do something.
    #[error(transparent)]
    Machine(#[from] reprise_machine::Error),
    /// The trace reads well, but no recording could have made it.
    #[error("the trace makes no sense: {0}; record it again")]
    Nonsense(&'static str),
    /// The trace has no such stream, or was cut short before it began.
    #[error("the trace holds no process number {0}; see `reprise info`")]
    NoSuchStream(StreamId),
    /// The program did not do what it did when it was recorded.
    #[error("the replay diverged at {}: expected {}, but {}", .0.moment, .0.expected, .0.happened)]
    Diverged(Box<Divergence>),
    /// The recording's processor had instructions that this one has not.
    #[error(
        "this processor lacks {features}, which the trace was recorded with\n\
         help: replay it on a machine like {recorded_on:?}"
    )]
    Lacking {
        /// Their names.
        features: String,
        /// The model of that processor.
        recorded_on: String,
    },
    /// The program never stood there.
    #[error("the recording has no moment {0}; copy one from `when` or `log` of the same trace")]
    NoSuchMoment(Moment),
    /// A what-if was to change memory that the program could not.
    #[error("the memory at {0} cannot be written")]
    Unwritable(Address),
    /// A seek was given up, on request.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the system is out of processes or of memory.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self, Self::Machine(reprise_machine::Error::System(_, cause))
            if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM)))
    }
}

/// Where and how a replay left its recording.
#[derive(Clone, Debug)]
pub struct Divergence {
    /// Where the replay stood when that was noticed.
    pub moment: Moment,
    /// The thread that was running.
    pub thread: ThreadId,
    /// Its registers.
    pub registers: Registers,
    /// What the recording has next. It completes the word "expected …".
    pub expected: String,
    /// What the replay did. It completes the word "but …".
    pub happened: String,
}

/// An event in words.
pub(crate) fn describe(event: &Event, stream: StreamId) -> String {
    let what = match event.kind {
        Kind::Start { .. } => "the start of a process".into(),
        Kind::Syscall { number, .. } => {
            let args = [0; 6];
            format!("a call of {}", Call { number, args })
        }
        Kind::Instruction => "an instruction that asks the processor".into(),
        Kind::FarReturn => "a far return".into(),
        Kind::Switch { to, .. } => format!("a switch to thread {to}"),
        Kind::Signal { number, .. } => format!("signal {number}"),
        Kind::Outside => "a change to shared memory".into(),
        Kind::End(_) => "the end".into(),
    };
    format!("{what} at {}", event.moment(stream))
}
