//! Endings, paths and commands, as scripts read them. Most of these are for `serialize_with`.

use std::ffi::OsString;
use std::path::Path;

use reprise_trace::{Channel, Ending};
use serde::{Serialize, Serializer};

/// How a run ended.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TaggedEnding {
    /// In one word.
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<i32>,
}

/// There is no ending if the trace was cut short.
impl From<Option<Ending>> for TaggedEnding {
    fn from(ending: Option<Ending>) -> Self {
        let (kind, status, signal) = match ending {
            Some(Ending::Exited(status)) => ("exit", Some(status), None),
            Some(Ending::Killed(signal)) => ("signal", None, Some(signal)),
            Some(Ending::Interrupted(signal)) => ("interrupted", None, Some(signal)),
            Some(Ending::Replaced) => ("exec", None, None),
            Some(Ending::Deadlock) => ("deadlock", None, None),
            Some(Ending::Timeout) => ("timeout", None, None),
            Some(Ending::Outlived) => ("outlived", None, None),
            None => ("cut", None, None),
        };
        Self {
            kind,
            status,
            signal,
        }
    }
}

/// A line of a source file.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FileLine<'a> {
    /// The file's path.
    #[serde(serialize_with = "lossy_path")]
    pub file: &'a Path,
    /// Counted from 1.
    pub line: u32,
}

/// Writes a [`TaggedEnding`].
pub fn tagged_ending<S: Serializer>(ending: &Option<Ending>, to: S) -> Result<S::Ok, S::Error> {
    TaggedEnding::from(*ending).serialize(to)
}

/// Writes `stdout` or `stderr`.
pub fn channel_name<S: Serializer>(channel: &Channel, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(match channel {
        Channel::Stdout => "stdout",
        Channel::Stderr => "stderr",
    })
}

/// Writes a path, which serde itself refuses unless it is UTF-8.
pub fn lossy_path<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}

/// Likewise for the words of a command.
pub fn lossy_words<S: Serializer>(words: &[OsString], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(words.iter().map(|word| word.to_string_lossy()))
}

/// `path` for a script, which may work in another folder.
pub fn absolute_path(path: &Path) -> String {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    whole.to_string_lossy().into()
}
