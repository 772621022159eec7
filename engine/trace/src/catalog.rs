//! What a trace says about itself, apart from the events.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use reprise_abi::{Address, AddressRange, Moment, Pid, StreamId};
use serde::{Deserialize, Serialize};

use crate::{Ending, VariableId, Walk};

/// What was recorded, where and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its environment. Left empty, it makes the trace [withhold](crate::Environment) every value that
    /// is not used; the reader then fills in the others.
    pub environment: Vec<(OsString, OsString)>,
    /// The folder that it started in.
    pub folder: OsString,
    /// When it started.
    pub started: SystemTime,
    /// The processor, since approximate instructions such as `rsqrtps` differ by vendor.
    pub cpu: String,
    /// The version of reprise that recorded it.
    pub recorder: String,
    /// The seed of the schedule, under `--chaos`.
    pub seed: Option<u64>,
}

/// A file stored in the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub u32);

/// Why a file is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    /// A program or a library that was mapped. It is stored whole.
    Elf,
    /// The part of some other file that was mapped.
    Data,
    /// Source code, for listing.
    Source,
    /// Debug info that lies outside the binary.
    DebugInfo,
    /// A large mapped file, of which only the [parts](crate::Parts) that were reached are stored.
    Partial,
}

/// The description of a stored file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// Its number.
    pub id: FileId,
    /// Why it is here.
    pub kind: FileKind,
    /// Where it was.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// How many bytes are stored.
    pub len: u64,
}

/// An executable mapping of an ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mapped {
    /// The file.
    pub file: FileId,
    /// Where it lies.
    pub range: AddressRange,
    /// The offset in the file of the first byte.
    pub offset: u64,
}

/// How a stream began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// As the recorded command.
    Command,
    /// As a copy of another stream, at the system call at this moment.
    Fork(Moment),
    /// By the `exec` at this moment.
    Exec(Moment),
}

impl Origin {
    /// The moment in another stream at which it began, if it is no command's first.
    pub fn moment(self) -> Option<Moment> {
        match self {
            Self::Command => None,
            Self::Fork(moment) | Self::Exec(moment) => Some(moment),
        }
    }
}

/// The description of a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamInfo {
    /// Its number.
    pub id: StreamId,
    /// The process that ran it. An `exec` keeps the process, so several streams may share one.
    pub pid: Pid,
    /// How it began.
    pub origin: Origin,
    /// The main program.
    pub program: FileId,
    /// Its arguments, from the zeroth.
    pub arguments: Vec<OsString>,
}

/// How the whole run went. A trace without one was cut short.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// How the recorded command ended.
    pub ending: Ending,
    /// How long it ran.
    pub duration: Duration,
    /// How many events there are in all.
    pub events: u64,
    /// What the program asked for and was refused.
    pub warnings: Vec<String>,
}

impl Summary {
    /// Ends the warning about an input that may not have been recorded.
    pub const DOUBT: &str = "a replay may diverge, or show values that the program did not see";

    /// Parts of the two warnings that a stored source may not be the one that was compiled.
    pub const STALE_SOURCES: [&str; 2] = ["newer than the program, so", "sources may be newer"];

    /// The warnings after which even a replay that does not diverge cannot be trusted.
    pub fn doubts(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter().filter(|it| it.ends_with(Self::DOUBT))
    }
}

/// The contents of a catalog chunk.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    Header(Header),
    /// Follows the file's contents, so that a listed file is whole.
    File(FileInfo),
    Stream(StreamInfo),
    Module(StreamId, Mapped),
    Summary(Summary),
    /// The names of the variables that are new to the trace, and where a stream has its values.
    Variables(StreamId, Vec<OsString>, Vec<(Address, VariableId)>),
    Values(Vec<(VariableId, OsString)>),
    Walk(StreamId, Walk),
    /// Follows each piece of a partial file, and gives its offset.
    Part(FileId, u64),
}

/// serde refuses paths that are not UTF-8.
mod any_path {
    use std::path::Path;

    use serde::Serializer;

    use super::{Deserialize, OsString, PathBuf, Serialize};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
