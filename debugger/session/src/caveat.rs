//! Answers, and the ways in which one can be less than it seems.

use std::fmt::Display;

use serde::{Serialize, Serializer};

/// What was found, with all that the user must know to trust it.
#[derive(Clone, Debug, Serialize)]
pub struct Answer<T> {
    /// What was asked for.
    #[serde(flatten)]
    pub value: T,
    /// Every remark on it, those of the caveats included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// If there are none, the answer is whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
}

/// One way in which an answer is not whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub struct Caveat {
    /// For scripts.
    pub kind: CaveatKind,
    /// For people.
    pub text: String,
}

/// Why an answer is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CaveatKind {
    /// The search reached a limit on its work.
    Limit,
    /// The trace ends before the run did.
    Cut,
    /// Some hits are left out, since the format or the condition has no value there.
    Unevaluated,
    /// A value was followed to a point past which it cannot be, or a call's result is not known.
    Lost,
    /// The code is optimised, so its instructions cannot all be put down to lines.
    Optimised,
    /// A library that the program runs on, such as std or tokio, is not built as expected.
    Runtime,
    /// A number may have been computed from a stand-in for a withheld environment value.
    Withheld,
    /// A hunt has ended a run, and had no run that passed to measure it by.
    Unfinished,
    /// A hunted run has failed on a clock that jumped over waits.
    Clock,
}

impl Caveat {
    /// One of this kind.
    pub fn new(kind: CaveatKind, text: impl Display) -> Self {
        let text = text.to_string();
        Self { kind, text }
    }

    /// For an answer that has reached the end of a trace which is cut short.
    pub fn cut() -> Self {
        let text = "the trace is cut short, so all that came later is missing";
        Self::new(CaveatKind::Cut, text)
    }

    /// For an answer that depends on a part of a library which was not found.
    pub(crate) fn runtime(runtime: &str, missing: impl Display) -> Self {
        let text = format!(
            "this version or build of {runtime} is not understood, so the answer may be \
             incomplete: {missing}"
        );
        Self::new(CaveatKind::Runtime, text)
    }

    /// Likewise, where that part is a function.
    pub(crate) fn missing(runtime: &str, function: &str) -> Self {
        Self::runtime(runtime, format_args!("it has no function `{function}`"))
    }
}

/// The notes and caveats of the answer that is being worked out.
#[derive(Clone, Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    pub caveats: Vec<Caveat>,
    /// How many of the notes the front end has been told of.
    pub announced: usize,
    /// Whether the answer depends on all of the run, and not on the present alone.
    pub spans_run: bool,
}

impl Remarks {
    pub fn add(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.notes.push(caveat.text.clone());
            self.caveats.push(caveat);
        }
    }
}

/// Makes a field the text that it displays as.
pub(crate) fn as_text<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// Likewise for one that may be missing.
pub(crate) fn as_text_or_null<S: Serializer>(
    value: &Option<impl Display>,
    to: S,
) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(to)
}
