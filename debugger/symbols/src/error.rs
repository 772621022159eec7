//! What can go wrong, in words that say what to try.

use std::fmt;
use std::path::PathBuf;

use reprise_abi::{Address, Unreadable};

/// The result of a question about a program.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a question about a program has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    /// The file is not one that we can read.
    #[error("cannot read {}: {reason}", path.display())]
    BadFile { path: PathBuf, reason: String },

    /// None of the user's code has line tables.
    #[error(
        "the program has no debug info for its own code\n\
         help: build it with `debug = true` and `strip = false` in its Cargo profile \
         (or set CARGO_PROFILE_RELEASE_DEBUG=true), and record it again"
    )]
    NoDebugInfo,

    /// The code has line tables at most.
    #[error(
        "there is no debug info for the variables of `{function}`\n\
         help: select a frame of your own code; if this is one, build it with `debug = true` \
         in its Cargo profile, and record it again"
    )]
    NoVariables { function: String },

    /// A location, an expression or a format does not parse. `column` counts characters from 0.
    #[error("{message}\n  {text}\n  {:column$}^", "")]
    Syntax {
        message: String,
        text: String,
        column: usize,
    },

    /// Nothing has this name. `context` completes the sentence, as in "in scope here".
    #[error("no {kind} `{name}` {context}{nearest}")]
    Unknown {
        kind: &'static str,
        name: String,
        context: String,
        nearest: Suggestions,
    },

    /// Several things have this name.
    #[error("`{name}` is ambiguous; write more of its path:\n  {}", candidates.join("\n  "))]
    Ambiguous {
        name: String,
        candidates: Vec<String>,
    },

    /// The file has no code at or below the line.
    #[error(
        "{} has no code at or after line {line}\n\
         help: unused functions and `#[cfg]`ed-out code are not in the binary; try an earlier line",
        file.display()
    )]
    NoCode { file: PathBuf, line: u32 },

    /// The expression makes no sense for values of these types.
    #[error("{0}")]
    Invalid(String),

    /// The expression has no result for these values: in Rust, it would panic.
    #[error("{0}")]
    Failed(String),

    /// The expression needs a value that cannot be had.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Error {
    /// Whether the same expression may succeed at another moment. Other errors are mistakes in it.
    pub fn depends_on_values(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Unavailable(_))
    }
}

/// Why a value cannot be had. Between angle brackets, the text stands in for the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The compiler did not keep it at this point.
    #[error("optimized out")]
    OptimizedOut,
    /// It is declared, and has not been given a value.
    #[error("uninitialized")]
    Uninitialized,
    /// It is an argument, and the function's prologue has not put it in its place.
    #[error("not yet stored")]
    NotYetStored,
    /// The function's epilogue has given up its frame.
    #[error("out of scope")]
    OutOfScope,
    /// Something else owns it now.
    #[error("moved{0}")]
    Moved(AtLines),
    /// One way here moves it, and another never gives it a value.
    #[error("moved or uninitialized")]
    MovedOrUninitialized,
    /// It has been destroyed.
    #[error("dropped{0}")]
    Dropped(AtLines),
    /// Its memory is not mapped.
    #[error("unreadable {0}")]
    Unreadable(Address),
    /// Its bytes are no value of its type: it is uninitialised or overwritten.
    #[error("invalid {0} {1:#x}")]
    Invalid(&'static str, u64),
    /// The debug info does not tell.
    #[error("unknown {0}")]
    Unknown(&'static str),
}

/// The lines at one of which something has happened, in order. Unused entries are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AtLines(pub [u32; 3]);

impl fmt::Display for AtLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [0, ..] => Ok(()),
            [only, 0, _] => write!(f, " at line {only}"),
            [first, second, 0] => write!(f, " at line {first} or {second}"),
            [first, second, third] => write!(f, " at line {first}, {second} or {third}"),
        }
    }
}

impl From<Unreadable> for Unavailable {
    fn from(Unreadable(address): Unreadable) -> Self {
        Self::Unreadable(address)
    }
}

/// Names to offer in place of one that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suggestions {
    /// Best first.
    pub names: Vec<String>,
    /// Whether they resemble the name, or are only what there is.
    pub similar: bool,
}

impl Suggestions {
    /// The candidates that resemble `name`, or else the first few.
    pub fn new<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        Self::by_key(name, candidates, |candidate| candidate)
    }

    /// Likewise, comparing only the part of each candidate that `key` picks.
    pub fn by_key<S: AsRef<str>>(
        name: &str,
        candidates: impl IntoIterator<Item = S>,
        key: impl Fn(&str) -> &str,
    ) -> Self {
        const MOST_SIMILAR: usize = 3;
        const MOST_LISTED: usize = 12;
        let name = name.to_lowercase();
        let tolerance = name.len().div_ceil(3);
        let mut seen = rustc_hash::FxHashSet::default();
        let mut ranked: Vec<(usize, String)> = (candidates.into_iter())
            .map(|candidate| candidate.as_ref().to_owned())
            .filter(|candidate| seen.insert(candidate.clone()))
            .map(|candidate| {
                let key = key(&candidate).to_lowercase();
                let distance = strsim::osa_distance(&name, &key);
                let is_part = name.len() > 2 && key.contains(&name);
                (
                    if is_part {
                        distance.min(tolerance)
                    } else {
                        distance
                    },
                    candidate,
                )
            })
            .collect();
        let close = |distance: usize| distance <= tolerance && distance < name.len();
        let similar = ranked.iter().any(|&(distance, _)| close(distance));
        if similar {
            ranked.retain(|&(distance, _)| close(distance));
            ranked.sort();
        }
        ranked.truncate(if similar { MOST_SIMILAR } else { MOST_LISTED });
        Self {
            names: ranked.into_iter().map(|(_, name)| name).collect(),
            similar,
        }
    }
}

impl fmt::Display for Suggestions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.names.is_empty(), self.similar) {
            (true, _) => Ok(()),
            (false, true) => write!(f, "\nhelp: did you mean `{}`?", self.names.join("` or `")),
            (false, false) => write!(f, "\nhelp: try one of `{}`", self.names.join("`, `")),
        }
    }
}

/// An [`Error::Invalid`], from the arguments of `format!`.
#[macro_export]
macro_rules! invalid {
    ($($argument:tt)*) => { $crate::Error::Invalid(format!($($argument)*)) };
}

/// An [`Error::Failed`], from the arguments of `format!`.
#[macro_export]
macro_rules! failed {
    ($($argument:tt)*) => { $crate::Error::Failed(format!($($argument)*)) };
}
