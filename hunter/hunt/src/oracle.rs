//! Whether a run has failed, and whether two have failed in the same way.

use reprise_trace::Ending;

use crate::Output;
use crate::output::Digest;

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Failure {
    /// An exit status other than zero.
    Exit,
    /// A fatal signal.
    Signal,
    /// Every thread waits for another.
    Deadlock,
    /// The run went on for too long.
    Timeout,
    /// The output differs from the first run's.
    Output,
}

/// What is the same in two runs that fail in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub failure: Failure,
    pub ending: Ending,
    /// Where the program said that it panicked. The message may hold values that vary.
    pub panics: Vec<String>,
    /// Whether its output holds the text that the user has asked for, if any.
    pub matches: bool,
}

impl Symptom {
    /// `None` for an ending that is no failure.
    pub fn new(ending: Ending, output: &Output) -> Option<Self> {
        let failure = match ending {
            Ending::Exited(0) => return None,
            Ending::Killed(_) | Ending::Interrupted(_) => Failure::Signal,
            Ending::Deadlock => Failure::Deadlock,
            Ending::Timeout => Failure::Timeout,
            _ => Failure::Exit,
        };
        Some(Self {
            failure,
            ending,
            panics: output.panics(),
            matches: output.matches(),
        })
    }

    /// `panicked at src/lib.rs:18:5`, or else how the run has ended.
    pub fn describe(&self) -> String {
        match self.panics.first() {
            Some(place) => format!("panicked at {}", place.trim_end_matches(':')),
            None => reprise_words::ending(Some(self.ending)),
        }
    }

    /// Whether `other` shows this failure. One panic may set off others, in any order.
    pub fn recurs_in(&self, other: &Self) -> bool {
        let first = self.panics.first();
        (self.failure, self.ending, self.matches) == (other.failure, other.ending, other.matches)
            && first.is_none_or(|it| other.panics.contains(it))
    }
}

/// The test oracle: says which runs fail.
pub struct Oracle {
    pub wants_same_output: bool,
    /// The stdout and stderr of the first run that ended well.
    first_output: Option<[Digest; 2]>,
}

impl Oracle {
    pub fn new(wants_same_output: bool) -> Self {
        Self {
            wants_same_output,
            first_output: None,
        }
    }

    pub fn symptom(&mut self, ending: Ending, output: &Output) -> Option<Symptom> {
        Symptom::new(ending, output).or_else(|| {
            let digests = output.digests()?;
            let differs = *self.first_output.get_or_insert(digests) != digests;
            differs.then(|| Symptom {
                failure: Failure::Output,
                ending,
                panics: Vec::new(),
                matches: output.matches(),
            })
        })
    }
}
